/* The packed weights that a session holds, for all its plans. */
#ifndef TX_RUNTIME_CONSTANTS_H
#define TX_RUNTIME_CONSTANTS_H

#include "runtime/step.h"
#include "runtime/weights.h"

typedef struct {
    tx_cl_queue *queue;
    tx_weights *shared;
    struct tx_hold *holds[TX_SLAB_LISTS];
    bool has_overflowed; /* a load failed because a weight is too large for a half */
} tx_constants;

/* Evaluates and uploads the constants that `launches` bind and that no session has on the device. Gives
 * TX_CANCELLED soon after `*stop` is set; `stop` may be NULL. */
tx_status tx_constants_load(tx_constants *constants, tx_plan *plan, const tx_launch *launches, size_t count,
                            const atomic_bool *stop, tx_error *err);

/* Fills in `places`, which is indexed by block, for the constants that a loaded launch binds. */
void tx_constants_place(const tx_constants *constants, const tx_plan *plan, const tx_launch *launch,
                        tx_place *places);

/* A sweep lets go of the buffers that hold nothing of the plans marked since the last sweep. */
void tx_constants_mark(tx_constants *constants, const tx_plan *plan);
void tx_constants_sweep(tx_constants *constants);

uint64_t tx_constants_bytes(const tx_constants *constants);

#endif
