/* Sees a contraction as a batch of matrix products. */
#include "compiler/kernels/product/product.h"

#include "base/integer.h"
#include "compiler/kernels/packing.h"

enum { MOST_TAPS = 11, WIDEST_HALO = 16 };

tx_product tx_product_of(const tx_node *node)
{
    uint32_t a = (uint32_t)node->operands[0]->slots, b = (uint32_t)node->operands[1]->slots,
             outer = ~node->inner;
    return (tx_product){ .node = node,
                         .original = node,
                         .taps = 1,
                         .batch = tx_axes_of(node, outer & a & b),
                         .m = tx_axes_of(node, outer & ~b),
                         .n = tx_axes_of(node, outer & b & ~a),
                         .k = tx_axes_of(node, node->inner) };
}

bool tx_product_slide(tx_pool *pool, tx_product *product, tx_node *wide)
{
    const tx_node *node = product->node;
    uint32_t along = tx_axes_last(&product->m);
    for (uint32_t i = 0; product->k.count > 1 && i < product->k.count; i++) {
        uint32_t axis = product->k.at[i];
        const tx_expr *taps = node->axes.at[axis], *with[TX_MAX_AXES] = { 0 };
        for (int64_t spacing = 1;
             taps->op == TX_OP_CONST && taps->value.i <= MOST_TAPS &&
             (taps->value.i - 1) * spacing <= WIDEST_HALO && spacing <= node->axes.at[along]->lo;
             spacing++) {
            *wide = *node;
            wide->axes.at[along] =
                tx_add(pool, node->axes.at[along], tx_int(pool, (taps->value.i - 1) * spacing));
            with[along] =
                tx_mad(pool, tx_var(pool, axis, taps), -spacing, tx_var(pool, along, wide->axes.at[along]));
            wide->operands[0] = tx_substitute(pool, node->operands[0], with, TX_MAX_AXES);
            if (wide->operands[0]->slots >> axis & 1)
                continue;
            product->node = wide;
            product->k = tx_axes_of(node, node->inner & ~(1U << axis));
            product->taps = (uint32_t)taps->value.i;
            product->tap_axis = axis;
            product->spacing = (uint32_t)spacing;
            return true;
        }
    }
    return false;
}

int64_t tx_product_size(tx_pool *pool, const tx_product *product, const tx_axes *axes, uint32_t lanes)
{
    return tx_expected(pool, tx_axes_steps(pool, product->node, axes, lanes)) * lanes;
}

bool tx_product_fills_tiles(tx_pool *pool, const tx_product *product, int64_t fewest_columns)
{
    enum { FEWEST_ROWS = 4, FEWEST_TERMS = 2 };
    return tx_product_size(pool, product, &product->m, 1) >= FEWEST_ROWS &&
           tx_product_size(pool, product, &product->n, 1) >= fewest_columns &&
           tx_product_size(pool, product, &product->k, 1) >= FEWEST_TERMS;
}

static const tx_expr *count_steps(tx_pool *pool, const tx_product *product, const tx_tiling *tiling)
{
    return tx_blocks(
        pool, tx_axes_steps(pool, product->node, &product->k, tx_term_lanes(product->node, tiling->lanes)),
        tiling->step_chunks);
}

static const tx_expr *count_iterations(tx_pool *pool, const tx_product *product, const tx_tiling *tiling)
{
    return tx_blocks(pool, count_steps(pool, product, tiling), (int64_t)tiling->slices * tiling->splits);
}

tx_tiling_counts tx_count_tiling(tx_pool *pool, const tx_product *product, const tx_tiling *tiling)
{
    int64_t rows = tx_product_size(pool, product, &product->m, 1);
    int64_t columns = tx_product_size(pool, product, &product->n, tiling->lanes);
    int64_t tiles = tx_product_size(pool, product, &product->batch, 1) * tx_ceil_div(rows, tiling->tile_m) *
                    tx_ceil_div(columns, tiling->tile_n);
    return (tx_tiling_counts){ (double)tiles,
                               (double)tx_expected(pool, count_iterations(pool, product, tiling)) };
}

tx_operand tx_product_data(tx_pool *pool, const tx_product *product, const tx_tiling *tiling)
{
    const tx_expr *turns = tx_int(pool, (int64_t)tiling->slices * tiling->splits);
    return (tx_operand){ .expr = product->node->operands[0],
                         .batch = product->batch,
                         .rows = product->m,
                         .columns = product->k,
                         .is_padded = tx_multiplies_bytes(product->node), /* the weights' zeros suffice */
                         .lanes = tx_term_lanes(product->node, tiling->lanes),
                         .step_chunks = tiling->step_chunks,
                         .steps = tx_mul(pool, count_iterations(pool, product, tiling), turns) };
}

tx_operand tx_product_weights(tx_code *code, const tx_product *product, const tx_tiling *tiling,
                              tx_dtype type)
{
    const tx_expr *weights = product->node->operands[1];
    tx_axes order = product->batch;
    tx_axes_append(&order, &product->n);
    tx_axes_append(&order, &product->k);
    tx_operand operand = tx_product_data(code->pool, product, tiling);
    operand.expr = tx_pack_weights(code, product->node, weights, &order, operand.lanes, type);
    operand.is_padded = operand.expr != weights && weights->slots >> tx_axes_last(&order) & 1;
    operand.rows = product->n;
    operand.row_padding = tiling->lanes;
    return operand;
}

void tx_emit_product(tx_code *code, const tx_product *product, const tx_tiling *tiling)
{
    tx_pool *pool = code->pool;
    const tx_node *node = product->node;
    (tiling->reads_ahead ? tx_emit_split_finish : tx_emit_finish)(
        code, product->original,
        &(tx_operand){
            .batch = product->batch, .rows = product->m, .columns = product->n, .lanes = tiling->lanes });

    const tx_expr *rows = tx_axes_steps(pool, node, &product->m, 1);
    const tx_expr *chunks = tx_axes_steps(pool, node, &product->n, tiling->lanes);
    const tx_expr *tiles_m = tx_blocks(pool, rows, tiling->tile_m);
    const tx_expr *tiles_n = tx_blocks(pool, chunks, tiling->tile_n / tiling->lanes);
    const tx_expr *per_batch = tx_mul(pool, tx_mul(pool, tiles_m, tiles_n), tx_int(pool, tiling->splits));
    code->tiles = tx_mul(pool, per_batch, tx_axes_steps(pool, node, &product->batch, 1));
    code->label = product->k.count > 1 || product->taps > 1 ? "conv" : "matmul";
    tx_code_define_int(code, "IS_INTEGER", tx_multiplies_bytes(node));
    tx_code_define(code, "ROWS", rows);
    tx_code_define(code, "WIDTH", product->original->axes.at[tx_axes_last(&product->m)]);
    tx_code_define(code, "WIDENED", node->axes.at[tx_axes_last(&product->m)]);
    tx_code_define(code, "COLUMN_CHUNKS", chunks);
    tx_code_define(code, "ITERATIONS", count_iterations(pool, product, tiling));
    tx_code_define(code, "TILES_M", tiles_m);
    tx_code_define(code, "TILES_N", tiles_n);
    tx_code_define_int(code, "TILE_M", tiling->tile_m);
    tx_code_define_int(code, "TILE_N", tiling->tile_n);
    tx_code_define_int(code, "SLICES", tiling->slices);
    tx_code_define_int(code, "SPLITS", tiling->splits);
}
