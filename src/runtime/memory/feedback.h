/* Tensors that are fed back and grow along one axis, which they keep outermost in memory
 * (see tx_module_output). */
#ifndef TX_RUNTIME_MEMORY_FEEDBACK_H
#define TX_RUNTIME_MEMORY_FEEDBACK_H

#include "runtime/memory/cells.h"

/* Gives `input` the tensor in `output`. If that is the input's last tensor grown along one axis, it is laid
 * out so that it can go on growing in place. */
tx_status tx_cell_feed_back(tx_cells *cells, tx_cell *input, tx_cell *output, bool may_grow, tx_error *err);

/* Call this before giving an input anything else, so that what was fed back can be restored. */
void tx_cell_set_aside(tx_cell *input);

/* False if nothing was fed back. */
bool tx_cell_restore(tx_cell *input);

/* Gives the cell's tensor, which is not empty, room to grow along an axis. */
tx_status tx_cell_make_growing(tx_cells *cells, tx_cell *input, uint32_t axis, tx_error *err);

/* Whether the cell's tensor can lose its last steps, and that is all that it takes. */
static inline bool tx_cell_can_shorten(const tx_cell *input)
{
    return input->is_fed_back && input->datum->grows;
}

/* Keeps its first `steps`, which are not 0. So does the output that it came from. */
void tx_cell_shorten(tx_cell *input, int64_t steps);

/* Fills `output` with a longer tensor in the layout of the one in `input` and, if `in_place`, in its memory.
 */
tx_status tx_cell_extend(tx_cells *cells, tx_cell *output, tx_cell *input, const tx_shape *shape,
                         bool in_place, tx_error *err);

/* Copies such a tensor to the host, in row-major order. */
tx_status tx_datum_read_grown(tx_cells *cells, const tx_datum *tensor, void *data, tx_error *err);

#endif
