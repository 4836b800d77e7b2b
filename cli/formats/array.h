/* Tensors in host memory, and conversion between their element types. */
#ifndef CLI_FORMATS_ARRAY_H
#define CLI_FORMATS_ARRAY_H

#include "texelrt.h"

/* Zero is an array with no data. */
typedef struct {
    tx_shape shape;
    void *data;
    size_t count, size; /* elements and bytes */
} array;

/* `what` names the array in messages. The contents start as zeros. */
bool array_create(const tx_shape *shape, const char *what, array *out);
void array_release(array *values);

bool is_float_type(tx_dtype type);

/* Rounds integers beyond 2^53. */
double array_get(const array *values, size_t index);

/* Rounds to nearest for a float type. For any other, `value` must be an integer that the type holds. */
void array_set(array *values, size_t index, double value);

/* Floats are rounded to another float type of 16 bits or more unless they overflow it. Floats go to a
 * narrower one, and integers to any type, if it holds each value exactly. Anything else fails. */
bool array_convert(array *values, tx_dtype type, const char *what);

#endif
