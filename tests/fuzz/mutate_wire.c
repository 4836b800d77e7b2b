/* Mutates one field of a protocol buffer and corrects the lengths around it. Changes of bare bytes would
 * seldom get past the reader. */
#include "fuzz.h"
#include "onnx/read/wire.h"

#include <string.h>

enum { MOST_BYTES = 1 << 16, MOST_DEPTH = 12 };

typedef struct {
    uint8_t at[MOST_BYTES];
    size_t size;
} buffer;

static size_t draw(uint64_t *state, size_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % bound;
}

static void put(buffer *out, const void *data, size_t size)
{
    if (size == 0 || size > MOST_BYTES - out->size)
        return;
    memcpy(out->at + out->size, data, size);
    out->size += size;
}

static void put_varint(buffer *out, uint64_t number)
{
    for (; number > 127; number >>= 7)
        put(out, &(uint8_t){ (uint8_t)(number | 128) }, 1);
    put(out, &(uint8_t){ (uint8_t)number }, 1);
}

static void put_field(buffer *out, const tx_field *field)
{
    put_varint(out, (uint64_t)field->number << 3 | field->type);
    if (field->type == TX_WIRE_BYTES)
        put_varint(out, field->bytes.left);
    put(out, field->bytes.at, field->bytes.left);
}

/* A changed name seldom gets past the linker, so text is picked least. */
static size_t weight_of(const tx_field *field)
{
    if (field->type != TX_WIRE_BYTES)
        return 12;
    for (size_t i = 0; i < field->bytes.left; i++)
        if (field->bytes.at[i] < ' ')
            return 12 + (field->bytes.left < 200 ? field->bytes.left : 200);
    return 1;
}

/* A random field, with this number unless that is 0. Returns its place from 1, or 0 if there is none or the
 * bytes are no message. */
static size_t pick_field(uint64_t *state, tx_bytes message, uint32_t number, tx_field *out)
{
    tx_wire wire = { 0 };
    size_t place = 0, picked = 0, total = 0;
    for (tx_field field; tx_wire_next(&wire, &message, &field);) {
        place++;
        if (number && field.number != number)
            continue;
        size_t weight = weight_of(&field);
        total += weight;
        if (draw(state, total) < weight) {
            picked = place;
            *out = field;
        }
    }
    return wire.status == TX_OK ? picked : 0;
}

static uint64_t edge_number(uint64_t *state)
{
    if (draw(state, 2))
        return (uint64_t)draw(state, 28) - 4;
    uint64_t near_power = ((uint64_t)1 << draw(state, 64)) + draw(state, 3) - 1;
    return draw(state, 4) ? near_power : 0 - near_power;
}

static void mutate_leaf(uint64_t *state, const tx_field *field, buffer *out)
{
    if (field->type == TX_WIRE_VARINT) {
        put_varint(out, edge_number(state));
        return;
    }
    put(out, field->bytes.at, field->bytes.left);
    uint64_t number = edge_number(state);
    if (out->size && out->size % 8 == 0 && draw(state, 4))
        memcpy(out->at + 8 * draw(state, out->size / 8), &number, 8);
    else if (field->type == TX_WIRE_BYTES)
        out->size =
            LLVMFuzzerMutate(out->at, out->size, out->size + 8 < MOST_BYTES ? out->size + 8 : MOST_BYTES);
    else
        (void)LLVMFuzzerMutate(out->at, out->size, out->size);
}

/* Writes `message` with one field changed, dropped, doubled, or taken from the same place in `donor`. */
static bool mutate(uint64_t *state, tx_bytes message, tx_bytes donor, int depth, buffer *out)
{
    static buffer payloads[MOST_DEPTH];
    tx_field changed, given = { 0 };
    size_t picked = depth < MOST_DEPTH ? pick_field(state, message, 0, &changed) : 0;
    if (!picked)
        return false;
    bool has_gift = pick_field(state, donor, changed.number, &given) != 0;
    size_t choice = draw(state, depth ? 60 : 600), copies = choice != 0;
    bool keeps_old = choice == 1 || choice == 2;
    if (has_gift && choice >= 2 && choice < 14) {
        changed = given;
    } else if (choice > 2) {
        buffer *payload = &payloads[depth];
        payload->size = 0;
        if (changed.type != TX_WIRE_BYTES || !mutate(state, changed.bytes, given.bytes, depth + 1, payload))
            mutate_leaf(state, &changed, payload);
        changed.bytes = (tx_bytes){ payload->at, payload->size };
    }
    tx_wire wire = { 0 };
    size_t place = 1;
    for (tx_field field; tx_wire_next(&wire, &message, &field); place++) {
        if (place != picked || keeps_old)
            put_field(out, &field);
        if (place == picked && copies)
            put_field(out, &changed);
    }
    return true;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    static buffer result;
    uint64_t state = seed;
    result.size = 0;
    if (!mutate(&state, (tx_bytes){ data, size }, (tx_bytes){ other, other_size }, 0, &result) ||
        result.size > capacity)
        return 0;
    memcpy(out, result.at, result.size);
    return result.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    size_t mutated = seed % 16 ? LLVMFuzzerCustomCrossOver(data, size, NULL, 0, data, capacity, seed) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(data, size, capacity);
}
