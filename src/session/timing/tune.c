/* The tuner. It tries the candidates of all problems rank by rank, the costliest problem first, in batches
 * that share a program. Each batch steps through the plan once, so that every trial has its real inputs. */
#include "base/os/os.h"
#include "session/timing/algorithms.h"
#include "session/timing/profile.h"
#include "session/timing/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROBLEMS_PER_BATCH = 6, RANKS_PER_ROUND = 3 };

typedef struct {
    size_t launch; /* the first that poses it */
    double cost;   /* of all launches that pose it */
    uint32_t next; /* the rank to try next */
    bool was_tried;
    double incumbent_seconds, best_seconds;
    const char *best; /* in the tuner's arena; NULL until a candidate has been right */
} problem;

/* Within a batch: a problem's plain kernel, followed by `count` - 1 candidates. */
typedef struct {
    problem *problem;
    size_t first, count;
} contest;

typedef struct {
    tx_session *session;
    tx_cl_queue *queue;
    tx_executable *executable;
    const tx_loaded_plan *loaded;
    tx_arena arena;
    double start, budget;
    problem *problems;
    size_t problem_count;
    tx_snapshot want, got;

    contest contests[PROBLEMS_PER_BATCH];
    size_t contest_count, launch_count;
    tx_executable *trials; /* the batch's launches, while it runs */
} tuner;

static const tx_launch_notes *notes_of(const tx_executable *executable, size_t launch)
{
    return &executable->module->launches.at[launch].notes;
}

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
    size_t count = t->executable->module->launches.count;
    t->problems = TX_NEW(&t->arena, problem, count + 1);
    if (!t->problems)
        return tx_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const tx_launch_notes *notes = notes_of(t->executable, i);
        const tx_step *step = &t->executable->steps[i];
        size_t p = 0;
        while (p < t->problem_count &&
               notes_of(t->executable, t->problems[p].launch)->problem != notes->problem)
            p++;
        if (p == t->problem_count && notes->candidate_count > 1 && step->range.global &&
            !notes->writes_in_place) {
            t->problems[t->problem_count++] = (problem){ .launch = i, .best_seconds = INFINITY };
            TX_TRY(report(t, "tuning", err));
            TX_TRY(tx_session_time(t->session, step, 0, &t->problems[p].incumbent_seconds, err));
        } else {
            TX_TRY(tx_cl_launch(t->queue, &step->range, err));
        }
        t->problems[p].cost += t->problems[p].incumbent_seconds;
    }
    qsort(t->problems, t->problem_count, sizeof *t->problems, costliest_first);
    return TX_OK;
}

static bool is_scratch(const tx_buffer *buffer)
{
    return buffer->shape.type == TX_UNDEFINED;
}

/* A trial shares the launch's tensors, and has scratch memory of its own. */
static tx_status open_trial(tuner *t, size_t number, tx_error *err)
{
    tx_runner *runner = &t->session->runner;
    tx_executable *trials = t->trials;
    const tx_launch *launch = &trials->module->launches.at[number];
    TX_TRY(tx_executable_make_step(trials, number, err));
    tx_packer packer = { .plan = t->loaded->plan };
    tx_status status = tx_executable_upload(
        trials, number, 1, &(tx_upload){ t->queue, tx_packer_source(&packer), NULL, NULL }, err);
    tx_packer_release(&packer);
    TX_TRY(status);
    for (uint32_t b = 0; b < launch->binding_count; b++) {
        uint32_t index = launch->bindings[b].buffer;
        const tx_buffer *buffer = &trials->module->buffers.at[index];
        tx_cl_memory *memory = &trials->places[index].memory;
        if (is_scratch(buffer)) {
            TX_TRY(tx_heaps_grow(&runner->heaps, memory, (uint64_t)tx_size_of(buffer->bytes, trials->sizes),
                                 err));
            uint8_t byte = buffer->kind == TX_BUFFER_COUNTERS ? 0 : 0xff;
            TX_TRY(tx_cl_fill(t->queue, memory, 0, byte, (size_t)memory->bytes, err));
        } else if (buffer->kind != TX_BUFFER_WEIGHT) {
            trials->places[index] = t->executable->places[index];
        }
    }
    const tx_binder binder = { t->queue,      trials->module,     trials->places,
                               trials->sizes, TX_STAGES_REPEATED, &runner->status_word.mailbox.memory };
    return tx_bind_launches(&binder, &trials->steps[number], launch, 1, err);
}

static void close_trial(tuner *t, size_t number)
{
    const tx_module *module = t->trials->module;
    const tx_launch *launch = &module->launches.at[number];
    for (uint32_t b = 0; b < launch->binding_count; b++)
        if (is_scratch(&module->buffers.at[launch->bindings[b].buffer]))
            tx_cl_memory_release(t->queue->context, &t->trials->places[launch->bindings[b].buffer].memory);
}

/* The result that is checked is that of the last of many runs, so that it shows counters left unclean. */
static tx_status time_and_check(tuner *t, const problem *p, const tx_step *step, double *seconds,
                                tx_error *err)
{
    TX_TRY(tx_session_time(t->session, step, fmin(p->incumbent_seconds, p->best_seconds), seconds, err));
    TX_TRY(tx_snapshot_take(&t->got, t->queue, t->executable, p->launch, step, err));
    double error = tx_snapshot_error(&t->got, &t->want, t->executable, p->launch);
    if (error > tx_snapshot_tolerance(t->session->widening.precision))
        return tx_fail(err, TX_DEVICE, "its result is off by %.3g of the plain kernel's", error);
    return TX_OK;
}

static tx_status report_time(const tuner *t, const problem *p, const tx_launch_notes *notes, double seconds,
                             tx_error *err)
{
    /* Named after the launch in the plan, so that the lines of one problem go together. */
    const tx_module *module = t->executable->module;
    tx_error stage;
    tx_error_set(&stage, "timed %s | %s | %.1f us",
                 module->kernels.at[module->launches.at[p->launch].body].name, notes->schedule,
                 seconds * 1e6);
    TX_TRY(report(t, stage.text, err));
    if (!notes->events[0])
        return TX_OK;
    tx_text line = { 0 }; /* for scripts/refit_costs.py */
    tx_text_add(&line, "counted ns=%.0f %s", seconds * 1e9, notes->events);
    tx_status status = line.failed ? tx_fail_memory(err) : report(t, line.data, err);
    tx_text_release(&line);
    return status;
}

static tx_status report_rejected(const tuner *t, const problem *p, const tx_module *module, size_t launch,
                                 const tx_error *cause, tx_error *err)
{
    return report(t, tx_rejection(module, &module->launches.at[launch], p->launch, cause).text, err);
}

/* A candidate that fails is reported and left behind; a device that has failed shows in the finish. */
static tx_status try_launch(tuner *t, problem *p, size_t number, bool is_reference, bool *passed,
                            tx_error *err)
{
    const tx_module *module = t->trials->module;
    const tx_step *step = &t->trials->steps[number];
    const char *schedule = notes_of(t->trials, number)->schedule;
    tx_error cause;
    double seconds = 0;
    tx_status status = open_trial(t, number, &cause);
    if (status == TX_OK)
        status = is_reference ? tx_snapshot_take(&t->want, t->queue, t->executable, p->launch, step, &cause)
                              : time_and_check(t, p, step, &seconds, &cause);
    close_trial(t, number);
    *passed = status == TX_OK;
    if (!*passed)
        TX_TRY(report_rejected(t, p, module, number, &cause, err));
    status = tx_cl_finish(t->queue, err);
    if (status != TX_OK)
        return tx_fail_within(err, status, "kernel %s (%s)",
                              module->kernels.at[module->launches.at[number].kernel].name, schedule);
    if (!*passed || is_reference)
        return TX_OK;
    if (seconds < p->best_seconds) {
        const char *kept = tx_arena_copy(&t->arena, schedule, strlen(schedule));
        if (!kept)
            return tx_fail_memory(err);
        p->best_seconds = seconds;
        p->best = kept;
    }
    return report_time(t, p, notes_of(t->trials, number), seconds, err);
}

/* The incumbent is held to the same check, and timed again beside its rivals, as clocks drift. */
static tx_status try_incumbent(tuner *t, problem *p, tx_error *err)
{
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
        return report_time(t, p, notes_of(t->executable, p->launch), p->incumbent_seconds, err);
    }
    p->incumbent_seconds = INFINITY;
    return report_rejected(t, p, t->executable->module, p->launch, &cause, err);
}

static tx_status run_contest(tuner *t, const contest *c, tx_error *err)
{
    bool passed;
    TX_TRY(try_launch(t, c->problem, c->first, true, &passed, err));
    if (!passed) { /* with nothing to check against, no candidate can be trusted */
        c->problem->next = UINT32_MAX;
        return TX_OK;
    }
    TX_TRY(try_incumbent(t, c->problem, err));
    for (size_t i = 1; i < c->count; i++)
        TX_TRY(try_launch(t, c->problem, c->first + i, false, &passed, err));
    return TX_OK;
}

static tx_status run_contests(tuner *t, tx_error *err)
{
    for (size_t i = 0, left = t->contest_count; left > 0; i++) {
        for (size_t c = 0; c < t->contest_count; c++) {
            if (t->contests[c].problem->launch == i) {
                TX_TRY(run_contest(t, &t->contests[c], err));
                left--;
            }
        }
        TX_TRY(tx_cl_launch(t->queue, &t->executable->steps[i].range, err));
    }
    return TX_OK;
}

static void keep_trials(tuner *t, size_t count)
{
    t->launch_count = count;
    tx_plan_keep_trials(t->loaded->plan, count);
}

/* A batch that has been built is run to its end, even past the budget: building is most of its cost. */
static tx_status run_batch(tuner *t, tx_error *err)
{
    tx_loader *loader = &t->session->plans.loader;
    tx_module *module;
    TX_TRY(report(t, "tuning", err));
    TX_TRY(tx_plan_export_trials(t->loaded->plan, &module, err));
    TX_TRY(tx_executable_create(module, &loader->device->programs, &loader->weights->final, &t->trials, err));
    tx_status status = tx_load_programs(loader, t->trials, &t->loaded->target, TX_BUILD_TO_TRY, err);
    if (status == TX_OK)
        status = run_contests(t, err);
    tx_executable_destroy(t->trials);
    tx_weights_trim(&loader->weights->final);
    t->contest_count = 0;
    keep_trials(t, 0);
    return status;
}

/* Adds a variant to the batch, unless the plan cannot make it. */
static tx_status add_variant(tuner *t, const problem *p, uint32_t candidate, tx_error *err)
{
    tx_status status = tx_plan_add_trial(t->loaded->plan, p->launch, candidate, err);
    t->launch_count += status == TX_OK;
    return status == TX_NO_MEMORY ? status : TX_OK;
}

/* Adds a problem's next candidates to the batch, if it has any left. */
static tx_status add_contest(tuner *t, problem *p, tx_error *err)
{
    const tx_launch_notes *incumbent = notes_of(t->executable, p->launch);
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
        keep_trials(t, c.first);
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

static tx_status remember_winners(tuner *t, tx_error *err)
{
    tx_session *session = t->session;
    for (size_t i = 0; i < t->problem_count; i++) {
        const problem *p = &t->problems[i];
        session->problems.tuned += p->was_tried;
        if (p->best_seconds < p->incumbent_seconds * (1 - TX_LEAST_GAIN)) {
            TX_TRY(tx_device_remember(session->device, notes_of(t->executable, p->launch)->problem, p->best,
                                      err));
            session->problems.improved++;
        }
    }
    return TX_OK;
}

/* The segments of a model share its time by their numbers of launches. */
typedef struct {
    tx_session *session;
    size_t launches;
    double seconds;
    bool has_other_sizes, has_algorithms;
} campaign;

static bool has_other_sizes(const tx_executable *executable)
{
    const tx_size_rules *rules = &executable->module->sizes;
    return !tx_symbols_are_hints(rules, executable->sizes) || !tx_symbols_are_hints(rules, executable->room);
}

static tx_status survey_segment(void *context, tx_executable *executable, bool is_repeat, tx_error *err)
{
    (void)err;
    campaign *c = context;
    if (!is_repeat) {
        c->launches += executable->module->launches.count;
        c->has_other_sizes |= has_other_sizes(executable);
        c->has_algorithms |= executable->module->alternatives.count > 0;
    }
    return TX_OK;
}

static tx_status tune_segment(void *context, tx_executable *executable, bool is_repeat, tx_error *err)
{
    campaign *c = context;
    size_t count = executable->module->launches.count;
    if (is_repeat || count == 0 || has_other_sizes(executable))
        return TX_OK;
    tuner t = { .session = c->session,
                .queue = &c->session->runner.queue,
                .executable = executable,
                .loaded = tx_plans_find(&c->session->plans, executable),
                .start = tx_seconds(),
                .budget = c->seconds * (double)count / fmax((double)c->launches, (double)count) };
    tx_status status = tx_runner_bind_for_timing(&c->session->runner, err);
    if (status == TX_OK)
        status = list_problems(&t, err);
    t.start = tx_seconds();
    if (status == TX_OK)
        status = run_rounds(&t, err);
    if (status == TX_OK || status == TX_CANCELLED) {
        tx_status kept = remember_winners(&t, err);
        status = kept == TX_OK ? status : kept;
    }
    tx_arena_release(&t.arena);
    tx_snapshot_release(&t.want);
    tx_snapshot_release(&t.got);
    return status;
}

static tx_status tune(tx_session *session, double seconds, tx_error *err)
{
    campaign c = { .session = session, .seconds = seconds };
    TX_TRY(tx_session_observe(session, &(tx_observer){ .segment = survey_segment, .context = &c }, err));
    if (seconds == 0)
        return TX_OK;
    /* Candidates are ranked, and may be specialised, for the sizes that their plan was made with. */
    if (c.has_other_sizes)
        tx_plans_drop(&session->plans);
    /* Algorithms come first, as they decide which kernels there are. Those keep at least half the time. */
    double start = tx_seconds();
    size_t improved = session->problems.improved;
    tx_status status = c.has_algorithms ? tx_tune_algorithms(session, &session->problems.tuned,
                                                             &session->problems.improved, err)
                                        : TX_OK;
    c.seconds = fmax(seconds - (tx_seconds() - start), seconds / 2);
    if (status == TX_OK)
        status = tx_session_observe(session, &(tx_observer){ .segment = tune_segment, .context = &c }, err);

    /* Planning afresh frees what the losers held, and caches the very programs that the next start will ask
     * for. */
    tx_plans_drop(&session->plans);
    if (session->problems.improved > improved || c.has_algorithms)
        tx_programs_trim(&session->device->programs);
    tx_ports_mark_outputs(&session->runner.ports, false);
    TX_TRY(status);
    TX_TRY(tx_report(&session->progress, "tuning", 1000, 1000, err));
    return tx_session_run(session, err);
}

tx_status tx_session_tune(tx_session *session, double seconds, tx_error *err)
{
    if (!(seconds >= 0))
        return tx_fail(err, TX_MISUSE, "the time for tuning must not be negative");
    TX_TRY(tx_session_check(session, err));
    tx_plans *plans = &session->plans;
    if (seconds > 0 && plans->loader.choice == tx_compiled_choice) { /* which would hide the winners */
        plans->loader.choice = tx_device_choice;
        plans->loader.choice_context = session->device;
    }
    tx_plans_insist(plans);
    plans->loader.wants_own_sizes = true;
    tx_status status = tune(session, seconds, err);
    plans->loader.wants_own_sizes = false;
    tx_plans_relent(plans);
    return status;
}
