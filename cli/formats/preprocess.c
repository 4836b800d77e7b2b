/* Turning a picture into the tensor that a model takes: layout, size, colours and normalisation. */
#include "formats/preprocess.h"
#include "formats/resample.h"
#include "support/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_SIDE = 1 << 24 }; /* so that products of sides cannot overflow */

/* The axis of the width follows that of the height. */
typedef struct {
    uint32_t channel_axis, height_axis;
} picture_layout;

static bool is_channel_count(int64_t dim)
{
    return dim == 1 || dim == 3;
}

/* Settles the batch and the channels of `shape`, if they are open. */
static bool choose_layout(tx_shape *shape, const char *what, picture_layout *out)
{
    phrase dims = dims_phrase(shape, "?");
    if (shape->rank != 3 && shape->rank != 4)
        return fail("%s: a picture needs 3 or 4 dimensions, but the model takes %s", what, dims.text);
    uint32_t first = shape->rank - 3, last = shape->rank - 1;
    if (first == 1 && shape->dims[0] < 0)
        shape->dims[0] = 1;
    if (first == 1 && shape->dims[0] != 1)
        return fail("%s: a picture is a batch of one, but the model takes %s", what, dims.text);
    if (shape->dims[first] < 0 && !is_channel_count(shape->dims[last]))
        shape->dims[first] = 3;
    if (is_channel_count(shape->dims[first]))
        *out = (picture_layout){ first, first + 1 };
    else if (is_channel_count(shape->dims[last]))
        *out = (picture_layout){ last, first };
    else
        return fail("%s: a picture has 1 or 3 channels, first or last, but the model takes %s", what,
                    dims.text);
    return true;
}

/* Sets one axis to `size` and keeps the proportions, rounding down. Index 0 is the height. */
static void scale_by_axis(const int64_t source[2], int axis, int64_t size, int64_t scaled[2])
{
    int64_t other = source[1 - axis] * size / source[axis];
    scaled[axis] = size;
    scaled[1 - axis] = other > 0 ? other : 1;
}

static void choose_scale(const picture *image, const preprocessing *steps, const int64_t wanted[2],
                         int64_t scaled[2])
{
    const int64_t source[2] = { image->height, image->width };
    scaled[0] = steps->height ? steps->height : source[0];
    scaled[1] = steps->height ? steps->width : source[1];
    if (steps->shorter_side) {
        scale_by_axis(source, source[1] < source[0], steps->shorter_side, scaled);
    } else if (!steps->height && (wanted[0] > 0 || wanted[1] > 0)) {
        int axis = wanted[1] * source[0] > wanted[0] * source[1]; /* the one that needs the larger factor */
        scale_by_axis(source, axis, wanted[axis], scaled);
    }
}

/* Settles `size`, the height and width, where they are open. */
static bool choose_cuts(const picture *image, const preprocessing *steps, int64_t size[2], const char *what,
                        axis_cut cuts[2])
{
    if (!size[0] || !size[1] || size[0] > MAX_SIDE || size[1] > MAX_SIDE || steps->shorter_side > MAX_SIDE)
        return fail("%s: a picture's sides must be from 1 to %d pixels", what, MAX_SIDE);
    int64_t scaled[2];
    choose_scale(image, steps, size, scaled);
    for (int axis = 0; axis < 2; axis++) {
        if (size[axis] < 0)
            size[axis] = scaled[axis];
        if (scaled[axis] < size[axis])
            return fail("%s: --resize gives %" PRId64 "x%" PRId64 ", but the model takes a %s of %" PRId64,
                        what, scaled[0], scaled[1], axis ? "width" : "height", size[axis]);
        /* Halves round to even, as in torchvision's centre crop. */
        int64_t margin = (int64_t)nearbyint((double)(scaled[axis] - size[axis]) / 2);
        cuts[axis] = (axis_cut){ scaled[axis], margin, size[axis] };
    }
    return true;
}

static bool is_uniform(const double values[3])
{
    return values[0] == values[1] && values[1] == values[2];
}

static bool check_values(const preprocessing *steps, tx_dtype type, int64_t channels, const char *what)
{
    if (!is_float_type(type) && type != TX_UINT8)
        return fail("%s: a picture gives floats or uint8, but the model takes %s", what, tx_dtype_name(type));
    if (type == TX_UINT8 && (steps->has_mean || steps->has_std))
        return fail("%s: the model takes uint8, which cannot be normalised", what);
    if (channels == 1 && !(is_uniform(steps->mean) && is_uniform(steps->std)))
        return fail("%s: the model takes one channel, so give --mean and --std one value each", what);
    return true;
}

static void store_pixels(const float *planes, int plane_count, const preprocessing *steps,
                         picture_layout layout, array *out)
{
    size_t channels = (size_t)out->shape.dims[layout.channel_axis], pixels = out->count / channels;
    bool planar = layout.channel_axis < layout.height_axis;
    for (size_t channel = 0; channel < channels; channel++) {
        size_t colour = steps->bgr ? channels - 1 - channel : channel;
        double mean = steps->mean[colour], std = steps->has_std ? steps->std[colour] : 1;
        for (size_t i = 0; i < pixels; i++) {
            double value = planes[plane_count == 1 ? i : colour * pixels + i];
            if (plane_count == 3 && channels == 1) /* luma, by ITU-R BT.601 */
                value = 0.299 * planes[i] + 0.587 * planes[pixels + i] + 0.114 * planes[2 * pixels + i];
            value = out->shape.type == TX_UINT8 ? fmin(round(value * 255), 255) : (value - mean) / std;
            array_set(out, planar ? channel * pixels + i : i * channels + channel, value);
        }
    }
}

bool preprocess(const picture *image, const preprocessing *steps, const tx_shape *wanted, const char *what,
                array *out)
{
    tx_shape shape = *wanted;
    picture_layout layout;
    axis_cut cuts[2];
    if (!choose_layout(&shape, what, &layout) ||
        !check_values(steps, shape.type, shape.dims[layout.channel_axis], what) ||
        !choose_cuts(image, steps, &shape.dims[layout.height_axis], what, cuts) ||
        !array_create(&shape, what, out))
        return false;
    float *planes = resample(image, cuts[0], cuts[1]);
    if (!planes)
        return fail_memory();
    store_pixels(planes, image->channels, steps, layout, out);
    free(planes);
    return true;
}
