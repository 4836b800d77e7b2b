/* Translates a node into the bytecode of interpret.cl.
 *
 * The table starts with the number of work-items, the number of outer axes, and the extent of each of those,
 * fastest first. The vectors lie along the first. The instructions follow. */
#include "compiler/general/bytecode.h"

#include "base/dtype.h"
#include "base/names.h"
#include "compiler/kernels/axes.h"
#include "compiler/kernels/nest/team.h"

#define AS_CODE(name) OP_##name,
#define AS_RARE_CODE(name, function) OP_##name,
typedef enum {
    TX_FLOAT_CODES(AS_CODE) TX_RARE_CODES(AS_RARE_CODE) TX_TEST_CODES(AS_CODE) TX_INTEGER_CODES(AS_CODE)
        TX_OTHER_CODES(AS_CODE) OP_LACKING
} opcode;
typedef enum { TX_ELEMENT_CODES(AS_CODE) } element_code;

/* The registers of a reduction, as expressions name them. */
enum { BEST_REGISTER = TX_RESULT_REGISTER + 1, NAMED_REGISTERS };

/* An address as a linear part and a rest, which may be NULL. */
typedef struct {
    const tx_expr *start, *factors[TX_MAX_AXES], *rest;
} address;

/* What is known of an expression within one straight run of instructions. */
typedef struct {
    uint32_t uses, depth;
    bool is_held;
    uint8_t held;
    const address *address; /* of a load */
} usage;

typedef struct {
    tx_graph *graph;
    tx_pool *pool;
    const tx_node *node;
    tx_general_launch *out;
    tx_arena arena;
    tx_names usages;
    usage spare;                /* stands in when there is no memory */
    uint8_t place[TX_MAX_AXES]; /* of each axis among the kernel's indices */
    uint32_t busy[2];           /* a bit for each register: of integers, and of floats */
    uint8_t named[NAMED_REGISTERS];
    bool has_failed;
} assembler;

/* An operand of an instruction. */
typedef struct {
    uint8_t number;
    const tx_expr *immediate;
} operand;

static const operand none = { TX_OPERAND_NONE, NULL };

static bool is_float(const tx_expr *e)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it supposes an operation without operands */
    return tx_dtype_is_float(e->type);
}

static operand in_register(uint8_t number)
{
    return (operand){ number, NULL };
}

static operand number(const assembler *a, int64_t value)
{
    return (operand){ TX_OPERAND_IMMEDIATE, tx_int(a->pool, value) };
}

static void put(assembler *a, opcode code, uint8_t result, operand first, operand second)
{
    const tx_expr *immediate = first.immediate ? first.immediate : second.immediate;
    tx_table_add_int(a->graph, a->out,
                     code | result << 8 | first.number << 16 | (int64_t)second.number << 24);
    tx_table_add(a->graph, a->out, immediate ? immediate : tx_int(a->pool, 0));
}

/* ---- Registers ---- */

static uint8_t take_register(assembler *a, bool for_float)
{
    uint8_t free = (uint8_t)__builtin_ctz(~a->busy[for_float]);
    a->has_failed |= free >= TX_BYTECODE_REGISTERS;
    a->busy[for_float] |= a->has_failed ? 0 : 1U << free;
    return free;
}

static usage *usage_of(assembler *a, const tx_expr *e)
{
    const tx_bytes key = { (const uint8_t *)&e->id, sizeof e->id };
    usage *found = tx_names_find(&a->usages, key);
    if (!found && (found = TX_NEW(&a->arena, usage, 1)))
        tx_names_add(&a->arena, &a->usages, key, found);
    a->has_failed |= a->arena.failed;
    return a->arena.failed ? &a->spare : found;
}

static void let_go(assembler *a, const tx_expr *e)
{
    usage *use = e ? usage_of(a, e) : NULL;
    if (use && --use->uses == 0 && use->is_held) {
        a->busy[is_float(e)] &= ~(1U << use->held);
        use->is_held = false;
    }
}

/* ---- Counting uses ---- */

static const address *split_address(assembler *a, const tx_value *value, const tx_dims *index)
{
    static const address nothing;
    tx_pool *pool = a->pool;
    const tx_expr *whole = tx_address_of(pool, value, index);
    address *made = TX_NEW(&a->arena, address, 1);
    tx_terms terms;
    a->has_failed |= !made;
    if (!made)
        return &nothing;
    if (!tx_expr_terms(pool, whole, &terms)) {
        *made = (address){ .start = tx_int(pool, 0), .rest = whole };
        return made;
    }
    made->start = tx_is_size(terms.constant) ? terms.constant : tx_int(pool, 0);
    made->rest = tx_sub(pool, whole, made->start);
    for (uint32_t i = 0; i < terms.count; i++) {
        if (terms.at[i].atom->op != TX_OP_VAR || !tx_is_size(terms.at[i].coefficient) ||
            made->factors[terms.at[i].atom->value.i])
            continue;
        made->factors[terms.at[i].atom->value.i] = terms.at[i].coefficient;
        made->rest = tx_sub(pool, made->rest, tx_mul(pool, terms.at[i].coefficient, terms.at[i].atom));
    }
    made->rest = tx_is_int(made->rest, 0) ? NULL : made->rest;
    return made;
}

/* What must be in registers before `e` is computed. Some may be NULL. */
static void inputs_of(assembler *a, const tx_expr *e, const tx_expr *inputs[3])
{
    for (uint32_t i = 0; i < 3; i++)
        inputs[i] = e->op != TX_OP_LOAD && !tx_is_size(e) && i < e->count ? e->args[i] : NULL;
    if (e->op != TX_OP_LOAD)
        return;
    usage *use = usage_of(a, e);
    if (!use->address) {
        const tx_dims index = tx_access_index(e);
        use->address = split_address(a, tx_graph_source(a->graph, e), &index);
    }
    inputs[0] = use->address->rest;
    inputs[1] = tx_is_int(e->args[0], true) ? NULL : e->args[0];
}

/* Gives the depth of `e`. */
static uint32_t count(assembler *a, const tx_expr *e)
{
    if (!e || a->has_failed)
        return 0;
    usage *use = usage_of(a, e);
    if (use->uses++ > 0)
        return use->depth;
    const tx_expr *inputs[3];
    inputs_of(a, e, inputs);
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t depth = count(a, inputs[i]) + 1;
        use->depth = depth > use->depth ? depth : use->depth;
    }
    return use->depth;
}

/* ---- Operations ---- */

/* A size as an int64; a float as its bits. */
static const tx_expr *bits_of(const assembler *a, const tx_expr *size)
{
    return tx_cast(a->pool, TX_INT64, is_float(size) ? tx_unary(a->pool, TX_OP_TO_BITS, size) : size);
}

static bool is_immediate(const assembler *a, const tx_expr *e)
{
    return tx_is_size(e) &&
           (is_float(e) || (bits_of(a, e)->lo >= INT32_MIN && bits_of(a, e)->hi <= INT32_MAX));
}

static void put_size(assembler *a, uint8_t result, const tx_expr *size)
{
    const tx_expr *bits = bits_of(a, size);
    put(a, is_float(size) ? OP_F_MOVE : OP_MOVE, result, (operand){ TX_OPERAND_IMMEDIATE, bits }, none);
    if (!is_immediate(a, size))
        put(a, OP_SET_HIGH, result, in_register(result),
            (operand){ TX_OPERAND_IMMEDIATE,
                       tx_binary(a->pool, TX_OP_SHIFT_RIGHT, bits, tx_int(a->pool, 32)) });
}

static uint8_t tensor_number(assembler *a, const tx_value *value, bool is_written)
{
    tx_general_launch *out = a->out;
    uint32_t at = 0;
    while (at < out->tensor_count && out->tensors[at] != value)
        at++;
    a->has_failed |= at == TX_INTERPRETER_TENSORS;
    if (at == out->tensor_count && !a->has_failed) {
        out->tensors[out->tensor_count++] = value;
        out->is_written[at] = is_written;
    }
    return (uint8_t)at;
}

static element_code element_of(tx_dtype stored)
{
    static const element_code codes[] = {
        [TX_FLOAT32] = OP_FLOAT, [TX_FLOAT16] = OP_HALF, [TX_BFLOAT16] = OP_BFLOAT, [TX_BOOL] = OP_BOOL,
        [TX_UINT8] = OP_UCHAR,   [TX_INT8] = OP_CHAR,    [TX_UINT16] = OP_USHORT,   [TX_INT16] = OP_SHORT,
        [TX_UINT32] = OP_UINT,   [TX_INT32] = OP_INT,    [TX_INT64] = OP_LONG,      [TX_UINT64] = OP_LONG,
    };
    return tx_dtype_is_narrow(stored) ? OP_UCHAR : codes[stored];
}

static void put_access(assembler *a, opcode code, uint8_t data, const tx_value *value, const address *at,
                       const operand *operands)
{
    const tx_expr *step = tx_int(a->pool, 0);
    int64_t terms = 0;
    for (uint32_t axis = 0; axis < a->node->axes.rank; axis++) {
        terms += at->factors[axis] != NULL;
        step = at->factors[axis] && a->place[axis] == 0 ? at->factors[axis] : step;
    }
    int64_t bytes = tensor_number(a, value, code == OP_STORE) | element_of(value->stored) << 8 | terms << 16;
    put(a, code, data, (operand){ operands[0].number, tx_int(a->pool, bytes) }, operands[1]);
    tx_table_add(a->graph, a->out, at->start);
    tx_table_add(a->graph, a->out, step);
    for (uint32_t axis = 0; axis < a->node->axes.rank; axis++) {
        if (at->factors[axis]) {
            tx_table_add_int(a->graph, a->out, a->place[axis]);
            tx_table_add(a->graph, a->out, at->factors[axis]);
        }
    }
}

#define AS_RARE_CASE(name, function)                                                                         \
    case TX_OP_##name:                                                                                       \
        return OP_##name;
#define FLOAT_CASE(name)                                                                                     \
    case TX_OP_##name:                                                                                       \
        return OP_F_##name;

static opcode float_code(tx_op op)
{
    /* clang-format off */
    switch (op) {
        FLOAT_CASE(ADD) FLOAT_CASE(SUB) FLOAT_CASE(MUL) FLOAT_CASE(DIV) FLOAT_CASE(MIN) FLOAT_CASE(MAX)
        FLOAT_CASE(NEG) FLOAT_CASE(ABS) FLOAT_CASE(SQRT) FLOAT_CASE(EXP) FLOAT_CASE(SIGMOID) FLOAT_CASE(TANH)
        FLOAT_CASE(GELU) FLOAT_CASE(EQUAL) FLOAT_CASE(LESS) FLOAT_CASE(LESS_EQUAL) FLOAT_CASE(IS_NAN)
        TX_RARE_CODES(AS_RARE_CASE) AS_RARE_CASE(TO_BITS, )
    default:
        return OP_LACKING;
    }
    /* clang-format on */
}

static opcode division_code(const tx_expr *e)
{
    bool is_quotient = e->op == TX_OP_DIV || e->op == TX_OP_FLOOR_DIV;
    if (e->type == TX_UINT64)
        return is_quotient ? OP_DIV_UNSIGNED : OP_MOD_UNSIGNED;
    if (e->args[0]->lo >= 0 && e->args[0]->hi <= INT32_MAX && e->args[1]->lo > 0 &&
        e->args[1]->hi <= INT32_MAX)
        return is_quotient ? OP_SMALL_DIV : OP_SMALL_MOD;
    return e->op == TX_OP_DIV   ? OP_DIV
           : e->op == TX_OP_REM ? OP_REMAINDER
           : is_quotient        ? OP_FLOOR_DIV
                                : OP_MOD;
}

static opcode integer_code(const tx_expr *e)
{
    bool is_ordered = e->args[0]->type != TX_UINT64; /* as its bits would be in an int64 */
    switch (e->op) {
        /* clang-format off */
        AS_RARE_CASE(ADD, ) AS_RARE_CASE(SUB, ) AS_RARE_CASE(MUL, ) AS_RARE_CASE(AND, ) AS_RARE_CASE(OR, )
        AS_RARE_CASE(XOR, ) AS_RARE_CASE(EQUAL, ) AS_RARE_CASE(SHIFT_LEFT, ) AS_RARE_CASE(FROM_BITS, )
            /* clang-format on */
            case TX_OP_SHIFT_RIGHT : return is_ordered
                                     ? OP_SHIFT_RIGHT
                                     : OP_SHIFT_UNSIGNED;
    case TX_OP_ABS:
        return is_ordered ? OP_ABS : OP_MOVE;
    case TX_OP_POW:
        return OP_POWER;
    case TX_OP_MIN:
    case TX_OP_MAX:
        return !is_ordered ? OP_LACKING : e->op == TX_OP_MIN ? OP_MIN : OP_MAX;
    case TX_OP_LESS:
    case TX_OP_LESS_EQUAL:
        return !is_ordered ? OP_LACKING : e->op == TX_OP_LESS ? OP_LESS : OP_LESS_EQUAL;
    default:
        return division_code(e);
    }
}

static void put_wrap(assembler *a, uint8_t result, tx_dtype type)
{
    if (type != TX_BOOL && !tx_dtype_is_float(type) && tx_dtype_size(type) < sizeof(int64_t))
        put(a, tx_dtype_is_signed(type) ? OP_WRAP : OP_WRAP_UNSIGNED, result, in_register(result),
            number(a, 64 - 8 * (int64_t)tx_dtype_size(type)));
}

static void put_cast(assembler *a, uint8_t result, const tx_expr *e, operand from)
{
    const tx_expr *source = e->args[0];
    if (e->type == TX_BOOL) {
        put(a, is_float(source) ? OP_F_EQUAL : OP_EQUAL, result, from, number(a, 0));
        put(a, OP_XOR, result, in_register(result), number(a, 1));
    } else if (is_float(e)) {
        put(a,
            is_float(source)            ? OP_F_MOVE
            : source->type == TX_UINT64 ? OP_FROM_ULONG
                                        : OP_FROM_LONG,
            result, from, none);
    } else if (!is_float(source)) {
        put(a, OP_MOVE, result, from, none);
        put_wrap(a, result, e->type);
    } else { /* the second operand is the type's bits, negative if it is signed */
        int64_t bits = 8 * (int64_t)tx_dtype_size(e->type);
        put(a, e->type == TX_UINT64 ? OP_TO_ULONG : OP_TO_LONG, result, from,
            (operand){ TX_OPERAND_NONE, tx_int(a->pool, tx_dtype_is_signed(e->type) ? -bits : bits) });
    }
}

/* The result's register is none of the operands'. */
static void put_integer(assembler *a, uint8_t result, const tx_expr *e, operand *operands)
{
    bool is_shift = e->op == TX_OP_SHIFT_LEFT || e->op == TX_OP_SHIFT_RIGHT;
    if (is_shift && tx_dtype_size(e->type) < sizeof(int64_t)) {
        if (operands[1].immediate) {
            operands[1].immediate = tx_binary(a->pool, TX_OP_AND, operands[1].immediate, tx_int(a->pool, 31));
        } else {
            put(a, OP_AND, result, operands[1], number(a, 31));
            operands[1] = in_register(result);
        }
    }
    if (e->op == TX_OP_NEG) {
        put(a, OP_SUB, result, number(a, 0), operands[0]);
    } else if (e->op == TX_OP_NOT) {
        put(a, OP_XOR, result, operands[0], number(a, e->type == TX_BOOL ? 1 : -1));
    } else {
        a->has_failed |= integer_code(e) == OP_LACKING;
        put(a, integer_code(e), result, operands[0], operands[1]);
    }
    put_wrap(a, result, e->type);
}

static void put_operation(assembler *a, uint8_t result, const tx_expr *e, operand *operands)
{
    if (tx_is_size(e)) {
        put_size(a, result, e);
    } else if (e->op == TX_OP_VAR) {
        put(a, OP_INDEX, result, in_register(a->place[e->value.i]), none);
    } else if (e->op == TX_OP_LOAD) {
        put_access(a, OP_LOAD, result, tx_graph_source(a->graph, e), usage_of(a, e)->address, operands);
    } else if (e->op == TX_OP_SELECT) {
        put(a, is_float(e) ? OP_F_SELECT : OP_SELECT, result,
            (operand){ operands[1].number, tx_int(a->pool, operands[0].number) }, operands[2]);
    } else if (e->op == TX_OP_CAST) {
        put_cast(a, result, e, operands[0]);
    } else if (is_float(e->args[0])) {
        a->has_failed |= float_code(e->op) == OP_LACKING;
        put(a, float_code(e->op), result, operands[0], operands[1]);
    } else {
        put_integer(a, result, e, operands);
    }
}

/* Gives the register that holds `e`, until it is let go. The deepest operand comes first, as it needs the
 * most registers on its way. */
static uint8_t compute(assembler *a, const tx_expr *e)
{
    usage *use = usage_of(a, e);
    if (e->op == TX_OP_REGISTER)
        return a->named[e->value.i];
    if (use->is_held || a->has_failed)
        return use->held;
    const tx_expr *inputs[3];
    operand operands[3] = { none, none, none };
    inputs_of(a, e, inputs);
    uint32_t deepest = 0;
    for (uint32_t i = 1; i < 3; i++)
        if (inputs[i] &&
            (!inputs[deepest] || usage_of(a, inputs[i])->depth > usage_of(a, inputs[deepest])->depth))
            deepest = i;
    for (uint32_t turn = 0; turn < 3; turn++) {
        uint32_t i = (deepest + turn) % 3;
        const tx_expr *input = inputs[i];
        if (input && e->count == 2 && e->op != TX_OP_LOAD && is_immediate(a, input))
            operands[i] = (operand){ TX_OPERAND_IMMEDIATE, bits_of(a, input) };
        else if (input)
            operands[i] = in_register(compute(a, input));
    }
    use->held = take_register(a, is_float(e));
    use->is_held = true;
    if (!a->has_failed)
        put_operation(a, use->held, e, operands);
    for (uint32_t i = 0; i < 3; i++)
        let_go(a, inputs[i]);
    return use->held;
}

/* ---- Statements ---- */

/* Computes all values before it changes a register. */
static void assign(assembler *a, const uint8_t *registers, const tx_expr *const *values, size_t value_count)
{
    uint8_t held[NAMED_REGISTERS];
    for (size_t i = 0; i < value_count; i++)
        count(a, values[i]);
    for (size_t i = 0; i < value_count; i++)
        held[i] = compute(a, values[i]);
    for (size_t i = 0; i < value_count; i++) {
        put(a, is_float(values[i]) ? OP_F_MOVE : OP_MOVE, registers[i], in_register(held[i]), none);
        let_go(a, values[i]);
    }
}

static const tx_expr *term_of(const assembler *a)
{
    const tx_expr *const *operands = a->node->operands;
    return a->node->kind == TX_NODE_CONTRACT ? tx_mul(a->pool, operands[0], operands[1]) : operands[0];
}

static tx_reduce_kind kind_of(const tx_node *node)
{
    return node->kind == TX_NODE_CONTRACT ? TX_REDUCE_SUM : node->reduce;
}

/* Among equals, the first position stays unless the last is sought. */
static void put_search_step(assembler *a, const tx_expr *term)
{
    tx_pool *pool = a->pool;
    const tx_node *node = a->node;
    const tx_expr *best = tx_register(pool, BEST_REGISTER, term->type), *position = tx_int(pool, 0);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1)
            position = tx_add(pool, tx_mul(pool, position, node->axes.at[axis]),
                              tx_var(pool, axis, node->axes.at[axis]));
    bool seeks_last = node->reduce == TX_REDUCE_ARG_MIN_LAST || node->reduce == TX_REDUCE_ARG_MAX_LAST;
    const tx_expr *wins = seeks_last
                              ? tx_unary(pool, TX_OP_NOT, tx_reduce_beats(pool, node->reduce, best, term))
                              : tx_reduce_beats(pool, node->reduce, term, best);
    const tx_expr *values[] = { tx_select(pool, wins, position, node->result),
                                tx_select(pool, wins, term, best) };
    assign(a, a->named, values, TX_COUNT(values));
}

static void put_step(assembler *a)
{
    const tx_expr *term = term_of(a);
    tx_reduce_kind kind = kind_of(a->node);
    if (tx_reduce_is_arg(kind)) {
        put_search_step(a, term);
    } else if (kind == TX_REDUCE_SUM && is_float(term)) {
        count(a, term);
        put(a, OP_F_CARRIED_SUM, a->named[TX_RESULT_REGISTER], in_register(compute(a, term)),
            in_register(a->named[BEST_REGISTER]));
        let_go(a, term);
    } else {
        const tx_expr *next = tx_binary(a->pool, tx_reduce_op(kind), a->node->result, term);
        assign(a, a->named, &next, 1);
    }
}

/* The loops over the inner axes from `axis` on. The two ends of each jump by the same distance. */
static void put_loops(assembler *a, uint32_t axis)
{
    while (axis < a->node->axes.rank &&
           (!(a->node->inner >> axis & 1) || tx_is_int(a->node->axes.at[axis], 1)))
        axis++;
    if (axis == a->node->axes.rank) {
        put_step(a);
        return;
    }
    const operand counter = { a->place[axis], a->node->axes.at[axis] };
    put(a, OP_LOOP, 0, counter, none);
    tx_table_add_int(a->graph, a->out, 0);
    size_t body = a->out->words.count;
    put_loops(a, axis + 1);
    put(a, OP_REPEAT, 0, counter, none);
    tx_table_add_int(a->graph, a->out, (int64_t)(a->out->words.count + 1 - body));
    if (!a->graph->arena->failed)
        a->out->words.at[body - 1] = a->out->words.at[a->out->words.count - 1];
}

/* The second register holds the best value of a search, or what a sum has rounded away. */
static void put_reduction(assembler *a)
{
    tx_pool *pool = a->pool;
    tx_reduce_kind kind = kind_of(a->node);
    tx_dtype type = term_of(a)->type;
    bool is_search = tx_reduce_is_arg(kind);
    kind = !is_search ? kind : kind <= TX_REDUCE_ARG_MIN_LAST ? TX_REDUCE_MIN : TX_REDUCE_MAX;
    const tx_expr *identity = tx_const(pool, type, tx_reduce_identity(kind, type));
    const tx_expr *starts[NAMED_REGISTERS] = { is_search ? tx_int(pool, 0) : identity, identity };
    for (size_t i = 0; i < NAMED_REGISTERS; i++) {
        a->named[i] = take_register(a, is_float(starts[i]));
        put_size(a, a->named[i], starts[i]);
    }
    put_loops(a, 0);
}

static void put_check(assembler *a)
{
    const tx_check *check = a->node->check;
    const tx_expr *value = a->node->stores[0].expr;
    const tx_expr *fault = tx_select(a->pool, tx_check_fails(a->pool, check, value),
                                     tx_fault_word(a->pool, check->fault, value), tx_int(a->pool, 0));
    count(a, fault);
    put(a, OP_RAISE, 0, in_register(compute(a, fault)), none);
    a->out->reports = true;
}

static void put_stores(assembler *a)
{
    const tx_store *stores = a->node->stores;
    const address *addresses[TX_MAX_STORES];
    uint32_t store_count = a->node->store_count;
    for (uint32_t i = 0; i < store_count; i++) {
        addresses[i] = split_address(a, stores[i].value, &stores[i].index);
        count(a, stores[i].expr);
        count(a, addresses[i]->rest);
    }
    for (uint32_t i = 0; i < store_count && !a->has_failed; i++) {
        const tx_expr *rest = addresses[i]->rest;
        uint8_t data = compute(a, stores[i].expr);
        put_access(a, OP_STORE, data, stores[i].value, addresses[i],
                   (operand[]){ rest ? in_register(compute(a, rest)) : none, none });
        let_go(a, stores[i].expr);
        let_go(a, rest);
    }
}

/* The vectors lie along the fastest axis that fills half of one, if there is such an axis. */
static void put_header(assembler *a, const tx_general_shape *shape)
{
    tx_pool *pool = a->pool;
    const tx_node *node = a->node;
    const tx_axes outer = tx_axes_of(node, ~node->inner);
    uint32_t along = outer.count ? outer.count - 1 : 0, places = 1;
    for (uint32_t i = 0; i < outer.count; i++)
        along = 2 * tx_expected(pool, node->axes.at[outer.at[i]]) > shape->lanes ? i : along;
    const tx_expr *extents[TX_MAX_AXES + 1] = { outer.count ? node->axes.at[outer.at[along]]
                                                            : tx_int(pool, 1) };
    const tx_expr *items = tx_blocks(pool, extents[0], shape->lanes);
    for (uint32_t i = outer.count; i-- > 0;) {
        if (i == along)
            continue;
        a->place[outer.at[i]] = (uint8_t)places;
        extents[places++] = node->axes.at[outer.at[i]];
        items = tx_mul(pool, items, node->axes.at[outer.at[i]]);
    }
    tx_table_add(a->graph, a->out, items);
    tx_table_add_int(a->graph, a->out, places);
    for (uint32_t i = 0; i < places; i++)
        tx_table_add(a->graph, a->out, extents[i]);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        a->has_failed |= !tx_is_countable(pool, node->axes.at[axis]);
        if (node->inner >> axis & 1)
            a->place[axis] = (uint8_t)places++;
    }
    a->has_failed |= !tx_is_countable(pool, items);
    a->out->tiles = tx_blocks(pool, items, shape->group_size);
}

bool tx_plan_bytecode(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out)
{
    const tx_general_shape shape = tx_general_shape_of(target);
    assembler a = { .graph = graph, .pool = graph->pool, .node = node, .out = out };
    *out = (tx_general_launch){ .kernel = "interpret",
                                .schedule = "general",
                                .tensor_arguments = TX_INTERPRETER_TENSORS,
                                .group_size = shape.group_size };
    put_header(&a, &shape);
    if (node->kind != TX_NODE_MAP)
        put_reduction(&a);
    if (node->check)
        put_check(&a);
    else
        put_stores(&a);
    put(&a, OP_END, 0, none, none);
    graph->arena->failed |= a.arena.failed;
    tx_arena_release(&a.arena);
    return !a.has_failed;
}
