/* Checks a module's guards, and answers small questions about it. */
#include "module/module.h"

#include "base/fraction.h"

#include <stdlib.h>
#include <string.h>

void tx_module_destroy(tx_module *module)
{
    if (module)
        tx_arena_release(&module->arena);
    free(module);
}

/* ---- Guards ---- */

/* No symbol's range holds 0, which therefore stands for one that has met no number yet. */
static bool matches(const tx_module *module, tx_size expected, int64_t number, int64_t *symbols)
{
    if (!expected.entry)
        return expected.constant == number;
    const tx_symbol_range *range = &module->sizes.symbols.at[expected.entry - 1];
    int64_t *symbol = &symbols[expected.entry - 1];
    if (number < range->lo || number > range->hi)
        return false;
    if (*symbol == 0)
        *symbol = number;
    return *symbol == number;
}

static bool shape_holds(const tx_module *module, const tx_input_guard *guard, const tx_cell_view *cells,
                        int64_t *symbols)
{
    tx_shape shape = cells->outline(cells->context, guard->cell).shape;
    bool holds = shape.type == guard->type && shape.rank == guard->count;
    for (uint32_t axis = 0; holds && axis < shape.rank; axis++)
        holds = matches(module, guard->numbers[axis], shape.dims[axis], symbols);
    return holds;
}

/* A float that is no quotient is a constant, and is compared by its bits, so that a NaN equals itself. */
static bool element_holds(const tx_module *module, const tx_input_guard *guard, const tx_cell_view *cells,
                          int64_t *symbols)
{
    tx_element element;
    if (cells->element(cells->context, guard->cell, guard->position, &element, NULL) != TX_OK)
        return false;
    int64_t number = element.value.i;
    tx_fraction parts;
    if (guard->is_quotient)
        return tx_is_quotient(guard->is_negated ? -element.value.f : element.value.f, &parts) &&
               matches(module, guard->numbers[0], parts.over, symbols) &&
               matches(module, guard->numbers[1], parts.under, symbols);
    if (guard->is_negated && number == INT64_MIN)
        return false;
    return matches(module, guard->numbers[0], guard->is_negated ? -number : number, symbols);
}

static bool form_holds(const tx_form_guard *guard, const tx_cell_view *cells)
{
    tx_form form = cells->form(cells->context, guard->cell);
    if (!form.stored || !guard->form.stored)
        return form.stored == guard->form.stored;
    return tx_form_hash(0, &form) == tx_form_hash(0, &guard->form);
}

bool tx_module_accepts(const tx_module *module, const tx_cell_view *cells, int64_t *sizes)
{
    memset(sizes, 0, TX_MAX_SYMBOLS * sizeof *sizes);
    for (size_t i = 0; i < module->input_guards.count; i++) {
        const tx_input_guard *guard = &module->input_guards.at[i];
        if (!(guard->position < 0 ? shape_holds : element_holds)(module, guard, cells, sizes))
            return false;
    }
    for (size_t i = 0; i < module->form_guards.count; i++)
        if (!form_holds(&module->form_guards.at[i], cells))
            return false;
    tx_sizes_evaluate(&module->sizes, sizes);
    for (size_t i = 0; i < module->conditions.count; i++)
        if (!tx_size_of(module->conditions.at[i], sizes))
            return false;
    return true;
}

/* ---- Questions ---- */

bool tx_module_reads_cell(const tx_module *module, uint32_t cell)
{
    for (size_t i = 0; i < module->input_guards.count; i++)
        if (module->input_guards.at[i].cell == cell)
            return true;
    return false;
}

tx_shape tx_shape_of(const tx_open_shape *shape, const int64_t *sizes)
{
    tx_shape now = { .type = shape->type, .rank = shape->rank };
    for (uint32_t axis = 0; axis < shape->rank && axis < TX_MAX_RANK; axis++)
        now.dims[axis] = tx_size_of(shape->dims[axis], sizes);
    return now;
}

const char *tx_launch_node(const tx_launch *launch)
{
    return launch->notes.nodes.count ? launch->notes.nodes.at[0] : "";
}

void tx_module_print_source(tx_text *text, const tx_module *module)
{
    tx_text_add(text, "%s", module->prelude);
    bool has_general = false;
    /* Kernels are listed in the order in which launches first name them. */
    for (size_t i = 0, unprinted = 0; i < module->launches.count; i++) {
        uint32_t kernel = module->launches.at[i].kernel;
        if (kernel >= unprinted) {
            const tx_kernel *next = &module->kernels.at[kernel];
            tx_text_add(text, "%s", next->is_general && has_general ? "" : next->source);
            has_general |= next->is_general;
            unprinted = kernel + 1;
        }
    }
}
