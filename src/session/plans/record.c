/* Records the cells, and answers for them later. */
#include "session/plans/record.h"

bool tx_cell_record_make(tx_cell_record *record, const tx_module *module, const tx_cell_view *cells)
{
    for (size_t i = 0; i < module->input_guards.count; i++) {
        const tx_input_guard *guard = &module->input_guards.at[i];
        tx_recorded_element seen = { .cell = guard->cell, .position = guard->position };
        if (guard->position < 0)
            (void)TX_APPEND(
                &record->arena, &record->outlines,
                ((tx_recorded_outline){ guard->cell, cells->outline(cells->context, guard->cell) }));
        else if (cells->element(cells->context, guard->cell, guard->position, &seen.element, NULL) == TX_OK)
            (void)TX_APPEND(&record->arena, &record->elements, seen);
    }
    for (size_t i = 0; i < module->form_guards.count; i++)
        (void)TX_APPEND(&record->arena, &record->forms, module->form_guards.at[i]);
    return !record->arena.failed;
}

static tx_scalar element_for(const tx_input_guard *guard, const int64_t *symbols)
{
    int64_t number = tx_size_of(guard->numbers[0], symbols);
    number = guard->is_negated ? -number : number;
    return guard->is_quotient
               ? (tx_scalar){ .f = (float)number / (float)tx_size_of(guard->numbers[1], symbols) }
               : (tx_scalar){ .i = number };
}

/* The record is in the order of the guards. */
bool tx_cell_record_resize(tx_cell_record *record, const tx_module *module, const int64_t *symbols)
{
    for (size_t i = 0; i < module->sizes.symbols.count; i++)
        if (symbols[i] < module->sizes.symbols.at[i].lo || symbols[i] > module->sizes.symbols.at[i].hi)
            return false;
    for (size_t i = 0, outlines = 0, elements = 0; i < module->input_guards.count; i++) {
        const tx_input_guard *guard = &module->input_guards.at[i];
        for (uint32_t axis = 0; guard->position < 0 && axis < guard->count; axis++)
            record->outlines.at[outlines].outline.shape.dims[axis] =
                tx_size_of(guard->numbers[axis], symbols);
        if (guard->position < 0)
            outlines++;
        else if (elements < record->elements.count)
            record->elements.at[elements++].element.value = element_for(guard, symbols);
    }
    return true;
}

/* A cell without a guard held no tensor. */
static tx_outline outline(void *context, size_t cell)
{
    const tx_cell_record *record = context;
    for (size_t i = 0; i < record->outlines.count; i++)
        if (record->outlines.at[i].cell == cell)
            return record->outlines.at[i].outline;
    return (tx_outline){ 0 };
}

static tx_form form(void *context, size_t cell)
{
    const tx_cell_record *record = context;
    for (size_t i = 0; i < record->forms.count; i++)
        if (record->forms.at[i].cell == cell)
            return record->forms.at[i].form;
    return (tx_form){ 0 };
}

static tx_status element(void *context, size_t cell, int64_t position, tx_element *out, tx_error *err)
{
    const tx_cell_record *record = context;
    for (size_t i = 0; i < record->elements.count; i++) {
        if (record->elements.at[i].cell == cell && record->elements.at[i].position == position) {
            *out = record->elements.at[i].element;
            return TX_OK;
        }
    }
    return tx_fail(err, TX_MISUSE, "its contents were not recorded");
}

tx_cell_view tx_cell_record_view(tx_cell_record *record)
{
    return (tx_cell_view){ outline, form, element, record };
}
