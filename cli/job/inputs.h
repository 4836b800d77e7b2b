/* Giving a model's inputs their values. */
#ifndef CLI_JOB_INPUTS_H
#define CLI_JOB_INPUTS_H

#include "job/ports.h"

/* What becomes of an input that has no file. */
typedef enum {
    MISSING_REFUSED,
    MISSING_LEFT_OUT,  /* its value has no type, unless --shape has it made up */
    MISSING_MADE_UP,   /* seeded random floats; integers and bools are 1 */
    MISSING_SHAPE_ONLY /* its value has a shape and no data */
} missing_inputs;

/* Afterwards each value has the type that the model declares. */
bool inputs_load(port_list *inputs, const preprocessing *pictures, missing_inputs missing);

#endif
