/* Groups a module's missing kernels into programs, and builds those in helpers or on this thread. */
#include "runtime/build.h"

#include "base/integer.h"
#include "hardware/nvidia/nvidia.h"
#include "opencl/helper.h"
#include "opencl/nvidia/cubin.h"

#include <stdlib.h>

/* Each program has a fixed cost, but a build cannot report progress or be cancelled. Each helper has a
 * context on the device, which may take hundreds of megabytes. */
enum { KERNELS_PER_PROGRAM = 24, MOST_HELPERS = 4 };

static const double poll_seconds = 0.02;

/* The kernels of one program, by their numbers in the module. */
typedef struct {
    uint32_t *numbers;
    size_t count;
    tx_cl_variant variant;
} group;

typedef TX_LIST(group) groups;

/* With no kernels, the program has an empty one. False if there is no memory. */
static bool describe(tx_build *b, group g, tx_cl_order *order, tx_ingredient *contents)
{
    const tx_kernel *kernels = b->module->kernels.at;
    uint64_t *hashes = TX_NEW(&b->arena, uint64_t, g.count);
    tx_text source = { 0 };
    tx_text_add(&source, "%s%s", b->module->prelude,
                g.count ? "" : "\nkernel void nothing(global int *unused) {}\n");
    for (size_t i = 0; hashes && i < g.count; i++) {
        tx_text_add(&source, "\n%s", kernels[g.numbers[i]].source);
        hashes[i] = kernels[g.numbers[i]].hash;
    }
    *order =
        (tx_cl_order){ .source = source.failed ? NULL : tx_arena_copy(&b->arena, source.data, source.length),
                       .variant = g.variant,
                       .hides_ptx = g.count && kernels[*g.numbers].is_hidden };
    tx_text_release(&source);
    if (!hashes || !order->source)
        return false;
    order->key =
        tx_cl_program_key(b->programs->context, order->source, order->hides_ptx ? TX_HIDDEN_PTX : NULL);
    *contents = (tx_ingredient){ order->key, g.count, hashes };
    return true;
}

static tx_status report(const tx_build *b, tx_error *err)
{
    return tx_report(b->options->progress, "building", b->done, b->total, err);
}

/* ---- On this thread ---- */

static tx_status compile(tx_build *b, group g, tx_ingredient *contents, cl_program *out, tx_error *err)
{
    const tx_cl_context *context = b->programs->context;
    tx_cl_order order;
    if (!describe(b, g, &order, contents))
        return tx_fail_memory(err);
    bool was_cached = false;
    TX_TRY(tx_cl_program_create(context, b->cache, order.source, order.hides_ptx ? TX_HIDDEN_PTX : NULL, out,
                                &was_cached, err));
    *b->options->built += !was_cached;
    /* A helper will turn the cached PTX into machine code, for later starts. */
    if (b->options->purpose == TX_BUILD_AT_ONCE && b->cache->folder && tx_cl_gives_ptx(context->device)) {
        int channel = tx_cl_helper_start(context, b->cache, true, &order, 1, 1);
        if (channel >= 0)
            tx_os_close(channel);
    }
    return TX_OK;
}

/* If nothing builds, searching for the kernels at fault and trying other candidates would only waste time. */
static tx_status check_prelude(tx_build *b, tx_error *err)
{
    if (b->prelude_builds)
        return TX_OK;
    if (b->options->diagnose)
        TX_TRY(b->options->diagnose(b->options->context, b->module, err));
    cl_program program = NULL;
    TX_TRY(compile(b, (group){ 0 }, &(tx_ingredient){ 0 }, &program, err));
    tx_cl_program_release(b->programs->context, program);
    b->prelude_builds = true;
    return TX_OK;
}

/* A refused program is halved until the kernels at fault stand alone. */
static tx_status build_here(tx_build *b, group g, tx_error *err)
{
    TX_TRY(report(b, err));
    cl_program handle = NULL;
    tx_ingredient contents;
    tx_error failure = { "" };
    tx_status status = compile(b, g, &contents, &handle, &failure);
    if (status != TX_OK && status != TX_DEVICE)
        return tx_fail(err, status, "%s", failure.text);
    if (status == TX_DEVICE)
        TX_TRY(check_prelude(b, err));
    if (status == TX_OK || g.count == 1 ||
        (b->options->purpose != TX_BUILD_TO_TRY && b->module->kernels.at[*g.numbers].is_hidden)) {
        b->done += g.count;
        return tx_build_keep(b, &contents, handle, &failure, err);
    }
    TX_TRY(build_here(b, (group){ .numbers = g.numbers, .count = g.count / 2 }, err));
    return build_here(b, (group){ .numbers = g.numbers + g.count / 2, .count = g.count - g.count / 2 }, err);
}

/* ---- In helpers ---- */

/* The programs that are still to be built. */
typedef struct {
    group *groups;
    tx_cl_order *orders;
    tx_ingredient *contents;
    size_t count;
} backlog;

/* A helper takes time to start, so it must have something to offer. */
static size_t count_helpers(const tx_build *b, size_t programs)
{
    tx_build_purpose purpose = b->options->purpose;
    size_t most = purpose == TX_BUILD_IN_BACKGROUND ? (tx_os_processors() + 1) / 2 : tx_os_processors();
    most = most < MOST_HELPERS ? most : MOST_HELPERS;
    most = most < programs ? most : programs;
    bool pays = b->options->is_ahead ||
                (purpose == TX_BUILD_TO_KEEP && (most > 1 || tx_cl_gives_ptx(b->programs->context->device)));
    return pays ? most : 0;
}

/* A compiler that has ended a helper might end this process too, which only a caller that waits must risk. */
static tx_status collect(tx_build *b, const backlog *todo, size_t index, int *channel, tx_error *err)
{
    if (*channel < 0)
        return build_here(b, todo->groups[index], err);
    do
        TX_TRY(report(b, err));
    while (!tx_os_await(*channel, poll_seconds));
    cl_program handle;
    tx_cl_helper_outcome outcome = tx_cl_helper_receive(b->programs->context, *channel, &handle);
    if (outcome == TX_CL_HELPER_DIED && b->options->purpose == TX_BUILD_IN_BACKGROUND)
        return tx_fail(err, TX_IO, "the process that was building the kernels has ended");
    if (outcome == TX_CL_HELPER_DIED) {
        tx_os_close(*channel);
        *channel = -1;
    }
    if (!handle)
        return build_here(b, todo->groups[index], err);
    *b->options->built += outcome == TX_CL_HELPER_BUILT;
    b->done += todo->groups[index].count;
    return tx_build_keep(b, &todo->contents[index], handle, NULL, err);
}

static tx_status build_backlog(tx_build *b, const backlog *todo, tx_error *err)
{
    size_t helpers = count_helpers(b, todo->count);
    int channels[MOST_HELPERS] = { -1 };
    for (size_t i = 0; i < helpers; i++)
        channels[i] =
            tx_cl_helper_start(b->programs->context, b->cache, b->options->purpose == TX_BUILD_IN_BACKGROUND,
                               &todo->orders[i], (todo->count - i + helpers - 1) / helpers, helpers);
    tx_status status = TX_OK;
    for (size_t i = 0; i < todo->count && status == TX_OK; i++)
        status = collect(b, todo, i, &channels[helpers ? i % helpers : 0], err);
    for (size_t i = 0; i < helpers; i++)
        if (channels[i] >= 0)
            tx_os_close(channels[i]);
    return status;
}

/* ---- Grouping ---- */

/* Kernels of different kinds share no program. */
enum { PERSISTENT, HIDDEN, GENERAL, PLAIN, KINDS };

static int kind_of(const tx_kernel *kernel)
{
    return kernel->is_persistent ? PERSISTENT
           : kernel->is_hidden   ? HIDDEN
           : kernel->is_general  ? GENERAL
                                 : PLAIN;
}

/* Notes the widths that the launches have at the hints and at the ends of the symbols' ranges. */
static void find_variants(tx_build *b, tx_cl_variant *variants)
{
    const tx_module *module = b->module;
    int64_t ends[2][TX_MAX_SYMBOLS];
    for (size_t i = 0; i < module->sizes.symbols.count; i++)
        ends[0][i] = module->sizes.symbols.at[i].lo, ends[1][i] = module->sizes.symbols.at[i].hi;
    const int64_t *const points[] = { NULL, ends[0], ends[1] };
    for (size_t p = 0; p < TX_COUNT(points); p++) {
        int64_t *sizes = tx_sizes_create(&module->sizes, points[p]);
        for (size_t i = 0; sizes && i < module->launches.count; i++) {
            const tx_launch *launch = &module->launches.at[i];
            tx_cl_variant *variant = &variants[launch->kernel];
            int64_t widest = launch->box.rank ? 0 : tx_size_of(launch->work_items, sizes);
            for (uint32_t side = 0; side < TX_COUNT(variant->local); side++) {
                bool is_boxed = side < launch->box.rank;
                variant->local[side] = is_boxed                   ? launch->box.local[side]
                                       : side || launch->box.rank ? 1
                                                                  : launch->group_size;
                widest = is_boxed ? tx_max(widest, tx_size_of(launch->box.global[side], sizes)) : widest;
            }
            variant->widths |= module->kernels.at[launch->kernel].is_general ? TX_CL_NARROW | TX_CL_WIDE
                               : widest < TX_CL_WIDE_RANGE                   ? TX_CL_NARROW
                                                                             : TX_CL_WIDE;
        }
        free(sizes);
    }
}

/* Takes the kernels that are like the first out of `rest`. */
static void group_evenly(tx_build *b, const tx_cl_variant *variants, group *rest, groups *out)
{
    const tx_kernel *kernels = b->module->kernels.at;
    const tx_cl_variant variant = variants[*rest->numbers];
    int kind = kind_of(&kernels[*rest->numbers]);
    uint32_t *alike = TX_NEW(&b->arena, uint32_t, rest->count);
    size_t count = 0, left = 0;
    for (size_t i = 0; alike && i < rest->count; i++) {
        uint32_t number = rest->numbers[i];
        if (kind_of(&kernels[number]) != kind ||
            (kind != GENERAL && memcmp(&variants[number], &variant, sizeof variant) != 0))
            rest->numbers[left++] = number;
        else if (kind != GENERAL || !count) /* one source holds all of those */
            alike[count++] = number;
    }
    rest->count = left;
    size_t parts = kind == PERSISTENT ? count : (count + KERNELS_PER_PROGRAM - 1) / KERNELS_PER_PROGRAM;
    for (size_t part = 0; part < parts; part++) {
        size_t from = count * part / parts, to = count * (part + 1) / parts;
        (void)TX_APPEND(&b->arena, out, ((group){ alike + from, to - from, variant }));
    }
}

static void group_missing(tx_build *b, groups *out)
{
    tx_cl_variant *variants = TX_NEW(&b->arena, tx_cl_variant, b->module->kernels.count);
    group rest = { .numbers = TX_NEW(&b->arena, uint32_t, b->launched.count) };
    if (b->arena.failed)
        return;
    if (b->options->is_ahead && tx_cl_compiles_at_launch(b->programs->context->device))
        find_variants(b, variants);
    for (int kind = 0; kind < KINDS; kind++)
        for (size_t i = 0; i < b->launched.count; i++)
            if (!b->held[b->launched.at[i]] && kind_of(&b->module->kernels.at[b->launched.at[i]]) == kind)
                rest.numbers[rest.count++] = b->launched.at[i];
    while (rest.count)
        group_evenly(b, variants, &rest, out);
}

/* Loads what the cache has of a group, and adds the rest to the backlog. */
static tx_status triage(tx_build *b, group g, backlog *todo, tx_error *err)
{
    group *left = &todo->groups[todo->count];
    *left = (group){ g.numbers, 0, g.variant };
    for (size_t i = 0; i < g.count; i++)
        if (!b->held[g.numbers[i]])
            left->numbers[left->count++] = g.numbers[i];
    if (left->count == 0)
        return TX_OK;
    tx_ingredient *contents = &todo->contents[todo->count];
    if (!describe(b, *left, &todo->orders[todo->count], contents))
        return tx_fail_memory(err);
    cl_program handle;
    if (tx_cl_program_recall(b->programs->context, b->cache, contents->key, &handle))
        return tx_build_keep(b, contents, handle, NULL, err);
    b->total += left->count;
    todo->count++;
    return TX_OK;
}

/* It names the backlog too, which helpers may finish after this process has ended. */
static void store_recipe(const tx_build *b, const backlog *todo)
{
    tx_text recipe = { 0 };
    tx_programs_list(&recipe, b->held, b->module->kernels.count);
    for (size_t i = 0; i < todo->count; i++)
        tx_recipe_add(&recipe, &todo->contents[i]);
    tx_recipe_store(b->cache, tx_recipe_key(b->programs->context, b->module), &recipe);
    tx_text_release(&recipe);
}

static tx_status load_or_build(tx_build *b, const groups *all, tx_error *err)
{
    backlog todo = { .groups = TX_NEW(&b->arena, group, all->count),
                     .orders = TX_NEW(&b->arena, tx_cl_order, all->count),
                     .contents = TX_NEW(&b->arena, tx_ingredient, all->count) };
    if (b->arena.failed)
        return tx_fail_memory(err);
    TX_TRY(tx_build_follow_recipe(b, err));
    for (size_t i = 0; i < all->count; i++)
        TX_TRY(triage(b, all->at[i], &todo, err));
    if (todo.count && b->options->purpose == TX_BUILD_NOTHING)
        return tx_fail(err, TX_IO, "the kernels are not in the cache");
    if (todo.count && b->options->purpose == TX_BUILD_IN_BACKGROUND)
        store_recipe(b, &todo);
    TX_TRY(build_backlog(b, &todo, err));
    store_recipe(b, &(backlog){ 0 });
    return TX_OK;
}

tx_status tx_build_missing(tx_build *b, tx_error *err)
{
    groups all = { 0 };
    group_missing(b, &all);
    if (b->arena.failed)
        return tx_fail_memory(err);
    if (b->programs->context->settings.rewrite_source) { /* which must see each program, on this thread */
        for (size_t i = 0; i < all.count; i++)
            b->total += all.at[i].count;
        for (size_t i = 0; i < all.count; i++)
            TX_TRY(build_here(b, all.at[i], err));
    } else {
        TX_TRY(load_or_build(b, &all, err));
    }
    return b->total ? report(b, err) : TX_OK;
}
