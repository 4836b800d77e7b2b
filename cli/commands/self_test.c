/* The self-test of `devices --check`: a dense, a depthwise and a pointwise convolution, a matrix product and
 * a softmax, on the device and in plain loops. The sizes fill no tile exactly. */
#include "commands/self_test.h"
#include "support/print.h"
#include "support/timing.h"

#include <math.h>
#include <stdlib.h>

enum { CHANNELS = 40, SIDE = 19, PLANE = SIDE * SIDE, ELEMENTS = CHANNELS * PLANE, OPSET = 17, RUNS = 20 };

typedef struct {
    const char *inputs, *weights, *sum, *output;
    int64_t window, groups;
} convolution;

static const convolution layers[] = { { "x, w0", "w0", "s0", "a", 3, 1 },
                                      { "a, w1", "w1", "s1", "b", 3, CHANNELS },
                                      { "b, w2", "w2", "s2", "c", 1, 1 } };

typedef struct {
    uint32_t seed;
    float input[ELEMENTS], weights[CHANNELS * CHANNELS * 9], got[ELEMENTS];
    double values[ELEMENTS], next[ELEMENTS]; /* the host's results so far, and those being computed */
    tx_session *session;
    tx_error *err;
} network;

static void fill(network *net, float *values, int64_t count, double scale)
{
    for (int64_t i = 0; i < count; i++) {
        net->seed = net->seed * 1664525U + 1013904223U;
        values[i] = (float)(scale * ((double)(net->seed >> 8) / (1 << 23) - 1));
    }
}

static void add_weights(network *net, tx_builder *builder, const char *name, tx_shape shape, int64_t terms)
{
    size_t bytes = 0;
    (void)tx_shape_bytes(&shape, &bytes, NULL);
    fill(net, net->weights, (int64_t)(bytes / sizeof(float)), sqrt(6.0 / (double)terms));
    tx_builder_constant(builder, name, &shape, net->weights, bytes);
}

static void add_convolution(network *net, tx_builder *builder, const convolution *layer)
{
    int64_t window = layer->window, depth = CHANNELS / layer->groups, pad = window / 2;
    int64_t terms = depth * window * window;
    add_weights(net, builder, layer->weights,
                (tx_shape){ TX_FLOAT32, 4, { CHANNELS, depth, window, window } }, terms);
    tx_builder_node(builder, "Conv", layer->inputs, layer->sum);
    tx_builder_ints(builder, "group", &layer->groups, 1);
    tx_builder_ints(builder, "pads", (int64_t[]){ pad, pad, pad, pad }, 4);
    tx_builder_node(builder, "Relu", layer->sum, layer->output);

    for (int64_t at = 0; at < ELEMENTS; at++) {
        int64_t channel = at / PLANE;
        net->next[at] = 0;
        for (int64_t term = 0; term < terms; term++) {
            int64_t from = channel / depth * depth + term / (window * window);
            int64_t y = at % PLANE / SIDE + term / window % window - pad, x = at % SIDE + term % window - pad;
            if (y >= 0 && y < SIDE && x >= 0 && x < SIDE)
                net->next[at] +=
                    net->values[from * PLANE + y * SIDE + x] * net->weights[channel * terms + term];
        }
    }
    for (int at = 0; at < ELEMENTS; at++)
        net->values[at] = fmax(net->next[at], 0);
}

static void add_head(network *net, tx_builder *builder)
{
    add_weights(net, builder, "w3", (tx_shape){ TX_FLOAT32, 2, { SIDE, SIDE } }, SIDE);
    tx_builder_node(builder, "MatMul", "c, w3", "scores");
    tx_builder_node(builder, "Softmax", "scores", "y");

    for (int row = 0; row < ELEMENTS; row += SIDE) {
        double total = 0;
        for (int column = 0; column < SIDE; column++) {
            double score = 0;
            for (int k = 0; k < SIDE; k++)
                score += net->values[row + k] * net->weights[k * SIDE + column];
            net->next[row + column] = exp(score);
            total += exp(score);
        }
        for (int column = 0; column < SIDE; column++)
            net->values[row + column] = net->next[row + column] / total;
    }
}

static tx_status build(network *net, const tx_shape *shape, tx_model **out)
{
    fill(net, net->input, ELEMENTS, 1);
    for (int at = 0; at < ELEMENTS; at++)
        net->values[at] = net->input[at];
    tx_builder *builder = tx_builder_create(OPSET);
    tx_builder_input(builder, "x", shape);
    for (size_t i = 0; i < COUNT(layers); i++)
        add_convolution(net, builder, &layers[i]);
    add_head(net, builder);
    tx_builder_output(builder, "y");
    return tx_builder_finish(builder, out, net->err);
}

static bool run_once(void *context)
{
    network *net = context;
    return tx_session_run(net->session, net->err) == TX_OK;
}

static void judge(const network *net, check_result *result)
{
    double wrong = 0, whole = 0;
    for (int at = 0; at < ELEMENTS; at++) {
        wrong += pow(net->got[at] - net->values[at], 2);
        whole += pow(net->values[at], 2);
    }
    result->error = sqrt(wrong / whole);
    result->passed = result->error <= result->tolerance;
    if (!isfinite(result->error))
        result->failure = (tx_error){ "the results are not finite" };
}

check_result check_network(tx_device *device, tx_precision precision, tx_storage storage)
{
    check_result result = { .precision = precision == TX_PRECISION_F16 ? "f16" : "f32",
                            .storage = storage == TX_STORAGE_IMAGE ? "images" : "buffers",
                            .tolerance = precision == TX_PRECISION_F16 ? 1e-2 : 1e-4 };
    network *net = calloc(1, sizeof *net);
    if (!net) {
        result.failure = (tx_error){ "out of host memory" };
        return result;
    }
    net->err = &result.failure;
    tx_shape shape = { TX_FLOAT32, 4, { 1, CHANNELS, SIDE, SIDE } };
    tx_session_options settings = {
        .size = sizeof settings, .precision = precision, .has_precision = 1, .storage = storage
    };
    tx_model *model = NULL;
    timing time;
    if (build(net, &shape, &model) == TX_OK &&
        tx_session_create(device, model, &settings, &net->session, net->err) == TX_OK &&
        tx_session_set_input(net->session, NULL, &shape, net->input, sizeof net->input, net->err) == TX_OK &&
        run_once(net) && time_steps(run_once, net, RUNS, &time) &&
        tx_session_get_output(net->session, NULL, net->got, sizeof net->got, net->err) == TX_OK) {
        result.failure = (tx_error){ "" };
        result.milliseconds = time.median_ms;
        judge(net, &result);
    }
    tx_session_destroy(net->session);
    tx_model_destroy(model);
    free(net);
    return result;
}
