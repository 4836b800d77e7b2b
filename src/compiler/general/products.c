/* Writes the tables of direct.cl, matrix.cl and norm.cl. All are made of the records that direct.cl
 * describes: one of counts, one of starts, one of limits, one for the epilogue, and then one for each axis.
 */
#include "compiler/general/products.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/general/finish.h"
#include "compiler/kernels/product/product.h"

enum { RECORD_WORDS = 8, NO_AXIS = TX_MAX_AXES, MOST_SPLITS = 32 };

typedef struct {
    tx_graph *graph;
    tx_pool *pool;
    const tx_target *target;
    const tx_node *node;
    tx_general_shape shape;
    tx_linear_access a, b; /* `b` has no tensor in a reduction */
    tx_finish finish;
    tx_general_launch *out;
} writer;

/* NULL stands for 0. */
static void put_record(const writer *w, const tx_expr *const words[RECORD_WORDS])
{
    for (size_t i = 0; i < RECORD_WORDS; i++)
        tx_table_add(w->graph, w->out, words[i] ? words[i] : tx_int(w->pool, 0));
}

/* `extras` are the last four words of the limits. */
static void put_starts(const writer *w, const tx_expr *const extras[4])
{
    const tx_linear_access *a = &w->a;
    put_record(w, (const tx_expr *[]){ a->address.start, a->bounds[0].start, a->bounds[1].start,
                                       a->bounds[2].start, w->b.address.start, w->finish.result.address.start,
                                       NULL, NULL });
    const tx_expr *limits[RECORD_WORDS] = { tx_int(w->pool, tx_float_bits(a->fill)), [4] = extras[0],
                                            extras[1], extras[2], extras[3] };
    for (uint32_t i = 0; i < TX_MOST_BOUNDS; i++)
        limits[1 + i] = i < a->bound_count ? a->limits[i] : tx_int(w->pool, UINT32_MAX);
    put_record(w, limits);

    const tx_finish *f = &w->finish;
    const float numbers[] = { f->scale, f->slope, f->offset, f->lowest, f->highest };
    for (size_t i = 0; i < TX_COUNT(numbers); i++)
        tx_table_add_int(w->graph, w->out, tx_float_bits(numbers[i]));
    tx_table_add_int(w->graph, w->out, f->flags);
    tx_table_add_int(w->graph, w->out, f->bias.tensor != NULL);
    tx_table_add_int(w->graph, w->out, f->residual != NULL);
}

static const tx_expr *extent_of(const writer *w, uint32_t axis)
{
    return axis == NO_AXIS ? tx_int(w->pool, 1) : w->node->axes.at[axis];
}

/* The axis is walked in steps of `block`. */
static void put_axis(const writer *w, uint32_t axis, uint32_t block)
{
    const tx_linear *forms[] = { &w->a.address,   &w->a.bounds[0], &w->a.bounds[1],
                                 &w->a.bounds[2], &w->b.address,   &w->finish.result.address };
    const tx_expr *words[RECORD_WORDS] = { [6] = extent_of(w, axis),
                                           tx_blocks(w->pool, extent_of(w, axis), block) };
    for (size_t i = 0; i < TX_COUNT(forms) && axis != NO_AXIS; i++)
        words[i] = forms[i]->factors[axis];
    put_record(w, words);
}

/* Fastest first. No axes are written as one of extent 1. */
static void put_axes(const writer *w, const tx_axes *axes)
{
    if (axes->count == 0)
        put_axis(w, NO_AXIS, 1);
    for (uint32_t i = axes->count; i-- > 0;)
        put_axis(w, axes->at[i], 1);
}

static const tx_expr *count_records(const writer *w, const tx_axes *axes)
{
    return tx_int(w->pool, tx_max(axes->count, 1));
}

/* ---- direct.cl ---- */

/* The fastest outer axis among `allowed` that fills over half a block, or else the longest. */
static uint32_t choose_axis(const writer *w, uint32_t allowed, uint32_t block)
{
    const tx_axes axes = tx_axes_of(w->node, allowed & ~w->node->inner);
    uint32_t best = NO_AXIS;
    for (uint32_t i = axes.count; i-- > 0 && 2 * tx_expected(w->pool, extent_of(w, best)) <= block;)
        if (tx_expected(w->pool, extent_of(w, axes.at[i])) > tx_expected(w->pool, extent_of(w, best)))
            best = axes.at[i];
    return best;
}

static void put_direct(const writer *w)
{
    tx_pool *pool = w->pool;
    const tx_node *node = w->node;
    int64_t enough = (int64_t)w->target->compute_units * (w->shape.has_teams ? 512 : 32);
    uint32_t along = choose_axis(w, ~w->a.bounded_axes, w->shape.lanes), others = ~(1U << along);
    uint32_t shares_b = w->b.tensor ? ~(uint32_t)node->operands[1]->slots : ~0U;
    bool has_rows = tx_node_points(w->graph, node, ~(uint64_t)node->inner) >=
                    (double)enough * w->shape.lanes * TX_GENERAL_ROWS;
    uint32_t down = has_rows ? choose_axis(w, others & shares_b, TX_GENERAL_ROWS) : NO_AXIS;
    const tx_axes rest = tx_axes_of(node, others & ~(1U << down) & ~node->inner),
                  inner = tx_axes_of(node, node->inner);
    const tx_expr *blocks = tx_mul(pool, tx_blocks(pool, extent_of(w, along), w->shape.lanes),
                                   tx_blocks(pool, extent_of(w, down), TX_GENERAL_ROWS));
    blocks = tx_mul(pool, blocks, tx_axes_steps(pool, node, &rest, 1));

    uint32_t last = inner.count ? tx_axes_last(&inner) : NO_AXIS;
    const tx_axes slower = tx_axes_of(node, node->inner & ~(1U << last));
    const tx_expr *runs = tx_axes_steps(pool, node, &slower, 1);
    int64_t run = tx_expected(pool, extent_of(w, last)), terms = run * tx_expected(pool, runs), team = 1;
    /* Neighbours that share a long run read it together, however many work-items there are. */
    const tx_expr *step = last == NO_AXIS ? NULL : w->a.address.factors[last];
    int64_t least = step && tx_is_int(step, 1) ? tx_min(16, run / 8) : 1;
    while (w->shape.has_teams && team < w->shape.group_size && terms > 3 * team &&
           (team < least || tx_expected(pool, blocks) * team < enough))
        team *= 2;
    int64_t within_run = tx_min(team, tx_ceil_pow2(run));

    bool is_maximum = node->kind == TX_NODE_REDUCE && node->reduce == TX_REDUCE_MAX;
    put_record(w, (const tx_expr *[]){ blocks, tx_int(pool, is_maximum), tx_int(pool, w->b.tensor != NULL),
                                       tx_int(pool, team), tx_int(pool, within_run), count_records(w, &rest),
                                       count_records(w, &slower), runs });
    put_starts(w, (const tx_expr *[4]){ 0 });
    put_axis(w, along, w->shape.lanes);
    put_axis(w, down, TX_GENERAL_ROWS);
    put_axis(w, last, 1);
    put_axes(w, &rest);
    put_axes(w, &slower);
    w->out->kernel = "direct";
    w->out->schedule = tx_arena_format(w->graph->arena, "general team %d", (int)team);
    w->out->group_size = w->shape.group_size;
    w->out->tiles = tx_blocks(pool, blocks, w->shape.group_size / team);
}

/* ---- norm.cl ---- */

static void put_norm(const writer *w)
{
    tx_pool *pool = w->pool;
    const tx_node *node = w->node;
    const tx_axes outer = tx_axes_of(node, ~node->inner), inner = tx_axes_of(node, node->inner);
    const tx_expr *rows = tx_axes_steps(pool, node, &outer, 1);
    int64_t length = tx_expected(pool, tx_axes_steps(pool, node, &inner, 1)), shift = 0;
    int64_t most = tx_expected(pool, rows) < 8LL * w->target->compute_units ? w->shape.group_size : 32;
    while (w->shape.has_teams && 1 << shift < tx_min(most, w->shape.group_size) &&
           length > w->shape.lanes << shift)
        shift++;
    put_record(w, (const tx_expr *[]){ rows, tx_int(pool, node->norm == TX_NORM_SOFTMAX),
                                       tx_int(pool, w->b.tensor != NULL), tx_int(pool, shift),
                                       tx_int(pool, node->norm != TX_NORM_RMS), count_records(w, &outer),
                                       tx_int(pool, tx_float_bits((float)node->epsilon)), NULL });
    put_starts(w, (const tx_expr *[4]){ 0 });
    put_axes(w, &inner);
    put_axes(w, &outer);
    w->out->kernel = "norm";
    w->out->schedule = tx_arena_format(w->graph->arena, "general team %d", 1 << shift);
    w->out->group_size = w->shape.group_size;
    w->out->tiles = tx_blocks(pool, rows, w->shape.group_size >> shift);
}

/* ---- matrix.cl ---- */

static const tx_expr *count_tiles(tx_pool *pool, const tx_product *product, const tx_axes *axes,
                                  uint32_t side)
{
    return tx_blocks(pool, tx_axes_steps(pool, product->node, axes, 1), (int64_t)side * TX_GENERAL_ROWS);
}

static const tx_expr *count_all_tiles(tx_pool *pool, const tx_product *product, uint32_t side)
{
    return tx_mul(pool,
                  tx_mul(pool, count_tiles(pool, product, &product->m, side),
                         count_tiles(pool, product, &product->n, side)),
                  tx_axes_steps(pool, product->node, &product->batch, 1));
}

/* Adding the splits takes a further launch, which only many steps pay for. */
uint32_t tx_count_matrix_splits(tx_pool *pool, const tx_target *target, const tx_node *node)
{
    enum {
        FEWEST_ROWS = 16,
        FEWEST_COLUMNS = 12,
        FEWEST_TERMS = 8,
        FEWEST_SPLIT_STEPS = 2,
        MOST_UNSPLIT_STEPS = 10
    };
    const tx_product product = tx_product_of(node);
    const tx_general_shape shape = tx_general_shape_of(target);
    uint32_t side = shape.side;
    int64_t terms = tx_product_size(pool, &product, &product.k, 1);
    if (!side || tx_product_size(pool, &product, &product.m, 1) < FEWEST_ROWS ||
        tx_product_size(pool, &product, &product.n, 1) < FEWEST_COLUMNS || terms < FEWEST_TERMS)
        return 0;
    int64_t steps = tx_ceil_div(terms, shape.matrix_step),
            tiles = tx_max(1, tx_expected(pool, count_all_tiles(pool, &product, side)));
    int64_t places = (shape.mma ? 3 : 2) * (int64_t)target->compute_units;
    int64_t splits = tx_min(tx_min(places / tiles, steps / FEWEST_SPLIT_STEPS), MOST_SPLITS);
    return steps > MOST_UNSPLIT_STEPS && splits > 1 ? (uint32_t)splits : 1;
}

/* Whether each four terms of a row are one aligned chunk, or else all zeros. */
static bool has_whole_chunks(const tx_linear_access *access, const tx_node *node, uint32_t last)
{
    const tx_linear *address = &access->address;
    bool is_whole = address->factors[last] && tx_is_int(address->factors[last], 1) && access->fill == 0 &&
                    !(access->bounded_axes >> last & 1) && !access->tensor->layout.is_unaligned &&
                    node->axes.at[last]->multiple % 4 == 0 && address->start->multiple % 4 == 0;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        is_whole &= axis == last || !address->factors[axis] || address->factors[axis]->multiple % 4 == 0;
    return is_whole;
}

static void put_matrix(const writer *w)
{
    tx_pool *pool = w->pool;
    const tx_node *node = w->node;
    const tx_product product = tx_product_of(node);
    const tx_expr *terms = tx_axes_steps(pool, node, &product.k, 1), *splits = tx_int(pool, node->splits);
    tx_dims second = tx_dims_vars(pool, &w->finish.result.tensor->shape, 0);
    for (uint32_t i = 0; i < second.rank; i++)
        second.at[i] = tx_int(pool, i == 0 && node->splits > 1);
    put_record(w, (const tx_expr *[]){
                      tx_axes_steps(pool, node, &product.m, 1), tx_axes_steps(pool, node, &product.n, 1),
                      terms, count_records(w, &product.m), count_records(w, &product.n),
                      count_records(w, &product.k), count_records(w, &product.batch),
                      tx_blocks(pool, tx_blocks(pool, terms, w->shape.matrix_step), node->splits) });
    uint32_t last = tx_axes_last(&product.k);
    put_starts(w, (const tx_expr *[]){ splits, tx_address_of(pool, w->finish.result.tensor, &second),
                                       tx_int(pool, has_whole_chunks(&w->a, node, last)),
                                       tx_int(pool, has_whole_chunks(&w->b, node, last)) });
    put_axes(w, &product.m);
    put_axes(w, &product.n);
    put_axes(w, &product.k);
    put_axes(w, &product.batch);
    w->out->kernel = "matrix";
    w->out->schedule = tx_arena_format(w->graph->arena, "general split-k %u", (unsigned)node->splits);
    w->out->group_size = w->shape.matrix_items;
    w->out->tiles = tx_mul(pool, count_all_tiles(pool, &product, w->shape.side), splits);
}

bool tx_plan_product(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out)
{
    writer w = { graph, graph->pool, target, node, tx_general_shape_of(target), .out = out };
    if (!tx_find_linear_load(graph, node->operands[0], &w.a) || !tx_find_finish(graph, node, &w.finish) ||
        (node->operands[1] && !tx_find_linear_load(graph, node->operands[1], &w.b)))
        return false;
    if (w.finish.bias.tensor)
        w.a.bounds[TX_MOST_BOUNDS - 1] = w.finish.bias.address;
    *out = (tx_general_launch){ .tensors = { w.a.tensor, w.finish.result.tensor, w.b.tensor,
                                             w.finish.bias.tensor, w.finish.residual },
                                .is_written = { false, true },
                                .tensor_count = TX_PRODUCT_TENSORS,
                                .tensor_arguments = TX_PRODUCT_TENSORS };
    (node->kind == TX_NODE_NORM           ? put_norm
     : node->general == TX_GENERAL_MATRIX ? put_matrix
                                          : put_direct)(&w);
    if (tx_is_countable(w.pool, tx_mul(w.pool, out->tiles, tx_int(w.pool, out->group_size))))
        return true;
    (void)tx_graph_fail(graph, TX_UNSUPPORTED, "it has too many results for a general kernel");
    return false;
}
