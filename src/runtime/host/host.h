/* The steps that the host performs between segments. They steer, and keep lists of tensors; the contents of
 * those move only on the device. */
#ifndef TX_RUNTIME_HOST_HOST_H
#define TX_RUNTIME_HOST_HOST_H

#include "runtime/runner.h"

/* If, Loop, Scan and SequenceMap. */
tx_status tx_host_control(tx_runner *runner, const tx_host_step *step, tx_error *err);

/* The other operators on sequences and optionals. */
tx_status tx_host_sequence(tx_cells *cells, const tx_host_step *step, tx_error *err);

/* ---- What the two share (sequence.c) ---- */

/* NULL where the list has no such name. */
tx_cell *tx_cell_of(tx_cells *cells, const tx_cell_names *names, size_t index);

/* What a name holds, which must be of this kind. */
tx_status tx_datum_of(tx_cells *cells, const tx_cell_names *names, size_t index, tx_datum_kind kind,
                      tx_datum **out, tx_error *err);

/* The only element of a name, which must be an integer or a bool. Leaves `*out` alone if the name is absent.
 */
tx_status tx_integer_of(tx_cells *cells, const tx_cell_names *names, size_t index, int64_t *out,
                        tx_error *err);

/* The same for one of the `count` elements of a name. */
tx_status tx_integer_among(tx_cells *cells, const tx_cell_names *names, size_t index, int64_t position,
                           int64_t count, int64_t *out, tx_error *err);

/* Counts an axis in [-rank, rank) from the front. */
tx_status tx_host_axis(int64_t axis, uint32_t rank, uint32_t *out, tx_error *err);

/* A run of indices along an axis. If it `is_single`, it is one index, and the part lacks that axis. */
typedef struct {
    uint32_t axis;
    int64_t start, length;
    bool is_single;
} tx_part;

/* Copies a part of a tensor, which must lie inside it, to a cell. */
tx_status tx_host_cut(tx_cells *cells, tx_cell *to, tx_datum *whole, tx_part part, tx_error *err);

/* Lengthens the first axis of a cell's tensor with zeros. The new tensor is made in `home`. */
tx_status tx_host_pad(tx_cells *cells, tx_cell *cell, tx_cell *home, int64_t length, tx_error *err);

/* Copies the tensors of a sequence to a cell, end to end along an axis, which is a new one if `stacks`. */
tx_status tx_host_join(tx_cells *cells, tx_cell *to, const tx_datum *sequence, tx_scan_order order,
                       bool stacks, tx_error *err);

#endif
