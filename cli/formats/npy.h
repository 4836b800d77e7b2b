/* NumPy's .npy files. */
#ifndef CLI_FORMATS_NPY_H
#define CLI_FORMATS_NPY_H

#include "formats/array.h"
#include "support/files.h"
#include "support/writing.h"

#define NPY_MAGIC "\x93NUMPY"

/* Reads versions 1 to 3, in either byte order and either axis order. */
bool npy_decode(const file_contents *file, array *out);

typedef struct {
    char text[512]; /* room for the longest shape */
} npy_header;

/* `out` borrows `room` and `values`. A type that NumPy lacks first becomes float32 or int8, in place. */
bool npy_encode(const char *path, array *values, npy_header *room, file_to_write *out);

#endif
