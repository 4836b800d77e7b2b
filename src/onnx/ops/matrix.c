/* Matrix products: MatMul, Gemm, GroupedMatMul and Einsum; and the determinant. */
#include "onnx/ops/shared.h"

static tx_status refuse_product(tx_lowering *l, const tx_value *a, const tx_value *b)
{
    return tx_refuse(l, "shapes %s and %s cannot be multiplied", tx_shape_text(l, &a->shape),
                     tx_shape_text(l, &b->shape));
}

tx_status tx_put_matmul(tx_lowering *l, const tx_value *a, const tx_value *b, tx_dtype type, tx_value **out)
{
    const tx_dims *left = &a->shape, *right = &b->shape;
    if (left->rank == 0 || right->rank == 0)
        return refuse_product(l, a, b);
    tx_dims left_batch = tx_axis_range(left, 0, left->rank - (left->rank > 1 ? 2 : 1));
    tx_dims right_batch = tx_axis_range(right, 0, right->rank - (right->rank > 1 ? 2 : 1));
    const tx_expr *depth = left->at[left->rank - 1];
    if (!tx_sizes_equal(l, depth, right->at[right_batch.rank]))
        return refuse_product(l, a, b);
    tx_dims shape = left_batch, inner = { 0 };
    TX_TRY(tx_broadcast(l, &shape, &right_batch));
    tx_dims at_left = tx_broadcast_index(l, &left_batch, &shape),
            at_right = tx_broadcast_index(l, &right_batch, &shape);
    if (left->rank > 1)
        tx_push_axis(&at_left, tx_add_axis(l, &shape, left->at[left->rank - 2]));
    const tx_expr *column = right->rank > 1 ? tx_add_axis(l, &shape, right->at[right->rank - 1]) : NULL;
    const tx_expr *k =
        tx_add_inner_axis(l, &shape, &inner, tx_simpler_size(depth, right->at[right_batch.rank]));
    tx_push_axis(&at_left, k);
    tx_push_axis(&at_right, k);
    if (column)
        tx_push_axis(&at_right, column);
    return tx_put_contract(l, type, &shape, &inner, tx_graph_load(l->graph, a, &at_left),
                           tx_graph_load(l->graph, b, &at_right), out);
}

tx_status tx_lower_matmul(tx_lowering *l)
{
    return tx_put_matmul(l, l->in[0], l->in[1], l->in[0]->type, l->out);
}

static const tx_expr *scaled(tx_lowering *l, const tx_expr *e, const char *attribute)
{
    double factor = tx_attribute_float(l, attribute, 1);
    return factor == 1 ? e : tx_mul(l->pool, e, tx_number_like(l, e, factor));
}

tx_status tx_lower_gemm(tx_lowering *l)
{
    static const char *const flags[] = { "transA", "transB" };
    tx_value *matrices[2], *product;
    TX_TRY(tx_expect_rank(l, 0, l->opset < 29 ? 2 : 1, l->opset < 29 ? 2 : TX_MAX_RANK));
    TX_TRY(tx_expect_rank(l, 1, 2, 2));
    for (size_t i = 0; i < 2; i++)
        TX_TRY(tx_put_matrix_transpose(l, flags[i], l->in[i], &matrices[i]));
    TX_TRY(tx_put_matmul(l, matrices[0], matrices[1], tx_dtype_computed(l->in[0]->type), &product));
    const tx_expr *body = scaled(l, tx_load_own(l, product), "alpha");
    if (l->in[2] && tx_attribute_float(l, "beta", 1) != 0) {
        TX_TRY(tx_expect_broadcast(l, &l->in[2]->shape, &product->shape));
        body = tx_add(l->pool, body, scaled(l, tx_load_broadcast(l, l->in[2], &product->shape), "beta"));
    }
    return tx_put_map(l, l->in[0]->type, &product->shape, body, l->out);
}

tx_status tx_lower_grouped_matmul(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *weights, *sums;
    TX_TRY(tx_expect_rank(l, 1, 3, 3));
    TX_TRY(tx_expect_rank(l, 2, 2, 2));
    TX_TRY(tx_put_matrix_transpose(l, "transB", l->in[1], &weights));
    const tx_expr *const *sizes = weights->shape.at;
    tx_dims shape = l->in[2]->shape, inner = { 0 };
    TX_TRY(tx_expect_shape(l, 0, &(tx_dims){ 2, { shape.at[0], sizes[1] } }));
    const tx_expr *group = tx_data_position(l, tx_load_own(l, l->in[2]), sizes[0]);
    const tx_expr *n = tx_add_axis(l, &shape, sizes[2]), *k = tx_add_inner_axis(l, &shape, &inner, sizes[1]);
    const tx_expr *x =
        tx_graph_load(l->graph, l->in[0], &(tx_dims){ 2, { tx_var(pool, 0, shape.at[0]), k } });
    TX_TRY(tx_put_contract(l, x->type, &shape, &inner, x,
                           tx_graph_load(l->graph, weights, &(tx_dims){ 3, { group, k, n } }), &sums));
    const tx_expr *e = tx_load_own(l, sums);
    if (l->in[3]) {
        TX_TRY(tx_expect_shape(l, 3, &(tx_dims){ 2, { sizes[0], sizes[2] } }));
        e = tx_add(pool, e, tx_graph_load(l->graph, l->in[3], &(tx_dims){ 2, { group, n } }));
    }
    return tx_put_map(l, l->in[0]->type, &shape, e, l->out);
}

/* ---- Det: Gaussian elimination with partial pivoting, a column at a time ---- */

enum { LARGEST_DETERMINANT = 256 };

static const tx_expr *load_entry(tx_lowering *l, const tx_value *matrices, const tx_expr *row,
                                 const tx_expr *column)
{
    tx_dims index = tx_dims_vars(l->pool, &matrices->shape, 0);
    index.at[index.rank - 2] = row;
    index.at[index.rank - 1] = column;
    return tx_graph_load(l->graph, matrices, &index);
}

/* Takes the first row and column off `matrices`, and multiplies `product` by the signed pivot. */
static tx_status eliminate(tx_lowering *l, int64_t size, tx_value **matrices, tx_value **product)
{
    tx_pool *pool = l->pool;
    const tx_value *a = *matrices;
    const tx_expr *first = tx_int(pool, 0);
    tx_dims shape = (*product)->shape, inner = { 0 };
    const tx_expr *candidate =
        load_entry(l, a, tx_add_inner_axis(l, &shape, &inner, tx_int(pool, size)), first);
    tx_value *best;
    TX_TRY(tx_put_reduce(l, TX_INT64, &shape, &inner, TX_REDUCE_ARG_MAX_FIRST,
                         tx_unary(pool, TX_OP_ABS, candidate), &best));
    const tx_expr *chosen = tx_clamped_index(l, tx_load_own(l, best), inner.at[0]);
    const tx_expr *pivot = load_entry(l, a, chosen, first), *zero = tx_number_like(l, pivot, 0);
    const tx_expr *factor =
        tx_select(pool, tx_equal(pool, chosen, first), pivot, tx_unary(pool, TX_OP_NEG, pivot));
    TX_TRY(tx_put_map(l, pivot->type, &shape, tx_mul(pool, tx_load_own(l, *product), factor), product));

    const tx_expr *row = tx_plus(l, tx_add_axis(l, &shape, tx_int(pool, size - 1)), 1);
    const tx_expr *column = tx_plus(l, tx_add_axis(l, &shape, tx_int(pool, size - 1)), 1);
    row = tx_select(pool, tx_equal(pool, row, chosen), first, row);
    factor =
        tx_select(pool, tx_equal(pool, pivot, zero), zero, tx_over(l, load_entry(l, a, row, first), pivot));
    const tx_expr *rest =
        tx_sub(pool, load_entry(l, a, row, column), tx_mul(pool, factor, load_entry(l, a, chosen, column)));
    return tx_put_map(l, pivot->type, &shape, rest, matrices);
}

tx_status tx_lower_determinant(tx_lowering *l)
{
    tx_value *matrices = l->in[0], *product;
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    tx_dims batch = tx_axis_range(&matrices->shape, 0, matrices->shape.rank - 2);
    int64_t size = tx_fix(l->pool, matrices->shape.at[batch.rank]).i;
    if (!tx_size_is(l, matrices->shape.at[batch.rank + 1], size))
        return tx_refuse(l, "shape %s is not square", tx_shape_text(l, &matrices->shape));
    if (size > LARGEST_DETERMINANT)
        return tx_decline_size(l, "matrices of over %d rows are not supported", LARGEST_DETERMINANT);
    TX_TRY(tx_put_map(l, matrices->type, &batch, tx_number(l->pool, matrices->type, 1), &product));
    for (; size > 0; size--)
        TX_TRY(eliminate(l, size, &matrices, &product));
    return tx_put_cast(l, product, l->in[0]->type, l->out);
}

/* ---- Einsum ---- */

/* Labels below TX_MAX_RANK are the axes of the ellipsis, which end at the last of them. Letters follow in
 * ASCII order. */
enum { LETTERS = 26, LABELS = TX_MAX_RANK + 2 * LETTERS };

typedef struct {
    tx_value *value;
    uint32_t rank;
    uint8_t labels[TX_MAX_RANK];
    uint64_t set;
} term;

static bool add_label(term *t, int label)
{
    if (t->rank == TX_MAX_RANK)
        return false;
    t->labels[t->rank++] = (uint8_t)label;
    t->set |= (uint64_t)1 << label;
    return true;
}

/* Reads labels up to a comma, an arrow or the end. An ellipsis stands for `rank` less the letters, or for
 * `spread` axes if that is not negative. */
static bool read_term(const char **text, int rank, int spread, term *t)
{
    const char *at = *text, *end = at + strcspn(at, ",-");
    for (const char *c = at; c < end; c++)
        rank -= tx_is_lower(tx_to_lower(*c));
    spread = spread < 0 ? rank : spread;
    bool fine = spread >= 0;
    for (; fine && at < end; at++)
        if (*at >= 'a' && *at <= 'z')
            fine = add_label(t, TX_MAX_RANK + LETTERS + *at - 'a');
        else if (*at >= 'A' && *at <= 'Z')
            fine = add_label(t, TX_MAX_RANK + *at - 'A');
        else if (strncmp(at, "...", 3) == 0)
            for (at += 2; fine && spread > 0; spread--)
                fine = add_label(t, TX_MAX_RANK - spread);
        else
            fine = *at == ' ';
    *text = end;
    return fine;
}

static tx_status read_equation(tx_lowering *l, term *terms, term *result)
{
    const tx_onnx_attribute *equation = tx_attribute(l, "equation");
    if (!equation || !equation->text)
        return tx_refuse(l, "attribute equation must be a string");
    const char *text = equation->text;
    uint64_t seen = 0, repeated = 0, ellipsis = ((uint64_t)1 << TX_MAX_RANK) - 1;
    bool fine = true;
    for (size_t i = 0; fine && i < l->input_count; i++) {
        term *t = &terms[i];
        t->value = l->in[i];
        fine = (i == 0 || *text++ == ',') && read_term(&text, (int)t->value->shape.rank, -1, t) &&
               t->rank == t->value->shape.rank;
        for (uint32_t axis = 0; axis < t->rank; axis++) {
            repeated |= seen & (uint64_t)1 << t->labels[axis];
            seen |= (uint64_t)1 << t->labels[axis];
        }
    }
    if (fine && strncmp(text, "->", 2) == 0) {
        text += 2;
        fine = read_term(&text, 0, __builtin_popcountll(seen & ellipsis), result) && !(result->set & ~seen) &&
               (uint32_t)__builtin_popcountll(result->set) == result->rank;
    } else {
        for (int label = 0; fine && label < LABELS; label++)
            if ((seen & (ellipsis | ~repeated)) >> label & 1)
                fine = add_label(result, label);
    }
    return fine && *text == '\0' ? TX_OK
                                 : tx_refuse(l, "equation '%s' does not fit the inputs", equation->text);
}

static tx_status note_sizes(tx_lowering *l, const term *t, tx_dims *sizes)
{
    for (uint32_t axis = 0; axis < t->rank; axis++)
        TX_TRY(tx_broadcast(l, &sizes[t->labels[axis]], &(tx_dims){ 1, { t->value->shape.at[axis] } }));
    return TX_OK;
}

static const tx_expr *load_term(tx_lowering *l, const term *t, const tx_dims *sizes,
                                const tx_expr *const *variables)
{
    tx_dims index = t->value->shape;
    for (uint32_t axis = 0; axis < t->rank; axis++) {
        bool whole = tx_hint(l->pool, index.at[axis]) == tx_hint(l->pool, sizes[t->labels[axis]].at[0]);
        index.at[axis] = whole ? variables[t->labels[axis]] : tx_int(l->pool, 0);
    }
    return tx_graph_load(l->graph, t->value, &index);
}

/* Multiplies two terms, or takes one, and sums over the labels that the result lacks. */
static tx_status combine_terms(tx_lowering *l, const term *a, const term *b, const tx_dims *sizes,
                               tx_dtype type, term *result)
{
    const tx_expr *variables[LABELS] = { 0 };
    tx_dims shape = { 0 }, inner = { 0 };
    for (uint32_t axis = 0; axis < result->rank; axis++)
        variables[result->labels[axis]] = tx_add_axis(l, &shape, sizes[result->labels[axis]].at[0]);
    for (int label = 0; label < LABELS; label++)
        if (((a->set | (b ? b->set : 0)) & ~result->set) >> label & 1)
            variables[label] = tx_add_inner_axis(l, &shape, &inner, sizes[label].at[0]);
    const tx_expr *first = load_term(l, a, sizes, variables);
    if (!b)
        return tx_put_reduce(l, type, &shape, &inner, TX_REDUCE_SUM, first, &result->value);
    return tx_put_contract(l, type, &shape, &inner, first, load_term(l, b, sizes, variables), &result->value);
}

tx_status tx_lower_einsum(tx_lowering *l)
{
    size_t count = l->input_count;
    term *terms = TX_NEW(l->graph->arena, term, count), result = { 0 };
    tx_dims *sizes = TX_NEW(l->graph->arena, tx_dims, LABELS);
    if (!terms || !sizes)
        return tx_fail_memory(l->err);
    TX_TRY(read_equation(l, terms, &result));
    for (size_t i = 0; i < count; i++)
        TX_TRY(note_sizes(l, &terms[i], sizes));
    term total = terms[0];
    for (size_t i = 1; i + 1 < count; i++) {
        uint64_t needed = result.set;
        for (size_t later = i + 1; later < count; later++)
            needed |= terms[later].set;
        term next = { 0 };
        for (int label = 0; label < LABELS; label++)
            if (((total.set | terms[i].set) & needed) >> label & 1 && !add_label(&next, label))
                return tx_check_rank(l, TX_MAX_RANK + 1);
        TX_TRY(combine_terms(l, &total, &terms[i], sizes, tx_dtype_computed(l->in[0]->type), &next));
        total = next;
    }
    TX_TRY(combine_terms(l, &total, count > 1 ? &terms[count - 1] : NULL, sizes, l->in[0]->type, &result));
    l->out[0] = result.value;
    return TX_OK;
}
