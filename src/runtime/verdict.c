/* The alarms of queued runs, on their way to the host. */
#include "runtime/verdict.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Room for one run's alarms. Pinned memory is slow to get, so it is used again. */
typedef struct tx_reading {
    struct tx_reading *next;
    tx_cl_pinned pinned;
    tx_cl_span copy; /* the last one queued */
    size_t count;
    tx_suspect suspects[];
} reading;

struct tx_verdict {
    tx_verdict *next;
    uint32_t round;

    pthread_mutex_t lock; /* guards all that follows */
    unsigned holders;
    reading *reading; /* NULL once the session has put the outcome in `status` and `reason` */
    tx_status status;
    tx_error reason;
    bool was_told;
};

tx_status tx_fail_overflow(const char *node, tx_error *err)
{
    return tx_fail(
        err, TX_UNSUPPORTED,
        "node '%s' overflowed half precision in a queued run; runs queued from now on keep it wider", node);
}

static void free_reading(tx_verdicts *list, reading *r)
{
    tx_cl_pinned_release(list->queue, &r->pinned);
    free(r);
}

static tx_status take_reading(tx_verdicts *list, size_t alarms, reading **out, tx_error *err)
{
    while ((*out = list->spares)) {
        list->spares = (*out)->next;
        (*out)->count = 0;
        if ((*out)->pinned.size >= alarms * sizeof(uint32_t))
            return TX_OK;
        free_reading(list, *out);
    }
    reading *made = calloc(1, sizeof *made + alarms * sizeof *made->suspects);
    if (!made)
        return tx_fail_memory(err);
    tx_status status = tx_cl_pinned_create(list->queue, alarms * sizeof(uint32_t), false, &made->pinned, err);
    if (status == TX_OK)
        *out = made;
    else
        free(made);
    return status;
}

tx_status tx_verdict_open(tx_verdicts *list, size_t alarms, uint32_t round, tx_error *err)
{
    tx_verdict *verdict = calloc(1, sizeof *verdict);
    if (!verdict || pthread_mutex_init(&verdict->lock, NULL) != 0) {
        free(verdict);
        return tx_fail_memory(err);
    }
    verdict->holders = 1;
    verdict->round = round;
    tx_status status = take_reading(list, alarms, &verdict->reading, err);
    if (status == TX_OK)
        list->last = *(list->first ? &list->last->next : &list->first) = verdict;
    else
        tx_verdict_release(verdict);
    return status;
}

tx_status tx_verdict_add(tx_verdicts *list, const tx_cl_memory *alarms, tx_suspect **suspects, tx_error *err)
{
    reading *r = list->last->reading;
    TX_TRY(tx_cl_span_read(&r->copy, list->queue, alarms, r->pinned.data + r->count * sizeof(uint32_t), err));
    *suspects = &r->suspects[r->count];
    r->count += (size_t)alarms->bytes / sizeof(uint32_t);
    return TX_OK;
}

/* Later alarms may be only the first one's infinities passing through. */
static tx_suspect find_culprit(const reading *r)
{
    static const uint32_t silent = 0;
    for (size_t i = 0; i < r->count; i++)
        if (memcmp(r->pinned.data + i * sizeof silent, &silent, sizeof silent) != 0)
            return r->suspects[i];
    return (tx_suspect){ 0 };
}

/* Removes the first verdict. Unless `failure` is NULL, its alarms never arrived. */
static tx_finding retire(tx_verdicts *list, const tx_error *failure)
{
    tx_verdict *verdict = list->first;
    list->first = verdict->next;
    list->last = list->first ? list->last : NULL;

    pthread_mutex_lock(&verdict->lock);
    reading *r = verdict->reading;
    tx_finding finding = { failure ? (tx_suspect){ 0 } : find_culprit(r), verdict->was_told };
    if (failure)
        verdict->status = tx_fail(&verdict->reason, TX_DEVICE, "%s", failure->text);
    else if (finding.culprit.name)
        verdict->status = tx_fail_overflow(finding.culprit.name, &verdict->reason);
    verdict->reading = NULL;
    pthread_mutex_unlock(&verdict->lock);

    tx_verdict_release(verdict);
    tx_cl_span_release(&r->copy);
    r->next = list->spares;
    list->spares = r;
    return finding;
}

tx_status tx_verdicts_collect(tx_verdicts *list, uint32_t round, tx_finding *out, tx_error *err)
{
    *out = (tx_finding){ 0 };
    for (bool has_ended = true; list->first && has_ended;) {
        tx_error cause;
        bool counts = list->first->round == round;
        tx_status status = tx_cl_span_poll(&list->first->reading->copy, &has_ended, &cause);
        tx_finding found = has_ended ? retire(list, status == TX_OK ? NULL : &cause) : (tx_finding){ 0 };
        if (status != TX_OK)
            return tx_fail(err, status, "%s", cause.text);
        if (counts && found.culprit.name)
            *out = (tx_finding){ out->culprit.name ? out->culprit : found.culprit,
                                 out->was_told || found.was_told };
    }
    return TX_OK;
}

void tx_verdicts_close(tx_verdicts *list)
{
    while (list->first) {
        tx_error cause = { "the session ended before its run was checked for overflow" };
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
    const char *culprit = verdict->reading ? find_culprit(verdict->reading).name : NULL;
    tx_status status = culprit ? tx_fail_overflow(culprit, err) : verdict->status;
    if (verdict->status != TX_OK)
        tx_error_set(err, "%s", verdict->reason.text);
    verdict->was_told = true;
    pthread_mutex_unlock(&verdict->lock);
    return status;
}
