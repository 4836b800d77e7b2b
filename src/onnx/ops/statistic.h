/* Statistics over axes, which reductions, global pools and norms share (ops/reduce.c). */
#ifndef TX_ONNX_OPS_STATISTIC_H
#define TX_ONNX_OPS_STATISTIC_H

#include "onnx/ops/shared.h"

typedef enum {
    TX_STATISTIC_SUM,
    TX_STATISTIC_MEAN,
    TX_STATISTIC_PRODUCT,
    TX_STATISTIC_MIN,
    TX_STATISTIC_MAX,
    TX_STATISTIC_L1,
    TX_STATISTIC_L2,
    TX_STATISTIC_SUM_SQUARE,
    TX_STATISTIC_LOG_SUM,
    TX_STATISTIC_LOG_SUM_EXP
} tx_statistic;

/* `axes` has a bit for each axis to reduce; `keep` leaves those in the shape, with size 1. */
tx_status tx_put_statistic(tx_lowering *l, tx_statistic kind, const tx_value *x, uint32_t axes, bool keep,
                           tx_value **out);

/* A bit for each of the axes first .. rank-1. */
static inline uint32_t tx_axes_from_on(uint32_t first, uint32_t rank)
{
    return ((1U << rank) - 1) >> first << first;
}

#endif
