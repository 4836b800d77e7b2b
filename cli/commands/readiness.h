/* Prints what a compiled model is ready for. */
#ifndef CLI_COMMANDS_READINESS_H
#define CLI_COMMANDS_READINESS_H

#include "texelrt.h"

/* Prints nothing for an ONNX model. */
void print_readiness(const tx_model *model);

/* As a list, which is empty for an ONNX model. */
void print_readiness_json(const tx_model *model);

#endif
