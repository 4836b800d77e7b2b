/* A plan as text. */
#include "compiler/plan/plan.h"

#include <inttypes.h>

static void print_block(tx_text *text, const tx_block *block, size_t number)
{
    static const char *const kinds[] = {
        [TX_BUFFER_INPUT] = "input",         [TX_BUFFER_OUTPUT] = "output",
        [TX_BUFFER_WEIGHT] = "constant",     [TX_BUFFER_ACTIVATION] = "activation",
        [TX_BUFFER_WORKSPACE] = "workspace", [TX_BUFFER_COUNTERS] = "counters",
        [TX_BUFFER_STATUS] = "status",       [TX_BUFFER_TABLE] = "table",
        [TX_BUFFER_NONE] = "none",
    };
    tx_text_add(text, "block %zu: %s", number, kinds[block->kind]);
    if (block->value) {
        tx_text_add(text, " %s", tx_dtype_name(block->value->stored));
        tx_dims_print(text, &block->value->shape);
        tx_text_add(text, " ");
        tx_layout_print(text, &block->value->layout, block->value->shape.rank);
    }
    tx_text_add(text, ", ");
    tx_expr_print(text, block->bytes);
    tx_text_add(text, " bytes");
    if (block->kind == TX_BUFFER_ACTIVATION)
        tx_text_add(text, ", launches %zu to %zu", block->first, block->last);
    tx_text_add(text, "\n");
}

static void print_launch(tx_text *text, const tx_planned_launch *launch, size_t number)
{
    tx_text_add(text, "%s %zu: %s (%s), axes ", launch->is_stage ? "stage" : "launch", number,
                launch->body.name, launch->schedule);
    tx_dims_print(text, &launch->node->axes);
    tx_text_add(text, ", %.0f operations, ", launch->operations);
    tx_expr_print(text, launch->tiles);
    tx_text_add(text, " groups of %u", launch->group_size);
    for (uint32_t side = 0; side < launch->box.rank; side++)
        tx_text_add(text, "%s%u", side ? "x" : " as ", launch->box.local[side]);
    if (launch->most_work_items)
        tx_text_add(text, " in slices of %" PRId64 " work-items", launch->most_work_items);
    if (launch->place)
        tx_text_add(text, ", beside %zu", number - launch->place);
    for (int is_written = 0; is_written < 2; is_written++) {
        tx_text_add(text, is_written ? ", writes" : ", reads");
        for (uint32_t i = 0; i < launch->binding_count; i++)
            if (launch->bindings[i].is_written == is_written)
                tx_text_add(text, " %u", launch->bindings[i].buffer);
    }
    tx_text_add(text, "\n");
}

void tx_plan_print(tx_text *text, const tx_plan *plan)
{
    for (size_t i = 0; tx_guard(plan->graph->pool, i); i++) {
        tx_text_add(text, "guard: ");
        tx_expr_print(text, tx_guard(plan->graph->pool, i));
        tx_text_add(text, "\n");
    }
    for (size_t i = 0; i < plan->blocks.count; i++)
        print_block(text, &plan->blocks.at[i], i);
    for (size_t i = 0; i < plan->launches.count; i++)
        print_launch(text, &plan->launches.at[i], i);
}

void tx_plan_print_graph(tx_text *text, const tx_plan *plan)
{
    tx_graph_print(text, plan->graph);
}
