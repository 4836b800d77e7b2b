/* The tuner. It tries the candidates of all problems rank by rank, the costliest problem first, in batches
 * that share a program. Each batch steps through the plan once, so that every trial has its real inputs. */
#include "base/clock.h"
#include "compiler/plan/growth.h"
#include "runtime/algorithms.h"
#include "runtime/profile.h"
#include "runtime/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROBLEMS_PER_BATCH = 6,
    RANKS_PER_ROUND = 3,
    BATCH_LAUNCHES = PROBLEMS_PER_BATCH * (RANKS_PER_ROUND + 1)
};

typedef struct {
    size_t launch; /* the first that poses it */
    double cost;   /* of all launches that pose it */
    uint32_t next; /* the rank to try next */
    bool was_tried;
    double incumbent_seconds, best_seconds;
    const char *best; /* NULL until a candidate has been right */
} problem;

/* Within a batch: a problem's plain kernel, followed by `count` - 1 candidates. */
typedef struct {
    problem *problem;
    size_t first, count;
} contest;

typedef struct {
    tx_session *session;
    tx_executable *executable;
    double start, budget;
    problem *problems;
    size_t problem_count;
    tx_snapshot want, got;

    contest contests[PROBLEMS_PER_BATCH];
    tx_launch launches[BATCH_LAUNCHES];
    size_t contest_count, launch_count;
} tuner;

/* A candidate on the device, with scratch memory of its own. */
typedef struct {
    tx_step step;
    tx_place *places;
} trial;

static bool has_time(const tuner *t)
{
    return tx_seconds() - t->start < t->budget;
}

/* Progress is counted in thousandths of the budget. */
static tx_status report(const tuner *t, const char *stage, tx_error *err)
{
    return tx_report(&t->session->progress, stage,
                     (size_t)fmin((tx_seconds() - t->start) / t->budget * 1000, 999), 1000, err);
}

static int costliest_first(const void *left, const void *right)
{
    const problem *a = left, *b = right;
    return (a->cost < b->cost) - (a->cost > b->cost);
}

static tx_status list_problems(tuner *t, tx_error *err)
{
    const tx_plan *plan = t->executable->plan;
    t->problems = calloc(plan->launches.count + 1, sizeof *t->problems);
    if (!t->problems)
        return tx_fail_memory(err);
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_launch *launch = &plan->launches.at[i];
        const tx_step *step = &t->executable->steps[i];
        size_t p = 0;
        while (p < t->problem_count && plan->launches.at[t->problems[p].launch].problem != launch->problem)
            p++;
        if (p == t->problem_count && launch->candidate_count > 1 && step->range.global &&
            !tx_writes_in_place(plan, launch->node)) {
            t->problems[t->problem_count++] = (problem){ .launch = i, .best_seconds = INFINITY };
            TX_TRY(report(t, "tuning", err));
            TX_TRY(tx_session_time(t->session, step, 0, &t->problems[p].incumbent_seconds, err));
        } else {
            TX_TRY(tx_cl_launch(&t->session->queue, &step->range, err));
        }
        t->problems[p].cost += t->problems[p].incumbent_seconds;
    }
    qsort(t->problems, t->problem_count, sizeof *t->problems, costliest_first);
    return TX_OK;
}

static bool is_scratch(const tx_block *block)
{
    return block->value == NULL;
}

static tx_status open_trial(tuner *t, const tx_launch *launch, trial *out, tx_error *err)
{
    tx_session *session = t->session;
    tx_plan *plan = t->executable->plan;
    *out = (trial){ .places = calloc(plan->blocks.count, sizeof *out->places) };
    if (!out->places)
        return tx_fail_memory(err);
    TX_TRY(tx_step_create(&out->step, &session->programs, launch, err));
    TX_TRY(tx_constants_load(&session->constants, plan, launch, 1, NULL, err));
    tx_constants_place(&session->constants, plan, launch, out->places);
    for (uint32_t b = 0; b < launch->binding_count; b++) {
        uint32_t index = launch->bindings[b].block;
        const tx_block *block = &plan->blocks.at[index];
        tx_cl_memory *memory = &out->places[index].memory;
        if (is_scratch(block)) {
            TX_TRY(tx_heaps_grow(&session->heaps, memory,
                                 (uint64_t)tx_evaluate(block->bytes, t->executable->symbols).i, err));
            uint8_t byte = block->kind == TX_BLOCK_COUNTERS ? 0 : 0xff;
            TX_TRY(tx_cl_fill(&session->queue, memory, 0, byte, (size_t)memory->bytes, err));
        } else if (block->kind != TX_BLOCK_CONSTANT) {
            out->places[index] = t->executable->places[index];
        }
    }
    tx_binder binder = tx_executable_binder(session, t->executable);
    binder.places = out->places;
    return tx_bind_launches(&binder, &out->step, launch, 1, err);
}

static void close_trial(tuner *t, const tx_launch *launch, trial *done)
{
    const tx_cl_context *context = &t->session->device->context;
    for (uint32_t b = 0; done->places && b < launch->binding_count; b++)
        if (is_scratch(&t->executable->plan->blocks.at[launch->bindings[b].block]))
            tx_cl_memory_release(context, &done->places[launch->bindings[b].block].memory);
    free(done->places);
    tx_step_release(&done->step, context);
}

/* The result that is checked is that of the last of many runs, so that it shows counters left unclean. */
static tx_status time_and_check(tuner *t, const problem *p, const tx_step *step, double *seconds,
                                tx_error *err)
{
    TX_TRY(tx_session_time(t->session, step, fmin(p->incumbent_seconds, p->best_seconds), seconds, err));
    TX_TRY(tx_snapshot_take(&t->got, t->session, p->launch, step, err));
    double error = tx_snapshot_error(&t->got, &t->want, t->executable, p->launch);
    if (error > tx_snapshot_tolerance(t->session))
        return tx_fail(err, TX_DEVICE, "its result is off by %.3g of the plain kernel's", error);
    return TX_OK;
}

static tx_status report_time(const tuner *t, const problem *p, const tx_launch *launch, double seconds,
                             tx_error *err)
{
    /* Named after the launch in the plan, so that the lines of one problem go together. */
    tx_error stage;
    tx_error_set(&stage, "timed %s | %s | %.1f us", t->executable->plan->launches.at[p->launch].body.name,
                 launch->schedule, seconds * 1e6);
    return report(t, stage.text, err);
}

static tx_status report_rejected(const tuner *t, const problem *p, const tx_launch *launch,
                                 const tx_error *cause, tx_error *err)
{
    return report(t, tx_rejection(launch, p->launch, cause).text, err);
}

/* A candidate that fails is reported and left behind; a device that has failed shows in the finish. */
static tx_status try_launch(tuner *t, problem *p, const tx_launch *launch, bool is_reference, bool *passed,
                            tx_error *err)
{
    trial candidate;
    tx_error cause;
    double seconds = 0;
    tx_status status = open_trial(t, launch, &candidate, &cause);
    if (status == TX_OK)
        status = is_reference ? tx_snapshot_take(&t->want, t->session, p->launch, &candidate.step, &cause)
                              : time_and_check(t, p, &candidate.step, &seconds, &cause);
    close_trial(t, launch, &candidate);
    *passed = status == TX_OK;
    if (!*passed)
        TX_TRY(report_rejected(t, p, launch, &cause, err));
    status = tx_cl_finish(&t->session->queue, err);
    if (status != TX_OK)
        return tx_fail_within(err, status, "kernel %s (%s)", launch->kernel.name, launch->schedule);
    if (!*passed || is_reference)
        return TX_OK;
    if (seconds < p->best_seconds) {
        p->best_seconds = seconds;
        p->best = launch->schedule;
    }
    return report_time(t, p, launch, seconds, err);
}

/* The incumbent is held to the same check, and timed again beside its rivals, as clocks drift. */
static tx_status try_incumbent(tuner *t, problem *p, tx_error *err)
{
    const tx_launch *launch = &t->executable->plan->launches.at[p->launch];
    const tx_step *step = &t->executable->steps[p->launch];
    double seconds;
    if (p->was_tried) {
        if (isfinite(p->incumbent_seconds)) {
            TX_TRY(tx_session_time(t->session, step, p->incumbent_seconds, &seconds, err));
            p->incumbent_seconds = fmin(p->incumbent_seconds, seconds);
        }
        return TX_OK;
    }
    p->was_tried = true;
    tx_error cause;
    if (time_and_check(t, p, step, &seconds, &cause) == TX_OK) {
        p->incumbent_seconds = fmin(p->incumbent_seconds, seconds);
        return report_time(t, p, launch, p->incumbent_seconds, err);
    }
    p->incumbent_seconds = INFINITY;
    return report_rejected(t, p, launch, &cause, err);
}

static tx_status run_contest(tuner *t, const contest *c, tx_error *err)
{
    bool passed;
    TX_TRY(try_launch(t, c->problem, &t->launches[c->first], true, &passed, err));
    if (!passed) { /* with nothing to check against, no candidate can be trusted */
        c->problem->next = UINT32_MAX;
        return TX_OK;
    }
    TX_TRY(try_incumbent(t, c->problem, err));
    for (size_t i = 1; i < c->count; i++)
        TX_TRY(try_launch(t, c->problem, &t->launches[c->first + i], false, &passed, err));
    return TX_OK;
}

/* A batch that has been built is run to its end, even past the budget: building is most of its cost. */
static tx_status run_batch(tuner *t, tx_error *err)
{
    tx_session *session = t->session;
    const tx_plan *plan = t->executable->plan;
    const tx_progress silent = { 0 };
    TX_TRY(report(t, "tuning", err));
    TX_TRY(tx_programs_build(&session->programs, plan, t->launches, t->launch_count, TX_BUILD_TO_TRY, &silent,
                             err));
    for (size_t i = 0, left = t->contest_count; left > 0; i++) {
        for (size_t c = 0; c < t->contest_count; c++) {
            if (t->contests[c].problem->launch == i) {
                TX_TRY(run_contest(t, &t->contests[c], err));
                left--;
            }
        }
        TX_TRY(tx_cl_launch(&session->queue, &t->executable->steps[i].range, err));
    }
    t->contest_count = t->launch_count = 0;
    tx_session_collect_constants(session);
    return TX_OK;
}

/* Adds a variant to the batch, unless the plan cannot make it. */
static tx_status add_variant(tuner *t, const problem *p, uint32_t candidate, tx_error *err)
{
    tx_status status =
        tx_plan_variant(t->executable->plan, p->launch, candidate, &t->launches[t->launch_count], err);
    t->launch_count += status == TX_OK;
    return status == TX_NO_MEMORY ? status : TX_OK;
}

/* Adds a problem's next candidates to the batch, if it has any left. */
static tx_status add_contest(tuner *t, problem *p, tx_error *err)
{
    const tx_launch *incumbent = &t->executable->plan->launches.at[p->launch];
    contest c = { .problem = p, .first = t->launch_count };
    if (p->next >= incumbent->candidate_count)
        return TX_OK;
    TX_TRY(add_variant(t, p, incumbent->candidate_count - 1, err));
    if (t->launch_count == c.first)
        p->next = UINT32_MAX;
    for (; p->next < incumbent->candidate_count && t->launch_count - c.first <= RANKS_PER_ROUND; p->next++)
        if (p->next != incumbent->candidate)
            TX_TRY(add_variant(t, p, p->next, err));
    c.count = t->launch_count - c.first;
    if (c.count > 1)
        t->contests[t->contest_count++] = c;
    else
        t->launch_count = c.first;
    return TX_OK;
}

static tx_status run_rounds(tuner *t, tx_error *err)
{
    for (bool more = true; more;) {
        more = false;
        for (size_t p = 0; p < t->problem_count && (t->contest_count || has_time(t)); p++) {
            TX_TRY(add_contest(t, &t->problems[p], err));
            if (t->contest_count == PROBLEMS_PER_BATCH || (t->contest_count && p + 1 == t->problem_count)) {
                TX_TRY(run_batch(t, err));
                more = true;
            }
        }
    }
    return TX_OK;
}

static tx_status remember_winners(tuner *t, bool *improved, tx_error *err)
{
    tx_session *session = t->session;
    for (size_t i = 0; i < t->problem_count; i++) {
        const problem *p = &t->problems[i];
        session->stats.problems_tuned += p->was_tried;
        if (p->best_seconds < p->incumbent_seconds * (1 - TX_LEAST_GAIN)) {
            TX_TRY(tx_device_remember(session->device, t->executable->plan->launches.at[p->launch].problem,
                                      p->best, err));
            session->stats.problems_improved++;
            *improved = true;
        }
    }
    return TX_OK;
}

/* The segments of a model share its time by their numbers of launches. */
typedef struct {
    tx_session *session;
    size_t launches;
    double seconds;
    bool has_other_sizes, has_algorithms, improved;
} campaign;

static bool has_other_sizes(const tx_executable *executable)
{
    return memcmp(executable->symbols, executable->plan->hints, sizeof executable->symbols) != 0 ||
           memcmp(executable->room, executable->plan->hints, sizeof executable->room) != 0;
}

static tx_status survey_segment(void *context, bool is_repeat, tx_error *err)
{
    (void)err;
    campaign *c = context;
    const tx_executable *executable = c->session->current;
    if (!is_repeat) {
        c->launches += executable->plan->launches.count;
        c->has_other_sizes |= has_other_sizes(executable);
        for (size_t i = 0; i < executable->plan->launches.count; i++)
            c->has_algorithms |= executable->plan->launches.at[i].node->algorithm != NULL;
    }
    return TX_OK;
}

static tx_status tune_segment(void *context, bool is_repeat, tx_error *err)
{
    campaign *c = context;
    tx_executable *executable = c->session->current;
    size_t count = executable->plan->launches.count;
    if (is_repeat || count == 0 || has_other_sizes(executable))
        return TX_OK;
    tuner t = { .session = c->session,
                .executable = executable,
                .start = tx_seconds(),
                .budget = c->seconds * (double)count / fmax((double)c->launches, (double)count) };
    tx_chain_mode mode = c->session->chain_mode;
    c->session->chain_mode = TX_CHAINS_REPEATED;
    tx_status status = tx_executable_bind(c->session, executable, executable->plan->hints, err);
    if (status == TX_OK)
        status = list_problems(&t, err);
    t.start = tx_seconds();
    if (status == TX_OK)
        status = run_rounds(&t, err);
    c->session->chain_mode = mode;
    if (status == TX_OK || status == TX_CANCELLED) {
        tx_status kept = remember_winners(&t, &c->improved, err);
        status = kept == TX_OK ? status : kept;
    }
    free(t.problems);
    tx_snapshot_release(&t.want);
    tx_snapshot_release(&t.got);
    return status == TX_OK ? tx_executable_load(c->session, executable, err) : status;
}

tx_status tx_session_tune(tx_session *session, double seconds, tx_error *err)
{
    if (!(seconds >= 0))
        return tx_fail(err, TX_MISUSE, "the time for tuning must not be negative");
    campaign c = { .session = session, .seconds = seconds };
    TX_TRY(tx_session_observe(session, &(tx_observer){ .segment = survey_segment, .context = &c }, err));
    if (seconds == 0)
        return TX_OK;
    /* Candidates are ranked, and may be specialised, for the sizes that their plan was made with. */
    if (c.has_other_sizes)
        tx_session_drop_plans(session);
    /* Algorithms come first, as they decide which kernels there are. Those keep at least half the time. */
    double start = tx_seconds();
    tx_status status = c.has_algorithms ? tx_tune_algorithms(session, &c.improved, err) : TX_OK;
    c.seconds = fmax(seconds - (tx_seconds() - start), seconds / 2);
    if (status == TX_OK)
        status = tx_session_observe(session, &(tx_observer){ .segment = tune_segment, .context = &c }, err);

    /* Planning afresh frees what the losers held, and caches the very programs that the next start will ask
     * for. */
    tx_session_drop_plans(session);
    if (c.improved || c.has_algorithms)
        tx_programs_sweep(&session->programs);
    for (size_t i = 0; i < session->output_count; i++)
        session->outputs[i].has_data = false;
    TX_TRY(status);
    TX_TRY(tx_report(&session->progress, "tuning", 1000, 1000, err));
    return tx_session_run(session, err);
}
