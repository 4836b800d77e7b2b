/* RNN, GRU, LSTM and ONNX Runtime's DynamicQuantizeLSTM. The inputs of all steps are multiplied at once, and
 * one recurrence node does the rest. */
#include "onnx/ops/quantized/quantize.h"

#include <math.h>

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4, MOST_ACTIVATIONS = 3 };

typedef enum {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU, /* these take an alpha */
    THRESHOLDED_RELU,
    ELU,
    AFFINE, /* and these a beta too */
    SCALED_TANH,
    HARD_SIGMOID
} activation_kind;

typedef struct {
    activation_kind kind;
    double alpha, beta;
} activation;

typedef struct {
    tx_lowering *l;
    int64_t gates, directions;
    bool is_reversed;    /* the only direction is */
    bool is_batch_major; /* layout=1 */
    bool resets_late;    /* linear_before_reset */
    double clip;
    activation activations[2][MOST_ACTIVATIONS];
    const tx_expr *steps, *batches, *units;
    tx_value *lengths;   /* checked; NULL if every sequence has all the steps */
    tx_value *projected; /* [time, batch, direction and gate and unit] */
    tx_dims at;          /* the variables of the recurrence */
} cell;

/* ---- Attributes and shapes ---- */

static bool same_letters(const char *text, const char *lower_case)
{
    while (*text && tx_to_lower(*text) == *lower_case)
        text++, lower_case++;
    return *text == *lower_case;
}

static tx_status find_activation(tx_lowering *l, const char *name, activation *out)
{
    static const struct {
        const char *name;
        activation defaults;
    } known[] = {
        { "sigmoid", { SIGMOID, 0, 0 } },
        { "tanh", { TANH, 0, 0 } },
        { "relu", { RELU, 0, 0 } },
        { "softsign", { SOFTSIGN, 0, 0 } },
        { "softplus", { SOFTPLUS, 0, 0 } },
        { "leakyrelu", { LEAKY_RELU, 0.01, 0 } },
        { "thresholdedrelu", { THRESHOLDED_RELU, 1, 0 } },
        { "elu", { ELU, 1, 0 } },
        { "affine", { AFFINE, 1, 0 } },
        { "scaledtanh", { SCALED_TANH, 1, 1 } },
        { "hardsigmoid", { HARD_SIGMOID, 0.2, 0.5 } },
    };
    for (size_t i = 0; i < TX_COUNT(known); i++) {
        if (same_letters(name, known[i].name)) {
            *out = known[i].defaults;
            return TX_OK;
        }
    }
    return tx_refuse(l, "activation '%s' is unknown", name);
}

static tx_status read_activations(cell *c)
{
    tx_lowering *l = c->l;
    const tx_onnx_attribute *names = tx_attribute(l, "activations");
    size_t each = c->gates == RNN_GATES ? 1 : (size_t)c->gates - 1, count = each * (size_t)c->directions;
    tx_numbers alphas, betas;
    TX_TRY(tx_host_floats(l, l->input_count, "activation_alpha", &alphas));
    TX_TRY(tx_host_floats(l, l->input_count, "activation_beta", &betas));
    if (names && names->texts.count < count)
        return tx_refuse(l, "attribute activations must list %zu names", count);
    for (size_t i = 0, alpha = 0, beta = 0; i < count; i++) {
        activation *a = &c->activations[i / each][i % each];
        a->kind = each > 1 && i % each == 0 ? SIGMOID : TANH;
        if (names)
            TX_TRY(find_activation(l, names->texts.at[i], a));
        if (a->kind >= LEAKY_RELU && alpha < alphas.count)
            a->alpha = alphas.at[alpha++]->value.f;
        if (a->kind >= AFFINE && beta < betas.count)
            a->beta = betas.at[beta++]->value.f;
    }
    return TX_OK;
}

/* An index or a shape of a state. */
static tx_dims state_dims(const cell *c, const tx_expr *direction, const tx_expr *batch, const tx_expr *unit)
{
    return c->is_batch_major ? (tx_dims){ 3, { batch, direction, unit } }
                             : (tx_dims){ 3, { direction, batch, unit } };
}

static tx_status check_shapes(cell *c)
{
    tx_lowering *l = c->l;
    TX_TRY(tx_expect_rank(l, X, 3, 3));
    TX_TRY(tx_expect_rank(l, R, 3, 3));
    const tx_dims *x = &l->in[X]->shape;
    c->steps = x->at[c->is_batch_major];
    c->batches = x->at[!c->is_batch_major];
    c->units = tx_int(l->pool, tx_attribute_int(l, "hidden_size", tx_fix(l->pool, l->in[R]->shape.at[2]).i));
    const tx_expr *directions = tx_int(l->pool, c->directions), *rows = tx_times(l, c->units, c->gates);
    const tx_dims state = state_dims(c, directions, c->batches, c->units);
    const tx_dims expected[] = { [W] = { 3, { directions, rows, x->at[2] } },
                                 [R] = { 3, { directions, rows, c->units } },
                                 [B] = { 2, { directions, tx_times(l, rows, 2) } },
                                 [LENGTHS] = { 1, { c->batches } },
                                 [INITIAL_H] = state,
                                 [INITIAL_C] = state,
                                 [PEEPHOLES] = { 2, { directions, tx_times(l, c->units, 3) } } };
    for (size_t i = W; i <= PEEPHOLES; i++)
        if (l->in[i])
            TX_TRY(tx_expect_shape(l, i, &expected[i]));
    return TX_OK;
}

/* ---- Pieces of a step ---- */

static const tx_expr *number(const cell *c, double value)
{
    return tx_number(c->l->pool, TX_FLOAT32, value);
}

static const tx_expr *apply(const cell *c, activation a, const tx_expr *x)
{
    tx_pool *pool = c->l->pool;
    const tx_expr *zero = number(c, 0), *one = number(c, 1), *alpha = number(c, a.alpha),
                  *beta = number(c, a.beta);
    const tx_expr *negative = tx_less(pool, x, zero), *line = tx_add(pool, tx_mul(pool, x, alpha), beta);
    switch (a.kind) {
    case SIGMOID:
        return tx_unary(pool, TX_OP_SIGMOID, x);
    case TANH:
        return tx_unary(pool, TX_OP_TANH, x);
    case RELU:
        return tx_binary(pool, TX_OP_MAX, x, zero);
    case SOFTSIGN:
        return tx_over(c->l, x, tx_add(pool, one, tx_unary(pool, TX_OP_ABS, x)));
    case SOFTPLUS: {
        const tx_expr *small =
            tx_unary(pool, TX_OP_EXP, tx_unary(pool, TX_OP_NEG, tx_unary(pool, TX_OP_ABS, x)));
        return tx_add(pool, tx_binary(pool, TX_OP_MAX, x, zero), tx_unary(pool, TX_OP_LOG1P, small));
    }
    case LEAKY_RELU:
        return tx_select(pool, negative, line, x);
    case THRESHOLDED_RELU:
        return tx_select(pool, tx_less(pool, alpha, x), x, zero);
    case ELU:
        return tx_select(pool, negative, tx_mul(pool, tx_unary(pool, TX_OP_EXPM1, x), alpha), x);
    case SCALED_TANH:
        return tx_mul(pool, tx_unary(pool, TX_OP_TANH, tx_mul(pool, x, beta)), alpha);
    case HARD_SIGMOID:
        return tx_clamped(c->l, line, zero, one);
    default:
        return line;
    }
}

static const tx_expr *is_second(const cell *c, const tx_expr *index)
{
    return tx_equal(c->l->pool, index, tx_int(c->l->pool, 1));
}

static const tx_expr *activate(const cell *c, size_t which, const tx_expr *x)
{
    return tx_select(c->l->pool, is_second(c, c->at.at[TX_RECUR_DIRECTION]),
                     apply(c, c->activations[1][which], x), apply(c, c->activations[0][which], x));
}

static const tx_expr *length_of(const cell *c, const tx_expr *batch)
{
    tx_lowering *l = c->l;
    if (!c->lengths)
        return c->steps;
    const tx_expr *length = tx_cast(l->pool, TX_INT64, tx_load_at(l, c->lengths, batch)),
                  *zero = tx_int(l->pool, 0);
    tx_require_range(l, "sequence length", length, zero, c->steps);
    return tx_clamped(l, length, zero, c->steps);
}

/* The time of a step, which is also the step of a time. */
static const tx_expr *mirrored(const cell *c, const tx_expr *direction, const tx_expr *batch,
                               const tx_expr *step)
{
    tx_pool *pool = c->l->pool;
    const tx_expr *backwards = tx_sub(pool, tx_plus(c->l, length_of(c, batch), -1), step);
    return c->is_reversed ? backwards : tx_select(pool, is_second(c, direction), backwards, step);
}

static const tx_expr *is_running(const cell *c)
{
    return tx_less(c->l->pool, c->at.at[TX_RECUR_STEP], length_of(c, c->at.at[TX_RECUR_BATCH]));
}

/* The unit's entry in one block of an input of [direction, blocks * units]; 0 if that is absent. */
static const tx_expr *parameter(const cell *c, size_t input, int64_t block)
{
    tx_lowering *l = c->l;
    tx_dims at = {
        2, { c->at.at[TX_RECUR_DIRECTION], tx_mad(l->pool, c->units, block, c->at.at[TX_RECUR_UNIT]) }
    };
    return l->in[input] ? tx_graph_load(l->graph, l->in[input], &at) : number(c, 0);
}

static const tx_expr *sum(const cell *c, uint32_t gate)
{
    return tx_register(c->l->pool, TX_FIRST_SUM_REGISTER + gate, TX_FLOAT32);
}

static const tx_expr *state(const cell *c, uint32_t part)
{
    return tx_register(c->l->pool, TX_FIRST_STATE_REGISTER + part, TX_FLOAT32);
}

/* One of the recurrence's sums, with the recurrent bias of a gate. */
static const tx_expr *recurrent(const cell *c, uint32_t which, int64_t gate)
{
    return tx_add(c->l->pool, sum(c, which), parameter(c, B, c->gates + gate));
}

/* A gate's activation of its input, its input's bias and `rest`. */
static const tx_expr *open_gate(const cell *c, int64_t gate, size_t function, const tx_expr *rest)
{
    tx_pool *pool = c->l->pool;
    const tx_expr *direction = c->at.at[TX_RECUR_DIRECTION], *batch = c->at.at[TX_RECUR_BATCH];
    const tx_expr *block = tx_mad(pool, direction, c->gates, tx_int(pool, gate));
    tx_dims at = { 3,
                   { mirrored(c, direction, batch, c->at.at[TX_RECUR_STEP]), batch,
                     tx_add(pool, tx_mul(pool, block, c->units), c->at.at[TX_RECUR_UNIT]) } };
    const tx_expr *x = tx_graph_load_if(c->l->graph, c->projected, &at, is_running(c));
    x = tx_add(pool, tx_add(pool, x, parameter(c, B, gate)), rest);
    return activate(c, function,
                    isinf(c->clip) ? x : tx_clamped(c->l, x, number(c, -c->clip), number(c, c->clip)));
}

/* ---- The cells. Each gives its new state. ---- */

static const tx_expr *lstm_gate(const cell *c, uint32_t gate, const tx_expr *memory)
{
    tx_pool *pool = c->l->pool;
    const tx_expr *rest = recurrent(c, gate, gate);
    if (c->l->in[PEEPHOLES])
        rest = tx_add(pool, rest, tx_mul(pool, parameter(c, PEEPHOLES, gate), memory));
    return open_gate(c, gate, 0, rest);
}

static tx_dims step_lstm(const cell *c)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    tx_pool *pool = c->l->pool;
    const tx_expr *admitted = lstm_gate(c, INPUT, state(c, 1));
    const tx_expr *kept = tx_attribute_int(c->l, "input_forget", 0) ? tx_sub(pool, number(c, 1), admitted)
                                                                    : lstm_gate(c, FORGET, state(c, 1));
    const tx_expr *candidate = open_gate(c, CANDIDATE, 1, recurrent(c, CANDIDATE, CANDIDATE));
    const tx_expr *memory = tx_add(pool, tx_mul(pool, kept, state(c, 1)), tx_mul(pool, admitted, candidate));
    return (tx_dims){ 2, { tx_mul(pool, lstm_gate(c, OUTPUT, memory), activate(c, 2, memory)), memory } };
}

/* Unless it resets late, a step has two phases. The first leaves the reset state to be multiplied, and sets
 * aside the old state and the update gate. */
static tx_dims step_gru(const cell *c)
{
    enum { UPDATE, RESET, CANDIDATE };
    tx_pool *pool = c->l->pool;
    const tx_expr *update = open_gate(c, UPDATE, 0, recurrent(c, UPDATE, UPDATE));
    const tx_expr *reset = open_gate(c, RESET, 0, recurrent(c, RESET, RESET));
    const tx_expr *rest =
        c->resets_late ? tx_mul(pool, reset, recurrent(c, CANDIDATE, CANDIDATE)) : recurrent(c, 0, CANDIDATE);
    const tx_expr *kept = c->resets_late ? update : state(c, 2), *old = state(c, !c->resets_late);
    const tx_expr *blend =
        tx_add(pool, tx_mul(pool, tx_sub(pool, number(c, 1), kept), open_gate(c, CANDIDATE, 1, rest)),
               tx_mul(pool, kept, old));
    if (c->resets_late)
        return (tx_dims){ 1, { blend } };
    const tx_expr *hidden =
        tx_select(pool, is_second(c, c->at.at[TX_RECUR_PHASE]), blend, tx_mul(pool, reset, state(c, 0)));
    return (tx_dims){ 3, { hidden, state(c, 0), update } };
}

/* ---- The whole ---- */

static tx_status put_lengths(cell *c)
{
    tx_lowering *l = c->l;
    if (!l->in[LENGTHS])
        return TX_OK;
    const tx_expr *length = tx_data_position(l, tx_load_own(l, l->in[LENGTHS]), tx_plus(l, c->steps, 1));
    return tx_put_map(l, TX_INT32, &l->in[LENGTHS]->shape, tx_cast(l->pool, TX_INT32, length), &c->lengths);
}

static tx_status put_projection(cell *c)
{
    tx_lowering *l = c->l;
    tx_value *weights;
    TX_TRY(tx_put_matrix(l, l->in[W], 2, &weights));
    tx_dims shape = { 3, { c->steps, c->batches, weights->shape.at[0] } },
            at = tx_dims_vars(l->pool, &shape, 0);
    tx_dims inner = { 0 };
    const tx_expr *depth = tx_add_inner_axis(l, &shape, &inner, weights->shape.at[1]);
    tx_dims x = { 3, { at.at[c->is_batch_major], at.at[!c->is_batch_major], depth } };
    return tx_put_contract(l, TX_FLOAT32, &shape, &inner, tx_graph_load(l->graph, l->in[X], &x),
                           tx_graph_load(l->graph, weights, &(tx_dims){ 2, { at.at[2], depth } }),
                           &c->projected);
}

static const tx_expr *load_state(const cell *c, size_t input, const tx_expr *direction, const tx_expr *batch,
                                 const tx_expr *unit)
{
    tx_dims at = state_dims(c, direction, batch, unit);
    return c->l->in[input] ? tx_graph_load(c->l->graph, c->l->in[input], &at) : number(c, 0);
}

static tx_value *put_history(cell *c)
{
    tx_pool *pool = c->l->pool;
    bool has_phases = c->gates == GRU_GATES && !c->resets_late;
    const tx_expr *parts = tx_int(pool, has_phases ? 3 : c->gates == LSTM_GATES ? 2 : 1);
    const tx_dims shape = { 5, { tx_int(pool, c->directions), c->batches, c->steps, parts, c->units } };
    const tx_dims inner = { 3,
                            { tx_int(pool, 1 + has_phases), tx_int(pool, c->gates - has_phases), c->units } };
    tx_dims axes = shape;
    tx_push_axes(&axes, &inner);
    c->at = tx_dims_vars(pool, &axes, 0);
    const tx_expr *const *at = c->at.at;

    /* The second phase needs one sum, and computes it twice. */
    const tx_expr *gate =
        tx_select(pool, is_second(c, at[TX_RECUR_PHASE]), tx_int(pool, 2), at[TX_RECUR_GATE]);
    tx_dims weight = { 3,
                       { at[TX_RECUR_DIRECTION],
                         tx_add(pool, tx_mul(pool, gate, c->units), at[TX_RECUR_UNIT]),
                         at[TX_RECUR_DEPTH] } };
    tx_dims next = c->gates == LSTM_GATES  ? step_lstm(c)
                   : c->gates == GRU_GATES ? step_gru(c)
                                           : (tx_dims){ 1, { open_gate(c, 0, 0, recurrent(c, 0, 0)) } };
    const tx_expr *operands[TX_SERIAL_OPERANDS] = { tx_graph_load(c->l->graph, c->l->in[R], &weight),
                                                    number(c, 0), number(c, 0) };
    for (uint32_t part = 0; part < next.rank; part++) {
        const tx_expr *is_part = tx_equal(pool, at[TX_RECUR_PART], tx_int(pool, part));
        const tx_expr *initial = load_state(c, part ? INITIAL_C : INITIAL_H, at[TX_RECUR_DIRECTION],
                                            at[TX_RECUR_BATCH], at[TX_RECUR_UNIT]);
        operands[TX_OPERAND_INITIAL] = tx_select(pool, is_part, initial, operands[TX_OPERAND_INITIAL]);
        operands[TX_OPERAND_NEXT] =
            tx_select(pool, is_part, tx_select(pool, is_running(c), next.at[part], state(c, part)),
                      operands[TX_OPERAND_NEXT]);
    }
    return tx_graph_serial(c->l->graph, TX_NODE_RECUR, &shape, &inner, operands);
}

static tx_status put_outputs(const cell *c, const tx_value *history)
{
    tx_lowering *l = c->l;
    tx_pool *pool = l->pool;
    const bool major = c->is_batch_major;
    const tx_expr *directions = tx_int(pool, c->directions), *zero = tx_int(pool, 0);
    tx_dims shape = major ? (tx_dims){ 4, { c->batches, c->steps, directions, c->units } }
                          : (tx_dims){ 4, { c->steps, directions, c->batches, c->units } };
    tx_dims at = tx_dims_vars(pool, &shape, 0);
    const tx_expr *time = at.at[major], *direction = at.at[1 + major], *batch = at.at[major ? 0 : 2];
    tx_dims index = { 5, { direction, batch, mirrored(c, direction, batch, time), zero, at.at[3] } };
    TX_TRY(tx_put_map(l, l->in[X]->type, &shape,
                      tx_graph_load_if(l->graph, history, &index, tx_less(pool, time, length_of(c, batch))),
                      l->out));

    shape = state_dims(c, directions, c->batches, c->units);
    at = tx_dims_vars(pool, &shape, 0);
    const tx_expr *has_run = tx_less(pool, zero, length_of(c, at.at[!major]));
    for (int64_t part = 0; part <= (c->gates == LSTM_GATES); part++) {
        index = (tx_dims){
            5, { at.at[major], at.at[!major], tx_plus(l, c->steps, -1), tx_int(pool, part), at.at[2] }
        };
        TX_TRY(tx_put_map(l, l->in[X]->type, &shape, tx_graph_load_if(l->graph, history, &index, has_run),
                          &l->out[1 + part]));
    }
    return TX_OK;
}

tx_status tx_lower_recurrent(tx_lowering *l)
{
    static const char *const directions[] = { "forward", "reverse", "bidirectional", NULL };
    if (tx_dtype_computed(l->in[X]->type) != TX_FLOAT32)
        return tx_decline(l, "%s is not supported", tx_dtype_name(l->in[X]->type));
    int direction = tx_attribute_choice(l, "direction", directions);
    cell c = { .l = l,
               .gates = l->variant,
               .directions = direction == 2 ? 2 : 1,
               .is_reversed = direction == 1,
               .is_batch_major = tx_attribute_int(l, "layout", 0) != 0,
               .resets_late = tx_attribute_int(l, "linear_before_reset", 0) != 0,
               .clip = tx_attribute_float(l, "clip", INFINITY) };
    TX_TRY(read_activations(&c));
    TX_TRY(check_shapes(&c));
    TX_TRY(put_lengths(&c));
    TX_TRY(put_projection(&c));
    return put_outputs(&c, put_history(&c));
}

/* ---- DynamicQuantizeLSTM ---- */

/* Replaces codes, [direction, depth, row], by weights as LSTM has them. The scale and the zero point after it
 * are given for each direction, or for each of its rows. */
static tx_status dequantize_weights(tx_lowering *l, size_t codes, size_t scale)
{
    tx_value *parameters[2];
    TX_TRY(tx_expect_rank(l, codes, 3, 3));
    const tx_dims *shape = &l->in[codes]->shape;
    const tx_expr *one = tx_int(l->pool, 1);
    for (size_t i = 0; i < 2; i++) {
        TX_TRY(tx_require_input(l, scale + i));
        bool by_row = l->in[scale + i]->shape.rank > 1;
        TX_TRY(tx_expect_shape(l, scale + i, &(tx_dims){ 1 + by_row, { shape->at[0], shape->at[2] } }));
        TX_TRY(tx_put_reshape(l, l->in[scale + i],
                              &(tx_dims){ 3, { shape->at[0], one, by_row ? shape->at[2] : one } },
                              &parameters[i]));
    }
    tx_quantization q = { .scale = parameters[0], .zero = parameters[1] };
    TX_TRY(tx_put_dequantized(l, l->in[codes], &q, TX_FLOAT32, &l->in[codes]));
    return tx_put_moved_axis(l, l->in[codes], 1, 2, &l->in[codes]);
}

/* The input is rounded to codes as in ONNX Runtime. The state is not: there its rounding depends on how the
 * batch is shared among threads. */
tx_status tx_lower_quantized_lstm(tx_lowering *l)
{
    tx_value *x[3];
    TX_TRY(dequantize_weights(l, W, W_SCALE));
    TX_TRY(dequantize_weights(l, R, R_SCALE));
    TX_TRY(tx_put_dynamic_quantized(l, l->in[X], x));
    TX_TRY(tx_put_dequantized(l, x[0], &(tx_quantization){ .scale = x[1], .zero = x[2] }, TX_FLOAT32,
                              &l->in[X]));
    l->variant = LSTM_GATES;
    return tx_lower_recurrent(l);
}
