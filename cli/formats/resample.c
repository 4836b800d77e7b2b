/* Antialiased bilinear resizing: a triangle filter, widened when shrinking so that every pixel counts.
 * Pillow's BILINEAR computes the same, and most vision models were trained behind it. */
#include "formats/resample.h"

#include <math.h>
#include <stdlib.h>

/* The source pixels under one output pixel. */
typedef struct {
    int first, end;
    double centre, radius, total;
} window;

static double weight_at(const window *taps, int source)
{
    return fmax(0, 1 - fabs(source + 0.5 - taps->centre) / taps->radius);
}

static window window_of(int source_size, axis_cut cut, int64_t index)
{
    double scale = source_size / (double)cut.scaled;
    window taps = { .centre = ((double)(cut.first + index) + 0.5) * scale, .radius = fmax(scale, 1) };
    taps.first = (int)fmax(taps.centre - taps.radius + 0.5, 0);
    taps.end = (int)fmin(taps.centre + taps.radius + 0.5, source_size);
    for (int source = taps.first; source < taps.end; source++)
        taps.total += weight_at(&taps, source);
    return taps;
}

/* Blends the source rows under `taps` into one line of the picture's width. */
static void blend_rows(const picture *image, int channel, const window *taps, float *line)
{
    for (int x = 0; x < image->width; x++)
        line[x] = 0;
    for (int y = taps->first; y < taps->end; y++) {
        float weight = (float)(weight_at(taps, y) / taps->total);
        for (int x = 0; x < image->width; x++)
            line[x] += weight * picture_sample(image, x, y, channel);
    }
}

static void resample_line(const float *line, int width, axis_cut columns, float *out)
{
    for (int64_t i = 0; i < columns.count; i++) {
        window taps = window_of(width, columns, i);
        double sum = 0;
        for (int x = taps.first; x < taps.end; x++)
            sum += weight_at(&taps, x) * line[x];
        out[i] = (float)(sum / taps.total);
    }
}

float *resample(const picture *image, axis_cut rows, axis_cut columns)
{
    float *line = calloc((size_t)image->width, sizeof *line);
    float *planes = calloc((size_t)(rows.count * columns.count), (size_t)image->channels * sizeof *planes);
    if (!line || !planes) {
        free(line);
        free(planes);
        return NULL;
    }
    for (int channel = 0; channel < image->channels; channel++) {
        for (int64_t y = 0; y < rows.count; y++) {
            window taps = window_of(image->height, rows, y);
            blend_rows(image, channel, &taps, line);
            resample_line(line, image->width, columns, planes + (channel * rows.count + y) * columns.count);
        }
    }
    free(line);
    return planes;
}
