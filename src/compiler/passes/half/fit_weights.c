/* Makes constant weights fit halves. A column that is tiny or huge is multiplied by a power of two, which the
 * product's epilogue undoes:
 *
 *     x w  =  (x (w s)) / s
 *
 * A product that halves cannot serve even so becomes a plain sum, for which no kernel narrows anything. */
#include "base/integer.h"
#include "compiler/passes/half/magnitudes.h"
#include "compiler/passes/half/precision.h"
#include "compiler/passes/tables.h"

#include <math.h>
#include <stdlib.h>

/* A scaled column's largest weight is just under two to the power of one of these. The first leaves room for
 * products in half arithmetic, and the second for the column's smaller weights. */
enum { MODEST_EXPONENT = -2, HIGH_EXPONENT = 14, LONGEST_SHIFT = 120 };

static const float huge = 0x1p15F; /* leaves room to subtract a column's mean */

static void become_sum(tx_graph *graph, tx_node *node)
{
    for (int side = 0; side < 2; side++) {
        const tx_expr *factor = node->operands[side];
        if (factor->op != TX_OP_LOAD && factor->has & TX_HAS_LOAD && tx_graph_is_constant(graph, factor))
            node->operands[side] = tx_tabulate(graph, &node->axes, factor);
    }
    node->kind = TX_NODE_REDUCE;
    node->reduce = TX_REDUCE_SUM;
    node->operands[0] = tx_mul(graph->pool, node->operands[0], node->operands[1]);
    node->operands[1] = NULL;
}

static int shift_for(float largest, bool goes_high)
{
    if (!isfinite(largest) || largest == 0 || (!goes_high && largest >= TX_TINY && largest < huge))
        return 0;
    int exponent = goes_high || largest >= huge ? HIGH_EXPONENT : MODEST_EXPONENT;
    return (int)tx_min(exponent - 1 - ilogbf(largest), LONGEST_SHIFT);
}

/* Each column's scale to the power of `sign`, over the node's axes. */
static const tx_expr *scales(tx_graph *graph, const tx_node *node, const tx_magnitudes *columns,
                             bool goes_high, int sign)
{
    float *powers = malloc((size_t)columns->count * sizeof *powers);
    if (!powers) {
        graph->arena->failed = true;
        return tx_number(graph->pool, TX_FLOAT32, 1);
    }
    for (int64_t i = 0; i < columns->count; i++)
        powers[i] = ldexpf(1, sign * shift_for(columns->at[i], goes_high));
    const tx_value *table =
        tx_graph_constant_copy(graph, &(tx_shape){ TX_FLOAT32, 1, { columns->count } }, powers);
    free(powers);
    return tx_graph_load(graph, table, &(tx_dims){ 1, { tx_line_number(graph->pool, node, columns) } });
}

static void scale(tx_graph *graph, tx_node *node, const tx_magnitudes *columns, bool goes_high)
{
    tx_pool *pool = graph->pool;
    const tx_expr **weights = &node->operands[columns->side];
    *weights = tx_mul(pool, *weights, scales(graph, node, columns, goes_high, 1));
    const tx_expr *restored = tx_mul(pool, node->result, scales(graph, node, columns, goes_high, -1));
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr = tx_replace(pool, node->stores[i].expr, node->result, restored);
}

static bool is_outlying(const tx_magnitudes *columns)
{
    return columns && (columns->has_tiny || columns->largest >= huge);
}

void tx_scale_columns(tx_graph *graph, tx_node *product)
{
    const tx_magnitudes *columns = tx_measure_columns(graph, product, false);
    if (is_outlying(columns))
        scale(graph, product, columns, false);
}

static bool loads_float_data(const void *graph, const tx_expr *e)
{
    const tx_value *source = tx_graph_source(graph, e);
    return e->op == TX_OP_LOAD && source->stored == TX_FLOAT32 && source->kind != TX_VALUE_CONSTANT;
}

/* A row of tiny weights matters only if the data that it multiplies may be beyond the range of a half. */
static bool loses_rows(tx_graph *graph, const tx_node *node)
{
    bool is_wide = tx_contains(graph->pool, node->operands[!node->columns->side], loads_float_data, graph);
    const tx_magnitudes *rows = is_wide ? tx_measure_rows(graph, node) : NULL;
    return rows && rows->has_tiny;
}

static void fit(tx_graph *graph, tx_node *node)
{
    bool goes_high = loses_rows(graph, node);
    const tx_magnitudes *columns = goes_high ? tx_measure_columns(graph, node, true) : node->columns;
    if (!columns || (!goes_high && !is_outlying(columns)))
        return;
    scale(graph, node, columns, goes_high);
    if (loses_rows(graph, node))
        become_sum(graph, node);
}

void tx_fit_weights(tx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        if (node->needs_digits)
            become_sum(graph, node);
        else if (node->columns)
            fit(graph, node);
        node->columns = NULL;
    }
}
