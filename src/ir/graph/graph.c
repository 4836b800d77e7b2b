/* The graph itself: its values, its failure, its sources, and its memory of what was asked before. */
#include "ir/graph/internal.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_TENSOR_RANK = TX_MAX_RANK + 2,
    MAX_ELEMENTS_LOG2 = 40,
    LONGEST_LIST = TX_MAX_RANK,
    FEWEST_BUCKETS = 256
};

tx_graph *tx_graph_create(tx_arena *arena)
{
    tx_graph *graph = TX_NEW(arena, tx_graph, 1);
    if (!graph)
        return NULL;
    graph->arena = arena;
    graph->pool = tx_pool_create(arena);
    graph->state = TX_NEW(arena, struct tx_graph_state, 1);
    if (!graph->pool || !graph->state)
        return NULL;
    const tx_dims scalar = { 0 };
    graph->state->harmless = tx_graph_view(graph, TX_FLOAT32, &scalar, tx_number(graph->pool, TX_FLOAT32, 0));
    return graph->state->harmless ? graph : NULL;
}

tx_status tx_graph_status(const tx_graph *graph, tx_error *err)
{
    if (graph->arena->failed)
        return tx_fail_memory(err);
    if (graph->state->status != TX_OK)
        return tx_fail(err, graph->state->status, "%s", graph->state->error.text);
    return tx_pool_status(graph->pool, err);
}

tx_value *tx_graph_fail(tx_graph *graph, tx_status status, const char *format, ...)
{
    struct tx_graph_state *state = graph->state;
    if (tx_graph_status(graph, NULL) == TX_OK) {
        va_list args;
        va_start(args, format);
        (void)vsnprintf(state->error.text, sizeof state->error.text, format, args);
        va_end(args);
        state->status = status;
    }
    return state->harmless;
}

tx_value *tx_graph_fail_memory(tx_graph *graph)
{
    return tx_graph_fail(graph, TX_NO_MEMORY, "out of host memory");
}

/* ---- Shapes ---- */

uint64_t tx_hash_dims(uint64_t seed, const tx_dims *dims)
{
    uint64_t hash = tx_hash_word(seed, dims->rank);
    for (uint32_t axis = 0; axis < dims->rank; axis++)
        hash = tx_hash_word(hash, dims->at[axis]->hash);
    return hash;
}

int64_t tx_dims_count(const tx_dims *dims)
{
    int64_t count = 1;
    for (uint32_t axis = 0; axis < dims->rank; axis++) {
        if (dims->at[axis]->op != TX_OP_CONST)
            return -1;
        if (__builtin_mul_overflow(count, dims->at[axis]->value.i, &count))
            count = INT64_MAX;
    }
    return count;
}

bool tx_dims_empty(const tx_dims *dims)
{
    for (uint32_t axis = 0; axis < dims->rank; axis++)
        if (tx_is_int(dims->at[axis], 0))
            return true;
    return false;
}

bool tx_graph_admits(tx_graph *graph, tx_dtype type, const tx_dims *shape)
{
    if (tx_dtype_size(type) == 0)
        tx_graph_fail(graph, TX_UNSUPPORTED, "element type %d is not supported", (int)type);
    if (shape->rank > MAX_TENSOR_RANK)
        tx_graph_fail(graph, TX_UNSUPPORTED, "a tensor of rank %" PRIu32 " is over the limit of %d",
                      shape->rank, MAX_TENSOR_RANK);
    double elements = 1; /* an empty axis does not excuse the others, which still make strides */
    for (uint32_t axis = 0; axis < shape->rank && axis < TX_MAX_AXES; axis++) {
        int64_t extent = tx_hint(graph->pool, shape->at[axis]);
        if (shape->at[axis]->type != TX_INT64 || !tx_is_size(shape->at[axis]))
            tx_graph_fail(graph, TX_UNSUPPORTED, "dimension %" PRIu32 " depends on the contents of a tensor",
                          axis);
        if (extent < 0)
            tx_graph_fail(graph, TX_MALFORMED, "dimension %" PRIu32 " is negative (%" PRId64 ")", axis,
                          extent);
        elements *= (double)tx_max(extent, 1);
    }
    if (elements > (double)((int64_t)1 << MAX_ELEMENTS_LOG2))
        tx_graph_fail(graph, TX_UNSUPPORTED, "a tensor of %.3g elements is over the limit of 2^%d", elements,
                      MAX_ELEMENTS_LOG2);
    return tx_graph_status(graph, NULL) == TX_OK;
}

/* ---- Values ---- */

tx_value *tx_graph_new_value(tx_graph *graph, tx_value_kind kind, tx_dtype type, const tx_dims *shape)
{
    if (!tx_graph_admits(graph, type, shape))
        return NULL;
    tx_record *record = TX_NEW(graph->arena, tx_record, 1);
    if (!record || !TX_APPEND(graph->arena, &graph->values, &record->value))
        return NULL;
    record->provenance = kind == TX_VALUE_CONSTANT ? TX_FROM_CONSTANTS : TX_FROM_DATA;
    record->value = (tx_value){ .id = (uint32_t)graph->values.count - 1,
                                .kind = kind,
                                .type = type,
                                .shape = *shape,
                                .port = -1,
                                .stored = type,
                                .layout = tx_layout_plain() };
    return &record->value;
}

tx_value *tx_graph_add_value(tx_graph *graph, tx_dtype type, const tx_dims *shape)
{
    tx_value *value = tx_graph_new_value(graph, TX_VALUE_COMPUTED, type, shape);
    return value ? value : graph->state->harmless;
}

tx_value *tx_graph_view(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body)
{
    tx_value *value = tx_graph_new_value(graph, TX_VALUE_VIEW, type, shape);
    if (!value)
        return graph->state->harmless;
    value->view = body;
    return value;
}

tx_value *tx_graph_recall(const tx_graph *graph, uint64_t recipe)
{
    const struct tx_graph_state *state = graph->state;
    tx_record *first = state->bucket_count ? state->known[recipe % state->bucket_count] : NULL;
    for (tx_record *record = first; record; record = record->next_known)
        if (record->recipe == recipe)
            return &record->value;
    return NULL;
}

static void add_to_bucket(tx_record **buckets, size_t count, tx_record *record)
{
    record->next_known = buckets[record->recipe % count];
    buckets[record->recipe % count] = record;
}

static bool add_buckets(tx_graph *graph)
{
    struct tx_graph_state *state = graph->state;
    size_t count = state->bucket_count ? 4 * state->bucket_count : FEWEST_BUCKETS;
    tx_record **buckets = TX_NEW(graph->arena, tx_record *, count);
    if (!buckets || count == 0)
        return false;
    for (size_t i = 0; i < state->bucket_count; i++) {
        for (tx_record *record = state->known[i], *next; record; record = next) {
            next = record->next_known;
            add_to_bucket(buckets, count, record);
        }
    }
    state->known = buckets;
    state->bucket_count = count;
    return true;
}

tx_value *tx_graph_remember(tx_graph *graph, uint64_t recipe, tx_value *value)
{
    struct tx_graph_state *state = graph->state;
    tx_record *record = tx_record_of(graph, value);
    if (value == state->harmless || record->recipe ||
        (state->known_count >= state->bucket_count && !add_buckets(graph)))
        return value;
    record->recipe = recipe;
    add_to_bucket(state->known, state->bucket_count, record);
    state->known_count++;
    return value;
}

void tx_graph_forget(tx_graph *graph)
{
    graph->state->known_count = graph->state->bucket_count = 0;
}

/* ---- Sources ---- */

tx_value *tx_graph_input(tx_graph *graph, const char *name, tx_dtype type, const tx_dims *shape)
{
    tx_value *value = tx_graph_new_value(graph, TX_VALUE_INPUT, type, shape);
    if (!value || !TX_APPEND(graph->arena, &graph->inputs, value))
        return graph->state->harmless;
    value->name = name;
    value->port = (int32_t)graph->inputs.count - 1;
    int64_t count = tx_dims_count(shape);
    if (!tx_dtype_is_float(type) && count >= 0 && count <= LONGEST_LIST)
        tx_record_of(graph, value)->provenance = TX_FROM_LISTS;
    return value;
}

static tx_value *add_constant(tx_graph *graph, const tx_shape *shape, const void *data, bool copy,
                              uint64_t id)
{
    size_t bytes;
    tx_error cause;
    if (tx_shape_bytes(shape, &bytes, &cause) != TX_OK)
        return tx_graph_fail(graph, TX_MALFORMED, "a constant cannot be held: %s", cause.text);
    tx_dims dims = { .rank = shape->rank };
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        dims.at[axis] = tx_int(graph->pool, shape->dims[axis]);
    uint64_t key = tx_hash_dims(tx_hash_word(shape->type, copy), &dims);
    key = copy && bytes ? tx_hash_bytes(key, data, bytes) : tx_hash_word(key, bytes ? id : 0);
    tx_value *value = tx_graph_recall(graph, key);
    if (value)
        return value;
    if (copy || bytes == 0)
        data = tx_arena_copy(graph->arena, data, bytes);
    value = tx_graph_new_value(graph, TX_VALUE_CONSTANT, shape->type, &dims);
    if (!value)
        return graph->state->harmless;
    value->data = data;
    value->key = key;
    graph->state->given_bytes += copy ? 0 : bytes;
    return tx_graph_remember(graph, key, value);
}

tx_value *tx_graph_constant(tx_graph *graph, const tx_shape *shape, const void *data, uint64_t id)
{
    return add_constant(graph, shape, data, false, id);
}

tx_value *tx_graph_constant_in_file(tx_graph *graph, const tx_shape *shape, tx_file_place place, uint64_t id)
{
    tx_value *value = add_constant(graph, shape, NULL, false, id);
    if (value != graph->state->harmless && !value->data)
        tx_record_of(graph, value)->place = place;
    return value;
}

tx_value *tx_graph_constant_copy(tx_graph *graph, const tx_shape *shape, const void *data)
{
    return add_constant(graph, shape, data, true, 0);
}

static tx_value *literal_elements(tx_graph *graph, tx_dtype type, const tx_dims *shape,
                                  const tx_expr *const *elements, uint64_t key)
{
    int64_t count = tx_dims_count(shape);
    void *data = tx_arena_array(graph->arena, (size_t)count, tx_dtype_size(type));
    tx_value *value = tx_graph_new_value(graph, TX_VALUE_CONSTANT, type, shape);
    if (!value || !data)
        return graph->state->harmless;
    for (int64_t i = 0; i < count; i++)
        tx_scalar_write(type, data, i, tx_scalar_convert(type, elements[i]->type, elements[i]->value));
    value->data = data;
    value->key = key;
    return value;
}

/* elements[position], for a position in [first, first + count). */
static const tx_expr *choose(tx_pool *pool, tx_dtype type, const tx_expr *position,
                             const tx_expr *const *elements, int64_t first, int64_t count)
{
    if (count == 1)
        return tx_cast(pool, type, elements[first]);
    int64_t half = count / 2;
    const tx_expr *before = choose(pool, type, position, elements, first, half);
    const tx_expr *after = choose(pool, type, position, elements, first + half, count - half);
    return tx_select(pool, tx_less(pool, position, tx_int(pool, first + half)), before, after);
}

tx_value *tx_graph_elements(tx_graph *graph, tx_dtype type, const tx_dims *shape,
                            const tx_expr *const *elements)
{
    if (!tx_graph_admits(graph, type, shape))
        return graph->state->harmless;
    int64_t count = tx_dims_count(shape);
    if (count < 0)
        return tx_graph_fail(graph, TX_UNSUPPORTED, "a tensor given by its elements needs a constant shape");
    bool literal = true;
    uint64_t recipe = tx_hash_dims(tx_hash_word(type, 2), shape);
    for (int64_t i = 0; i < count; i++) {
        literal &= elements[i]->op == TX_OP_CONST;
        recipe = tx_hash_word(recipe, elements[i]->hash);
    }
    tx_value *value = tx_graph_recall(graph, recipe);
    if (value)
        return value;
    if (literal)
        return tx_graph_remember(graph, recipe, literal_elements(graph, type, shape, elements, recipe));
    tx_dims index = tx_dims_vars(graph->pool, shape, 0);
    const tx_expr *body =
        choose(graph->pool, type, tx_flatten(graph->pool, &index, shape), elements, 0, count);
    return tx_graph_remember(graph, recipe, tx_graph_view(graph, type, shape, body));
}
