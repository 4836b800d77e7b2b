/* The evaluator gives the weights column by column. Threads share the columns, to measure and then to split.
 */
#include "compiler/kernels/nvidia/split_weights.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/os/os.h"
#include "base/tasks.h"
#include "compiler/kernels/nvidia/mma.h"
#include "compiler/kernels/packing.h"

#include <math.h>
#include <stdlib.h>

enum { STEP = TX_MMA_ROW_BYTES / sizeof(float), MOST_THREADS = 8, WEIGHTS_PER_THREAD = 1 << 16 };

/* Exponents are those of the power of two above a number. Beyond these two, a float has no such power. */
enum { LEAST = -126, GREATEST = 127, SHIFT = 14 };

typedef struct {
    tx_recoding base;
    int64_t batches, columns, taps, depth; /* of the table */
    int64_t width;       /* of the last axis of its columns, which is padded to whole chunks */
    int64_t steps, rows; /* of the tiles */
} recoding;

/* Some columns of one matrix. */
typedef struct {
    tx_task task;
    const recoding *e;
    const float *table;
    uint8_t *tiles;
    int64_t first, end;
    float *column_units; /* of all columns */
    float *depth_units;  /* its own while it measures, and then everybody's */
} share;

/* A power of two above it. That of an infinity or a NaN is of no use, and does no harm. */
static int exponent_of(float magnitude)
{
    return (int)tx_min(tx_max((int)(tx_float_bits(magnitude) >> 23) + LEAST, LEAST), GREATEST + 1);
}

static float power_of_two(int exponent)
{
    return ldexpf(1, exponent);
}

static uint32_t finite_magnitude(float x)
{
    uint32_t bits = tx_float_bits(x) & 0x7fffffffU;
    return bits < 0x7f800000U ? bits : 0;
}

/* Leaves 1 / d for each column, and the largest w / d of each depth. */
static void measure(void *context)
{
    const share *s = context;
    int64_t length = s->e->taps * s->e->depth;
    for (int64_t column = s->first; column < s->end; column++) {
        const float *restrict weights = s->table + column * length;
        float *restrict largest = s->depth_units;
        uint32_t most = 0;
        for (int64_t k = 0; k < length; k++)
            most = finite_magnitude(weights[k]) > most ? finite_magnitude(weights[k]) : most;
        float unit = power_of_two(-(int)tx_min(exponent_of(tx_float_from_bits(most)), GREATEST));
        s->column_units[column] = unit;
        for (int64_t k = 0; k < length; k++) {
            float size = tx_float_from_bits(finite_magnitude(weights[k])) * unit;
            largest[k] = size > largest[k] ? size : largest[k];
        }
    }
}

/* An infinity goes into the low half alone, as in the kernel. */
static void split_step(const float scaled[STEP], int64_t row, uint8_t *out)
{
    enum { CHUNK = TX_MMA_ROW_BYTES / 8 };
    float pieces[2][STEP];
    for (int k = 0; k < STEP; k++) {
        uint32_t bits = tx_float_bits(scaled[k]), size = bits & 0x7fffffffU;
        size = size < 0x47000000U ? size : 0x47000000U;
        pieces[0][k] = tx_float_from_bits((bits & 0x80000000U) | ((size + 0x1000) & 0x7fffe000U));
        pieces[1][k] = scaled[k] - pieces[0][k];
    }
    uint32_t pairs[2][4][4], chunk[4];
    tx_store_halves(pairs, &pieces[0][0], 2 * (int64_t)STEP);
    for (int i = 0; i < 8; i++) { /* a work-item's eight neighbours go to four chunks */
        for (int item = 0; item < 4; item++)
            chunk[item] = pairs[i / 4][item][i % 4];
        memcpy(out + (i ^ row % 8) * CHUNK, chunk, CHUNK);
    }
}

static int64_t padded_column(const recoding *e, int64_t column)
{
    return column / e->width * tx_round_up(e->width, TX_MMA_FLOAT_LANES) + column % e->width;
}

static void split(void *context)
{
    const share *s = context;
    const recoding *e = s->e;
    for (int64_t column = s->first; column < s->end; column++) {
        int64_t n = padded_column(e, column), row = (n & ~14) | (n & 2) << 2 | (n >> 1 & 6);
        for (int64_t turn = 0; turn < e->steps * e->taps; turn++) {
            int64_t start = turn / e->taps * STEP, at = turn % e->taps * e->depth + start;
            const float *weights = s->table + column * e->taps * e->depth + at;
            float scaled[STEP] = { 0 };
            for (int64_t k = 0, count = tx_min(STEP, e->depth - start); k < count; k++)
                scaled[k] = weights[k] * s->column_units[column] * s->depth_units[at + k] * (1 << SHIFT);
            split_step(scaled, row, s->tiles + (turn * e->rows + row) * TX_MMA_ROW_BYTES);
        }
    }
}

static void run_all(share *shares, int64_t count, void (*run)(void *))
{
    for (int64_t i = 1; i < count; i++)
        tx_task_start(&shares[i].task, run, &shares[i]);
    run(&shares[0]);
    for (int64_t i = 1; i < count; i++)
        tx_task_finish(&shares[i].task);
}

/* Writes c and d, and leaves what the weights are multiplied by. */
static void choose_scales(share *shares, int64_t count, float *depth_scales, float *column_scales)
{
    const recoding *e = shares->e;
    float common = 0; /* moves from d to c, so that a c is about the size of the largest term */
    for (int64_t column = 0; column < e->columns; column++)
        common = fmaxf(common, fminf(1, 1 / shares->column_units[column]));
    for (int64_t column = 0; column < e->columns; column++)
        column_scales[padded_column(e, column)] = 1 / shares->column_units[column] / common;
    for (int64_t at = 0; at < e->taps * e->depth; at++) {
        float largest = 0;
        for (int64_t i = 0; i < count; i++)
            largest = fmaxf(largest, shares[i].depth_units[at]);
        float c = fmaxf(power_of_two((int)tx_min(exponent_of(largest), 0)) * common, power_of_two(LEAST));
        int64_t k = at % e->depth;
        depth_scales[(k / STEP * e->taps + at / e->depth) * STEP + k % STEP] = c;
        shares->depth_units[at] = common / c;
    }
    for (int64_t i = 1; i < count; i++)
        shares[i].depth_units = shares->depth_units;
}

static tx_split_weights locate_scales(const recoding *e)
{
    int64_t turns = e->batches * e->steps * e->taps;
    return (tx_split_weights){ .depth_scales_at = turns * e->rows * STEP,
                               .column_scales_at = turns * (e->rows + 1) * STEP };
}

static bool encode(const tx_recoding *base, const float *table, void *out)
{
    const recoding *e = (const recoding *)base;
    const tx_split_weights places = locate_scales(e);
    int64_t length = e->taps * e->depth, turns = e->steps * e->taps;
    int64_t count = tx_max(1, tx_min(e->columns * length / WEIGHTS_PER_THREAD,
                                     tx_min(MOST_THREADS, (int64_t)tx_os_processors())));
    size_t unit_bytes = (size_t)(e->columns + count * length) * sizeof(float);
    float *units = malloc(unit_bytes), *floats = out;
    int64_t cleared = e->rows == e->columns ? places.depth_scales_at : 0;
    memset(floats + cleared, 0, (size_t)base->bytes - (size_t)cleared * sizeof(float));
    for (int64_t batch = 0; units && batch < e->batches; batch++) {
        memset(units, 0, unit_bytes);
        share shares[MOST_THREADS];
        for (int64_t i = 0; i < count; i++)
            shares[i] = (share){ .e = e,
                                 .table = table + batch * e->columns * length,
                                 .tiles = (uint8_t *)(floats + batch * turns * e->rows * STEP),
                                 .first = e->columns * i / count,
                                 .end = e->columns * (i + 1) / count,
                                 .column_units = units,
                                 .depth_units = units + e->columns + i * length };
        run_all(shares, count, measure);
        choose_scales(shares, count, floats + places.depth_scales_at + batch * turns * STEP,
                      floats + places.column_scales_at + batch * e->rows);
        run_all(shares, count, split);
    }
    bool is_done = units != NULL;
    free(units);
    return is_done;
}

tx_split_weights tx_pack_split_weights(tx_graph *graph, const tx_product *product)
{
    tx_pool *pool = graph->pool;
    const tx_node *node = product->original;
    tx_axes order = product->batch;
    tx_axes_append(&order, &product->n);
    if (product->taps > 1)
        tx_axes_append(&order, &(tx_axes){ { (uint8_t)product->tap_axis }, 1, 1U << product->tap_axis });
    tx_axes_append(&order, &product->k);
    tx_value *table = tx_pack_table(graph, node, node->operands[1], &order, TX_MMA_FLOAT_LANES, TX_FLOAT32);

    recoding e = { .batches = tx_product_size(pool, product, &product->batch, 1),
                   .columns = tx_product_size(pool, product, &product->n, 1),
                   .taps = product->taps,
                   .depth = tx_product_size(pool, product, &product->k, TX_MMA_FLOAT_LANES),
                   .width = tx_expected(pool, node->axes.at[tx_axes_last(&product->n)]),
                   .rows = tx_round_up(tx_product_size(pool, product, &product->n, TX_MMA_FLOAT_LANES),
                                       TX_MMA_SHUFFLED_ROWS) };
    e.steps = tx_ceil_div(e.depth, STEP);
    tx_split_weights packed = locate_scales(&e);
    e.base = (tx_recoding){ encode, (packed.column_scales_at + e.batches * e.rows) * (int64_t)sizeof(float) };
    table->recoding = tx_arena_copy(graph->arena, &e, sizeof e);
    table->key =
        tx_hash_word(tx_hash_word(tx_hash_string(table->key, "split"), (uint64_t)e.taps), (uint64_t)e.depth);
    packed.table = table;
    return packed;
}
