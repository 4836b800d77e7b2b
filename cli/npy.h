/* NumPy's .npy files. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "array.h"
#include "files.h"

#define NPY_MAGIC "\x93NUMPY"

/* Reads versions 1 to 3, in either byte order and either axis order. */
bool npy_decode(const file_contents *file, array *out);

/* Types that NumPy lacks are first converted to float32 or int8, in place. */
bool npy_write(const char *path, array *values);

#endif
