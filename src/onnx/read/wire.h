/* A bounded reader of the protocol buffer encoding. It remembers its first failure, after which every read
 * gives nothing, so callers check once at the end. */
#ifndef TX_ONNX_READ_WIRE_H
#define TX_ONNX_READ_WIRE_H

#include "base/file.h"

typedef enum { TX_WIRE_VARINT = 0, TX_WIRE_FIXED64 = 1, TX_WIRE_BYTES = 2, TX_WIRE_FIXED32 = 5 } tx_wire_type;

typedef struct {
    tx_status status;
    tx_error *err;
} tx_wire;

typedef struct {
    uint32_t number;
    tx_wire_type type;
    tx_bytes bytes; /* the payload, or the encoding of a number */
} tx_field;

/* Records a failure unless there is one already. */
#define tx_wire_fail(wire, code, ...)                                                                        \
    ((wire)->status == TX_OK ? (void)((wire)->status = tx_fail((wire)->err, code, __VA_ARGS__)) : (void)0)

/* Takes the next field from `message`. False at the end, or on failure. */
bool tx_wire_next(tx_wire *wire, tx_bytes *message, tx_field *field);

/* Takes the next number from a repeated field, packed or not. False at the end, or on failure. */
bool tx_wire_next_number(tx_wire *wire, tx_field *field, tx_wire_type type, uint64_t *number);

/* A field as an integer, and as a string or a message. */
int64_t tx_wire_int(tx_wire *wire, const tx_field *field);
tx_bytes tx_wire_bytes(tx_wire *wire, const tx_field *field);

#endif
