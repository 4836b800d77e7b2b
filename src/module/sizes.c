/* Evaluates a module's formulas. */
#include "module/sizes.h"

#include <stdlib.h>

static tx_scalar apply(const tx_formula *formula, const int64_t *sizes)
{
    const tx_scalar a = { .i = tx_size_of(formula->operands[0], sizes) };
    if (formula->op == TX_OP_CAST)
        return tx_scalar_convert(formula->type, formula->operand_type, a);
    if (formula->op == TX_OP_SELECT)
        return (tx_scalar){ .i = tx_size_of(formula->operands[a.i ? 1 : 2], sizes) };
    const tx_scalar b = { .i = tx_size_of(formula->operands[1], sizes) };
    return tx_scalar_apply(formula->op, formula->operand_type, a, b);
}

void tx_sizes_evaluate(const tx_size_rules *rules, int64_t *sizes)
{
    for (size_t i = 0; i < rules->formulas.count; i++)
        sizes[TX_MAX_SYMBOLS + i] = apply(&rules->formulas.at[i], sizes).i;
}

int64_t *tx_sizes_create(const tx_size_rules *rules, const int64_t *symbols)
{
    int64_t *sizes = calloc(TX_MAX_SYMBOLS + rules->formulas.count, sizeof *sizes);
    if (!sizes)
        return NULL;
    for (size_t i = 0; i < rules->symbols.count; i++)
        sizes[i] = symbols ? symbols[i] : rules->symbols.at[i].hint;
    tx_sizes_evaluate(rules, sizes);
    return sizes;
}

bool tx_symbols_are_hints(const tx_size_rules *rules, const int64_t *symbols)
{
    for (size_t i = 0; i < rules->symbols.count; i++)
        if (symbols[i] != rules->symbols.at[i].hint)
            return false;
    return true;
}
