/* Runs the model once with every convolution direct and once with Winograd's algorithm wherever it applies,
 * so that each is timed with its real inputs, its transforms and its tail. */
#include "runtime/algorithms.h"

#include "compiler/passes/passes.h"
#include "runtime/profile.h"
#include "runtime/snapshot.h"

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
static duel *find_duel(tournament *t, const tx_algorithm *algorithm)
{
    for (size_t i = 0; i < t->duels.count; i++)
        if (t->duels.at[i].problem == algorithm->problem)
            return t->duels.at[i].was_run[t->side] ? NULL : &t->duels.at[i];
    duel fresh = { .problem = algorithm->problem,
                   .incumbent = strcmp(algorithm->usual, names[WINOGRAD]) == 0 ? WINOGRAD : DIRECT };
    return t->side == DIRECT && TX_APPEND(&t->arena, &t->duels, fresh) ? &t->duels.at[t->duels.count - 1]
                                                                       : NULL;
}

static bool is_last_of_algorithm(const tx_plan *plan, size_t launch)
{
    for (size_t i = launch + 1; i < plan->launches.count; i++)
        if (plan->launches.at[i].node->algorithm == plan->launches.at[launch].node->algorithm)
            return false;
    return true;
}

/* Keeps the direct result, or holds Winograd's against it. */
static tx_status judge(tournament *t, duel *d, size_t launch, tx_error *err)
{
    tx_session *session = t->session;
    const tx_executable *executable = session->current;
    const char *label = executable->plan->launches.at[launch].node->algorithm->label;
    TX_TRY(tx_snapshot_take(&t->snapshot, session, launch, &executable->steps[launch], err));
    TX_TRY(
        tx_snapshot_elements(&t->snapshot, executable, launch, t->side == DIRECT ? &d->want : &t->got, err));
    d->was_run[t->side] = true;
    double error = t->side == DIRECT ? 0 : tx_elements_error(&t->got, &d->want);
    tx_error line;
    if (error <= tx_snapshot_tolerance(session)) {
        tx_error_set(&line, "timed %s | %s | %.1f us", label, names[t->side], d->seconds[t->side] * 1e6);
    } else {
        d->seconds[t->side] = INFINITY;
        tx_error_set(&line, "rejected launch %zu %s | %s | its result is off by %.3g of the direct one",
                     launch, label, names[t->side], error);
    }
    return tx_report(&session->progress, line.text, 0, 1000, err);
}

static tx_status step_through(tournament *t, tx_error *err)
{
    tx_session *session = t->session;
    const tx_executable *executable = session->current;
    const tx_plan *plan = executable->plan;
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_algorithm *algorithm = plan->launches.at[i].node->algorithm;
        duel *d = algorithm ? find_duel(t, algorithm) : NULL;
        if (!d) {
            TX_TRY(tx_cl_launch(&session->queue, &executable->steps[i].range, err));
            continue;
        }
        double seconds;
        TX_TRY(tx_session_time(session, &executable->steps[i], INFINITY, &seconds, err));
        d->seconds[t->side] += seconds;
        if (is_last_of_algorithm(plan, i))
            TX_TRY(judge(t, d, i, err));
    }
    return t->arena.failed ? tx_fail_memory(err) : TX_OK;
}

static tx_status time_segment(void *context, bool is_repeat, tx_error *err)
{
    tournament *t = context;
    tx_session *session = t->session;
    if (is_repeat)
        return TX_OK;
    int64_t symbols[TX_MAX_SYMBOLS];
    memcpy(symbols, session->current->symbols, sizeof symbols);
    tx_chain_mode mode = session->chain_mode;
    session->chain_mode = TX_CHAINS_REPEATED;
    tx_status status = tx_executable_bind(session, session->current, symbols, err);
    session->chain_mode = mode;
    return status == TX_OK ? step_through(t, err) : status;
}

/* A side that the device cannot hold or run leaves its duels undecided. So does one whose weights overflow a
 * half, which must not turn the session to floats. */
static tx_status run_side(tournament *t, tx_error *err)
{
    tx_session *session = t->session;
    tx_session_drop_plans(session);
    session->algorithm = names[t->side];
    tx_error cause;
    tx_status status =
        tx_session_observe(session, &(tx_observer){ .segment = time_segment, .context = t }, &cause);
    session->algorithm = NULL;
    tx_session_drop_plans(session);
    if (status == TX_CANCELLED)
        return tx_fail(err, status, "%s", cause.text);
    if (status == TX_OK)
        return TX_OK;
    session->constants.has_overflowed = false;
    tx_error line;
    tx_error_set(&line, "rejected launch 0 convolutions | %s | %s", names[t->side], cause.text);
    return tx_report(&session->progress, line.text, 0, 1000, err);
}

static tx_status remember_winners(const tournament *t, bool *improved, tx_error *err)
{
    for (size_t i = 0; i < t->duels.count; i++) {
        const duel *d = &t->duels.at[i];
        int rival = d->incumbent == DIRECT ? WINOGRAD : DIRECT;
        t->session->stats.problems_tuned += d->was_run[WINOGRAD];
        if (d->was_run[DIRECT] && d->was_run[WINOGRAD] &&
            d->seconds[rival] < d->seconds[d->incumbent] * (1 - TX_LEAST_GAIN)) {
            TX_TRY(tx_device_remember(t->session->device, d->problem, names[rival], err));
            t->session->stats.problems_improved++;
            *improved = true;
        }
    }
    return TX_OK;
}

tx_status tx_tune_algorithms(tx_session *session, bool *improved, tx_error *err)
{
    tournament t = { .session = session };
    tx_status status = TX_OK;
    for (; t.side < SIDES && status == TX_OK; t.side++)
        status = run_side(&t, err);
    if (status == TX_OK)
        status = remember_winners(&t, improved, err);
    for (size_t i = 0; i < t.duels.count; i++)
        free(t.duels.at[i].want.at);
    free(t.got.at);
    tx_snapshot_release(&t.snapshot);
    tx_arena_release(&t.arena);
    return status;
}
