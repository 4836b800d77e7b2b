/* TfIdfVectorizer on integers. Each n-gram of the pool is compared with each place of a row. */
#include "onnx/ops/shared.h"

typedef enum { TF, IDF, TF_IDF } weighting;
enum { MOST_OUTPUTS = 1 << 26, LONGEST_GRAM = 64 };

typedef struct {
    const tx_onnx_attribute *pool, *starts, *places, *weights; /* the last may be NULL */
    int64_t outputs;
} vocabulary;

static tx_status read_vocabulary(tx_lowering *l, vocabulary *v)
{
    *v = (vocabulary){ tx_attribute(l, "pool_int64s"), tx_attribute(l, "ngram_counts"),
                       tx_attribute(l, "ngram_indexes"), tx_attribute(l, "weights"), 0 };
    if (!v->pool)
        return tx_decline(l, "strings are not supported");
    if (!v->starts || !v->places || v->starts->ints.count > LONGEST_GRAM)
        return tx_refuse(l, "ngram_indexes must be given, and ngram_counts with at most %d values",
                         LONGEST_GRAM);
    for (size_t i = 0; i < v->places->ints.count; i++) {
        if (v->places->ints.at[i] < 0 || v->places->ints.at[i] >= MOST_OUTPUTS)
            return tx_refuse(l, "ngram_indexes has the value %" PRId64, v->places->ints.at[i]);
        v->outputs = tx_max(v->outputs, v->places->ints.at[i] + 1);
    }
    if (v->weights && v->weights->floats.count < (size_t)v->outputs)
        return tx_refuse(l, "there are fewer weights than outputs");
    return TX_OK;
}

/* A table with a row for each output: 1 and its n-gram of this length, or zeros. `seen` counts n-grams. */
static tx_status put_grams(tx_lowering *l, const vocabulary *v, int64_t length, size_t *seen, tx_value **out)
{
    int64_t size = (int64_t)v->pool->ints.count, start = v->starts->ints.at[length - 1];
    int64_t end = (size_t)length < v->starts->ints.count ? v->starts->ints.at[length] : size;
    if (start < 0 || start > end || end > size ||
        (size_t)((end - start) / length) > v->places->ints.count - *seen)
        return tx_refuse(l, "ngram_counts does not fit the pool and ngram_indexes");
    int64_t *rows = TX_NEW(l->graph->arena, int64_t, (size_t)(v->outputs * (length + 1)));
    if (!rows)
        return tx_fail_memory(l->err);
    for (; start + length <= end; start += length) {
        int64_t *row = rows + v->places->ints.at[(*seen)++] * (length + 1);
        row[0] = 1;
        memcpy(row + 1, v->pool->ints.at + start, (size_t)length * sizeof *row);
    }
    *out = tx_graph_constant_copy(l->graph, &(tx_shape){ TX_INT64, 2, { v->outputs, length + 1 } }, rows);
    return tx_lowering_status(l);
}

static tx_status put_counts(tx_lowering *l, const tx_value *grams, int64_t length, const tx_dims *shape,
                            tx_value **out)
{
    tx_pool *pool = l->pool;
    uint32_t last = shape->rank - 1;
    tx_dims index = tx_dims_vars(pool, shape, 0), entry = { 2, { index.at[last], tx_int(pool, 0) } },
            inner = { 0 };
    const tx_expr *extent = l->in[0]->shape.at[last];
    int64_t widest = tx_min(extent->hi, INT32_MAX); /* a skip past the end finds nothing */
    int64_t skips = length > 1 ? tx_max(0, tx_min(tx_attribute_int(l, "max_skip_count", 0), widest)) : 0;
    const tx_expr *stride = tx_plus(l, tx_add_inner_axis(l, shape, &inner, tx_int(pool, skips + 1)), 1);
    index.at[last] = tx_add_inner_axis(l, shape, &inner, extent);
    const tx_expr *found = tx_cast(pool, TX_BOOL, tx_graph_load(l->graph, grams, &entry));
    for (int64_t i = 1; i <= length; i++, index.at[last] = tx_add(pool, index.at[last], stride)) {
        const tx_expr *inside = tx_less(pool, index.at[last], extent);
        const tx_expr *token = tx_cast(pool, TX_INT64, tx_graph_load_if(l->graph, l->in[0], &index, inside));
        entry.at[1] = tx_int(pool, i);
        found = tx_and(pool, found,
                       tx_and(pool, inside, tx_equal(pool, token, tx_graph_load(l->graph, grams, &entry))));
    }
    return tx_put_reduce(l, TX_FLOAT32, shape, &inner, TX_REDUCE_SUM, tx_cast(pool, TX_FLOAT32, found), out);
}

tx_status tx_lower_ngrams(tx_lowering *l)
{
    static const char *const modes[] = { "TF", "IDF", "TFIDF", NULL };
    tx_pool *pool = l->pool;
    vocabulary v;
    TX_TRY(tx_expect_rank(l, 0, 1, 2));
    TX_TRY(read_vocabulary(l, &v));
    tx_dims shape = tx_axis_range(&l->in[0]->shape, 0, l->in[0]->shape.rank - 1);
    const tx_expr *output = tx_add_axis(l, &shape, tx_int(pool, v.outputs)),
                  *e = tx_number(pool, TX_FLOAT32, 0);
    int64_t longest = tx_min(tx_attribute_count(l, "max_gram_length", 0), (int64_t)v.starts->ints.count);
    size_t seen = 0;
    for (int64_t length = 1; length <= longest; length++) {
        tx_value *grams, *counts;
        TX_TRY(put_grams(l, &v, length, &seen, &grams));
        if (length < tx_attribute_count(l, "min_gram_length", 0))
            continue;
        TX_TRY(put_counts(l, grams, length, &shape, &counts));
        e = tx_add(pool, e, tx_load_own(l, counts));
    }
    weighting mode = (weighting)tx_attribute_choice(l, "mode", modes);
    e = mode == IDF ? tx_binary(pool, TX_OP_MIN, e, tx_number_like(l, e, 1)) : e;
    if (mode != TF && v.weights) {
        tx_shape listed = { TX_FLOAT32, 1, { v.outputs } };
        e = tx_mul(pool, e,
                   tx_load_at(l, tx_graph_constant_copy(l->graph, &listed, v.weights->floats.at), output));
    }
    return tx_put_map(l, TX_FLOAT32, &shape, e, l->out);
}
