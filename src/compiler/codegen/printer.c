/* Prints expressions as OpenCL C. */
#include "compiler/codegen/printer.h"

#include "base/dtype.h"
#include "compiler/codegen/cursors.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

/* Text longer than this gets a name even if it is used once. */
enum { LONGEST_IN_PLACE = 64 };

/* How tightly a text binds. */
typedef enum { LOOSE, SUM, PRODUCT, ATOM } binding;

typedef struct {
    const char *text;
    binding binds;
} phrase;

struct tx_temporary {
    const tx_expr *expr;
    const char *name;
    uint32_t uses, epoch, depth, scope;
};

#define FORMAT(...) tx_arena_format(printer->code->arena, __VA_ARGS__)

static struct tx_temporary *probe(struct tx_temporary *table, size_t capacity, const tx_expr *e)
{
    size_t at = (size_t)e->hash & (capacity - 1);
    while (table[at].expr && table[at].expr != e)
        at = (at + 1) & (capacity - 1);
    return &table[at];
}

static bool make_room(tx_printer *printer)
{
    if (2 * printer->temporary_count < printer->temporary_capacity)
        return true;
    size_t capacity = printer->temporary_capacity ? 4 * printer->temporary_capacity : 256;
    struct tx_temporary *table = TX_NEW(printer->code->arena, struct tx_temporary, capacity);
    if (!table)
        return false;
    for (size_t i = 0; i < printer->temporary_capacity; i++)
        if (printer->temporaries[i].expr)
            *probe(table, capacity, printer->temporaries[i].expr) = printer->temporaries[i];
    printer->temporaries = table;
    printer->temporary_capacity = capacity;
    return true;
}

void tx_printer_count(tx_printer *printer, const tx_expr *e)
{
    printer->helpers |= e && e->type == TX_FLOAT64 ? TX_USES_DOUBLES : 0;
    if (!e || e->count == 0 || !make_room(printer))
        return;
    struct tx_temporary *entry = probe(printer->temporaries, printer->temporary_capacity, e);
    entry->expr = e;
    if (entry->uses++ > 0)
        return;
    printer->temporary_count++;
    for (uint32_t i = 0; i < e->count; i++)
        tx_printer_count(printer, e->args[i]);
}

void tx_printer_line(tx_printer *printer, const char *format, ...)
{
    tx_text_add(printer->text, "%*s", 4 * ((int)printer->depth + 1), "");
    va_list args;
    va_start(args, format);
    tx_text_add_list(printer->text, format, args);
    va_end(args);
    tx_text_append(printer->text, "\n", 1);
}

void tx_printer_open_scope(tx_printer *printer)
{
    assert(printer->depth + 1 < TX_MAX_NESTING);
    printer->scopes[++printer->depth] = ++printer->next_scope;
}

void tx_printer_close_scope(tx_printer *printer)
{
    printer->depth--;
}

void tx_printer_forget_registers(tx_printer *printer)
{
    printer->epoch++;
}

const char *tx_c_element_type(tx_dtype type)
{
    static const char *const names[] = {
        [TX_FLOAT32] = "float",   [TX_UINT8] = "uchar",    [TX_INT8] = "char",   [TX_UINT16] = "ushort",
        [TX_INT16] = "short",     [TX_INT32] = "int",      [TX_INT64] = "long",  [TX_BOOL] = "uchar",
        [TX_FLOAT16] = "half",    [TX_FLOAT64] = "double", [TX_UINT32] = "uint", [TX_UINT64] = "ulong",
        [TX_BFLOAT16] = "ushort",
    };
    return names[type > TX_BFLOAT16 ? TX_UINT8 : type]; /* the narrow types are stored as byte codes */
}

static bool is_narrow(const tx_expr *e)
{
    return e->type == TX_INT64 && e->lo > INT32_MIN && e->hi <= INT32_MAX;
}

const char *tx_c_type(const tx_expr *e)
{
    return e->type == TX_BOOL ? "bool" : is_narrow(e) ? "int" : tx_c_element_type(e->type);
}

static phrase print(tx_printer *printer, const tx_expr *e);

static const char *bound(tx_printer *printer, phrase p, binding least)
{
    return p.binds >= least ? p.text : FORMAT("(%s)", p.text);
}

static phrase cast(tx_printer *printer, const char *type, phrase p)
{
    return (phrase){ FORMAT("(%s)%s", type, bound(printer, p, ATOM)), ATOM };
}

/* `e` converted to `type`, if it has another. */
static phrase print_as(tx_printer *printer, const tx_expr *e, const char *type)
{
    phrase p = print(printer, e);
    return strcmp(tx_c_type(e), type) == 0 ? p : cast(printer, type, p);
}

/* Floats are whole numbers or bit patterns, so that no locale can change them. */
static phrase print_constant(tx_printer *printer, const tx_expr *e)
{
    double real = e->value.f;
    int64_t whole = e->value.i;
    if (tx_dtype_is_float(e->type) && !signbit(real) && real < 1e6 && real == floor(real))
        return (phrase){ FORMAT("%d.0%s", (int)real, e->type == TX_FLOAT32 ? "f" : ""), ATOM };
    if (e->type == TX_FLOAT32)
        return (phrase){ FORMAT("as_float(0x%08" PRIx32 "u)", tx_float_bits((float)real)), ATOM };
    if (e->type == TX_FLOAT64)
        return (phrase){ FORMAT("as_double(0x%016" PRIx64 "ul)", (uint64_t)whole), ATOM };
    if (e->type == TX_BOOL)
        return (phrase){ whole ? "true" : "false", ATOM };
    if (is_narrow(e) || (e->type == TX_INT32 && whole > INT32_MIN))
        return (phrase){ FORMAT("%" PRId64, whole), whole < 0 ? PRODUCT : ATOM };
    return (phrase){ FORMAT("(%s)0x%" PRIx64 "ul", tx_c_type(e), (uint64_t)whole), ATOM };
}

/* Whether a READ gives a vector of halves. All other halves are widened as they are read. */
static bool is_native_half(const tx_printer *printer, const tx_expr *read)
{
    return read->lanes > 1 && tx_target_has_native_half(printer->code->target) &&
           printer->code->parameters.at[read->value.i].value->stored == TX_FLOAT16;
}

static const char *declared_type(tx_printer *printer, const tx_expr *e)
{
    if (e->lanes == 1)
        return tx_c_type(e);
    return FORMAT("%s%d", is_native_half(printer, e) ? "half" : tx_c_element_type(e->type), e->lanes);
}

static bool is_inside_image(tx_pool *pool, const tx_value *value, const tx_expr *read)
{
    tx_dims size = tx_layout_size(pool, &value->layout, &value->shape);
    bool inside = tx_is_int(read->args[0], true);
    for (uint32_t i = 0; i < size.rank; i++)
        inside &= read->args[1 + i]->lo >= 0 && read->args[1 + i]->hi < size.at[i]->lo;
    return inside;
}

/* The sampler makes any coordinate safe, and its border serves as the guard, with no branch. From OpenCL
 * C 1.2 a read that cannot leave the image needs none. */
static phrase print_texel(tx_printer *printer, const tx_expr *e, const tx_value *value)
{
    const tx_code *code = printer->code;
    const char *x = tx_cursor_text(printer, e, 0), *y = tx_cursor_text(printer, e, 1);
    x = FORMAT("(int)%s", x ? x : tx_printer_operand(printer, e->args[1]));
    y = y ? y : tx_printer_operand(printer, e->args[2]);
    if (!tx_is_int(e->args[0], true))
        y = FORMAT("(%s ? %s : -1)", tx_printer_operand(printer, e->args[0]), y);
    bool is_direct = code->target->language >= 120 && is_inside_image(code->pool, value, e);
    return (phrase){ FORMAT("%s(a%d, %s(int2)(%s, (int)%s))",
                            is_native_half(printer, e) ? "read_native" : "read_imagef", (int)e->value.i,
                            is_direct ? "" : "nearest, ", x, y),
                     ATOM };
}

bool tx_is_loose_access(const tx_value *value, uint32_t lanes)
{
    return lanes > 1 && (lanes == 3 || value->layout.is_unaligned ||
                         lanes * tx_dtype_size(value->stored) > TX_VECTOR_BYTES);
}

static phrase print_read(tx_printer *printer, const tx_expr *e, const char *type)
{
    const tx_value *value = printer->code->parameters.at[e->value.i].value;
    int number = (int)e->value.i;
    printer->helpers |= is_native_half(printer, e) ? TX_USES_HALVES : 0;
    if (value->layout.is_image)
        return print_texel(printer, e, value);
    const char *cursor = tx_cursor_text(printer, e, 0),
               *at = cursor ? NULL : tx_printer_operand(printer, e->args[1]);
    const char *from = cursor ? cursor : FORMAT("a%d + %s", number, at), *read;
    const char *element = cursor ? FORMAT("%s[0]", cursor) : FORMAT("a%d[%s]", number, at);
    bool is_loose = tx_is_loose_access(value, e->lanes);
    if (is_native_half(printer, e))
        read = is_loose ? FORMAT("vload_native(%d, %s)", e->lanes, from)
                        : FORMAT("load_native(%s, %d, %s)", tx_c_space(value), e->lanes, from);
    else if (is_loose)
        read = FORMAT("vload%s%d(0, %s)", value->stored == TX_FLOAT16 ? "_half" : "", e->lanes, from);
    else if (value->stored == TX_FLOAT16 && !tx_is_int(e->args[0], true))
        return (phrase){
            FORMAT("load_half%d_if(%s, %s)", e->lanes, tx_printer_operand(printer, e->args[0]), from), ATOM
        };
    else if (value->stored == TX_FLOAT16)
        read = FORMAT("load_half%d(%s)", e->lanes, from);
    else if (value->stored == TX_BFLOAT16)
        read = FORMAT("widen_bfloat(%s)", element);
    else if (e->lanes > 1)
        read = FORMAT("*(%s const %s *)(%s)", tx_c_space(value), type, from);
    else
        read = element;
    if (tx_is_int(e->args[0], true))
        return (phrase){ read, ATOM };
    return (phrase){ FORMAT("%s ? %s : (%s)0", tx_printer_operand(printer, e->args[0]), read, type), LOOSE };
}

static phrase print_lane(tx_printer *printer, const tx_expr *e)
{
    const char *vector = print(printer, e->args[0]).text;
    bool is_half = is_native_half(printer, e->args[0]);
    if (e->args[1]->op != TX_OP_CONST) {
        vector = is_half ? FORMAT("convert_float4(%s)", vector) : vector;
        return (phrase){ FORMAT("pick_channel(%s, %s)", vector, print(printer, e->args[1]).text), ATOM };
    }
    phrase lane = { FORMAT("%s.s%x", vector, (unsigned)e->args[1]->value.i), ATOM };
    return e->type == TX_BOOL || is_half ? cast(printer, tx_c_type(e), lane) : lane;
}

const tx_expr *tx_rounded_to_byte(const tx_printer *printer, const tx_expr *e)
{
    const tx_dialect *dialect = printer->code->target->dialect;
    if (!dialect || !dialect->rounded_bytes || e->op != TX_OP_CAST || !tx_dtype_is_byte(e->type) ||
        e->args[0]->type != TX_FLOAT32)
        return NULL;
    const tx_expr *x = e->args[0];
    bool is_whole = x->op == TX_OP_ADD && x->args[0]->op == TX_OP_ROUND && x->args[1]->op == TX_OP_CONST &&
                    x->args[1]->value.f == rint(x->args[1]->value.f);
    return x->op == TX_OP_ROUND ? x->args[0] : is_whole ? x : NULL;
}

/* The result is a whole register, so that a further conversion needs no mask. */
static phrase print_rounded_byte(tx_printer *printer, const tx_expr *e)
{
    printer->helpers |= TX_USES_ROUNDED_BYTES;
    return (phrase){
        FORMAT("round_%s(%s)", tx_c_type(e), print(printer, tx_rounded_to_byte(printer, e)).text), ATOM
    };
}

static phrase print_cast(tx_printer *printer, const tx_expr *e)
{
    if (e->type == TX_FLOAT32 && tx_rounded_to_byte(printer, e->args[0]))
        return cast(printer, "float", print_rounded_byte(printer, e->args[0]));
    if (tx_rounded_to_byte(printer, e))
        return cast(printer, tx_c_type(e), print_rounded_byte(printer, e));
    phrase from = print(printer, e->args[0]);
    if (e->type == TX_BOOL)
        return (phrase){ FORMAT("%s != 0", bound(printer, from, SUM)), LOOSE };
    if (tx_dtype_is_float(e->args[0]->type) && !tx_dtype_is_float(e->type))
        return (phrase){ FORMAT("convert_%s_sat(%s)", tx_c_type(e), from.text), ATOM };
    return cast(printer, tx_c_type(e), from);
}

/* The type in which an operation on these operands is done: 64 bits if any of them needs that. */
static const char *working_type(const tx_expr *e)
{
    const tx_expr *widest = e->args[e->count - 1];
    for (uint32_t i = 0; i < e->count; i++)
        if (e->args[i]->type == TX_INT64 && !is_narrow(e->args[i]))
            widest = e->args[i];
    return tx_c_type(e->type == TX_INT64 && !is_narrow(e) ? e : widest);
}

static phrase infix(tx_printer *printer, const tx_expr *e, const char *type, const char *sign, binding binds)
{
    const char *left = bound(printer, print_as(printer, e->args[0], type), binds == LOOSE ? SUM : binds);
    const char *right = bound(printer, print_as(printer, e->args[1], type), (binding)(binds + 1));
    return (phrase){ FORMAT("%s %s %s", left, sign, right), binds };
}

static phrase call(tx_printer *printer, const tx_expr *e, const char *type, const char *function)
{
    const char *first = print_as(printer, e->args[0], type).text;
    if (e->count == 1)
        return (phrase){ FORMAT("%s(%s)", function, first), ATOM };
    return (phrase){ FORMAT("%s(%s, %s)", function, first, print_as(printer, e->args[1], type).text), ATOM };
}

static phrase print_float(tx_printer *printer, const tx_expr *e)
{
    const char *type = tx_c_type(e->args[0]);
    switch (e->op) {
    case TX_OP_ADD:
        return infix(printer, e, type, "+", SUM);
    case TX_OP_SUB:
        return infix(printer, e, type, "-", SUM);
    case TX_OP_MUL:
        return infix(printer, e, type, "*", PRODUCT);
    case TX_OP_DIV:
        return printer->code->divides_exactly && e->type == TX_FLOAT32
                   ? call(printer, e, type, "exact_quotient")
                   : infix(printer, e, type, "/", PRODUCT);
    case TX_OP_NEG:
        return call(printer, e, type, "-");
    case TX_OP_REM:
        return call(printer, e, type, "fmod");
    case TX_OP_ABS:
        return call(printer, e, type, "fabs");
    case TX_OP_MIN:
    case TX_OP_MAX:
    case TX_OP_EXP:
    case TX_OP_SIGMOID:
    case TX_OP_GELU:
    case TX_OP_GELU_TANH: /* the prelude has these for each type */
        return call(printer, e, type, FORMAT("%s_%s", tx_op_name(e->op), type));
    default:
        return call(printer, e, type, tx_op_name(e->op));
    }
}

static phrase print_division(tx_printer *printer, const tx_expr *e, const char *type)
{
    bool is_quotient = e->op == TX_OP_DIV || e->op == TX_OP_FLOOR_DIV;
    if (e->args[0]->lo >= 0 && e->args[1]->lo > 0 && strcmp(type, "int") == 0)
        return call(printer, e, type,
                    FORMAT("%s%s", tx_is_small_division(e->args[0], e->args[1]) ? "SMALL_" : "",
                           is_quotient ? "DIV" : "MOD"));
    if (!tx_dtype_is_signed(e->type))
        return call(printer, e, "ulong", is_quotient ? "div_ulong" : "rem_ulong");
    const char *width = strcmp(type, "long") == 0 ? "long" : "int";
    return call(printer, e, width, FORMAT("%s_%s", tx_op_name(e->op), width));
}

/* May give a wider type than the expression's own. */
static phrase print_integer(tx_printer *printer, const tx_expr *e, const char *type)
{
    /* Signed overflow is undefined, so what may wrap is done unsigned. */
    bool is_long = tx_dtype_size(e->type) == 8 && strcmp(type, "int") != 0;
    bool may_wrap = e->type != TX_INT64 || e->lo == INT64_MIN || e->hi == INT64_MAX;
    const char *ring = !may_wrap ? type : is_long ? "ulong" : "uint";
    switch (e->op) {
    case TX_OP_ADD:
        return infix(printer, e, ring, "+", SUM);
    case TX_OP_SUB:
        return infix(printer, e, ring, "-", SUM);
    case TX_OP_MUL:
        return infix(printer, e, ring, "*", PRODUCT);
    case TX_OP_NEG:
        return call(printer, e, ring, "-");
    case TX_OP_AND:
        return infix(printer, e, type, "&", LOOSE);
    case TX_OP_OR:
        return infix(printer, e, type, "|", LOOSE);
    case TX_OP_XOR:
        return infix(printer, e, type, "^", LOOSE);
    case TX_OP_NOT:
        return call(printer, e, type, e->type == TX_BOOL ? "!" : "~");
    case TX_OP_SHIFT_LEFT:
    case TX_OP_SHIFT_RIGHT:
        return call(printer, e, tx_c_element_type(e->type), e->op == TX_OP_SHIFT_LEFT ? "SHL" : "SHR");
    case TX_OP_POW:
        return call(printer, e, "long", "pow_long");
    case TX_OP_MIN:
    case TX_OP_MAX:
    case TX_OP_ABS:
        return call(printer, e, e->type == TX_BOOL ? "int" : type, tx_op_name(e->op));
    default:
        return print_division(printer, e, type);
    }
}

/* Whether print_integer's text already has the expression's type. */
static bool keeps_type(const tx_expr *e, const char *type)
{
    bool widens =
        e->op == TX_OP_ABS || e->op == TX_OP_POW || e->op == TX_OP_SHIFT_LEFT || e->op == TX_OP_SHIFT_RIGHT;
    return e->type == TX_BOOL || (is_narrow(e) && strcmp(type, "int") == 0 && !widens);
}

static phrase print_operation(tx_printer *printer, const tx_expr *e)
{
    const char *type = working_type(e);
    switch (e->op) {
    case TX_OP_LANE:
        return print_lane(printer, e);
    case TX_OP_CAST:
        return print_cast(printer, e);
    case TX_OP_TO_BITS:
    case TX_OP_FROM_BITS:
        return call(printer, e, type, FORMAT("as_%s", tx_c_type(e)));
    case TX_OP_SELECT: {
        const char *condition = tx_printer_operand(printer, e->args[0]);
        const char *then = bound(printer, print_as(printer, e->args[1], tx_c_type(e)), SUM);
        const char *otherwise = bound(printer, print_as(printer, e->args[2], tx_c_type(e)), SUM);
        phrase chosen = { FORMAT("%s ? %s : %s", condition, then, otherwise), LOOSE };
        bool is_promoted = e->type != TX_BOOL && tx_dtype_size(e->type) < sizeof(int32_t);
        return is_promoted ? cast(printer, tx_c_type(e), chosen) : chosen;
    }
    case TX_OP_EQUAL:
        return infix(printer, e, type, "==", LOOSE);
    case TX_OP_LESS:
        return infix(printer, e, type, "<", LOOSE);
    case TX_OP_LESS_EQUAL:
        return infix(printer, e, type, "<=", LOOSE);
    default:
        break;
    }
    if (tx_dtype_is_float(e->args[0]->type))
        return print_float(printer, e);
    phrase p = print_integer(printer, e, type);
    return keeps_type(e, type) ? p : cast(printer, tx_c_type(e), p);
}

static phrase print_leaf(tx_printer *printer, const tx_expr *e)
{
    switch (e->op) {
    case TX_OP_SYMBOL:
        printer->symbols |= 1U << e->value.i;
        return (phrase){ FORMAT("%ss%d", is_narrow(e) ? "" : "(long)", (int)e->value.i), ATOM };
    case TX_OP_VAR: /* never in a macro */
        return (phrase){ printer->function ? printer->function->variables[e->value.i] : "", ATOM };
    case TX_OP_REGISTER:
        return (phrase){ FORMAT("r%d", (int)e->value.i - TX_FIRST_CODE_REGISTER), ATOM };
    default:
        return print_constant(printer, e);
    }
}

static bool is_in_scope(const tx_printer *printer, const struct tx_temporary *entry)
{
    return entry->name && entry->depth <= printer->depth && printer->scopes[entry->depth] == entry->scope &&
           (!(entry->expr->has & TX_HAS_REGISTER) || entry->epoch == printer->epoch);
}

static phrase print(tx_printer *printer, const tx_expr *e)
{
    if (e->count == 0)
        return print_leaf(printer, e);
    if (printer->code->arena->failed)
        return (phrase){ "", ATOM };
    if (!printer->function)
        return print_operation(printer, e);
    struct tx_temporary *entry = probe(printer->temporaries, printer->temporary_capacity, e);
    if (is_in_scope(printer, entry))
        return (phrase){ entry->name, ATOM };

    const char *type = declared_type(printer, e);
    phrase p = e->op == TX_OP_READ ? print_read(printer, e, type) : print_operation(printer, e);
    bool is_free = e->op == TX_OP_LANE && e->args[1]->op == TX_OP_CONST;
    if (is_free || (e->op != TX_OP_READ && entry->uses == 1 && strlen(p.text) <= LONGEST_IN_PLACE))
        return p;
    entry->name = FORMAT("t%" PRIu32, printer->next_name++);
    entry->epoch = printer->epoch;
    entry->depth = printer->depth;
    entry->scope = printer->scopes[printer->depth];
    tx_printer_line(printer, "const %s %s = %s;", type, entry->name, p.text);
    return (phrase){ entry->name, ATOM };
}

const char *tx_printer_value(tx_printer *printer, const tx_expr *e)
{
    return print(printer, e).text;
}

const char *tx_printer_operand(tx_printer *printer, const tx_expr *e)
{
    return bound(printer, print(printer, e), ATOM);
}

const char *tx_printer_half(tx_printer *printer, const tx_expr *e)
{
    if (e->op == TX_OP_LANE && e->args[1]->op == TX_OP_CONST && is_native_half(printer, e->args[0]))
        return FORMAT("%s.s%x", print(printer, e->args[0]).text, (unsigned)e->args[1]->value.i);
    return cast(printer, "half", print(printer, e)).text;
}
