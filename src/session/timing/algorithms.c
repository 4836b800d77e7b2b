/* Runs the model once in the plain way and once in the special way wherever there is one, so that each is
 * timed with its real inputs and all its launches. */
#include "session/timing/algorithms.h"

#include "session/timing/profile.h"
#include "session/timing/snapshot.h"

#include <math.h>
#include <stdlib.h>

/* The first work that poses a problem stands for all. */
typedef struct {
    uint64_t problem;
    tx_way incumbent;
    const char *rival; /* its name */
    bool was_run[TX_WAYS];
    double seconds[TX_WAYS];
    tx_elements want;
} duel;

typedef struct {
    tx_session *session;
    tx_arena arena;
    TX_LIST(duel) duels;
    tx_way side;
    tx_snapshot snapshot;
    tx_elements got;
} tournament;

/* NULL if the problem is no duel, or has had its turn. */
static duel *find_duel(tournament *t, const tx_alternative *algorithm)
{
    for (size_t i = 0; i < t->duels.count; i++)
        if (t->duels.at[i].problem == algorithm->problem)
            return t->duels.at[i].was_run[t->side] ? NULL : &t->duels.at[i];
    duel fresh = { .problem = algorithm->problem,
                   .incumbent = algorithm->usual,
                   .rival = tx_arena_format(&t->arena, "%s", algorithm->names[!algorithm->usual]) };
    return t->side == TX_WAY_PLAIN && TX_APPEND(&t->arena, &t->duels, fresh)
               ? &t->duels.at[t->duels.count - 1]
               : NULL;
}

/* Keeps the plain result, or holds the special one against it. */
static tx_status judge(tournament *t, duel *d, const tx_executable *executable,
                       const tx_alternative *algorithm, tx_error *err)
{
    tx_session *session = t->session;
    const char *label = algorithm->label;
    size_t launch = algorithm->last;
    TX_TRY(tx_snapshot_take(&t->snapshot, &session->runner.queue, executable, launch,
                            &executable->steps[launch], err));
    TX_TRY(tx_snapshot_elements(&t->snapshot, executable, launch, algorithm->results,
                                t->side == TX_WAY_PLAIN ? &d->want : &t->got, err));
    d->was_run[t->side] = true;
    double error = t->side == TX_WAY_PLAIN ? 0 : tx_elements_error(&t->got, &d->want);
    tx_error line;
    if (error <= tx_snapshot_tolerance(session->widening.precision)) {
        tx_error_set(&line, "timed %s | %s | %.1f us", label, algorithm->names[t->side],
                     d->seconds[t->side] * 1e6);
    } else {
        d->seconds[t->side] = INFINITY;
        tx_error_set(&line, "rejected launch %zu %s | %s | its result is off by %.3g of the plain one",
                     launch, label, algorithm->names[t->side], error);
    }
    return tx_report(&session->progress, line.text, 0, 1000, err);
}

static tx_status time_segment(void *context, tx_executable *executable, bool is_repeat, tx_error *err)
{
    tournament *t = context;
    tx_session *session = t->session;
    const tx_module *module = executable->module;
    if (is_repeat)
        return TX_OK;
    TX_TRY(tx_runner_bind_for_timing(&session->runner, err));
    for (size_t i = 0; i < module->launches.count; i++) {
        uint32_t number = module->launches.at[i].notes.alternative;
        const tx_alternative *algorithm = number ? &module->alternatives.at[number - 1] : NULL;
        duel *d = algorithm ? find_duel(t, algorithm) : NULL;
        if (!d) {
            TX_TRY(tx_cl_launch(&session->runner.queue, &executable->steps[i].range, err));
            continue;
        }
        double seconds;
        TX_TRY(tx_session_time(session, &executable->steps[i], INFINITY, &seconds, err));
        d->seconds[t->side] += seconds;
        if (i == algorithm->last)
            TX_TRY(judge(t, d, executable, algorithm, err));
    }
    return t->arena.failed ? tx_fail_memory(err) : TX_OK;
}

/* A side that the device cannot hold or run leaves its duels undecided. So does one whose weights overflow a
 * half, which must not turn the session to floats. */
static tx_status run_side(tournament *t, tx_error *err)
{
    tx_session *session = t->session;
    tx_plans_force(&session->plans, &t->side);
    tx_error cause;
    tx_status status =
        tx_session_observe(session, &(tx_observer){ .segment = time_segment, .context = t }, &cause);
    tx_plans_force(&session->plans, NULL);
    if (status == TX_CANCELLED)
        return tx_fail(err, status, "%s", cause.text);
    if (status == TX_OK)
        return TX_OK;
    tx_error line;
    tx_error_set(&line, "rejected launch 0 algorithms | %s | %s",
                 t->side == TX_WAY_PLAIN ? "plain" : "special", cause.text);
    return tx_report(&session->progress, line.text, 0, 1000, err);
}

static tx_status remember_winners(const tournament *t, size_t *tuned, size_t *improved, tx_error *err)
{
    for (size_t i = 0; i < t->duels.count; i++) {
        const duel *d = &t->duels.at[i];
        *tuned += d->was_run[TX_WAY_SPECIAL];
        if (d->was_run[TX_WAY_PLAIN] && d->was_run[TX_WAY_SPECIAL] &&
            d->seconds[!d->incumbent] < d->seconds[d->incumbent] * (1 - TX_LEAST_GAIN)) {
            TX_TRY(tx_device_remember(t->session->device, d->problem, d->rival, err));
            ++*improved;
        }
    }
    return TX_OK;
}

tx_status tx_tune_algorithms(tx_session *session, size_t *tuned, size_t *improved, tx_error *err)
{
    tournament t = { .session = session };
    tx_status status = TX_OK;
    for (; t.side < TX_WAYS && status == TX_OK; t.side++)
        status = run_side(&t, err);
    if (status == TX_OK)
        status = remember_winners(&t, tuned, improved, err);
    for (size_t i = 0; i < t.duels.count; i++)
        free(t.duels.at[i].want.at);
    free(t.got.at);
    tx_snapshot_release(&t.snapshot);
    tx_arena_release(&t.arena);
    return status;
}
