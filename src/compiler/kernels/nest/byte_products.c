/* Packs the weights of such a product, and issues the instruction. */
#include "compiler/kernels/nest/byte_products.h"

#include "compiler/codegen/words.h"
#include "compiler/kernels/packing.h"

const tx_expr *tx_pack_byte_weights(tx_code *code, const tx_node *node, const tx_axes *order, uint32_t block)
{
    tx_pool *pool = code->pool;
    uint32_t axis = (uint32_t)__builtin_ctz(node->byte_axes);
    const tx_expr *four = tx_int(pool, TX_WORD_BYTES), *word = tx_int(pool, 0), *with[TX_MAX_AXES] = { 0 };
    tx_node packed = *node;
    packed.axes.at[axis] = tx_floor_div(pool, node->axes.at[axis], four);
    for (int i = 0; i < TX_WORD_BYTES; i++) {
        with[axis] = tx_mad(pool, tx_var(pool, axis, packed.axes.at[axis]), TX_WORD_BYTES, tx_int(pool, i));
        const tx_expr *weight =
            tx_cast(pool, TX_INT64, tx_substitute(pool, node->operands[1], with, TX_MAX_AXES));
        word = tx_mad(pool, tx_mod(pool, weight, tx_int(pool, 256)), (int64_t)1 << 8 * i, word);
    }
    word = tx_cast(pool, TX_UINT32, word);
    const tx_value *table = tx_pack_table(code->graph, &packed, word, order, block, TX_UINT32);
    tx_dims vars = tx_dims_vars(pool, &node->axes, 0), index = { 0 };
    vars.at[axis] = tx_floor_div(pool, vars.at[axis], four);
    for (uint32_t i = 0; i < order->count; i++)
        if (word->slots >> order->at[i] & 1)
            index.at[index.rank++] = vars.at[order->at[i]];
    return tx_access(pool, TX_OP_LOAD, TX_UINT32, 1, table->id, tx_bool(pool, true), &index);
}

/* The words of data that a trip has made so far, which the columns share. */
typedef struct {
    const tx_expr *bytes[TX_WORD_BYTES], *word;
} made_word;

typedef struct {
    const tx_register_tile *register_tile;
    const tx_expr *data; /* lowered */
    uint32_t axis, count;
    made_word made[TX_MAX_ACCUMULATORS];
} trip;

static const tx_expr *data_word(trip *t, tx_point point)
{
    made_word wanted;
    for (int i = 0; i < TX_WORD_BYTES; i++, point.lane[t->axis]++)
        wanted.bytes[i] = tx_register_tile_at(t->register_tile, t->data, &point);
    for (uint32_t i = 0; i < t->count; i++)
        if (memcmp((const void *)t->made[i].bytes, (const void *)wanted.bytes, sizeof wanted.bytes) == 0)
            return t->made[i].word;
    wanted.word = tx_join_bytes(t->register_tile->code, wanted.bytes);
    t->made[t->count++] = wanted;
    return wanted.word;
}

void tx_add_byte_products(const tx_register_tile *register_tile, const tx_accumulators *sums,
                          const tx_expr *words, const tx_expr *valid)
{
    tx_code *code = register_tile->code;
    const tx_node *node = register_tile->node;
    trip t = { register_tile,
               tx_register_tile_lower(register_tile, node->operands[0]),
               (uint32_t)__builtin_ctz(node->byte_axes),
               0,
               { { { 0 }, 0 } } };
    words = tx_select(code->pool, valid, tx_register_tile_lower(register_tile, words),
                      tx_number(code->pool, TX_UINT32, 0));
    tx_point point = { 0 };
    do {
        t.count = 0;
        if (point.lane[t.axis] % TX_WORD_BYTES)
            continue;
        do {
            const tx_expr *sum = sums->value[tx_register_tile_number(register_tile, ~node->inner, &point)];
            const tx_expr *arguments[] = { data_word(&t, point),
                                           tx_register_tile_at(register_tile, words, &point), sum };
            tx_code_assign(code, sum,
                           tx_call_byte_helper(code, "dot_bytes", TX_INT32, arguments, TX_COUNT(arguments)));
        } while (tx_register_tile_next(register_tile, ~node->inner, &point));
    } while (tx_register_tile_next(register_tile, node->inner, &point));
}
