/* Finds a loop's cursors, and prints them. */
#include "compiler/codegen/cursors.h"

#include <inttypes.h>

enum { NO_PARAMETER = -1 };

/* Reads that differ by a constant share a cursor. */
static tx_cursor wanted_for(const tx_printer *printer, const tx_expr *read, uint32_t coordinate,
                            int64_t *offset)
{
    tx_pool *pool = printer->code->pool;
    const tx_expr *at = read->args[1 + coordinate];
    tx_terms terms;
    *offset =
        tx_expr_terms(pool, at, &terms) && terms.constant->op == TX_OP_CONST ? terms.constant->value.i : 0;
    bool is_image = printer->code->parameters.at[read->value.i].value->layout.is_image;
    return (tx_cursor){ .parameter = is_image ? NO_PARAMETER : (int)read->value.i,
                        .at = tx_sub(pool, at, tx_int(pool, *offset)) };
}

static const tx_cursor *find(const tx_printer *printer, const tx_cursor *wanted)
{
    for (uint32_t i = 0; i < printer->cursor_count; i++)
        if (printer->cursors[i].parameter == wanted->parameter && printer->cursors[i].at == wanted->at)
            return &printer->cursors[i];
    return NULL;
}

/* The variables that a loop declares have later slots than its counter. */
static bool is_invariant(const tx_expr *e, const tx_expr *counter)
{
    return !(e->has & (TX_HAS_REGISTER | TX_HAS_READ)) && e->slots >> counter->value.i == 0;
}

/* What a step of the counter adds; NULL unless that is always the same. */
static const tx_expr *stride_of(tx_pool *pool, const tx_expr *at, const tx_expr *counter)
{
    tx_terms terms;
    if (!tx_expr_terms(pool, at, &terms) || !is_invariant(terms.constant, counter))
        return NULL;
    const tx_expr *stride = tx_int(pool, 0);
    for (uint32_t i = 0; i < terms.count; i++) {
        if (!tx_is_size(terms.at[i].coefficient) ||
            (terms.at[i].atom != counter && !is_invariant(terms.at[i].atom, counter)))
            return NULL;
        stride = terms.at[i].atom == counter ? terms.at[i].coefficient : stride;
    }
    return stride;
}

typedef struct {
    tx_printer *printer;
    const tx_statement *loop;
} search;

static void declare(const search *s, tx_cursor cursor)
{
    tx_printer *printer = s->printer;
    const tx_code *code = printer->code;
    const tx_expr *start = tx_replace(code->pool, cursor.at, s->loop->target, s->loop->args[0]);
    tx_printer_count(printer, start);
    tx_printer_count(printer, cursor.stride);
    const char *at = tx_printer_operand(printer, start);
    cursor.name = tx_arena_format(code->arena, "c%" PRIu32, printer->next_name++);
    if (cursor.parameter == NO_PARAMETER) {
        tx_printer_line(printer, "int %s = %s;", cursor.name, at);
    } else {
        const tx_value *value = code->parameters.at[cursor.parameter].value;
        tx_printer_line(printer, "%s const %s *%s = a%d + %s;", tx_c_space(value),
                        tx_c_element_type(value->stored), cursor.name, cursor.parameter, at);
    }
    printer->cursors[printer->cursor_count++] = cursor;
}

static void note_read(void *context, const tx_expr *e)
{
    const search *s = context;
    tx_pool *pool = s->printer->code->pool;
    if (e->op != TX_OP_READ)
        return;
    if (is_invariant(e->args[0], s->loop->target))
        (void)tx_printer_value(s->printer, e->args[0]);
    for (uint32_t coordinate = 0; coordinate + 1 < e->count && s->printer->cursor_count < TX_MOST_CURSORS;
         coordinate++) {
        tx_cursor cursor = wanted_for(s->printer, e, coordinate, &(int64_t){ 0 });
        const tx_expr *stride = stride_of(pool, cursor.at, s->loop->target);
        if (!stride || find(s->printer, &cursor) ||
            (cursor.parameter == NO_PARAMETER && cursor.at->count == 0))
            continue;
        cursor.stride = tx_mul(pool, stride, s->loop->args[2]);
        declare(s, cursor);
    }
}

void tx_cursors_open(tx_printer *printer, size_t loop)
{
    const tx_statement *statements = printer->function->statements.at;
    size_t end = loop;
    for (int depth = 1; depth > 0;) {
        tx_statement_kind kind = statements[++end].kind;
        if (kind == TX_STATEMENT_FOR)
            return;
        depth += (kind == TX_STATEMENT_IF) - (kind == TX_STATEMENT_END);
    }
    printer->cursors_end = end;
    for (size_t i = loop + 1; i < end; i++)
        tx_statement_visit(printer->code->pool, &statements[i], note_read,
                           &(search){ printer, &statements[loop] });
}

void tx_cursors_close(tx_printer *printer, size_t end)
{
    if (end != printer->cursors_end)
        return;
    for (uint32_t i = 0; i < printer->cursor_count; i++)
        if (!tx_is_int(printer->cursors[i].stride, 0))
            tx_printer_line(printer, "%s += %s;", printer->cursors[i].name,
                            tx_printer_value(printer, printer->cursors[i].stride));
    printer->cursor_count = 0;
}

const char *tx_cursor_text(tx_printer *printer, const tx_expr *read, uint32_t coordinate)
{
    if (printer->cursor_count == 0)
        return NULL;
    int64_t offset;
    const tx_cursor wanted = wanted_for(printer, read, coordinate, &offset), *cursor = find(printer, &wanted);
    return !cursor  ? NULL
           : offset ? tx_arena_format(printer->code->arena, "(%s + %" PRId64 ")", cursor->name, offset)
                    : cursor->name;
}
