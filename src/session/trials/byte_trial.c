/* Runs convolutions of bytes whose padding is a zero point, and compares each sum with the host's. */
#include "base/hash.h"
#include "session/session.h"
#include "session/trials/trial.h"

#include <stdlib.h>

/* It is large enough for warpgroups. */
enum { OPSET = 17, SIDE = 32, INPUTS = 32, OUTPUTS = 64, TAPS = 3, CASES = 2 };

/* The lowest zero point takes NVIDIA's instructions for unsigned data. */
static const struct {
    int8_t zero;
    const char *zero_name, *inputs, *output;
} cases[CASES] = { { -5, "zero", "planes, w, zero", "y" }, { INT8_MIN, "lowest", "planes, w, lowest", "z" } };

typedef struct {
    int8_t x[SIDE][SIDE][INPUTS], w[OUTPUTS][INPUTS][TAPS][TAPS];
    int32_t y[OUTPUTS][SIDE][SIDE];
} tensors;

static const tx_shape input = { TX_INT8, 4, { 1, SIDE, SIDE, INPUTS } };

static tx_status build(tensors *t, tx_model **out, tx_error *err)
{
    for (size_t i = 0; i < offsetof(tensors, y); i++)
        ((uint8_t *)t)[i] = (uint8_t)(tx_hash_word(0, i) >> 56);
    tx_builder *builder = tx_builder_create(OPSET);
    tx_builder_input(builder, "x", &input);
    tx_builder_constant(builder, "w", &(tx_shape){ TX_INT8, 4, { OUTPUTS, INPUTS, TAPS, TAPS } }, t->w,
                        sizeof t->w);
    tx_builder_node(builder, "Transpose", "x", "planes");
    tx_builder_ints(builder, "perm", (const int64_t[]){ 0, 3, 1, 2 }, 4);
    for (size_t i = 0; i < CASES; i++) {
        tx_builder_constant(builder, cases[i].zero_name, &(tx_shape){ .type = TX_INT8 }, &cases[i].zero, 1);
        tx_builder_node(builder, "ConvInteger", cases[i].inputs, cases[i].output);
        tx_builder_ints(builder, "pads", (const int64_t[]){ 1, 1, 1, 1 }, 4);
        tx_builder_output(builder, cases[i].output);
    }
    return tx_builder_finish(builder, out, err);
}

static int32_t sum_at(const tensors *t, int zero, int output, int row, int column)
{
    int32_t sum = 0;
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        int y = row + tap / TAPS - 1, x = column + tap % TAPS - 1;
        for (int i = 0; y >= 0 && y < SIDE && x >= 0 && x < SIDE && i < INPUTS; i++)
            sum += (t->x[y][x][i] - zero) * t->w[output][i][tap / TAPS][tap % TAPS];
    }
    return sum;
}

static tx_status run(tx_session *session, tensors *t, bool *is_right, tx_error *err)
{
    TX_TRY(tx_session_set_input(session, NULL, &input, t->x, sizeof t->x, err));
    TX_TRY(tx_session_run(session, err));
    for (size_t c = 0; c < CASES; c++) {
        TX_TRY(tx_session_get_output(session, cases[c].output, t->y, sizeof t->y, err));
        for (int i = 0; i < OUTPUTS * SIDE * SIDE; i++) {
            int output = i / (SIDE * SIDE), row = i / SIDE % SIDE, column = i % SIDE;
            *is_right &= t->y[output][row][column] == sum_at(t, cases[c].zero, output, row, column);
        }
    }
    return TX_OK;
}

/* A device with hidden instructions has two for bytes. A driver that refuses one is as good as wrong. */
static tx_status judge(tx_device *device, const tx_session_options *options, unsigned *culprits,
                       tx_error *err)
{
    tensors *t = malloc(sizeof *t);
    tx_model *model = NULL;
    tx_status status = t ? build(t, &model, err) : tx_fail_memory(err);
    bool is_right = true;
    for (int turn = 0; status == TX_OK && is_right && turn <= tx_device_target(device).uncovers; turn++) {
        tx_session *session;
        status = tx_session_create_trial(device, model, options, &session, err);
        if (status != TX_OK)
            break;
        session->plans.loader.doubted = turn ? TX_FEATURE_HIDDEN : 0;
        status = run(session, t, &is_right, err);
        tx_session_destroy(session);
    }
    tx_model_destroy(model);
    free(t);
    *culprits = status == TX_OK && is_right ? 0 : TX_FEATURE_BYTES;
    return status == TX_DEVICE ? TX_OK : status;
}

tx_status tx_device_prove_bytes(tx_device *device, const tx_progress *progress, tx_error *err)
{
    if (atomic_load(&device->has_tried_bytes))
        return TX_OK;
    unsigned culprits;
    bool has_tried;
    TX_TRY(tx_find_culprits(
        device, &(tx_model_trial){ "bytes 2", judge, TX_PRECISION_F32, TX_STORAGE_AUTO, progress }, &culprits,
        &has_tried, err));
    tx_device_give_up(device, culprits);
    if (has_tried)
        atomic_store(&device->has_tried_bytes, true);
    return TX_OK;
}
