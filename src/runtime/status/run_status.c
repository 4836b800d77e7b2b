/* The status words of queued runs, on their way to the host. */
#include "runtime/status/run_status.h"

#include "base/os/os.h"

#include <stdlib.h>
#include <string.h>

/* Room for one run's status word. Pinned memory is slow to get, so it is used again. */
typedef struct tx_reading {
    struct tx_reading *next;
    tx_cl_pinned pinned;
    tx_cl_span copy;
    const tx_site *sites; /* as they were when the run was queued, since the list may grow meanwhile */
    size_t site_count;
} reading;

struct tx_run_status {
    tx_run_status *next;
    uint32_t faults_found; /* by the list, when the run was queued */

    tx_lock lock; /* guards all that follows */
    unsigned holders;
    reading *reading; /* NULL once the session has put the outcome in `status` and `reason` */
    tx_status status;
    tx_error reason;
    bool was_told;
};

static void free_reading(tx_run_statuses *list, reading *r)
{
    tx_cl_pinned_release(list->queue, &r->pinned);
    free(r);
}

static tx_status take_reading(tx_run_statuses *list, reading **out, tx_error *err)
{
    if ((*out = list->spares)) {
        list->spares = (*out)->next;
        return TX_OK;
    }
    reading *made = calloc(1, sizeof *made);
    if (!made)
        return tx_fail_memory(err);
    tx_status status = tx_cl_pinned_create(list->queue, sizeof(tx_status_bits), false, &made->pinned, err);
    if (status == TX_OK)
        *out = made;
    else
        free(made);
    return status;
}

static void put_back(tx_run_statuses *list, reading *r)
{
    tx_cl_span_release(&r->copy);
    r->next = list->spares;
    list->spares = r;
}

tx_status tx_run_status_add(tx_run_statuses *list, const tx_status_word *word, tx_run_status **out,
                            tx_error *err)
{
    tx_run_status *run = calloc(1, sizeof *run);
    if (!run)
        return tx_fail_memory(err);
    run->lock = (tx_lock)TX_LOCK_INIT;
    run->holders = 1;
    run->faults_found = list->faults_found;
    tx_status status = take_reading(list, &run->reading, err);
    reading *r = run->reading;
    if (r)
        status = tx_cl_span_read(&r->copy, list->queue, &word->mailbox.memory, r->pinned.data, err);
    if (!r || status != TX_OK) {
        if (r)
            put_back(list, r);
        tx_run_status_release(run);
        return status;
    }
    r->sites = word->sites.at;
    r->site_count = word->sites.count;
    *out = list->last = *(list->first ? &list->last->next : &list->first) = run;
    return TX_OK;
}

static tx_fault fault_of(const reading *r)
{
    tx_status_bits bits;
    memcpy(&bits, r->pinned.data, sizeof bits);
    return tx_fault_decode(bits, r->sites, r->site_count);
}

/* Removes the first status. Unless `failure` is NULL, its status word never arrived. */
static tx_finding retire(tx_run_statuses *list, const tx_error *failure)
{
    tx_run_status *run = list->first;
    list->first = run->next;
    list->last = list->first ? list->last : NULL;

    tx_lock_take(&run->lock);
    reading *r = run->reading;
    tx_finding finding = { .fault = failure ? (tx_fault){ 0 } : fault_of(r), .was_told = run->was_told };
    if (failure)
        run->status = tx_fail(&run->reason, TX_DEVICE, "%s", failure->text);
    else if (finding.fault.kind != TX_FAULT_NONE)
        run->status = tx_fail_fault(&finding.fault, &run->reason);
    run->reading = NULL;
    tx_lock_give(&run->lock);

    tx_run_status_release(run);
    put_back(list, r);
    return finding;
}

tx_status tx_run_statuses_collect(tx_run_statuses *list, tx_finding *out, tx_error *err)
{
    *out = (tx_finding){ 0 };
    tx_status status = TX_OK;
    for (bool has_ended = true; list->first && has_ended && status == TX_OK;) {
        tx_error cause;
        bool is_news = list->first->faults_found == list->faults_found;
        status = tx_cl_span_poll(&list->first->reading->copy, &has_ended, &cause);
        tx_finding found = has_ended ? retire(list, status == TX_OK ? NULL : &cause) : (tx_finding){ 0 };
        if (status != TX_OK) {
            tx_error_set(err, "%s", cause.text);
        } else if (is_news && found.fault.kind != TX_FAULT_NONE) {
            out->fault = out->fault.kind != TX_FAULT_NONE ? out->fault : found.fault;
            out->was_told |= found.was_told;
        } else {
            out->sound_runs += is_news && has_ended;
        }
    }
    list->faults_found += out->fault.kind != TX_FAULT_NONE;
    return status;
}

void tx_run_statuses_close(tx_run_statuses *list)
{
    while (list->first) {
        tx_error cause = { "the session ended before its run was checked for faults" };
        bool has_ended;
        tx_status status = tx_cl_span_poll(&list->first->reading->copy, &has_ended, &cause);
        (void)retire(list, status == TX_OK && has_ended ? NULL : &cause);
    }
    for (reading *r; (r = list->spares);) {
        list->spares = r->next;
        free_reading(list, r);
    }
}

tx_run_status *tx_run_status_hold(tx_run_status *run)
{
    if (run) {
        tx_lock_take(&run->lock);
        run->holders++;
        tx_lock_give(&run->lock);
    }
    return run;
}

void tx_run_status_release(tx_run_status *run)
{
    if (!run)
        return;
    tx_lock_take(&run->lock);
    bool is_last = --run->holders == 0;
    tx_lock_give(&run->lock);
    if (is_last)
        free(run);
}

tx_status tx_run_status_tell(tx_run_status *run, tx_error *err)
{
    if (!run)
        return TX_OK;
    tx_lock_take(&run->lock);
    tx_fault fault = run->reading ? fault_of(run->reading) : (tx_fault){ 0 };
    tx_status status = fault.kind != TX_FAULT_NONE ? tx_fail_fault(&fault, err) : run->status;
    if (run->status != TX_OK)
        tx_error_set(err, "%s", run->reason.text);
    run->was_told = true;
    tx_lock_give(&run->lock);
    return status;
}
