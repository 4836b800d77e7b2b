/* The operators of control flow, sequences and data-dependent shapes. The columns are those of operators.h.
 * Those lowered `on_host` also take sequences and optionals, so only the number of their inputs is checked.
 */
#ifndef TX_ONNX_OPS_TABLE_FLOW_OPERATORS_H
#define TX_ONNX_OPS_TABLE_FLOW_OPERATORS_H

#include "module/host_step.h"

/* clang-format off */
#define TX_FLOW_OPERATORS(X) \
    X(Compress,                  9, "aB",       0, compress,           0) \
    X(ConcatFromSequence,        11, "A",        1, on_host,            TX_HOST_CONCAT) \
    X(GRU,                       1, "fff|fZf",  2, recurrent,          3) \
    X(If,                         1, "b",        0, if,                 0) \
    X(LSTM,                      1, "fff|fZfff", 3, recurrent,          4) \
    X(Loop,                       1, "|AAA+",    0, on_host,            TX_HOST_LOOP) \
    X(MaxUnpool,                 9, "fZ|Z",     1, max_unpool,         0) \
    X(NonMaxSuppression,        10, "ff|Zff",   0, non_max_suppression, 0) \
    X(NonZero,                   9, "a",        0, non_zero,           0) \
    X(Optional,                  15, "|A",       1, on_host,            TX_HOST_PASS) \
    X(OptionalGetElement,        15, "A",        1, on_host,            TX_HOST_GET) \
    X(OptionalHasElement,        15, "|A",       1, on_host,            TX_HOST_HAS) \
    X(RNN,                       1, "fff|fZf",  2, recurrent,          1) \
    X(Scan,                       8, "|A+",      0, on_host,            TX_HOST_SCAN) \
    X(Scatter,                   9, "aZa",      1, scatter_elements,   0) \
    X(ScatterElements,          11, "aZa",      1, scatter_elements,   0) \
    X(ScatterND,                11, "aZa",      1, scatter_nd,         0) \
    X(SequenceAt,                11, "AA",       1, on_host,            TX_HOST_AT) \
    X(SequenceConstruct,         11, "A+",       1, on_host,            TX_HOST_CONSTRUCT) \
    X(SequenceEmpty,             11, "",         1, on_host,            TX_HOST_CONSTRUCT) \
    X(SequenceErase,             11, "A|A",      1, on_host,            TX_HOST_ERASE) \
    X(SequenceInsert,            11, "AA|A",     1, on_host,            TX_HOST_INSERT) \
    X(SequenceLength,            11, "A",        1, on_host,            TX_HOST_LENGTH) \
    X(SequenceMap,               17, "A+",       0, on_host,            TX_HOST_MAP) \
    X(SplitToSequence,           11, "A|A",      1, on_host,            TX_HOST_SPLIT) \
    X(TensorScatter,            24, "aa|Z",     1, tensor_scatter,     0) \
    X(TopK,                      1, "n|Z",      2, top_k,              0) \
    X(Unique,                   11, "a",        0, unique,             0)
/* clang-format on */

#endif
