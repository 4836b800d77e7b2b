/* Runs the model once with every convolution direct and once with Winograd's algorithm wherever it applies,
 * so that each is timed with its real inputs, its transforms and its epilogue. */
#include "session/timing/algorithms.h"

#include "compiler/passes/passes.h"
#include "session/timing/profile.h"
#include "session/timing/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DIRECT, WINOGRAD, SIDES };
static const char *const names[SIDES] = { TX_ALGORITHM_DIRECT, TX_ALGORITHM_WINOGRAD };

/* The first convolution that poses a problem stands for all. */
typedef struct {
    uint64_t problem;
    int incumbent;
    bool was_run[SIDES];
    double seconds[SIDES];
    tx_elements want;
} duel;

typedef struct {
    tx_session *session;
    tx_arena arena;
    TX_LIST(duel) duels;
    int side;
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
                   .incumbent = strcmp(algorithm->usual, names[WINOGRAD]) == 0 ? WINOGRAD : DIRECT };
    return t->side == DIRECT && TX_APPEND(&t->arena, &t->duels, fresh) ? &t->duels.at[t->duels.count - 1]
                                                                       : NULL;
}

/* Keeps the direct result, or holds Winograd's against it. */
static tx_status judge(tournament *t, duel *d, const tx_executable *executable,
                       const tx_alternative *algorithm, tx_error *err)
{
    tx_session *session = t->session;
    const char *label = algorithm->label;
    size_t launch = algorithm->last;
    TX_TRY(tx_snapshot_take(&t->snapshot, &session->runner.queue, executable, launch,
                            &executable->steps[launch], err));
    TX_TRY(
        tx_snapshot_elements(&t->snapshot, executable, launch, t->side == DIRECT ? &d->want : &t->got, err));
    d->was_run[t->side] = true;
    double error = t->side == DIRECT ? 0 : tx_elements_error(&t->got, &d->want);
    tx_error line;
    if (error <= tx_snapshot_tolerance(session->widening.precision)) {
        tx_error_set(&line, "timed %s | %s | %.1f us", label, names[t->side], d->seconds[t->side] * 1e6);
    } else {
        d->seconds[t->side] = INFINITY;
        tx_error_set(&line, "rejected launch %zu %s | %s | its result is off by %.3g of the direct one",
                     launch, label, names[t->side], error);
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
    tx_plans_force(&session->plans, names[t->side]);
    tx_error cause;
    tx_status status =
        tx_session_observe(session, &(tx_observer){ .segment = time_segment, .context = t }, &cause);
    tx_plans_force(&session->plans, NULL);
    if (status == TX_CANCELLED)
        return tx_fail(err, status, "%s", cause.text);
    if (status == TX_OK)
        return TX_OK;
    tx_error line;
    tx_error_set(&line, "rejected launch 0 convolutions | %s | %s", names[t->side], cause.text);
    return tx_report(&session->progress, line.text, 0, 1000, err);
}

static tx_status remember_winners(const tournament *t, size_t *tuned, size_t *improved, tx_error *err)
{
    for (size_t i = 0; i < t->duels.count; i++) {
        const duel *d = &t->duels.at[i];
        int rival = d->incumbent == DIRECT ? WINOGRAD : DIRECT;
        *tuned += d->was_run[WINOGRAD];
        if (d->was_run[DIRECT] && d->was_run[WINOGRAD] &&
            d->seconds[rival] < d->seconds[d->incumbent] * (1 - TX_LEAST_GAIN)) {
            TX_TRY(tx_device_remember(t->session->device, d->problem, names[rival], err));
            ++*improved;
        }
    }
    return TX_OK;
}

tx_status tx_tune_algorithms(tx_session *session, size_t *tuned, size_t *improved, tx_error *err)
{
    tournament t = { .session = session };
    tx_status status = TX_OK;
    for (; t.side < SIDES && status == TX_OK; t.side++)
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
