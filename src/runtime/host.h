/* The steps that the host performs between segments. They steer, and keep lists of tensors; the contents of
 * those move only on the device. */
#ifndef TX_RUNTIME_HOST_H
#define TX_RUNTIME_HOST_H

#include "runtime/session.h"

/* If, Loop, Scan and SequenceMap. */
tx_status tx_host_control(tx_session *session, const tx_host_step *step, tx_error *err);

/* The other operators on sequences and optionals. */
tx_status tx_host_sequence(tx_session *session, const tx_host_step *step, tx_error *err);

/* ---- What the two share (host_sequence.c) ---- */

/* NULL where the list has no such name. */
tx_slot *tx_slot_of(tx_session *session, const tx_onnx_uses *uses, size_t index);

/* What a name holds, which must be of this kind. */
tx_status tx_datum_of(tx_session *session, const tx_onnx_uses *uses, size_t index, tx_datum_kind kind,
                      tx_datum **out, tx_error *err);

/* The only element of a name, which must be an integer or a bool. Leaves `*out` alone if the name is absent.
 */
tx_status tx_integer_of(tx_session *session, const tx_onnx_uses *uses, size_t index, int64_t *out,
                        tx_error *err);

/* The same for one of the `count` elements of a name. */
tx_status tx_integer_among(tx_session *session, const tx_onnx_uses *uses, size_t index, int64_t position,
                           int64_t count, int64_t *out, tx_error *err);

/* Counts an axis in [-rank, rank) from the front. */
tx_status tx_host_axis(int64_t axis, uint32_t rank, uint32_t *out, tx_error *err);

/* A run of indices along an axis. If it `is_single`, it is one index, and the part lacks that axis. */
typedef struct {
    uint32_t axis;
    int64_t start, length;
    bool is_single;
} tx_part;

/* Copies a part of a tensor, which must lie inside it, to a slot. */
tx_status tx_host_cut(tx_slots *slots, tx_slot *to, tx_datum *whole, tx_part part, tx_error *err);

/* Lengthens the first axis of a slot's tensor with zeros. The new tensor is made in `home`. */
tx_status tx_host_pad(tx_slots *slots, tx_slot *slot, tx_slot *home, int64_t length, tx_error *err);

/* Copies the tensors of a sequence to a slot, end to end along an axis, which is a new one if `stacks`. */
tx_status tx_host_join(tx_slots *slots, tx_slot *to, const tx_datum *sequence, tx_scan_order order,
                       bool stacks, tx_error *err);

#endif
