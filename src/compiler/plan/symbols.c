/* A symbol's range bounds indices, and lets kernels be chosen again when a size has changed much. It depends
 * only on the range that the size lies in, so that any request in it gives the same kernels, and finds them
 * cached. */
#include "compiler/plan/symbols.h"

#include "base/dtype.h"
#include "base/fraction.h"
#include "base/integer.h"

#include <math.h>

/* Sizes 0 and 1 stay constants, since they change what operators mean. */
enum { SMALLEST_SYMBOL = 2, LARGEST_SYMBOL = 1 << 30 };

typedef struct {
    int64_t lo, hi;
} range;

/* The first range ends at `top`, and each further one is `ratio` times as long. */
typedef struct {
    int64_t top, ratio;
} ladder;

/* A heavy axis has many elements for each index, as a batch of pictures has. Wide ranges are for numbers that
 * no warm-up foresees: those read from data, and the length of a cache, which passes through every size. A
 * compiled model cannot be tried at all of those, so it has vast ranges for them. */
static const ladder light = { 32, 2 }, heavy = { 4, 2 }, wide = { 64, 8 }, vast = { 1 << 18, 64 };
enum { HEAVY_ELEMENTS = 128 };

static range range_in(ladder steps, int64_t size)
{
    range r = { SMALLEST_SYMBOL, steps.top };
    for (; r.hi < size; r.hi *= steps.ratio)
        r.lo = r.hi + 1;
    return r;
}

static ladder unforeseen(const tx_symbols *s)
{
    return s->request->ranges ? vast : wide;
}

static bool is_listed(const int64_t sizes[TX_MAX_SYMBOLS], int64_t size)
{
    for (size_t i = 0; i < TX_MAX_SYMBOLS; i++)
        if (sizes[i] == size)
            return true;
    return false;
}

/* Equal sizes usually are the same thing, and the plan is refused for inputs where they differ. But a model's
 * input tells its dimensions apart by their names, and else by being two of its `own`. */
static bool may_share(const tx_symbols *s, size_t number, const char *name, const tx_dims *own)
{
    if (name && s->names[number])
        return strcmp(name, s->names[number]) == 0;
    for (uint32_t axis = 0; own && axis < own->rank; axis++)
        if (own->at[axis] == s->plan->symbols.at[number])
            return false;
    return true;
}

static const tx_expr *add_symbol(tx_symbols *s, int64_t size, range r, const char *name, bool is_part)
{
    tx_plan *plan = s->plan;
    s->names[plan->symbols.count] = name;
    s->is_part[plan->symbols.count] = is_part;
    const tx_expr *symbol = tx_symbol(plan->graph->pool, size, r.lo, r.hi);
    (void)TX_APPEND(&plan->arena, &plan->symbols, symbol);
    return symbol;
}

static const tx_expr *size_for(tx_symbols *s, int64_t size, range r, const char *name, const tx_dims *own)
{
    tx_plan *plan = s->plan;
    tx_pool *pool = plan->graph->pool;
    if (s->request->is_exact || size < SMALLEST_SYMBOL || size > LARGEST_SYMBOL || r.lo == r.hi ||
        is_listed(s->bound->fixed, size))
        return tx_int(pool, size);
    bool must_share = is_listed(s->bound->shared, size) || plan->symbols.count >= TX_MAX_SYMBOLS / 2;
    for (size_t i = 0; i < plan->symbols.count; i++)
        if (tx_hint(pool, plan->symbols.at[i]) == size && !s->is_part[i] &&
            (must_share || may_share(s, i, name, own)))
            return plan->symbols.at[i];
    return plan->symbols.count == TX_MAX_SYMBOLS ? tx_int(pool, size) : add_symbol(s, size, r, name, false);
}

/* ---- Shapes ---- */

static ladder ladder_of(const tx_symbols *s, const tx_shape *shape, uint32_t varying, uint32_t axis)
{
    const tx_compile_request *request = s->request;
    if (request->start.node > 0 || request->start.graph > 0)
        return unforeseen(s);
    if (request->has_growth || request->is_quick)
        return wide;
    double elements = 1;
    for (uint32_t other = 0; other < shape->rank; other++) {
        int64_t size = shape->dims[other];
        bool is_symbol = varying >> other & 1 && size >= SMALLEST_SYMBOL && size <= LARGEST_SYMBOL;
        elements *= other == axis ? 1 : (double)(is_symbol ? range_in(light, size).hi : size);
    }
    return elements >= HEAVY_ELEMENTS ? heavy : light;
}

tx_dims tx_suppose_shape(tx_symbols *s, const tx_onnx_definition *definition, const tx_outline *outline)
{
    const tx_compile_request *request = s->request;
    const tx_shape *shape = &outline->shape;
    const tx_port_info *port =
        definition->as_input ? tx_model_input(request->model, definition->as_input - 1) : NULL;
    port = port && port->shape.rank == shape->rank ? port : NULL;
    uint32_t varying = outline->varying;
    for (uint32_t axis = 0; port && axis < shape->rank; axis++)
        varying |= (uint32_t)(port->shape.dims[axis] < 0) << axis;
    tx_dims dims = { 0 };
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        range r = { size, size };
        if (!outline->is_sizes && varying >> axis & 1 && size <= LARGEST_SYMBOL &&
            !(port && !request->is_quick &&
              tx_find_step(request->ranges, definition->as_input - 1, axis, size, &r.lo, &r.hi)))
            r = range_in(ladder_of(s, shape, varying, axis), size);
        r.lo = tx_max(r.lo, SMALLEST_SYMBOL);
        dims.at[axis] = size_for(s, size, r, port ? port->dim_names[axis] : NULL, port ? &dims : NULL);
        dims.rank++;
    }
    return dims;
}

/* ---- Elements ---- */

/* A whole float is like an integer. Any other that varies is the quotient of two symbols of its own. */
static void suppose_float(tx_symbols *s, tx_supposition *supposed, tx_element element)
{
    tx_pool *pool = s->plan->graph->pool;
    tx_dtype type = tx_dtype_computed(supposed->like->type);
    tx_fraction parts;
    supposed->number = tx_const(pool, type, element.value);
    if (!element.varies || s->request->is_exact || type != TX_FLOAT32 ||
        !tx_is_quotient(fabs(element.value.f), &parts) || s->plan->symbols.count + 2 > TX_MAX_SYMBOLS)
        return;
    supposed->is_negated = element.value.f < 0;
    if (parts.under == 1) {
        supposed->number = size_for(s, parts.over, range_in(unforeseen(s), parts.over), NULL, NULL);
        supposed->under = tx_int(pool, 1);
    } else {
        supposed->number = add_symbol(s, parts.over, (range){ 1, TX_WHOLE_FLOATS }, NULL, true);
        supposed->under = add_symbol(s, parts.under, (range){ 2, TX_WHOLE_FLOATS }, NULL, true);
    }
}

/* An integer is kept as an int64: a constant, a symbol, or the negative of a symbol. */
void tx_suppose_number(tx_symbols *s, tx_supposition *supposed, tx_element element)
{
    if (tx_dtype_is_float(supposed->like->type)) {
        suppose_float(s, supposed, element);
        return;
    }
    supposed->is_negated = element.value.i < 0 && element.value.i >= -LARGEST_SYMBOL;
    int64_t size = supposed->is_negated ? -element.value.i : element.value.i;
    range r =
        element.varies && size <= LARGEST_SYMBOL ? range_in(unforeseen(s), size) : (range){ size, size };
    supposed->number = size_for(s, size, r, NULL, NULL);
}

/* ---- What an import has shown ---- */

bool tx_plan_find_bound_sizes(const tx_plan *plan, tx_bound_sizes *out)
{
    const tx_pool *pool = plan->graph->pool;
    bool has_any = false;
    const tx_expr *guard;
    for (size_t i = 0; (guard = tx_guard(pool, i)); i++) {
        for (size_t side = 0; side < 2 && guard->op == TX_OP_EQUAL; side++) {
            const tx_expr *symbol = guard->args[side], *other = guard->args[!side];
            if (symbol->op == TX_OP_SYMBOL && (other->op == TX_OP_SYMBOL || other->op == TX_OP_CONST)) {
                (other->op == TX_OP_CONST ? out->fixed : out->shared)[symbol->value.i] =
                    tx_hint(pool, symbol);
                has_any = true;
            }
        }
    }
    return has_any;
}
