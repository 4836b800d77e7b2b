/* Decides which of the numbers that come into a segment are symbols, which share one, and their ranges. */
#ifndef TX_COMPILER_PLAN_SYMBOLS_H
#define TX_COMPILER_PLAN_SYMBOLS_H

#include "compiler/plan/plan.h"

/* Start it with the first three fields. */
typedef struct {
    tx_plan *plan;
    const tx_compile_request *request;
    const tx_bound_sizes *bound;
    const char *names[TX_MAX_SYMBOLS]; /* that the model gives their dimensions; NULL if none */
    bool is_part[TX_MAX_SYMBOLS];      /* of a fraction, and so shared with nothing */
} tx_symbols;

tx_dims tx_suppose_shape(tx_symbols *symbols, const tx_onnx_definition *definition,
                         const tx_outline *outline);

/* Fills in the number of a supposition about an element. */
void tx_suppose_number(tx_symbols *symbols, tx_supposition *supposed, tx_element element);

#endif
