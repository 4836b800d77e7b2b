/* Running reductions, and their combination across a team of work-items. */
#include "compiler/kernels/nest/team.h"

#include "base/dtype.h"
#include "base/integer.h"

#include <math.h>

enum { WARP = 32, RADIX = 8 };

bool tx_reduce_is_arg(tx_reduce_kind kind)
{
    return kind >= TX_REDUCE_ARG_MIN_FIRST;
}

static bool seeks_least(tx_reduce_kind kind)
{
    return kind == TX_REDUCE_MIN || kind == TX_REDUCE_ARG_MIN_FIRST || kind == TX_REDUCE_ARG_MIN_LAST;
}

static bool seeks_first(tx_reduce_kind kind)
{
    return kind == TX_REDUCE_ARG_MIN_FIRST || kind == TX_REDUCE_ARG_MAX_FIRST;
}

static const tx_expr *identity(tx_pool *pool, tx_reduce_kind kind, tx_dtype type)
{
    if (kind == TX_REDUCE_SUM || kind == TX_REDUCE_PRODUCT)
        return tx_number(pool, type, kind == TX_REDUCE_PRODUCT);
    if (type == TX_BOOL)
        return tx_bool(pool, seeks_least(kind));
    /* The cast saturates. */
    return tx_cast(pool, type, tx_number(pool, TX_FLOAT32, seeks_least(kind) ? INFINITY : -INFINITY));
}

static void reset(tx_code *code, const tx_accumulators *accumulators, uint32_t which, const tx_expr *value,
                  const tx_expr *position)
{
    tx_code_assign(code, accumulators->value[which], value);
    if (position)
        tx_code_assign(code, accumulators->position[which], position);
}

void tx_accumulators_declare(tx_code *code, tx_accumulators *out, tx_reduce_kind kind, tx_dtype type,
                             uint32_t count)
{
    *out = (tx_accumulators){ .kind = kind, .count = count };
    for (uint32_t i = 0; i < count; i++) {
        out->value[i] = tx_code_let(code, identity(code->pool, kind, type));
        if (tx_reduce_is_arg(kind)) /* any real position wins a tie against these */
            out->position[i] = tx_code_let(code, tx_int(code->pool, seeks_first(kind) ? INT64_MAX : -1));
    }
}

/* Whether `a` is more extreme than `b`. A NaN is the most extreme of all. */
const tx_expr *tx_reduce_beats(tx_pool *pool, tx_reduce_kind kind, const tx_expr *a, const tx_expr *b)
{
    const tx_expr *ordered = seeks_least(kind) ? tx_less(pool, a, b) : tx_less(pool, b, a);
    if (!tx_dtype_is_float(a->type))
        return ordered;
    const tx_expr *b_is_number = tx_unary(pool, TX_OP_NOT, tx_unary(pool, TX_OP_IS_NAN, b));
    return tx_binary(pool, TX_OP_OR, ordered, tx_and(pool, tx_unary(pool, TX_OP_IS_NAN, a), b_is_number));
}

static void accumulate_arg(tx_code *code, const tx_accumulators *accumulators, uint32_t which,
                           const tx_expr *value, const tx_expr *position, const tx_expr *valid)
{
    tx_pool *pool = code->pool;
    tx_reduce_kind kind = accumulators->kind;
    const tx_expr *best = accumulators->value[which], *at = accumulators->position[which];
    const tx_expr *preferred = seeks_first(kind) ? tx_less(pool, position, at) : tx_less(pool, at, position);
    const tx_expr *wins_tie =
        tx_and(pool, tx_unary(pool, TX_OP_NOT, tx_reduce_beats(pool, kind, best, value)), preferred);
    const tx_expr *wins = tx_binary(pool, TX_OP_OR, tx_reduce_beats(pool, kind, value, best), wins_tie);
    wins = tx_code_let(code, tx_and(pool, valid, wins));
    reset(code, accumulators, which, tx_select(pool, wins, value, best), tx_select(pool, wins, position, at));
}

void tx_accumulate(tx_code *code, const tx_accumulators *accumulators, uint32_t which, const tx_expr *value,
                   const tx_expr *position, const tx_expr *valid)
{
    static const tx_op ops[] = { [TX_REDUCE_SUM] = TX_OP_ADD,
                                 [TX_REDUCE_PRODUCT] = TX_OP_MUL,
                                 [TX_REDUCE_MIN] = TX_OP_MIN,
                                 [TX_REDUCE_MAX] = TX_OP_MAX };
    if (tx_is_int(valid, false))
        return;
    if (tx_reduce_is_arg(accumulators->kind)) {
        accumulate_arg(code, accumulators, which, value, position, valid);
        return;
    }
    const tx_expr *sum = accumulators->value[which];
    const tx_expr *next = tx_binary(code->pool, ops[accumulators->kind], sum, value);
    tx_code_assign(code, sum, tx_select(code->pool, valid, next, sum));
}

static void combine_by_shuffle(tx_code *code, const tx_accumulators *accumulators, uint32_t distance)
{
    for (uint32_t i = 0; i < accumulators->count; i++) {
        const tx_expr *other = tx_code_register(code, TX_FLOAT32);
        tx_code_add(code,
                    &(tx_statement){ .kind = TX_STATEMENT_SHUFFLE,
                                     .target = other,
                                     .args = { tx_int(code->pool, distance), accumulators->value[i] } });
        tx_accumulate(code, accumulators, i, other, NULL, tx_bool(code->pool, true));
    }
}

/* Scratch has a row of one element per work-item for each position, then one for each value. */
static const tx_expr *scratch_place(tx_code *code, const tx_accumulators *accumulators, uint32_t which,
                                    bool is_position, const tx_expr *local_id)
{
    size_t size = tx_dtype_size(accumulators->value[0]->type);
    size_t position_bytes = accumulators->position[0] ? accumulators->count * sizeof(int64_t) : 0;
    code->scratch_bytes = (uint32_t)tx_max(
        code->scratch_bytes, (int64_t)((position_bytes + accumulators->count * size) * code->group_size));
    size_t row = is_position ? which : position_bytes / size + which;
    return tx_add(code->pool, local_id, tx_int(code->pool, (int64_t)(row * code->group_size)));
}

static void share(tx_code *code, const tx_expr *place, const tx_expr *value)
{
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_SHARE, .args = { place, value } });
}

static const tx_expr *fetch(tx_code *code, const tx_expr *place, tx_dtype type)
{
    const tx_expr *target = tx_code_register(code, type);
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_FETCH, .target = target, .args = { place } });
    return target;
}

/* The first of the `partners` work-items, `distance` apart, that this one is among. */
static const tx_expr *first_partner(tx_pool *pool, const tx_expr *local_id, uint32_t distance,
                                    uint32_t partners)
{
    int64_t span = (int64_t)distance * partners;
    return tx_mad(pool, tx_floor_div(pool, local_id, tx_int(pool, span)), span,
                  tx_mod(pool, local_id, tx_int(pool, distance)));
}

/* Combines each set of `partners` work-items that lie `distance` apart. */
static void combine_by_scratch(tx_code *code, const tx_accumulators *accumulators, const tx_expr *local_id,
                               uint32_t distance, uint32_t partners)
{
    tx_pool *pool = code->pool;
    if (code->scratch_bytes) /* an earlier round may still be reading */
        tx_code_barrier(code);
    for (uint32_t i = 0; i < accumulators->count; i++) {
        share(code, scratch_place(code, accumulators, i, false, local_id), accumulators->value[i]);
        if (accumulators->position[i])
            share(code, scratch_place(code, accumulators, i, true, local_id), accumulators->position[i]);
    }
    tx_code_barrier(code);
    const tx_expr *first = first_partner(pool, local_id, distance, partners);
    for (uint32_t partner = 0; partner < partners; partner++) {
        const tx_expr *id = tx_add(pool, first, tx_int(pool, (int64_t)partner * distance));
        for (uint32_t i = 0; i < accumulators->count; i++) {
            const tx_expr *value =
                fetch(code, scratch_place(code, accumulators, i, false, id), accumulators->value[i]->type);
            const tx_expr *position =
                accumulators->position[i]
                    ? fetch(code, scratch_place(code, accumulators, i, true, id), TX_INT64)
                    : NULL;
            if (partner == 0)
                reset(code, accumulators, i, value, position);
            else
                tx_accumulate(code, accumulators, i, value, position, tx_bool(pool, true));
        }
    }
}

static void combine_by_subgroups(tx_code *code, const tx_accumulators *accumulators, const char *operation)
{
    code->scratch_bytes = (uint32_t)tx_max(code->scratch_bytes, (int64_t)(code->group_size * sizeof(float)));
    for (uint32_t i = 0; i < accumulators->count; i++) {
        const tx_expr *total = tx_code_register(code, TX_FLOAT32);
        tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_GROUP_REDUCE,
                                           .target = total,
                                           .args = { accumulators->value[i] },
                                           .text = operation });
        reset(code, accumulators, i, total, NULL);
    }
}

/* The whole team meets in its first member's word. Integers give the same bits in any order. */
static void combine_by_atomics(tx_code *code, const tx_accumulators *accumulators,
                               const tx_dispatch *dispatch, const tx_expr *local_id, const char *operation)
{
    tx_pool *pool = code->pool;
    tx_dtype type = accumulators->value[0]->type, word = type == TX_UINT32 ? TX_UINT32 : TX_INT32;
    tx_accumulators words = *accumulators;
    for (uint32_t i = 0; i < words.count; i++)
        words.value[i] = tx_cast(pool, word, words.value[i]);
    const tx_expr *first = first_partner(pool, local_id, dispatch->team_stride, dispatch->team);
    if (code->scratch_bytes)
        tx_code_barrier(code);
    for (uint32_t i = 0; i < words.count; i++)
        share(code, scratch_place(code, &words, i, false, local_id), words.value[i]);
    tx_code_barrier(code);
    tx_code_if(code, tx_less(pool, first, local_id));
    for (uint32_t i = 0; i < words.count; i++)
        tx_code_add(code,
                    &(tx_statement){ .kind = TX_STATEMENT_ATOMIC,
                                     .args = { scratch_place(code, &words, i, false, first), words.value[i] },
                                     .text = operation });
    tx_code_end(code);
    tx_code_barrier(code);
    for (uint32_t i = 0; i < words.count; i++)
        reset(code, accumulators, i,
              tx_cast(pool, type, fetch(code, scratch_place(code, &words, i, false, first), word)), NULL);
}

/* What the built-in functions call the reduction, or NULL if they lack it. */
static const char *built_in_name(tx_reduce_kind kind)
{
    static const char *const names[] = {
        [TX_REDUCE_SUM] = "add", [TX_REDUCE_MIN] = "min", [TX_REDUCE_MAX] = "max"
    };
    return kind < TX_COUNT(names) ? names[kind] : NULL;
}

/* Each accumulator takes its own barriers, so few must do. */
static bool suits_subgroups(const tx_code *code, const tx_accumulators *accumulators,
                            const tx_dispatch *dispatch)
{
    return code->target->subgroups && dispatch->team == dispatch->group_size && dispatch->team > 1 &&
           accumulators->value[0]->type == TX_FLOAT32 && accumulators->count <= TX_TEXEL_LANES;
}

/* A smaller team needs only one round through scratch. Atomics of 64 bits are an extension. */
static bool suits_atomics(const tx_accumulators *accumulators, const tx_dispatch *dispatch)
{
    tx_dtype type = accumulators->value[0]->type;
    return dispatch->team > RADIX && !tx_dtype_is_float(type) && tx_dtype_size(type) <= sizeof(int32_t);
}

void tx_accumulators_combine(tx_code *code, const tx_accumulators *accumulators, const tx_dispatch *dispatch,
                             const tx_expr *local_id)
{
    const char *operation = built_in_name(accumulators->kind);
    if (operation && suits_subgroups(code, accumulators, dispatch)) {
        combine_by_subgroups(code, accumulators, operation);
        return;
    }
    if (operation && suits_atomics(accumulators, dispatch)) {
        combine_by_atomics(code, accumulators, dispatch, local_id, operation);
        return;
    }
    uint32_t distance = dispatch->team_stride, end = distance * dispatch->team;
    bool can_shuffle = tx_target_shuffles(code->target) && !accumulators->position[0] &&
                       accumulators->value[0]->type == TX_FLOAT32;
    for (; can_shuffle && distance < end && distance < WARP; distance *= 2)
        combine_by_shuffle(code, accumulators, distance);
    while (distance < end) {
        uint32_t partners = (uint32_t)tx_min(RADIX, end / distance);
        combine_by_scratch(code, accumulators, local_id, distance, partners);
        distance *= partners;
    }
}
