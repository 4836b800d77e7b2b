/* Generates a launch for each node of an optimised graph, and other candidates for it on demand. */
#include "compiler/plan/plan.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "compiler/codegen/arguments.h"
#include "compiler/codegen/print.h"
#include "compiler/general/general.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/quantized.h"
#include "compiler/kernels/region/region.h"
#include "compiler/plan/levels.h"
#include "compiler/plan/regions.h"
#include "compiler/plan/stages.h"

#include <math.h>
#include <string.h>

static tx_block describe_block(tx_pool *pool, const tx_value *value)
{
    tx_dims size = tx_layout_size(pool, &value->layout, &value->shape);
    int64_t element_bytes =
        (int64_t)tx_dtype_size(value->stored) * (value->layout.is_image ? value->layout.lanes : 1);
    tx_block block = { .value = value,
                       .bytes = tx_mul(pool, tx_dims_product(pool, &size), tx_int(pool, element_bytes)),
                       .first = SIZE_MAX };
    if (value->recoding)
        block.bytes = tx_int(pool, value->recoding->bytes);
    if (value->kind == TX_VALUE_COMPUTED)
        block.kind = value->port >= 0 ? TX_BUFFER_OUTPUT : TX_BUFFER_ACTIVATION;
    else
        block.kind = value->kind == TX_VALUE_INPUT ? TX_BUFFER_INPUT : TX_BUFFER_WEIGHT;
    if (value->layout.is_image) {
        block.width = size.at[0];
        block.height = size.at[1];
    }
    return block;
}

static uint32_t add_block(tx_plan *plan, tx_block block)
{
    return TX_APPEND(&plan->arena, &plan->blocks, block) ? (uint32_t)plan->blocks.count - 1 : 0;
}

static uint32_t tensor_block(tx_plan *plan, const tx_value *value)
{
    while (plan->block_of.count <= value->id)
        if (!TX_APPEND(&plan->arena, &plan->block_of, UINT32_MAX))
            return 0;
    if (plan->block_of.at[value->id] == UINT32_MAX)
        plan->block_of.at[value->id] = add_block(plan, describe_block(plan->graph->pool, value));
    return plan->block_of.at[value->id];
}

typedef struct {
    const tx_graph *graph;
    const tx_node *node;
    const tx_value *value;
    double elements;
} read_count;

static double count_points(const read_count *count, uint64_t slots)
{
    double points = 1;
    for (uint32_t axis = 0; axis < count->node->axes.rank; axis++)
        if (slots >> axis & 1)
            points *= (double)tx_hint(count->graph->pool, count->node->axes.at[axis]);
    return points;
}

static void count_load(void *context, const tx_expr *load)
{
    read_count *count = context;
    if (tx_graph_source(count->graph, load) == count->value)
        count->elements += count_points(count, load->slots);
}

/* A gather or a slice reads only part of a tensor. No load names the weights that a kernel has packed. */
static double least_traffic(const tx_plan *plan, const tx_node *node, const tx_block *block, bool is_written)
{
    double whole = (double)tx_hint(plan->graph->pool, block->bytes);
    if (is_written || node->kind == TX_NODE_CUSTOM || node->region)
        return whole;
    read_count count = { plan->graph, node, block->value, 0 };
    tx_node_visit_loads(plan->graph, node, count_load, &count);
    double elements = count.elements > 0 ? count.elements : count_points(&count, UINT64_MAX);
    return fmin(whole, elements * (double)tx_dtype_size(block->value->stored));
}

static void use_block(tx_plan *plan, tx_planned_launch *launch, size_t position, tx_binding binding)
{
    if (plan->arena.failed)
        return;
    tx_block *block = &plan->blocks.at[binding.buffer];
    block->first = position < block->first ? position : block->first;
    block->last = position > block->last ? position : block->last;
    if (block->value)
        launch->bytes += least_traffic(plan, launch->node, block, binding.is_written);
    launch->bindings[launch->binding_count++] = binding;
}

static tx_status bind(tx_plan *plan, const tx_code *code, size_t position, tx_planned_launch *launch,
                      tx_error *err)
{
    static const tx_buffer_kind kinds[] = { [TX_PARAMETER_WORKSPACE] = TX_BUFFER_WORKSPACE,
                                            [TX_PARAMETER_COUNTERS] = TX_BUFFER_COUNTERS,
                                            [TX_PARAMETER_STATUS] = TX_BUFFER_STATUS };
    launch->bindings = TX_NEW(&plan->arena, tx_binding, code->parameters.count);
    for (size_t i = 0; i < code->parameters.count; i++) {
        const tx_parameter *parameter = &code->parameters.at[i];
        if (tx_is_local_parameter(parameter))
            continue;
        const tx_block scratch = { .kind = kinds[parameter->kind],
                                   .bytes = parameter->bytes,
                                   .first = position };
        uint32_t block = parameter->value ? tensor_block(plan, parameter->value) : add_block(plan, scratch);
        use_block(plan, launch, position, (tx_binding){ block, parameter->is_written });
    }
    return tx_graph_status(plan->graph, err);
}

static void bind_general(tx_plan *plan, const tx_general_launch *general, size_t position,
                         tx_planned_launch *launch)
{
    tx_pool *pool = plan->graph->pool;
    const tx_block words = { .kind = TX_BUFFER_TABLE,
                             .bytes = tx_int(pool, (int64_t)(general->words.count * sizeof(uint32_t))),
                             .first = position,
                             .words = general->words.at };
    const tx_block status = { .kind = TX_BUFFER_STATUS,
                              .bytes = tx_int(pool, sizeof(tx_status_bits)),
                              .first = position };
    const tx_binding none = {
        add_block(plan, (tx_block){ .kind = TX_BUFFER_NONE, .bytes = tx_int(pool, 0), .first = position }),
        false
    };
    launch->bindings = TX_NEW(&plan->arena, tx_binding, 2 + general->tensor_arguments);
    use_block(plan, launch, position, (tx_binding){ add_block(plan, words), false });
    use_block(plan, launch, position,
              general->reports ? (tx_binding){ add_block(plan, status), true } : none);
    for (uint32_t i = 0; i < general->tensor_arguments; i++)
        use_block(plan, launch, position,
                  general->tensors[i]
                      ? (tx_binding){ tensor_block(plan, general->tensors[i]), general->is_written[i] }
                      : none);
}

/* The nodes that a launch computes, in order; NULL past the last. */
static const tx_node *member_at(const tx_node *node, uint32_t index)
{
    if (!node->region)
        return index == 0 ? node : NULL;
    return index < node->region->count ? node->region->members[index].node : NULL;
}

static bool is_double(const void *context, const tx_expr *e)
{
    (void)context;
    return e->type == TX_FLOAT64;
}

static bool is_rounding(const void *context, const tx_expr *e)
{
    (void)context;
    bool truncates = e->op == TX_OP_CAST && tx_dtype_is_float(e->args[0]->type) &&
                     !tx_dtype_is_float(e->type) && e->type != TX_BOOL;
    return truncates || e->op == TX_OP_FLOOR || e->op == TX_OP_CEIL || e->op == TX_OP_ROUND;
}

static bool node_has(const tx_plan *plan, const tx_node *node, tx_match_fn *matches)
{
    for (size_t i = 0; i < TX_MAX_OPERANDS + node->store_count; i++) {
        const tx_expr *e = i < TX_MAX_OPERANDS ? node->operands[i] : node->stores[i - TX_MAX_OPERANDS].expr;
        if (e && tx_contains(plan->graph->pool, e, matches, NULL))
            return true;
    }
    return false;
}

static tx_status check_types(const tx_plan *plan, const tx_node *node, tx_error *err)
{
    for (uint32_t i = 0; !plan->target.fp64 && member_at(node, i); i++)
        if (node_has(plan, member_at(node, i), is_double))
            return tx_fail(err, TX_UNSUPPORTED, "it needs float64, which this device lacks");
    return TX_OK;
}

static const char *origin_of(const tx_node *node)
{
    return node && node->origins.count ? node->origins.at[0] : "";
}

/* From one of the launch's members on. */
static tx_site describe_site(const tx_graph *graph, const tx_node *launched, uint32_t first)
{
    const tx_node *node = member_at(launched, first);
    tx_site site = { .node = origin_of(node),
                     .rows = origin_of(
                         node->is_normalised ? tx_graph_source(graph, node->operands[0])->producer : NULL),
                     .is_wide = node->stores[0].value->needs_range,
                     .subject = node->check ? node->check->subject : "",
                     .bounds = node->check ? node->check->bounds : "" };
    if (member_at(launched, first + 1)) {
        const tx_site next = describe_site(graph, launched, first + 1);
        site.next = tx_arena_copy(graph->arena, &next, sizeof next);
    }
    return site;
}

/* A row of equal numbers must equal its mean, or a small epsilon would magnify the difference. */
static bool takes_means(const tx_node *node)
{
    bool found = false;
    for (uint32_t i = 0; member_at(node, i); i++)
        found |= member_at(node, i)->kind == TX_NODE_NORM && member_at(node, i)->norm == TX_NORM_LAYER;
    return found;
}

static double count_operations(const tx_graph *graph, const tx_node *node)
{
    double operations = 0;
    for (uint32_t i = 0; member_at(node, i); i++)
        operations += tx_node_operations(graph, member_at(node, i), tx_hint);
    return operations;
}

static const char *describe_events(tx_arena *arena, const tx_target *target, const tx_demand *demand)
{
    tx_text text = { 0 };
    if (demand)
        tx_demand_print(&text, target, demand);
    const char *events = tx_arena_format(arena, "%s", tx_text_string(&text));
    arena->failed |= text.failed;
    tx_text_release(&text);
    return events;
}

/* With its inner axes at their longest. */
static double longest_seconds_of(const tx_code *code, const tx_node *node)
{
    const double general_slowness = 5;
    double seconds = tx_node_seconds(code->graph, code->target, code->precision, node) *
                     (node->general ? general_slowness : 1);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1)
            seconds *= (double)node->axes.at[axis]->hi /
                       fmax(1, (double)tx_expected(code->pool, node->axes.at[axis]));
    return seconds;
}

/* Drivers reset a kernel that runs for about two seconds, and an estimate may be far too low. Gives how many
 * work-items one launch may have at any of the plan's sizes, or 0 if it may have all. */
static int64_t bound_work_items(const tx_code *code, const tx_node *launched)
{
    const double longest_seconds = 0.05;
    if (code->is_stage || code->target->is_cpu)
        return 0;
    const tx_expr *work_items = tx_code_work_items(code);
    double seconds = 0;
    for (uint32_t i = 0; member_at(launched, i); i++)
        seconds += longest_seconds_of(code, member_at(launched, i));
    double most = (double)tx_expected(code->pool, work_items) * longest_seconds / seconds;
    double filling = (double)code->group_size * code->target->compute_units; /* fewer would end no sooner */
    return fmax(most, filling) < (double)work_items->hi ? (int64_t)fmax(most, filling) : 0;
}

static tx_status take_general(tx_plan *plan, const tx_general_launch *general, size_t position,
                              tx_planned_launch *launch, tx_error *err)
{
    if (!plan->general.source) {
        tx_text text = { 0 };
        tx_print_general(&text, &plan->target);
        plan->arena.failed |= text.failed;
        plan->general = (tx_kernel){ .source = tx_arena_format(&plan->arena, "%s", tx_text_string(&text)),
                                     .hash = tx_hash_string(0, tx_text_string(&text)),
                                     .is_general = true };
        tx_text_release(&text);
    }
    const tx_code code = { .graph = plan->graph,
                           .pool = plan->graph->pool,
                           .target = &plan->target,
                           .tiles = general->tiles,
                           .group_size = general->group_size };
    launch->kernel = plan->general;
    launch->kernel.name = general->kernel;
    launch->body = launch->kernel;
    launch->site = describe_site(plan->graph, launch->node, 0);
    launch->tiles = general->tiles;
    launch->work_items = tx_code_work_items(&code);
    launch->most_work_items = bound_work_items(&code, launch->node);
    launch->group_size = general->group_size;
    launch->schedule = general->schedule;
    launch->events = "";
    launch->candidate_count = 1;
    launch->operations = count_operations(plan->graph, launch->node);
    bind_general(plan, general, position, launch);
    return tx_graph_status(plan->graph, err);
}

/* Picks the candidate named `wanted` if there is one, else that of rank `launch->candidate`. */
static tx_status generate(tx_plan *plan, tx_arena *arena, size_t position, const char *wanted,
                          tx_planned_launch *launch, tx_error *err)
{
    tx_general_launch general;
    if (tx_plan_general(plan->graph, &plan->target, launch->node, &general))
        return take_general(plan, &general, position, launch, err);
    tx_target target = plan->target;
    target.compute_units = launch->units;
    tx_candidates candidates = { arena,        plan->graph,      &target, plan->precision,
                                 launch->node, launch->is_stage, { 0 } };
    TX_TRY(check_types(plan, launch->node, err));
    tx_rank_candidates(&candidates);
    if (candidates.list.count == 0 && launch->is_stage) {
        launch->is_stage = candidates.is_stage = false;
        tx_rank_candidates(&candidates);
    }
    if (arena->failed)
        return tx_fail_memory(err);
    for (uint32_t i = 0; wanted && i < candidates.list.count; i++)
        if (strcmp(candidates.list.at[i].name, wanted) == 0)
            launch->candidate = i;
    if (launch->candidate >= candidates.list.count)
        return tx_fail(err, TX_UNSUPPORTED, "no kernel for it fits this device");

    const tx_candidate *candidate = &candidates.list.at[launch->candidate];
    tx_code code = { .arena = arena,
                     .graph = plan->graph,
                     .pool = plan->graph->pool,
                     .target = &target,
                     .precision = plan->precision,
                     .is_stage = launch->is_stage,
                     .divides_exactly = plan->rounds || takes_means(launch->node) };
    candidate->generate(&code, launch->node, candidate->schedule);
    TX_TRY(tx_graph_status(plan->graph, err));
    launch->most_work_items = bound_work_items(&code, launch->node);
    code.has_offset = launch->most_work_items > 0;
    tx_printed printed;
    TX_TRY(tx_print_kernel(&code, &printed, err));
    TX_TRY(tx_check_arguments(&code, printed.symbols, err));
    launch->kernel = launch->body = (tx_kernel){ printed.name, printed.source, printed.hash,
                                                 .is_hidden = code.is_hidden && tx_target_hides(&target) };
    launch->site = describe_site(plan->graph, launch->node, 0);
    launch->scratch_bytes = code.scratch_bytes;
    launch->symbols = printed.symbols;
    launch->tiles = code.tiles;
    launch->work_items = tx_code_work_items(&code);
    launch->group_size = code.group_size;
    launch->box = code.box;
    launch->schedule = tx_arena_format(&plan->arena, "%s", candidate->name);
    launch->events = describe_events(&plan->arena, &target, candidate->demand);
    launch->candidate_count = (uint32_t)candidates.list.count;
    launch->operations = count_operations(plan->graph, launch->node);
    return bind(plan, &code, position, launch, err);
}

static tx_status make_launch(tx_plan *plan, size_t position, const char *wanted, tx_planned_launch *launch,
                             tx_error *err)
{
    tx_arena arena = { 0 };
    tx_status status = generate(plan, &arena, position, wanted, launch, err);
    tx_arena_release(&arena);
    if (status != TX_OK && launch->node->origins.count > 0)
        tx_error_prefix(err, "node '%s'", launch->node->origins.at[0]);
    return status;
}

/* It may append weights and scratch memory to the plan's blocks. */
static tx_status make_variant(tx_plan *plan, size_t launch, uint32_t candidate, tx_planned_launch *out,
                              tx_error *err)
{
    const tx_planned_launch *original = &plan->launches.at[launch];
    tx_planned_launch variant = { .node = original->node,
                                  .problem = original->problem,
                                  .candidate = candidate,
                                  .is_stage = original->is_stage,
                                  .place = original->place,
                                  .units = original->units };
    TX_TRY(make_launch(plan, launch, NULL, &variant, err));
    TX_TRY(tx_join_stages(plan, &variant, 1, err));
    *out = variant;
    return TX_OK;
}

tx_status tx_plan_replace(tx_plan *plan, size_t launch, uint32_t rank, const char **schedule, tx_error *err)
{
    tx_planned_launch *failed = &plan->launches.at[launch];
    for (uint32_t candidate = rank; candidate < failed->candidate_count; candidate++) {
        tx_status status = make_variant(plan, launch, candidate, failed, err);
        if (status == TX_OK && schedule)
            *schedule = failed->schedule;
        if (status == TX_OK || status == TX_NO_MEMORY)
            return status;
    }
    return tx_fail(err, TX_UNSUPPORTED, "launch %zu has no other candidate", launch);
}

tx_status tx_plan_add_trial(tx_plan *plan, size_t launch, uint32_t candidate, tx_error *err)
{
    tx_planned_launch trial;
    TX_TRY(make_variant(plan, launch, candidate, &trial, err));
    return TX_APPEND(&plan->arena, &plan->trials, trial) ? TX_OK : tx_fail_memory(err);
}

void tx_plan_keep_trials(tx_plan *plan, size_t count)
{
    plan->trials.count = count;
}

static tx_status add_launches(tx_plan *plan, const tx_pass_options *options, tx_error *err)
{
    tx_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        tensor_block(plan, graph->inputs.at[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        tensor_block(plan, graph->outputs.at[i]);
    for (size_t i = 0; i < graph->nodes.count && !plan->rounds; i++)
        plan->rounds = node_has(plan, graph->nodes.at[i], is_rounding);
    const tx_seat *seats = tx_form_levels(plan);
    const tx_node *const *nodes = seats ? tx_form_regions(plan, options) : NULL;
    if (!nodes)
        return tx_fail_memory(err);
    uint32_t place = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tx_node *node = nodes[i];
        place = i > 0 && seats[i].level == seats[i - 1].level ? place : 0;
        if (!node || tx_is_int(tx_dims_product(graph->pool, &node->stores[0].value->shape), 0))
            continue;
        tx_planned_launch launch = {
            .node = node, .is_stage = seats[i].is_stage, .place = place++, .units = seats[i].units
        };
        launch.problem = tx_problem_key(graph, node) ^ plan->precision ^ (uint64_t)launch.is_stage << 8 ^
                         (uint64_t)(plan->target.compute_units - launch.units) << 16;
        const char *wanted =
            options->choice ? options->choice(options->choice_context, launch.problem) : NULL;
        TX_TRY(make_launch(plan, plan->launches.count, wanted, &launch, err));
        if (!TX_APPEND(&plan->arena, &plan->launches, launch))
            return tx_fail_memory(err);
    }
    TX_TRY(tx_join_stages(plan, plan->launches.at, plan->launches.count, err));
    return tx_graph_status(graph, err);
}

static tx_status write_prelude(tx_plan *plan, tx_error *err)
{
    tx_text text = { 0 };
    tx_print_prelude(&text, &plan->target, plan->precision);
    bool needs_mma = plan->precision == TX_PRECISION_F16;
    for (size_t i = 0; i < plan->graph->nodes.count; i++) {
        const tx_node *node = plan->graph->nodes.at[i];
        needs_mma |= node->is_split || (node->kind == TX_NODE_CONTRACT && !node->general &&
                                        tx_has_codes(plan->graph, node->operands[1]));
        plan->multiplies_bytes |= tx_multiplies_bytes(node);
    }
    if (needs_mma || plan->multiplies_bytes)
        tx_print_mma_helpers(&text, &plan->target, tx_halves_mma(&plan->target));
    if (plan->multiplies_bytes)
        tx_print_byte_helpers(&text, &plan->target, plan->precision);
    plan->prelude = text.failed ? NULL : tx_arena_copy(&plan->arena, text.data, text.length);
    tx_text_release(&text);
    return plan->prelude ? TX_OK : tx_fail_memory(err);
}

tx_status tx_plan_generate(tx_plan *plan, const tx_pass_options *options, tx_error *err)
{
    TX_TRY(add_launches(plan, options, err));
    return write_prelude(plan, err);
}
