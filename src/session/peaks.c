/* Measures a device's best rates, with models that go through the compiler like any other. */
#include "base/dtype.h"
#include "session/device.h"
#include "session/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Bytes of this value make an ordinary number as a half and as a float. */
enum { FILLER = 0x3c, OPSET = 17 };
static const double longest_seconds = 0.04;

/* A model of one node whose input is 2 * side by side, and which does `factor` * side^`power` of work.
 * The sides of a product are not powers of two, whose rows would collide in caches. */
typedef struct {
    bool is_product;
    tx_dtype type;
    double factor, power;
    int64_t first_side, largest_side;
} trial;

static double work_of(const trial *kind, int64_t side)
{
    return kind->factor * pow((double)side, kind->power);
}

static tx_status make_model(const trial *kind, const tx_shape *shape, const void *data, size_t bytes,
                            tx_model **out, tx_error *err)
{
    tx_builder *builder = tx_builder_create(OPSET);
    tx_builder_input(builder, "x", shape);
    if (kind->is_product) {
        tx_shape square = { shape->type, 2, { shape->dims[1], shape->dims[1] } };
        tx_builder_constant(builder, "w", &square, data, bytes / 2);
    }
    tx_builder_node(builder, kind->is_product ? "MatMul" : "Identity", kind->is_product ? "x, w" : "x", "y");
    tx_builder_output(builder, "y");
    return tx_builder_finish(builder, out, err);
}

static tx_status find_rate(tx_device *device, tx_precision precision, const trial *kind, int64_t side,
                           double *rate, tx_error *err)
{
    tx_shape shape = { kind->type, 2, { 2 * side, side } };
    size_t bytes;
    TX_TRY(tx_shape_bytes(&shape, &bytes, err));
    void *data = malloc(bytes);
    if (!data)
        return tx_fail_memory(err);
    memset(data, FILLER, bytes);

    tx_model *model = NULL;
    tx_session *session = NULL;
    tx_session_options options = { .size = sizeof options, .precision = precision, .has_precision = 1 };
    tx_status status = make_model(kind, &shape, data, bytes, &model, err);
    if (status == TX_OK)
        status = tx_session_create(device, model, &options, &session, err);
    if (status == TX_OK)
        status = tx_session_set_input(session, NULL, &shape, data, bytes, err);
    if (status == TX_OK)
        status = tx_session_profile(session, err);
    double seconds = 0;
    for (size_t i = 0; tx_session_launch(session, i); i++)
        seconds += tx_session_launch(session, i)->milliseconds * 1e-3;
    tx_session_destroy(session);
    tx_model_destroy(model);
    free(data);
    if (status == TX_OK && seconds <= 0)
        return tx_fail(err, TX_DEVICE, "the driver gives no times for its launches");
    *rate = work_of(kind, side) / seconds;
    return status;
}

static bool has_room(const tx_device *device, int64_t side)
{
    uint64_t bytes = (uint64_t)(2 * side * side) * sizeof(float);
    return bytes <= device->target.max_alloc_bytes && bytes <= device->info.memory_bytes / 32;
}

/* A small trial shows how large the real one can be. Its rate counts too, unless it is a copy, which would
 * measure a cache. */
static tx_status measure(tx_device *device, tx_precision precision, const trial *kind, double *rate,
                         tx_error *err)
{
    int64_t side = kind->first_side;
    TX_TRY(find_rate(device, precision, kind, side, rate, err));
    while (side < kind->largest_side && has_room(device, 2 * side) &&
           work_of(kind, 2 * side) < *rate * longest_seconds)
        side *= 2;
    double first = *rate;
    if (side > kind->first_side)
        TX_TRY(find_rate(device, precision, kind, side, rate, err));
    if (kind->is_product)
        *rate = fmax(*rate, first);
    return TX_OK;
}

tx_status tx_device_measure_peaks(tx_device *device, tx_precision precision, tx_peaks *peaks, tx_error *err)
{
    if (!device || !peaks)
        return tx_fail(err, TX_MISUSE, "tx_device_measure_peaks: an argument is NULL");
    TX_TRY(tx_options_check_modes(precision, TX_STORAGE_AUTO, err));
    trial product = { .is_product = true,
                      .type = tx_precision_dtype(precision),
                      .factor = 2 * 2,
                      .power = 3,
                      .first_side = device->info.is_gpu ? 384 : 96,
                      .largest_side = 3072 };
    trial copy = { .type = TX_FLOAT32,
                   .factor = 2.0 * 2 * sizeof(float),
                   .power = 2,
                   .first_side = 1024,
                   .largest_side = 4096 };
    tx_status status = measure(device, precision, &product, &peaks->operations_per_second, err);
    if (status == TX_OK)
        status = measure(device, precision, &copy, &peaks->bytes_per_second, err);
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "cannot measure the device's peaks");
}

double tx_launch_floor(const tx_launch_info *launch, const tx_peaks *peaks)
{
    if (!launch || !peaks)
        return 0;
    return 1e3 *
           fmax(launch->operations / peaks->operations_per_second, launch->bytes / peaks->bytes_per_second);
}
