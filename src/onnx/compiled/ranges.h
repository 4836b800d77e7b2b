/* The ranges of sizes that a model is compiled for. */
#ifndef TX_ONNX_COMPILED_RANGES_H
#define TX_ONNX_COMPILED_RANGES_H

#include "base/arena.h"

/* An open axis of an input. Axes of one `dim` have the same size. */
typedef struct {
    size_t input;
    uint32_t axis;
    size_t dim; /* the place of its tx_dim_range */
    int64_t min, max;
    bool is_whole; /* it is not cut into steps */
} tx_input_range;

typedef TX_LIST(tx_input_range) tx_input_ranges;

/* Fails, naming it, for a range that is empty or whose name is that of no open axis. */
tx_status tx_resolve_ranges(const tx_model *model, const tx_dim_range *dims, size_t count, tx_arena *arena,
                            tx_input_ranges *out, tx_error *err);

/* NULL if the axis has none. `ranges` may be NULL. */
const tx_input_range *tx_find_range(const tx_input_ranges *ranges, size_t input, uint32_t axis);

/* A range is cut into a few steps, each of which has plans of its own. False if `size` lies in none. */
bool tx_find_step(const tx_input_ranges *ranges, size_t input, uint32_t axis, int64_t size, int64_t *lo,
                  int64_t *hi);

#endif
