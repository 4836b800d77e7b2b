/* Looks operators up in their table. */
#include "onnx/operators.h"

#include "onnx/statistic.h"

#include <stdlib.h>

#define AS_ROW(name, since, inputs, outputs, lower, variant)                                                 \
    { #name, inputs, tx_lower_##lower, since, outputs, variant },
static const tx_operator operators[] = { TX_OPERATORS(AS_ROW) };

static int compare_names(const void *name, const void *row)
{
    return strcmp(name, ((const tx_operator *)row)->name);
}

const tx_operator *tx_operator_find(const char *name)
{
    return bsearch(name, operators, TX_COUNT(operators), sizeof operators[0], compare_names);
}
