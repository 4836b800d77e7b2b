/* The status words of queued runs, on their way to the host. */
#include "runtime/verdict.h"

#include <pthread.h>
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

struct tx_verdict {
    tx_verdict *next;
    uint32_t faults_found; /* by the list, when the run was queued */

    pthread_mutex_t lock; /* guards all that follows */
    unsigned holders;
    reading *reading; /* NULL once the session has put the outcome in `status` and `reason` */
    tx_status status;
    tx_error reason;
    bool was_told;
};

static void free_reading(tx_verdicts *list, reading *r)
{
    tx_cl_pinned_release(list->queue, &r->pinned);
    free(r);
}

static tx_status take_reading(tx_verdicts *list, reading **out, tx_error *err)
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

static void put_back(tx_verdicts *list, reading *r)
{
    tx_cl_span_release(&r->copy);
    r->next = list->spares;
    list->spares = r;
}

tx_status tx_verdict_add(tx_verdicts *list, const tx_status_word *word, tx_verdict **out, tx_error *err)
{
    tx_verdict *verdict = calloc(1, sizeof *verdict);
    if (!verdict || pthread_mutex_init(&verdict->lock, NULL) != 0) {
        free(verdict);
        return tx_fail_memory(err);
    }
    verdict->holders = 1;
    verdict->faults_found = list->faults_found;
    tx_status status = take_reading(list, &verdict->reading, err);
    reading *r = verdict->reading;
    if (r)
        status = tx_cl_span_read(&r->copy, list->queue, &word->mailbox.memory, r->pinned.data, err);
    if (!r || status != TX_OK) {
        if (r)
            put_back(list, r);
        tx_verdict_release(verdict);
        return status;
    }
    r->sites = word->sites.at;
    r->site_count = word->sites.count;
    *out = list->last = *(list->first ? &list->last->next : &list->first) = verdict;
    return TX_OK;
}

static tx_fault fault_of(const reading *r)
{
    tx_status_bits bits;
    memcpy(&bits, r->pinned.data, sizeof bits);
    return tx_fault_decode(bits, r->sites, r->site_count);
}

/* Removes the first verdict. Unless `failure` is NULL, its status word never arrived. */
static tx_finding retire(tx_verdicts *list, const tx_error *failure)
{
    tx_verdict *verdict = list->first;
    list->first = verdict->next;
    list->last = list->first ? list->last : NULL;

    pthread_mutex_lock(&verdict->lock);
    reading *r = verdict->reading;
    tx_finding finding = { .fault = failure ? (tx_fault){ 0 } : fault_of(r), .was_told = verdict->was_told };
    if (failure)
        verdict->status = tx_fail(&verdict->reason, TX_DEVICE, "%s", failure->text);
    else if (finding.fault.kind != TX_FAULT_NONE)
        verdict->status = tx_fail_fault(&finding.fault, &verdict->reason);
    verdict->reading = NULL;
    pthread_mutex_unlock(&verdict->lock);

    tx_verdict_release(verdict);
    put_back(list, r);
    return finding;
}

tx_status tx_verdicts_collect(tx_verdicts *list, tx_finding *out, tx_error *err)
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

void tx_verdicts_close(tx_verdicts *list)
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

tx_verdict *tx_verdict_hold(tx_verdict *verdict)
{
    if (verdict) {
        pthread_mutex_lock(&verdict->lock);
        verdict->holders++;
        pthread_mutex_unlock(&verdict->lock);
    }
    return verdict;
}

void tx_verdict_release(tx_verdict *verdict)
{
    if (!verdict)
        return;
    pthread_mutex_lock(&verdict->lock);
    bool is_last = --verdict->holders == 0;
    pthread_mutex_unlock(&verdict->lock);
    if (is_last) {
        pthread_mutex_destroy(&verdict->lock);
        free(verdict);
    }
}

tx_status tx_verdict_tell(tx_verdict *verdict, tx_error *err)
{
    if (!verdict)
        return TX_OK;
    pthread_mutex_lock(&verdict->lock);
    tx_fault fault = verdict->reading ? fault_of(verdict->reading) : (tx_fault){ 0 };
    tx_status status = fault.kind != TX_FAULT_NONE ? tx_fail_fault(&fault, err) : verdict->status;
    if (verdict->status != TX_OK)
        tx_error_set(err, "%s", verdict->reason.text);
    verdict->was_told = true;
    pthread_mutex_unlock(&verdict->lock);
    return status;
}
