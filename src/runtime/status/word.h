/* A session's status word on the device, and the sites that its numbers stand for. The sites outlive the
 * plans that they came from, so a fault is not lost with a plan that is evicted in the middle of a run. */
#ifndef TX_RUNTIME_STATUS_H
#define TX_RUNTIME_STATUS_H

#include "base/fault.h"
#include "base/names.h"
#include "opencl/mailbox.h"

/* Zero, with a queue, has no memory on the device yet. */
typedef struct {
    tx_cl_queue *queue;
    tx_cl_mailbox mailbox;
    tx_arena arena;
    TX_LIST(tx_site) sites; /* only appended to, so an earlier `at` stays good for the sites that it had */
    tx_names numbers;
} tx_status_word;

typedef struct {
    tx_fault_kind kind;
    int32_t detail;
    const tx_site *site; /* NULL for no fault and for an expired wait */
} tx_fault;

/* Does nothing if it is open. The flag is that of tx_cl_mailbox_open. */
tx_status tx_status_word_open(tx_status_word *word, bool is_written_plainly, tx_error *err);
void tx_status_word_close(tx_status_word *word);

/* The number by which kernels name a site. Equal sites have one number. The strings are copied. */
tx_status tx_status_word_enrol(tx_status_word *word, const tx_site *site, uint32_t *number, tx_error *err);

/* Finishes the queue's work, and gives the first fault since the word was cleared. It must be open. */
tx_status tx_status_word_read(const tx_status_word *word, tx_fault *out, tx_error *err);
tx_status tx_status_word_clear(const tx_status_word *word, tx_error *err);

tx_fault tx_fault_decode(tx_status_bits bits, const tx_site *sites, size_t site_count);

/* Whether floats in place of halves avoid it. */
static inline bool tx_fault_is_of_halves(const tx_fault *fault)
{
    return fault->kind >= TX_FAULT_OVERFLOW && fault->kind <= TX_FAULT_STRAY_NAN;
}

/* What a node with a fault of halves does, to follow its name in a sentence. */
const char *tx_fault_symptom(tx_fault_kind kind);

/* The error of a run that had this fault and is not repeated. */
tx_status tx_fail_fault(const tx_fault *fault, tx_error *err);

#endif
