/* Chooses sizes where plans are likely to differ: at the ends of ranges, at all magnitudes, at the multiples
 * that models ask for, and with dimensions equal or not. */
#include "session/compiled/probes.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integer.h"
#include "runtime/memory/feedback.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_ELEMENTS = 8 };

static double fraction(uint64_t random)
{
    return (double)(random >> 11) * 0x1p-53;
}

static int64_t size_of(const tx_dim_range *dim, size_t place, size_t number)
{
    static const int64_t multiples[] = { 1, 32, 1, 8, 1, 32, 1, 64, 2 };
    if (number < 2)
        return number ? dim->min : dim->max;
    /* In every third probe, dimensions with the same range are equal. */
    uint64_t random = tx_hash_word(tx_hash_word(number, number % 3 ? place + 1 : 0), (uint64_t)dim->max);
    double low = (double)tx_max(dim->min, 1), choice = fraction(tx_hash_word(random, 0));
    int64_t size = choice < 0.15   ? dim->min
                   : choice < 0.25 ? dim->max
                                   : llround(low * pow((double)dim->max / low, fraction(random)));
    int64_t multiple = multiples[tx_hash_word(0, number) % TX_COUNT(multiples)],
            rounded = tx_round_up(size, multiple);
    rounded -= rounded > dim->max ? multiple : 0;
    return size > 1 && rounded >= tx_max(dim->min, 1) && dim->max >= 2 * multiple ? rounded : size;
}

tx_shape tx_probe_shape(const tx_probes *probes, size_t number, size_t input)
{
    tx_shape shape = probes->samples[input].shape;
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        const tx_input_range *range = tx_find_range(probes->axes, input, axis);
        if (range) /* no step has an empty cache */
            shape.dims[axis] =
                tx_max(size_of(&probes->dims[range->dim], range->dim, number), probes->are_steps);
    }
    return shape;
}

/* Integers are 1, as masks and tokens may be. A few floats are taken for scales. A few integers may be
 * lengths, so in every other probe they are the last open dimension. */
static void make_up(const tx_probes *probes, size_t number, const tx_shape *shape, size_t count, void *data)
{
    tx_scalar value = { .i = 1 };
    bool is_float = tx_dtype_is_float(shape->type), is_few = count <= FEW_ELEMENTS;
    for (size_t i = 0; i < probes->axes->count && number % 2 && shape->rank < 2 && is_few &&
                       tx_dtype_size(shape->type) >= sizeof(int32_t);
         i++) {
        const tx_input_range *range = &probes->axes->at[i];
        value.i = range->min < range->max ? size_of(&probes->dims[range->dim], range->dim, number) : value.i;
    }
    for (size_t i = 0; i < count; i++)
        tx_scalar_write(shape->type, data, (int64_t)i,
                        is_float ? (tx_scalar){ .f = is_few ? 1 : fraction(tx_hash_word(number, i)) }
                                 : value);
}

tx_status tx_probe_feed(const tx_probes *probes, size_t number, tx_session *session, tx_error *err)
{
    const tx_port_info *port;
    for (size_t input = 0; (port = tx_model_input(probes->model, input)); input++) {
        const tx_sample *sample = &probes->samples[input];
        const tx_shape shape = tx_probe_shape(probes, number, input);
        size_t bytes;
        TX_TRY(tx_shape_bytes(&shape, &bytes, err));
        uint8_t *data = malloc(bytes + 1);
        if (!data)
            return tx_fail_memory(err);
        for (size_t done = 0; sample->bytes && done < bytes; done += sample->bytes)
            memcpy(data + done, sample->data, bytes - done < sample->bytes ? bytes - done : sample->bytes);
        if (!sample->bytes)
            make_up(probes, number, &shape, bytes / tx_dtype_size(shape.type), data);
        tx_status status = tx_session_set_input(session, port->name, &shape, data, bytes, err);
        free(data);
        TX_TRY(status);
        if (probes->are_steps && sample->grows && bytes)
            TX_TRY(tx_cell_make_growing(&session->runner.cells, session->runner.ports.inputs[input].cell,
                                        sample->growing_axis, err));
    }
    return TX_OK;
}
