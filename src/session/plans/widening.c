/* Decides how a session answers the faults of half precision. */
#include "session/plans/widening.h"

enum {
    MOST_UNPROVEN = 4,  /* widenings in a row, each of which costs a build */
    FRESH_PAUSE = 16,   /* after a pause of this length, widening gets a second chance */
    FORGIVING_RUNS = 64 /* sound runs in halves, beyond the last pause, that make the next one short again */
};

static void change_precision(tx_widening *widening, tx_precision precision)
{
    widening->precision = precision;
    widening->sound_runs = 0;
}

static void pause_halves(tx_widening *widening)
{
    bool is_forgiven = !widening->pause || widening->sound_runs >= widening->pause + FORGIVING_RUNS;
    widening->pause = is_forgiven ? 1 : 2 * widening->pause;
    widening->nodes.count = widening->proven;
    widening->lost_cause = widening->first_cause;
    change_precision(widening, TX_PRECISION_F32);
}

/* The node to keep in float, or NULL if that would not help. */
static const char *culprit_of(const tx_fault *fault)
{
    const tx_site *site = fault->site;
    const char *name = fault->kind == TX_FAULT_LARGE_MEAN                   ? site->rows
                       : fault->kind == TX_FAULT_OVERFLOW && !site->is_wide ? site->node
                                                                            : "";
    return name[0] ? name : NULL;
}

bool tx_widening_answer(tx_widening *widening, const tx_fault *fault, tx_error *line)
{
    const char *culprit = culprit_of(fault), *symptom = tx_fault_symptom(fault->kind);
    size_t unproven = widening->nodes.count - widening->proven;
    if (unproven == 0)
        widening->first_cause = fault->site->node;
    bool is_lost = widening->first_cause == widening->lost_cause && widening->sound_runs == 0 &&
                   widening->pause != FRESH_PAUSE;
    if (!culprit || is_lost || unproven == MOST_UNPROVEN) {
        tx_error_set(line, "turning to f32 for a while, since node '%s' %s",
                     culprit ? culprit : fault->site->node, symptom);
        pause_halves(widening);
        return true;
    }
    tx_error_set(line, "widening node '%s', which %s", culprit, symptom);
    return TX_APPEND(&widening->arena, &widening->nodes, culprit);
}

bool tx_widening_resume(tx_widening *widening)
{
    if (widening->precision == TX_PRECISION_F16 || !widening->pause || widening->sound_runs < widening->pause)
        return false;
    change_precision(widening, TX_PRECISION_F16);
    return true;
}

void tx_widening_confirm(tx_widening *widening, uint64_t runs)
{
    widening->sound_runs += runs;
    widening->proven = runs ? widening->nodes.count : widening->proven;
}

void tx_widening_give_up(tx_widening *widening)
{
    widening->pause = 0;
    change_precision(widening, TX_PRECISION_F32);
}
