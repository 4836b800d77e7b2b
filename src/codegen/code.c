/* Builds the kernel IR. */
#include "codegen/code.h"

#include <assert.h>

uint32_t tx_code_tensor(tx_code *code, const tx_value *value, bool is_written)
{
    uint32_t number = 0;
    for (; number < code->parameters.count; number++)
        if (code->parameters.at[number].value == value)
            return number;
    tx_parameter parameter = { .kind = TX_PARAMETER_TENSOR, .value = value, .is_written = is_written };
    (void)TX_APPEND(code->arena, &code->parameters, parameter);
    return number;
}

void tx_code_workspace(tx_code *code, const tx_expr *workspace_bytes, const tx_expr *counter_bytes)
{
    tx_parameter workspace = { .kind = TX_PARAMETER_WORKSPACE, .bytes = workspace_bytes, .is_written = true };
    tx_parameter counters = { .kind = TX_PARAMETER_COUNTERS, .bytes = counter_bytes, .is_written = true };
    (void)TX_APPEND(code->arena, &code->parameters, workspace);
    (void)TX_APPEND(code->arena, &code->parameters, counters);
}

void tx_code_define(tx_code *code, const char *name, const tx_expr *value)
{
    tx_definition definition = { name, value };
    (void)TX_APPEND(code->arena, &code->definitions, definition);
}

void tx_code_define_int(tx_code *code, const char *name, int64_t value)
{
    tx_code_define(code, name, tx_int(code->pool, value));
}

void tx_code_function(tx_code *code, const char *returns, const char *name, const char *signature)
{
    tx_function function = { .returns = returns,
                             .name = name,
                             .signature = signature,
                             .next_slot = TX_FIRST_CODE_SLOT,
                             .next_register = TX_FIRST_CODE_REGISTER };
    (void)TX_APPEND(code->arena, &code->functions, function);
}

static tx_function *current(tx_code *code)
{
    return code->arena->failed ? NULL : &code->functions.at[code->functions.count - 1];
}

const tx_expr *tx_code_variable(tx_code *code, const char *name, const tx_expr *extent)
{
    tx_function *function = current(code);
    if (!function)
        return tx_int(code->pool, 0);
    assert(function->next_slot < TX_MAX_SLOTS);
    function->variables[function->next_slot] = name;
    return tx_var(code->pool, function->next_slot++, extent);
}

const tx_expr *tx_code_register(tx_code *code, tx_dtype type)
{
    tx_function *function = current(code);
    return tx_register(code->pool, function ? function->next_register++ : TX_FIRST_CODE_REGISTER, type);
}

void tx_code_add(tx_code *code, const tx_statement *statement)
{
    tx_function *function = current(code);
    if (function)
        (void)TX_APPEND(code->arena, &function->statements, *statement);
}

const tx_expr *tx_code_let(tx_code *code, const tx_expr *value)
{
    const tx_expr *target = tx_code_register(code, value->type);
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_LET, .target = target, .args = { value } });
    return target;
}

const tx_expr *tx_code_let_index(tx_code *code, const char *name, const tx_expr *extent, const tx_expr *value)
{
    const tx_expr *target = tx_code_variable(code, name, extent);
    if (target->op == TX_OP_VAR)
        tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_LET, .target = target, .args = { value } });
    return target;
}

const tx_expr *tx_code_input(tx_code *code, const tx_expr *target, const char *text)
{
    if (target->op != TX_OP_CONST)
        tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_INPUT, .target = target, .text = text });
    return target;
}

void tx_code_assign(tx_code *code, const tx_expr *target, const tx_expr *value)
{
    if (value != target)
        tx_code_add(code,
                    &(tx_statement){ .kind = TX_STATEMENT_ASSIGN, .target = target, .args = { value } });
}

const tx_expr *tx_code_for(tx_code *code, const char *name, const tx_expr *from, const tx_expr *extent,
                           int64_t step)
{
    const tx_expr *counter = tx_code_variable(code, name, extent);
    if (counter->op != TX_OP_VAR) /* at most one trip */
        tx_code_if(code, tx_less(code->pool, from, extent));
    else
        tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_FOR,
                                           .target = counter,
                                           .args = { from, extent, tx_int(code->pool, step) } });
    return counter;
}

void tx_code_if(tx_code *code, const tx_expr *condition)
{
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_IF, .args = { condition } });
}

void tx_code_end(tx_code *code)
{
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_END });
}

void tx_code_barrier(tx_code *code)
{
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_BARRIER });
}

void tx_code_input_lanes(tx_code *code, const char *name, uint32_t lanes, const tx_expr **out)
{
    for (uint32_t lane = 0; lane < lanes; lane++)
        out[lane] = tx_code_input(code, tx_code_register(code, TX_FLOAT32),
                                  tx_arena_format(code->arena, "%s.s%u", name, lane));
}
