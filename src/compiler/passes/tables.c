/* Constant parts of a node's expressions, and tables that hold them. */
#include "compiler/passes/tables.h"

#include "compiler/passes/insert.h"

typedef struct {
    tx_dims shape, index; /* of the table; of its element, over the node's axes */
    tx_dims renamed;      /* the table's variable for each of the node's axes */
} outline;

static outline outline_of(tx_pool *pool, const tx_dims *axes, uint64_t slots)
{
    outline table = { .renamed = tx_dims_vars(pool, axes, 0) };
    for (uint32_t axis = 0; axis < axes->rank; axis++)
        if (slots >> axis & 1) {
            table.index.at[table.index.rank++] = table.renamed.at[axis];
            table.renamed.at[axis] = tx_var(pool, table.shape.rank, axes->at[axis]);
            table.shape.at[table.shape.rank++] = axes->at[axis];
        }
    return table;
}

const tx_expr *tx_tabulate(tx_graph *graph, const tx_dims *axes, const tx_expr *e)
{
    tx_pool *pool = graph->pool;
    outline t = outline_of(pool, axes, e->slots);
    const tx_value *table =
        tx_graph_table(graph, e->type, &t.shape, tx_substitute(pool, e, t.renamed.at, axes->rank));
    return tx_access(pool, TX_OP_LOAD, e->type, 1, table->id, tx_bool(pool, true), &t.index);
}

const tx_expr *tx_compute_before(tx_graph *graph, size_t position, const tx_node *node, const tx_expr *e)
{
    outline t = outline_of(graph->pool, &node->axes, e->slots);
    tx_value *value = tx_graph_add_value(graph, e->type, &t.shape);
    tx_insert_map(graph, position, value, tx_substitute(graph->pool, e, t.renamed.at, node->axes.rank), node);
    return tx_graph_load(graph, value, &t.index);
}

const tx_expr *tx_tabulate_sum(tx_graph *graph, const tx_dims *axes, uint32_t along, const tx_expr *e)
{
    tx_pool *pool = graph->pool;
    outline t = outline_of(pool, axes, e->slots & ~(1ULL << along));
    t.renamed.at[along] = tx_var(pool, t.shape.rank, axes->at[along]);
    const tx_value *table = tx_graph_reduce(graph, e->type, &t.shape, &(tx_dims){ 1, { axes->at[along] } },
                                            TX_REDUCE_SUM, tx_substitute(pool, e, t.renamed.at, axes->rank));
    return tx_graph_load(graph, table, &t.index);
}

const tx_expr *tx_split_constant(tx_graph *graph, const tx_expr *e, tx_op op, uint64_t slots,
                                 const tx_expr **constant)
{
    for (int side = 0; e && e->op == op && side < 2; side++)
        if (!(e->args[side]->slots & ~slots) && tx_graph_is_constant(graph, e->args[side])) {
            *constant = e->args[side];
            return e->args[1 - side];
        }
    return NULL;
}

bool tx_has_constant_weights(tx_graph *graph, const tx_node *node)
{
    return node && node->kind == TX_NODE_CONTRACT && tx_graph_is_constant(graph, node->operands[1]);
}
