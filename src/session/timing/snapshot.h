/* Copies of what a launch writes, by which the tuner checks one candidate against another. */
#ifndef TX_SESSION_TIMING_SNAPSHOT_H
#define TX_SESSION_TIMING_SNAPSHOT_H

#include "runtime/executable.h"

/* Zero is an empty one. */
typedef struct {
    uint8_t *data; /* the written tensors one after another, each with its padding lanes */
    size_t size;
} tx_snapshot;

/* Spoils all that a launch writes, runs `step` in its place, and copies the result. */
tx_status tx_snapshot_take(tx_snapshot *snapshot, tx_cl_queue *queue, const tx_executable *executable,
                           size_t launch, const tx_step *step, tx_error *err);

/* The largest, over the written tensors, of the norm of the difference over the norm of `want`. It is
 * infinite if integers differ, or if a value is not finite on one side only. */
double tx_snapshot_error(const tx_snapshot *got, const tx_snapshot *want, const tx_executable *executable,
                         size_t launch);

/* The error beyond which a candidate counts as wrong. */
double tx_snapshot_tolerance(tx_precision precision);

/* Results in row-major order, by which plans with different layouts and types are compared. Zero is none. */
typedef struct {
    float *at; /* from malloc */
    size_t count;
} tx_elements;

/* Replaces `out` by the last `tensors` that the launch stores, one after another. */
tx_status tx_snapshot_elements(const tx_snapshot *snapshot, const tx_executable *executable, size_t launch,
                               uint32_t tensors, tx_elements *out, tx_error *err);

/* As tx_snapshot_error, over all elements. It is infinite if their numbers differ. */
double tx_elements_error(const tx_elements *got, const tx_elements *want);

void tx_snapshot_release(tx_snapshot *snapshot);

#endif
