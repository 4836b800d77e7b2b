/* Finds the axes that the names of ranges stand for. */
#include "onnx/compiled/ranges.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

enum { LARGEST_SIZE = 1 << 30, STEP_RATIO = 8, FIRST_STEP = 32 };

static bool is_place(const char *name, const tx_port_info *port, uint32_t axis)
{
    size_t length = strlen(port->name);
    return strncmp(name, port->name, length) == 0 && name[length] == ':' &&
           name[length + 1] == (char)('0' + axis) && !name[length + 2];
}

static bool is_name(const char *name, const tx_port_info *port, uint32_t axis)
{
    return port->dim_names[axis] && strcmp(name, port->dim_names[axis]) == 0;
}

/* The name of the axis that "INPUT:AXIS" stands for, if that lies in another input than `besides`. */
static const char *name_at(const tx_model *model, const char *place, const tx_port_info *besides)
{
    const tx_port_info *port;
    for (size_t input = 0; (port = tx_model_input(model, input)); input++)
        for (uint32_t axis = 0; axis < port->shape.rank && port != besides; axis++)
            if (is_place(place, port, axis))
                return port->dim_names[axis];
    return NULL;
}

/* How closely a range's name fits an axis; 0 if not at all. */
static int fit(const tx_model *model, const char *name, const tx_port_info *port, uint32_t axis)
{
    if (port->shape.dims[axis] >= 0)
        return 0;
    const char *other = name_at(model, name, port);
    return is_place(name, port, axis)  ? 3
           : is_name(name, port, axis) ? 2
                                       : other && is_name(other, port, axis);
}

static tx_status check_range(const tx_model *model, const tx_dim_range *dim, tx_error *err)
{
    if (!dim->name)
        return tx_fail(err, TX_MISUSE, "a range has no name");
    if (dim->min < 0 || dim->min > dim->max || dim->max > LARGEST_SIZE)
        return tx_fail(err, TX_MISUSE,
                       "the range of '%s' is %" PRId64 "..%" PRId64 ", but must rise, from 0 to at most %d",
                       dim->name, dim->min, dim->max, LARGEST_SIZE);
    tx_text open = { 0 };
    bool is_known = false;
    const tx_port_info *port;
    for (size_t input = 0; (port = tx_model_input(model, input)); input++) {
        for (uint32_t axis = 0; axis < port->shape.rank; axis++) {
            const char *name = port->dim_names[axis];
            is_known |= fit(model, dim->name, port, axis) > 1;
            if (port->shape.dims[axis] < 0)
                tx_text_add(&open, "%s%s:%" PRIu32 "%s%s%s", open.length ? ", " : "", port->name, axis,
                            name ? " (" : "", name ? name : "", name ? ")" : "");
        }
    }
    if (!is_known)
        tx_error_set(err, "'%.100s' is no open dimension of an input; the model has %s", dim->name,
                     open.length ? tx_text_string(&open) : "none");
    tx_text_release(&open);
    return is_known ? TX_OK : TX_MISUSE;
}

tx_status tx_resolve_ranges(const tx_model *model, const tx_dim_range *dims, size_t count, tx_arena *arena,
                            tx_input_ranges *out, tx_error *err)
{
    *out = (tx_input_ranges){ 0 };
    for (size_t i = 0; i < count; i++) {
        TX_TRY(check_range(model, &dims[i], err));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(dims[earlier].name, dims[i].name) == 0)
                return tx_fail(err, TX_MISUSE, "'%s' has two ranges", dims[i].name);
    }
    const tx_port_info *port;
    for (size_t input = 0; (port = tx_model_input(model, input)); input++) {
        for (uint32_t axis = 0; axis < port->shape.rank; axis++) {
            tx_input_range best = { 0 };
            int best_fit = 0;
            for (size_t i = 0; i < count; i++) {
                int closeness = fit(model, dims[i].name, port, axis);
                best = closeness > best_fit
                           ? (tx_input_range){ input, axis, i, dims[i].min, dims[i].max, false }
                           : best;
                best_fit = closeness > best_fit ? closeness : best_fit;
            }
            if (best_fit && !TX_APPEND(arena, out, best))
                return tx_fail_memory(err);
        }
    }
    return TX_OK;
}

const tx_input_range *tx_find_range(const tx_input_ranges *ranges, size_t input, uint32_t axis)
{
    for (size_t i = 0; ranges && i < ranges->count; i++)
        if (ranges->at[i].input == input && ranges->at[i].axis == axis)
            return &ranges->at[i];
    return NULL;
}

/* Steps are counted from the top, and the lowest takes in a short remainder. */
bool tx_find_step(const tx_input_ranges *ranges, size_t input, uint32_t axis, int64_t size, int64_t *lo,
                  int64_t *hi)
{
    const tx_input_range *range = tx_find_range(ranges, input, axis);
    if (!range || size < range->min || size > range->max)
        return false;
    for (*hi = range->max;; *hi /= STEP_RATIO) {
        bool is_lowest = range->is_whole || *hi <= FIRST_STEP || *hi / STEP_RATIO < 2 * range->min;
        *lo = is_lowest ? range->min : *hi / STEP_RATIO + 1;
        if (size >= *lo)
            return true;
    }
}
