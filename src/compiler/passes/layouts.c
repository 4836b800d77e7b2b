/* Chooses the order in which each node walks its axes, and the layout of what it stores.
 *
 * A node follows the memory order of its largest tensor, except that a product has its columns innermost,
 * which makes a convolution's result channels-last. Its stores are laid out in that same order. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/codegen/arguments.h"
#include "compiler/codegen/textures.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"

#include <math.h>

typedef struct {
    tx_graph *graph;
    const tx_value *value;
    tx_dims index;
    double weight;
} reference;

static void consider(reference *best, const tx_value *value, const tx_dims *index)
{
    uint64_t slots = 0;
    for (uint32_t i = 0; i < index->rank; i++)
        slots |= index->at[i]->slots;
    tx_pool *pool = best->graph->pool;
    double bytes = (double)tx_expected(pool, tx_dims_product(pool, &value->shape)) *
                   (double)tx_dtype_size(value->stored);
    /* A constant stays in the cache or is read once, so it decides only where nothing else does. */
    double weight = !slots ? 0 : value->kind == TX_VALUE_CONSTANT ? 1 - 1 / (2 + bytes) : bytes;
    if (weight > best->weight)
        *best = (reference){ best->graph, value, *index, weight };
}

static void consider_load(void *context, const tx_expr *e)
{
    reference *best = context;
    if (e->op != TX_OP_LOAD)
        return;
    tx_dims index = tx_access_index(e);
    consider(best, tx_graph_source(best->graph, e), &index);
}

/* Where the reference lies when one of the node's axes is `at` and the others are at `base`. A packed axis
 * counts as the innermost. */
static double distance_at(const reference *r, const tx_dims *base, uint32_t axis, int64_t at)
{
    tx_pool *pool = r->graph->pool;
    const tx_layout *layout = &r->value->layout;
    tx_dims with = *base;
    with.at[axis] = tx_int(pool, at);
    double position = 0;
    for (uint32_t place = 0; place <= r->index.rank; place++) {
        uint32_t own = place < r->index.rank ? layout->order[place] : layout->packed_axis;
        if ((layout->lanes > 1 && own == layout->packed_axis) != (place == r->index.rank))
            continue;
        position = position * (double)tx_expected(pool, r->value->shape.at[own]) +
                   (double)tx_expected(pool, tx_substitute(pool, r->index.at[own], with.at, TX_MAX_AXES));
    }
    return position;
}

/* How far a step along the axis moves in the reference; 0 if not at all. Near an edge, padding may hide the
 * move, so the middle is tried too. */
static double stride_along(const reference *r, const tx_node *node, uint32_t axis, int64_t extent)
{
    tx_pool *pool = r->graph->pool;
    tx_dims base = { 0 };
    double step = 0;
    for (int turn = 0; r->value && turn < 2 && step == 0; turn++) {
        for (uint32_t i = 0; turn > 0 && i < node->axes.rank; i++)
            base.at[i] = tx_int(pool, tx_expected(pool, node->axes.at[i]) / 2);
        double origin = distance_at(r, &base, axis, 0);
        step = fabs(distance_at(r, &base, axis, 1) - origin);
        step =
            step > 0 ? step : fabs(distance_at(r, &base, axis, extent - 1) - origin) / (double)(extent - 1);
    }
    return step;
}

/* Largest key first; stable. */
static void sort_axes(uint8_t *order, const double *keys, uint32_t rank)
{
    for (uint32_t axis = 0; axis < rank; axis++) {
        uint32_t place = axis;
        for (; place > 0 && keys[order[place - 1]] < keys[axis]; place--)
            order[place] = order[place - 1];
        order[place] = (uint8_t)axis;
    }
}

static reference find_reference(tx_graph *graph, const tx_node *node)
{
    reference best = { .graph = graph };
    if (node->kind != TX_NODE_MAP) {
        tx_visit(graph->pool, node->operands[0], consider_load, &best);
        return best;
    }
    for (uint32_t i = 0; i < node->store_count; i++)
        if (tx_value_is_fixed(node->stores[i].value))
            consider(&best, node->stores[i].value, &node->stores[i].index);
    if (!best.value || !best.value->is_pinned ||
        !tx_dtype_is_byte(best.value->stored)) /* bytes are dear to scatter */
        tx_node_visit_loads(graph, node, consider_load, &best);
    return best;
}

/* The axes that a tiled kernel has innermost. */
static uint64_t column_axes(const tx_node *node)
{
    if (node->kind == TX_NODE_ATTENTION)
        return (uint64_t)1 << node->attention.column;
    return node->kind == TX_NODE_CONTRACT
               ? node->operands[1]->slots & ~node->operands[0]->slots & ~(uint64_t)node->inner
               : 0;
}

/* The axes that pick one of several constant matrices. They go outermost, so that neighbours share weights.
 */
static uint64_t matrix_axes(tx_graph *graph, const tx_node *node)
{
    if (node->kind != TX_NODE_CONTRACT || __builtin_popcount(node->inner) != 1 || !column_axes(node) ||
        !tx_graph_is_constant(graph, node->operands[1]))
        return 0;
    return node->operands[0]->slots & node->operands[1]->slots & ~(uint64_t)node->inner;
}

static void order_node(tx_graph *graph, tx_node *node)
{
    if (node->kind == TX_NODE_CONTRACT && tx_graph_is_constant(graph, node->operands[0])) {
        const tx_expr *weights = node->operands[0];
        node->operands[0] = node->operands[1];
        node->operands[1] = weights;
    }
    reference r = find_reference(graph, node);
    double keys[TX_MAX_AXES], previous = INFINITY;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        int64_t extent = tx_expected(graph->pool, node->axes.at[axis]);
        if (extent <= 1 || matrix_axes(graph, node) >> axis & 1) {
            keys[axis] = INFINITY;
        } else if (column_axes(node) >> axis & 1) {
            keys[axis] = -1;
        } else { /* an axis that the reference ignores stays behind the one before it */
            double stride = stride_along(&r, node, axis, extent);
            keys[axis] = previous = stride > 0 ? stride : previous;
        }
    }
    sort_axes(node->order, keys, node->axes.rank);
}

/* The variable of the fastest axis that the stores span. */
static const tx_expr *vector_variable(tx_pool *pool, const tx_node *node)
{
    for (uint32_t place = node->axes.rank; place-- > 0;) {
        uint32_t axis = node->order[place];
        if (node->kind == TX_NODE_NORM || !(node->inner >> axis & 1))
            return tx_var(pool, axis, node->axes.at[axis]);
    }
    return tx_int(pool, 0);
}

/* Whether this index of the store runs along the node's vector axis. */
static bool can_pack(tx_pool *pool, const tx_node *node, const tx_store *store, uint32_t index)
{
    return tx_store_axis(store, index) >= 0 && store->index.at[index] == vector_variable(pool, node);
}

/* An axis of a node as two: one that keeps its place, and a new one of `length`. */
typedef struct {
    uint32_t axis;
    const tx_expr *length, *others;
    bool is_quotient; /* the new one is the slower part */
} axis_cut;

/* Whether this index of the store is the quotient or the remainder of one axis, as `cut` asks. */
static bool find_cut(tx_pool *pool, const tx_store *store, uint32_t index, const tx_node *node, axis_cut *cut)
{
    const tx_expr *at = store->index.at[index];
    if (__builtin_popcountll(at->slots) != 1 || at->op == TX_OP_VAR)
        return false;
    cut->axis = (uint32_t)__builtin_ctzll(at->slots);
    cut->length = store->value->shape.at[index];
    const tx_expr *extent = node->axes.at[cut->axis], *whole = tx_var(pool, cut->axis, extent);
    if (extent->op != TX_OP_CONST || cut->length->op != TX_OP_CONST ||
        extent->value.i % cut->length->value.i != 0)
        return false;
    cut->others = tx_floor_div(pool, extent, cut->length);
    return at ==
           (cut->is_quotient ? tx_floor_div(pool, whole, cut->others) : tx_mod(pool, whole, cut->length));
}

/* The new axis becomes the vector axis. */
static void cut_axis(tx_pool *pool, tx_node *node, const axis_cut *cut)
{
    uint32_t place = node->axes.rank;
    for (; node->inner >> node->order[place - 1] & 1; place--)
        node->order[place] = node->order[place - 1];
    node->order[place] = (uint8_t)node->axes.rank;
    const tx_expr *own = tx_var(pool, node->axes.rank, cut->length),
                  *rest = tx_var(pool, cut->axis, cut->others);
    node->axes.at[cut->axis] = cut->others;
    node->axes.at[node->axes.rank++] = cut->length;

    const tx_expr *with[TX_MAX_AXES] = { 0 };
    with[cut->axis] = cut->is_quotient ? tx_mad(pool, own, cut->others->value.i, rest)
                                       : tx_mad(pool, rest, cut->length->value.i, own);
    for (size_t i = 0; i < TX_MAX_OPERANDS; i++)
        if (node->operands[i])
            node->operands[i] = tx_substitute(pool, node->operands[i], with, TX_MAX_AXES);
    tx_store *store = &node->stores[0];
    store->expr = tx_substitute(pool, store->expr, with, TX_MAX_AXES);
    for (uint32_t i = 0; i < store->index.rank; i++)
        store->index.at[i] = tx_substitute(pool, store->index.at[i], with, TX_MAX_AXES);
}

/* A pixel shuffle or a split into heads deals one axis out among several indices, so that no work-item owns a
 * texel. The node then takes as its vector the part that one of them gets. Weights are packed to match. */
static void gather_texels(tx_pool *pool, const tx_pass_options *options, tx_node *node)
{
    const tx_store *store = &node->stores[0];
    const tx_value *value = store->value;
    bool is_image = tx_value_is_fixed(value) ? value->layout.is_image
                                             : tx_wants_images(options) && options->target->images;
    if (!is_image || node->store_count > 1 || node->axes.rank == TX_MAX_AXES ||
        (node->kind != TX_NODE_MAP && node->kind != TX_NODE_CONTRACT && node->kind != TX_NODE_REDUCE) ||
        tx_hint(pool, tx_dims_product(pool, &value->shape)) == 0)
        return;
    for (uint32_t index = 0; index < store->index.rank; index++)
        if (can_pack(pool, node, store, index))
            return;
    for (uint32_t attempt = 0; attempt < 2 * store->index.rank; attempt++) {
        uint32_t index = attempt % store->index.rank;
        axis_cut cut = { .is_quotient = attempt >= store->index.rank };
        if ((!value->layout.is_image || index == value->layout.packed_axis) &&
            find_cut(pool, store, index, node, &cut)) {
            cut_axis(pool, node, &cut);
            return;
        }
    }
}

/* Neighbouring texels should be neighbouring pixels, so a picture's packed axis moves out by one place. */
static bool try_image(tx_pool *pool, const tx_target *target, tx_value *value)
{
    uint32_t rank = value->shape.rank;
    tx_layout image = value->layout;
    image.packed_axis = image.order[rank - 1];
    bool is_picture = rank >= 4;
    if (is_picture) {
        image.order[rank - 1] = image.order[rank - 2];
        image.order[rank - 2] = image.packed_axis;
    }
    image.split = (uint8_t)(rank - 1 - is_picture);
    if (!tx_layout_fit_image(pool, target, &value->shape, value->stored, &image))
        return false;
    value->layout = image;
    return true;
}

bool tx_wants_images(const tx_pass_options *options)
{
    return options->storage == TX_STORAGE_IMAGE ||
           (options->storage == TX_STORAGE_AUTO && tx_target_prefers_images(options->target));
}

/* A picture of one channel has a texel for each element, so any kernel can write it. */
static void try_grey_image(tx_pool *pool, const tx_target *target, tx_value *value)
{
    tx_layout image = { .order = { 0, 2, 1, 3 }, .packed_axis = 1, .split = 2 };
    if (value->shape.rank == 4 && tx_is_int(value->shape.at[1], 1) &&
        tx_layout_fit_image(pool, target, &value->shape, value->stored, &image))
        value->layout = image;
}

/* Padding lets every row start a vector. */
static void try_padding(tx_pool *pool, const tx_target *target, tx_value *value)
{
    tx_layout padded = value->layout;
    padded.packed_axis = padded.order[value->shape.rank - 1];
    padded.lanes = (uint8_t)(TX_VECTOR_BYTES / tx_dtype_size(value->stored));
    const tx_expr *extent = value->shape.at[padded.packed_axis];
    if (tx_dtype_is_float(value->stored) && extent->multiple % padded.lanes != 0 &&
        extent->hi > padded.lanes / 2 && tx_layout_fits(pool, target, &value->shape, value->stored, &padded))
        value->layout = padded;
}

static void lay_out_store(tx_pool *pool, const tx_pass_options *options, const tx_node *node,
                          const tx_store *store, bool may_be_image)
{
    tx_value *value = store->value;
    double keys[TX_MAX_AXES];
    for (uint32_t axis = 0; axis < store->index.rank;
         axis++) { /* by the slowest of the node's axes that it uses */
        uint32_t place = 0;
        while (place < node->axes.rank && !(store->index.at[axis]->slots >> node->order[place] & 1))
            place++;
        keys[axis] = place == node->axes.rank ? INFINITY : -(double)place;
    }
    sort_axes(value->layout.order, keys, store->index.rank);
    if (store->index.rank == 0)
        return;
    if (can_pack(pool, node, store, value->layout.order[store->index.rank - 1])) {
        if (!may_be_image || !try_image(pool, options->target, value))
            try_padding(pool, options->target, value);
    } else if (may_be_image) {
        try_grey_image(pool, options->target, value);
    }
}

/* ---- Per-channel arguments, such as a bias ---- */

typedef struct {
    tx_graph *graph;
    const tx_target *target;
    const tx_expr *vector;
    int64_t room; /* for more images among the kernel's arguments */
} argument_packer;

static const tx_expr *pack_argument(void *context, const tx_expr *e)
{
    argument_packer *p = context;
    tx_pool *pool = p->graph->pool;
    if (p->room <= 0 || e->op != TX_OP_LOAD || e->type != TX_FLOAT32 || e->slots != p->vector->slots ||
        !tx_graph_is_constant(p->graph, e))
        return e;
    const tx_dims shape = { 1, { tx_int(pool, tx_round_up(p->vector->extent->value.i, TX_TEXEL_LANES)) } };
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *inside = tx_less(pool, index.at[0], p->vector->extent);
    for (; index.rank <= p->vector->value.i; index.rank++)
        index.at[index.rank] = index.at[0];
    const tx_expr *body =
        tx_graph_expand(p->graph, tx_access(pool, TX_OP_LOAD, e->type, 1, 0, inside, &index), e);
    tx_value *table = tx_graph_table(p->graph, e->type, &shape, body);
    if (!tx_make_texture(pool, p->target, table))
        return e;
    p->room--;
    return tx_access(pool, TX_OP_LOAD, e->type, 1, table->id, tx_bool(pool, true),
                     &(tx_dims){ 1, { p->vector } });
}

static void pack_arguments(tx_graph *graph, const tx_target *target, tx_node *node)
{
    argument_packer packer = { graph, target, vector_variable(graph->pool, node), 0 };
    if (packer.vector->op != TX_OP_VAR || !tx_wants_textures(graph, target, node))
        return;
    tx_tensors tensors = { 0 };
    tx_tensors_add_node(&tensors, graph, node);
    /* A product's weights gain more from being an image. */
    packer.room =
        tx_min((int64_t)target->max_read_images - tensors.read_images - (node->kind == TX_NODE_CONTRACT),
               (int64_t)tx_most_tensors(graph, target) - tensors.count);
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr = tx_rewrite(graph->pool, node->stores[i].expr, pack_argument, &packer);
}

/* ---- Inputs and outputs in the caller's forms ---- */

bool tx_take_form(tx_value *port, const tx_form *form)
{
    bool fits = form->type == tx_port_type(port) && form->rank == port->shape.rank;
    if (fits) {
        port->stored = form->stored;
        port->layout = form->layout;
    }
    return fits || !form->type;
}

/* One work-item must own each texel. A map can block any of its axes, but other kernels only their vector
 * axis. */
static bool can_write_image(tx_pool *pool, const tx_node *node, const tx_store *store)
{
    uint32_t packed = store->value->layout.packed_axis;
    if (node->kind != TX_NODE_MAP)
        return !tx_node_is_serial(node) && can_pack(pool, node, store, packed);
    return tx_store_axis(store, packed) >= 0 || tx_is_int(store->value->shape.at[packed], 1);
}

/* Makes the node store a new tensor instead, which a map after it copies. */
static void store_through_copy(tx_graph *graph, size_t position, tx_store *store)
{
    tx_value *output = store->value;
    tx_dims index = tx_dims_vars(graph->pool, &output->shape, 0);
    store->value = tx_graph_add_value(graph, output->type, &output->shape);
    store->value->producer = output->producer;
    tx_insert_map(graph, position + 1, output, tx_graph_load(graph, store->value, &index), output->producer);
}

/* ---- The device's limits on image arguments ---- */

typedef struct {
    tx_graph *graph;
    const tx_value *image, *copy;
} stand_in;

static const tx_expr *load_copy(void *context, const tx_expr *e)
{
    const stand_in *s = context;
    if (e->op != TX_OP_LOAD || e->value.i != s->image->id)
        return e;
    tx_dims index = tx_access_index(e);
    return tx_graph_load_if(s->graph, s->copy, &index, e->args[0]);
}

/* If the node reads too many images, puts a map before it that copies one of them to a buffer. */
static void spare_an_image(tx_graph *graph, const tx_target *target, size_t position)
{
    tx_node *node = graph->nodes.at[position];
    tx_tensors tensors = { 0 };
    tx_tensors_add_node(&tensors, graph, node);
    if (tensors.read_images <= tx_max(target->max_read_images, 1))
        return;
    const tx_value *image = NULL;
    for (uint32_t i = 0; i < tensors.listed; i++)
        if (tensors.at[i]->layout.is_image && tensors.at[i]->producer != node)
            image = tensors.at[i];
    if (!image)
        return;
    tx_value *copy = tx_graph_add_value(graph, image->type, &image->shape);
    copy->stored = image->stored;
    copy->is_pinned = true;
    tx_dims index = tx_dims_vars(graph->pool, &image->shape, 0);
    tx_insert_map(graph, position, copy, tx_graph_load(graph, image, &index), node);
    tx_node_rewrite(graph, node, load_copy, &(stand_in){ graph, image, copy });
}

/* Images that are fixed come first in what the device allows. */
static void lay_out_stores(tx_graph *graph, const tx_pass_options *options, size_t position)
{
    tx_pool *pool = graph->pool;
    tx_node *node = graph->nodes.at[position];
    uint32_t images = 0, most = options->target->max_written_images;
    for (tx_store *store = node->stores; store < node->stores + node->store_count; store++) {
        if (!store->value->layout.is_image || tx_hint(pool, tx_dims_product(pool, &store->value->shape)) == 0)
            continue;
        if (images < tx_max(most, 1) && can_write_image(pool, node, store))
            images++;
        else
            store_through_copy(graph, position, store);
    }
    for (tx_store *store = node->stores; store < node->stores + node->store_count; store++) {
        if (tx_value_is_fixed(store->value) || tx_node_is_serial(node) ||
            tx_hint(pool, tx_dims_product(pool, &store->value->shape)) == 0)
            continue;
        lay_out_store(pool, options, node, store, tx_wants_images(options) && images < most);
        images += store->value->layout.is_image;
    }
}

void tx_choose_layouts(tx_graph *graph, const tx_pass_options *options)
{
    for (size_t i = 0; i < graph->nodes.count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        if (graph->nodes.at[i]->kind == TX_NODE_CUSTOM)
            continue;
        spare_an_image(graph, options->target, i);
        tx_node *node = graph->nodes.at[i];
        order_node(graph, node);
        gather_texels(graph->pool, options, node);
        lay_out_stores(graph, options, i);
        pack_arguments(graph, options->target, node);
    }
}
