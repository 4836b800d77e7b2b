/* The status word: numbers its sites, and turns its bits into faults and errors. */
#include "runtime/status/word.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

tx_status tx_status_word_open(tx_status_word *word, bool is_written_plainly, tx_error *err)
{
    return word->mailbox.memory.handle ? TX_OK
                                       : tx_cl_mailbox_open(&word->mailbox, word->queue,
                                                            sizeof(tx_status_bits), is_written_plainly, err);
}

void tx_status_word_close(tx_status_word *word)
{
    tx_cl_mailbox_close(&word->mailbox, word->queue);
    tx_arena_release(&word->arena);
}

/* The site's strings become parts of a copy of its key. NULL if there is no memory. */
static const uint32_t *add_site(tx_status_word *word, tx_site site, tx_bytes key)
{
    const char *part = tx_arena_copy(&word->arena, key.at, key.left);
    uint32_t *number = TX_NEW(&word->arena, uint32_t, 1);
    if (!part || !number)
        return NULL;
    key.at = (const uint8_t *)part;
    const char **strings[] = { &site.node, &site.rows, &site.subject, &site.bounds };
    for (size_t i = 0; i < TX_COUNT(strings); part += strlen(part) + 1)
        *strings[i++] = part;
    if (!TX_APPEND(&word->arena, &word->sites, site))
        return NULL;
    *number = (uint32_t)word->sites.count;
    tx_names_add(&word->arena, &word->numbers, key, number); /* without memory it is only enrolled again */
    return number;
}

tx_status tx_status_word_enrol(tx_status_word *word, const tx_site *site, uint32_t *number, tx_error *err)
{
    tx_site own = *site;
    if (site->next)
        TX_TRY(tx_status_word_enrol(word, site->next, &own.next_number, err));
    own.next = NULL;
    tx_text text = { 0 };
    tx_text_add(&text, "%s%c%s%c%s%c%s%c%d %" PRIu32, site->node, 0, site->rows, 0, site->subject, 0,
                site->bounds, 0, site->is_wide, own.next_number);
    const tx_bytes key = { (const uint8_t *)text.data, text.length };
    const uint32_t *found = text.failed ? NULL : tx_names_find(&word->numbers, key);
    if (!found && !text.failed)
        found = add_site(word, own, key);
    tx_text_release(&text);
    *number = found ? *found : 0;
    return found ? TX_OK : tx_fail_memory(err);
}

tx_fault tx_fault_decode(tx_status_bits bits, const tx_site *sites, size_t site_count)
{
    tx_fault_kind kind = (tx_fault_kind)((uint32_t)bits.fault % TX_FAULT_KINDS);
    if (kind == TX_FAULT_EXPIRED)
        return (tx_fault){ .kind = kind };
    if (bits.site == 0 || bits.site > site_count)
        return (tx_fault){ 0 };
    tx_fault fault = { kind, (bits.fault - (int32_t)kind) / TX_FAULT_KINDS, &sites[bits.site - 1] };
    for (; fault.detail > 0 && fault.site->next_number; fault.detail--)
        fault.site = &sites[fault.site->next_number - 1];
    return fault;
}

tx_status tx_status_word_read(const tx_status_word *word, tx_fault *out, tx_error *err)
{
    tx_status_bits bits = { 0 };
    tx_status status = tx_cl_mailbox_read(&word->mailbox, word->queue, &bits, err);
    *out = status == TX_OK ? tx_fault_decode(bits, word->sites.at, word->sites.count) : (tx_fault){ 0 };
    return status;
}

tx_status tx_status_word_clear(const tx_status_word *word, tx_error *err)
{
    return tx_cl_mailbox_clear(&word->mailbox, word->queue, err);
}

const char *tx_fault_symptom(tx_fault_kind kind)
{
    switch (kind) {
    case TX_FAULT_UNDERFLOW:
        return "underflows half precision";
    case TX_FAULT_LARGE_MEAN:
        return "gives rows whose mean is too large for half precision";
    case TX_FAULT_STRAY_NAN:
        return "meets a value that is not finite in half precision";
    default:
        return "overflows half precision";
    }
}

tx_status tx_fail_fault(const tx_fault *fault, tx_error *err)
{
    const tx_site *site = fault->site;
    if (!site)
        return tx_fail(
            err, TX_DEVICE,
            "a kernel waited too long for some of its own work-groups; later runs launch each stage apart");
    if (fault->kind != TX_FAULT_BAD_INDEX)
        return tx_fail(
            err, TX_UNSUPPORTED, "node '%s' %s in a queued run; runs queued from now on keep it wider",
            fault->kind == TX_FAULT_LARGE_MEAN ? site->rows : site->node, tx_fault_symptom(fault->kind));
    const char *beyond = abs(fault->detail) < TX_FAULT_LARGEST_DETAIL ? ""
                         : fault->detail < 0                          ? " or less"
                                                                      : " or more";
    return tx_fail(err, TX_MISUSE, "node '%s' %s %" PRId32 "%s is out of range%s", site->node, site->subject,
                   fault->detail, beyond, site->bounds);
}
