/* Antialiased bilinear resizing. */
#ifndef CLI_FORMATS_RESAMPLE_H
#define CLI_FORMATS_RESAMPLE_H

#include "formats/picture.h"

/* An axis is scaled to `scaled` pixels, of which `count` are kept from `first` on. */
typedef struct {
    int64_t scaled, first, count;
} axis_cut;

/* A plane of rows.count by columns.count values for each of the picture's channels, from malloc. NULL if
 * there is no memory. */
float *resample(const picture *image, axis_cut rows, axis_cut columns);

#endif
