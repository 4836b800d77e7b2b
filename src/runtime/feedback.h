/* Tensors that are fed back and grow along one axis, which they keep outermost in memory
 * (compiler/plan/growth.h). */
#ifndef TX_RUNTIME_FEEDBACK_H
#define TX_RUNTIME_FEEDBACK_H

#include "runtime/slots.h"

/* Gives `input` the tensor in `output`. If that is the input's last tensor grown along one axis, it is laid
 * out so that it can go on growing in place. */
tx_status tx_slot_feed_back(tx_slots *slots, tx_slot *input, tx_slot *output, bool may_grow, tx_error *err);

/* Call this before giving an input anything else, so that what was fed back can be restored. */
void tx_slot_set_aside(tx_slot *input);

/* False if nothing was fed back. */
bool tx_slot_restore(tx_slot *input);

/* Fills `output` with a longer tensor in the layout of the one in `input` and, if `in_place`, in its memory.
 */
tx_status tx_slot_extend(tx_slots *slots, tx_slot *output, tx_slot *input, const tx_shape *shape,
                         bool in_place, tx_error *err);

/* Copies such a tensor to the host, in row-major order. */
tx_status tx_datum_read_grown(tx_slots *slots, const tx_datum *tensor, void *data, tx_error *err);

#endif
