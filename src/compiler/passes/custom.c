/* Chooses each custom node's kernel, and puts maps around it that convert to and from its storage. Later
 * passes fuse those maps into the neighbours, so that they seldom cost a launch. */
#include "ir/graph/custom.h"
#include "base/dtype.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"

static bool takes_layout(const tx_shape *shape)
{
    return shape->type == TX_FLOAT32 && shape->rank == 4;
}

/* A value with no producer yet, stored as the kernel wants it. */
static tx_value describe(const tx_custom_operator *op, const tx_shape *shape, const tx_dims *dims)
{
    static const uint8_t channels_last[] = { 0, 2, 3, 1 }, by_channel[] = { 0, 2, 1, 3 };
    bool is_half = op->precision == TX_PRECISION_F16 && shape->type == TX_FLOAT32;
    tx_value value = { .type = is_half ? TX_FLOAT16 : shape->type,
                       .shape = *dims,
                       .layout = tx_layout_plain() };
    if (op->layout == TX_CUSTOM_ROW_MAJOR || !takes_layout(shape))
        return value;
    for (uint32_t place = 0; place < shape->rank; place++)
        value.layout.order[place] = (op->layout == TX_CUSTOM_IMAGE ? by_channel : channels_last)[place];
    if (op->layout == TX_CUSTOM_IMAGE) {
        value.layout.is_image = true;
        value.layout.packed_axis = 1;
        value.layout.lanes = TX_TEXEL_LANES;
        value.layout.split = 2;
    }
    return value;
}

/* Higher is better, and 0 cannot run. Precision matters most, since it changes the results. */
static int suitability(tx_pool *pool, const tx_custom *custom, const tx_custom_operator *op,
                       const tx_pass_options *options)
{
    const tx_target *target = options->target;
    if (op->group_size > target->max_group_size || op->scratch_bytes > target->local_bytes)
        return 0;
    for (size_t i = 0; i < custom->count; i++) {
        tx_value value = describe(op, &custom->shapes[i], &custom->tensors[i]->shape);
        if (value.layout.is_image &&
            !(target->images && tx_layout_fits(pool, target, &value.shape, value.type, &value.layout)))
            return 0;
    }
    return 1 + 2 * (op->precision == options->precision) +
           ((op->layout == TX_CUSTOM_IMAGE) == tx_wants_images(options));
}

static tx_value *add_pinned(tx_graph *graph, const tx_value *like)
{
    tx_value *value = tx_graph_add_value(graph, like->type, &like->shape);
    value->layout = like->layout;
    value->is_pinned = true;
    return value;
}

/* Weights are converted once, on the host. A table is row-major, so its axes take the layout's order. */
static tx_value *add_table(tx_graph *graph, const tx_value *weights, const tx_value *like)
{
    tx_dims shape = like->shape, index = like->shape;
    for (uint32_t place = 0; place < shape.rank; place++) {
        uint32_t axis = like->layout.order[place];
        shape.at[place] = like->shape.at[axis];
        index.at[axis] = tx_var(graph->pool, place, shape.at[place]);
    }
    return tx_graph_table(graph, like->type, &shape, tx_graph_load(graph, weights, &index));
}

static tx_dims origin_of(tx_pool *pool, const tx_value *value)
{
    tx_dims index = value->shape;
    for (uint32_t axis = 0; axis < index.rank; axis++)
        index.at[axis] = tx_int(pool, 0);
    return index;
}

/* `position` is the node's, and moves with it. */
static void convert_input(tx_graph *graph, size_t *position, tx_value **input, const tx_value *like)
{
    tx_pool *pool = graph->pool;
    tx_node *node = graph->nodes.at[*position];
    tx_dims index = tx_dims_vars(pool, &like->shape, 0), origin = origin_of(pool, like);
    const tx_expr *body = tx_graph_load(graph, *input, &index);
    if ((*input)->kind == TX_VALUE_CONSTANT && !like->layout.is_image) {
        *input = add_table(graph, *input, like);
    } else {
        *input = add_pinned(graph, like);
        tx_insert_map(graph, (*position)++, *input, body, node);
    }
    const tx_expr *named =
        tx_access(pool, TX_OP_LOAD, body->type, 1, (*input)->id, tx_bool(pool, true), &origin);
    node->operands[0] = tx_binary(pool, TX_OP_OR, node->operands[0], tx_cast(pool, TX_BOOL, named));
}

static void convert_output(tx_graph *graph, size_t position, tx_value **output, const tx_value *like)
{
    tx_node *node = graph->nodes.at[position];
    tx_value *pinned = add_pinned(graph, like);
    pinned->producer = node;
    node->stores[node->store_count++] =
        (tx_store){ pinned, origin_of(graph->pool, like),
                    tx_number(graph->pool, tx_dtype_computed(like->type), 0) };
    tx_dims index = tx_dims_vars(graph->pool, &like->shape, 0);
    tx_insert_map(graph, position + 1, *output, tx_graph_load(graph, pinned, &index), node);
    *output = pinned;
}

/* Where no kernel suits, the first stands in, and the node then gets no candidate. */
static void place(tx_graph *graph, size_t *position, const tx_pass_options *options)
{
    tx_node *node = graph->nodes.at[*position];
    tx_custom *custom = node->custom;
    const tx_custom_kernel *kernel = &custom->kernels.at[0];
    int best = 0;
    for (size_t i = 0; i < custom->kernels.count; i++) {
        int score = suitability(graph->pool, custom, custom->kernels.at[i].op, options);
        if (score > best) {
            best = score;
            custom->chosen = kernel = &custom->kernels.at[i];
        }
    }
    node->axes = (tx_dims){ 1, { tx_int(graph->pool, kernel->work_items) } };
    node->result = tx_register(graph->pool, TX_RESULT_REGISTER, TX_BOOL);
    node->operands[0] = tx_bool(graph->pool, false);
    for (size_t i = 0; i < custom->count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        tx_value like = describe(kernel->op, &custom->shapes[i], &custom->tensors[i]->shape);
        if (i < custom->input_count)
            convert_input(graph, position, &custom->tensors[i], &like);
        else
            convert_output(graph, *position, &custom->tensors[i], &like);
    }
}

void tx_place_custom(tx_graph *graph, const tx_pass_options *options)
{
    for (size_t position = 0; position < graph->nodes.count; position++)
        if (graph->nodes.at[position]->kind == TX_NODE_CUSTOM)
            place(graph, &position, options);
}
