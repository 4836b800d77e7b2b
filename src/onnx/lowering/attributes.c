/* What a lowering needs to know on the host: attributes, and inputs such as shapes and axes. */
#include "onnx/lowering/lowering.h"

/* Far more than any list of sizes or axes holds. */
enum { MOST_NUMBERS = 1 << 16 };

/* ---- Attributes ---- */

const tx_onnx_attribute *tx_attribute(const tx_lowering *l, const char *name)
{
    for (size_t i = 0; i < l->node->attributes.count; i++)
        if (strcmp(l->node->attributes.at[i].name, name) == 0)
            return &l->node->attributes.at[i];
    return NULL;
}

tx_status tx_require_attribute(tx_lowering *l, const char *name)
{
    return tx_attribute(l, name) ? TX_OK : tx_refuse_always(l, "attribute %s is missing", name);
}

int64_t tx_attribute_int(tx_lowering *l, const char *name, int64_t absent)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, name);
    if (attribute && attribute->ints.count == 1)
        return attribute->ints.at[0];
    if (attribute)
        tx_rule_out(l, TX_MALFORMED, "attribute %s must be an integer", name);
    return absent;
}

double tx_attribute_float(tx_lowering *l, const char *name, double absent)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, name);
    if (attribute && attribute->floats.count == 1)
        return attribute->floats.at[0];
    if (attribute)
        tx_rule_out(l, TX_MALFORMED, "attribute %s must be a float", name);
    return absent;
}

int tx_attribute_choice(tx_lowering *l, const char *name, const char *const *choices)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, name);
    if (!attribute)
        return 0;
    if (!attribute->text) {
        tx_rule_out(l, TX_MALFORMED, "attribute %s must be a string", name);
        return 0;
    }
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], attribute->text) == 0)
            return i;
    if (attribute->text[0]) /* converters write an empty string for the default */
        tx_rule_out(l, TX_MALFORMED, "%s='%s' is unknown", name, attribute->text);
    return 0;
}

int64_t tx_attribute_count(tx_lowering *l, const char *name, int64_t absent)
{
    if (absent == 0 && tx_require_attribute(l, name) != TX_OK)
        return 1;
    int64_t count = tx_attribute_int(l, name, absent);
    if (count >= 1 && count <= INT32_MAX)
        return count;
    tx_rule_out(l, TX_MALFORMED, "%s=%" PRId64 " must be from 1 to %d", name, count, INT32_MAX);
    return 1;
}

tx_dtype tx_attribute_type(tx_lowering *l, const char *name, tx_dtype absent)
{
    if (absent == TX_UNDEFINED && tx_require_attribute(l, name) != TX_OK)
        return TX_FLOAT32;
    int64_t number = tx_attribute_int(l, name, absent);
    if (tx_onnx_dtype(number) != TX_UNDEFINED)
        return tx_onnx_dtype(number);
    tx_rule_out(l, TX_UNSUPPORTED, "%s=%" PRId64 " is not a supported element type", name, number);
    return TX_FLOAT32;
}

/* ---- Inputs known on the host ---- */

static tx_status host_element(tx_lowering *l, size_t input, size_t position, const tx_expr **out)
{
    *out = tx_graph_element(l->graph, l->in[input], (int64_t)position);
    l->graph->lacks_contents |= !*out && tx_lowering_status(l) == TX_OK;
    return *out ? TX_OK : tx_decline_size(l, "the host cannot compute input '%s'", tx_input_name(l, input));
}

static tx_status allocate_numbers(tx_lowering *l, uint64_t count, tx_numbers *out)
{
    if (count > MOST_NUMBERS)
        return tx_decline_size(l, "a list of %" PRIu64 " numbers is too long", count);
    *out = (tx_numbers){ true, (size_t)count, TX_NEW(l->graph->arena, const tx_expr *, (size_t)count) };
    return out->at ? TX_OK : tx_fail_memory(l->err);
}

static tx_status numbers_from_input(tx_lowering *l, size_t input, tx_dtype type, tx_numbers *out)
{
    TX_TRY(tx_expect_rank(l, input, 0, 1));
    TX_TRY(allocate_numbers(l, (uint64_t)tx_fix(l->pool, tx_dims_product(l->pool, &l->in[input]->shape)).i,
                            out));
    for (size_t i = 0; i < out->count; i++) {
        TX_TRY(host_element(l, input, i, &out->at[i]));
        out->at[i] = tx_cast(l->pool, type, out->at[i]);
    }
    return TX_OK;
}

static tx_status host_numbers(tx_lowering *l, size_t input, const char *name, tx_dtype type, tx_numbers *out)
{
    *out = (tx_numbers){ 0 };
    if (l->in[input])
        return numbers_from_input(l, input, type, out);
    const tx_onnx_attribute *attribute = name ? tx_attribute(l, name) : NULL;
    if (!attribute)
        return TX_OK;
    bool whole = type == TX_INT64;
    if ((whole ? attribute->floats.count : attribute->ints.count) || attribute->text || attribute->tensor)
        return tx_refuse_always(l, "attribute %s must be a list of %s", name, whole ? "integers" : "floats");
    TX_TRY(allocate_numbers(l, whole ? attribute->ints.count : attribute->floats.count, out));
    for (size_t i = 0; i < out->count; i++)
        out->at[i] = whole ? tx_int(l->pool, attribute->ints.at[i])
                           : tx_number(l->pool, type, attribute->floats.at[i]);
    return TX_OK;
}

tx_status tx_host_ints(tx_lowering *l, size_t input, const char *attribute, tx_numbers *out)
{
    return host_numbers(l, input, attribute, TX_INT64, out);
}

tx_status tx_host_floats(tx_lowering *l, size_t input, const char *attribute, tx_numbers *out)
{
    return host_numbers(l, input, attribute, TX_FLOAT32, out);
}

tx_status tx_host_scalar(tx_lowering *l, size_t input, const tx_expr **out)
{
    (void)tx_load_scalar(l, input, NULL); /* checks the shape */
    TX_TRY(tx_lowering_status(l));
    return host_element(l, input, 0, out);
}

tx_status tx_host_size(tx_lowering *l, size_t input, const tx_expr **out)
{
    TX_TRY(tx_host_scalar(l, input, out));
    *out = tx_cast(l->pool, TX_INT64, *out);
    return tx_check_shape(l, &(tx_dims){ 1, { *out } });
}

static tx_status read_shape(tx_lowering *l, size_t input, const char *attribute, tx_dims *out)
{
    tx_numbers sizes;
    TX_TRY(tx_host_ints(l, input, attribute, &sizes));
    TX_TRY(tx_check_rank(l, sizes.count));
    *out = (tx_dims){ 0 };
    for (size_t i = 0; i < sizes.count; i++)
        tx_push_axis(out, sizes.at[i]);
    return TX_OK;
}

tx_status tx_host_shape(tx_lowering *l, size_t input, tx_dims *out)
{
    return read_shape(l, input, NULL, out);
}

tx_status tx_attribute_shape(tx_lowering *l, const char *name, tx_dims *out)
{
    TX_TRY(tx_require_attribute(l, name));
    TX_TRY(read_shape(l, l->input_count, name, out));
    return tx_check_shape(l, out);
}

/* ---- Axes ---- */

tx_status tx_resolve_axis(tx_lowering *l, int64_t axis, uint32_t rank, uint32_t *out)
{
    if (axis < -(int64_t)rank || axis >= rank)
        return tx_refuse(l, "axis %" PRId64 " is out of range for rank %" PRIu32, axis, rank);
    *out = (uint32_t)(axis < 0 ? axis + rank : axis);
    return TX_OK;
}

tx_status tx_attribute_axis(tx_lowering *l, int64_t absent, uint32_t *out)
{
    return tx_resolve_axis(l, tx_attribute_int(l, "axis", absent), l->in[0]->shape.rank, out);
}

tx_status tx_axes_from(tx_lowering *l, const tx_numbers *numbers, uint32_t rank, tx_axis_list *out)
{
    *out = (tx_axis_list){ .given = numbers->given };
    for (size_t i = 0; i < numbers->count; i++) {
        uint32_t axis;
        TX_TRY(tx_resolve_axis(l, tx_fix(l->pool, numbers->at[i]).i, rank, &axis));
        if (out->mask >> axis & 1U)
            return tx_refuse(l, "axis %" PRIu32 " is listed twice", axis);
        out->mask |= 1U << axis;
        out->at[out->count++] = axis;
    }
    return TX_OK;
}

tx_status tx_host_axes(tx_lowering *l, size_t input, uint32_t rank, tx_axis_list *out)
{
    tx_numbers numbers;
    TX_TRY(tx_host_ints(l, input, "axes", &numbers));
    return tx_axes_from(l, &numbers, rank, out);
}
