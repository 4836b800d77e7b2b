/* Turning a picture into the tensor that a model takes. */
#ifndef CLI_FORMATS_PREPROCESS_H
#define CLI_FORMATS_PREPROCESS_H

#include "formats/array.h"
#include "formats/picture.h"

/* Zero is the default. */
typedef struct {
    int64_t shorter_side, height, width; /* --resize N, or --resize HxW */
    bool has_mean, has_std, bgr;
    double mean[3], std[3]; /* red, green, blue; on values from 0 to 1 */
} preprocessing;

/* `wanted` has the input's type and dimensions, -1 where open. `what` names the input in messages. */
bool preprocess(const picture *image, const preprocessing *steps, const tx_shape *wanted, const char *what,
                array *out);

#endif
