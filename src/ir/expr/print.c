/* Expressions as text: s0 is a symbol, i0 a variable, r0 a register, t0[...] a load and p0[...] a read. */
#include "base/dtype.h"
#include "ir/expr/expr.h"

#include <inttypes.h>

/* Shared operands are printed each time, so the text is cut short at this many nodes. */
enum { MAX_NODES = 2000 };

static const struct {
    const char *sign;
    int binding;
} infixes[TX_OP_COUNT] = {
    [TX_OP_OR] = { "|", 1 },         [TX_OP_XOR] = { "^", 2 },  [TX_OP_AND] = { "&", 3 },
    [TX_OP_EQUAL] = { "==", 4 },     [TX_OP_LESS] = { "<", 4 }, [TX_OP_LESS_EQUAL] = { "<=", 4 },
    [TX_OP_ADD] = { "+", 5 },        [TX_OP_SUB] = { "-", 5 },  [TX_OP_MUL] = { "*", 6 },
    [TX_OP_FLOOR_DIV] = { "//", 6 }, [TX_OP_DIV] = { "/", 6 },  [TX_OP_MOD] = { "%", 6 },
};

typedef struct {
    tx_text *text;
    int nodes_left;
} printer;

static void print(printer *p, const tx_expr *e, int binding);

static void print_constant(tx_text *text, const tx_expr *e)
{
    if (tx_dtype_is_float(e->type))
        tx_text_add(text, "%.*g", e->type == TX_FLOAT64 ? 17 : 9, e->value.f);
    else if (e->type == TX_BOOL)
        tx_text_add(text, "%s", e->value.i ? "true" : "false");
    else if (e->type == TX_UINT64)
        tx_text_add(text, "%" PRIu64, (uint64_t)e->value.i);
    else
        tx_text_add(text, "%" PRId64, e->value.i);
}

static void print_operands(printer *p, const tx_expr *e, uint32_t first)
{
    for (uint32_t i = first; i < e->count; i++) {
        tx_text_add(p->text, "%s", i > first ? ", " : "");
        print(p, e->args[i], 0);
    }
}

static void print_access(printer *p, const tx_expr *e)
{
    tx_text_add(p->text, "%c%" PRId64, e->op == TX_OP_LOAD ? 't' : 'p', e->value.i);
    if (e->lanes > 1)
        tx_text_add(p->text, "x%d", e->lanes);
    tx_text_add(p->text, "[");
    print_operands(p, e, 1);
    if (!tx_is_int(e->args[0], 1)) {
        tx_text_add(p->text, " if ");
        print(p, e->args[0], 0);
    }
    tx_text_add(p->text, "]");
}

static void print_infix(printer *p, const tx_expr *e, int binding)
{
    int own = infixes[e->op].binding;
    const tx_expr *right = e->args[1];
    tx_text_add(p->text, "%s", own < binding ? "(" : "");
    print(p, e->args[0], own);
    if (e->op == TX_OP_ADD && e->type == TX_INT64 && right->op == TX_OP_CONST && right->value.i < 0) {
        tx_text_add(p->text, " - %" PRIu64, 0 - (uint64_t)right->value.i);
    } else {
        tx_text_add(p->text, " %s ", infixes[e->op].sign);
        print(p, right, own + 1);
    }
    tx_text_add(p->text, "%s", own < binding ? ")" : "");
}

static void print(printer *p, const tx_expr *e, int binding)
{
    if (p->nodes_left-- <= 0) {
        tx_text_add(p->text, "...");
    } else if (e->op == TX_OP_CONST) {
        print_constant(p->text, e);
    } else if (e->count == 0) {
        tx_text_add(p->text, "%c%" PRId64,
                    e->op == TX_OP_SYMBOL ? 's'
                    : e->op == TX_OP_VAR  ? 'i'
                                          : 'r',
                    e->value.i);
    } else if (e->op == TX_OP_LOAD || e->op == TX_OP_READ) {
        print_access(p, e);
    } else if (infixes[e->op].sign) {
        print_infix(p, e, binding);
    } else {
        tx_text_add(p->text, "%s(", e->op == TX_OP_CAST ? tx_dtype_name(e->type) : tx_op_name(e->op));
        print_operands(p, e, 0);
        tx_text_add(p->text, ")");
    }
}

void tx_expr_print(tx_text *text, const tx_expr *e)
{
    printer p = { text, MAX_NODES };
    print(&p, e, 0);
}

void tx_dims_print(tx_text *text, const tx_dims *dims)
{
    tx_text_add(text, "[");
    for (uint32_t axis = 0; axis < dims->rank; axis++) {
        tx_text_add(text, "%s", axis ? ", " : "");
        tx_expr_print(text, dims->at[axis]);
    }
    tx_text_add(text, "]");
}
