/* Builds the kernel IR. */
#include "compiler/codegen/code.h"

#include "base/integer.h"

#include <assert.h>
#include <string.h>

enum { MOST_EARLY_LANES = 112 };

const tx_expr *tx_code_work_items(const tx_code *code)
{
    return code->work_items ? code->work_items
                            : tx_mul(code->pool, code->tiles, tx_int(code->pool, code->group_size));
}

int64_t tx_local_tensor_bytes(tx_pool *pool, const tx_value *value)
{
    int64_t elements = tx_min(tx_layout_size(pool, &value->layout, &value->shape).at[0]->hi, INT32_MAX);
    return tx_round_up(elements * (int64_t)tx_dtype_size(value->stored), TX_VECTOR_BYTES) + TX_VECTOR_BYTES;
}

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

void tx_code_status(tx_code *code)
{
    for (size_t i = 0; i < code->parameters.count; i++)
        if (code->parameters.at[i].kind == TX_PARAMETER_STATUS)
            return;
    tx_parameter status = { .kind = TX_PARAMETER_STATUS,
                            .bytes = tx_int(code->pool, sizeof(tx_status_bits)),
                            .is_written = true };
    (void)TX_APPEND(code->arena, &code->parameters, status);
}

void tx_code_raise(tx_code *code, const tx_expr *condition, tx_fault_kind kind, const tx_expr *detail)
{
    const tx_expr *fault = tx_fault_word(code->pool, kind, detail);
    tx_code_status(code);
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_RAISE, .args = { condition, fault } });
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

void tx_statement_visit(tx_pool *pool, const tx_statement *statement, tx_visit_fn *visit, void *context)
{
    for (size_t k = 0; k < TX_COUNT(statement->args) + statement->lanes; k++) {
        const tx_expr *e =
            k < statement->lanes ? statement->values[k] : statement->args[k - statement->lanes];
        if (e)
            tx_visit(pool, e, visit, context);
    }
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

tx_code_mark tx_code_here(tx_code *code)
{
    const tx_function *function = current(code);
    return function ? (tx_code_mark){ function->statements.count, function->next_slot } : (tx_code_mark){ 0 };
}

typedef struct {
    tx_code *code;
    uint32_t slots, lanes, count;
    const tx_expr *reads[MOST_EARLY_LANES];
} early_reads;

static void note_early_read(void *context, const tx_expr *e)
{
    early_reads *found = context;
    bool is_early = e->op == TX_OP_READ && !(e->has & TX_HAS_REGISTER) && e->slots >> found->slots == 0 &&
                    found->code->parameters.at[e->value.i].value->kind == TX_VALUE_CONSTANT &&
                    found->lanes + e->lanes <= MOST_EARLY_LANES;
    for (uint32_t i = 0; is_early && i < e->count; i++)
        is_early = !(e->args[i]->has & TX_HAS_READ);
    for (uint32_t i = 0; is_early && i < found->count; i++)
        is_early = found->reads[i] != e;
    if (is_early) {
        found->reads[found->count++] = e;
        found->lanes += e->lanes;
    }
}

static void insert(tx_code *code, size_t position, const tx_statement *statement)
{
    tx_code_add(code, statement);
    tx_function *function = current(code);
    if (!function)
        return;
    tx_statement *at = function->statements.at + position;
    memmove(at + 1, at, (function->statements.count - 1 - position) * sizeof *at);
    *at = *statement;
}

void tx_code_await_at(tx_code *code, tx_code_mark mark)
{
    const tx_function *function = current(code);
    if (!function || !code->is_stage)
        return;
    early_reads found = { .code = code, .slots = mark.slots };
    for (size_t i = mark.statement; i < function->statements.count; i++)
        tx_statement_visit(code->pool, &function->statements.at[i], note_early_read, &found);
    for (uint32_t i = 0; i < found.count; i++)
        insert(code, mark.statement + i,
               &(tx_statement){ .kind = TX_STATEMENT_EVALUATE, .args = { found.reads[i] } });
    insert(code, mark.statement + found.count, &(tx_statement){ .kind = TX_STATEMENT_AWAIT });
}

void tx_code_input_lanes(tx_code *code, const char *name, tx_dtype type, uint32_t lanes, const tx_expr **out)
{
    for (uint32_t lane = 0; lane < lanes; lane++)
        out[lane] = tx_code_input(code, tx_code_register(code, type),
                                  tx_arena_format(code->arena, "%s.s%u", name, lane));
}
