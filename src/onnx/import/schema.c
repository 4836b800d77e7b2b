/* Looks attributes up in the table of those that each version of an operator defines. */
#include "onnx/import/schema.h"

#include "onnx/import/custom.h"
#include "onnx/import/schema_table.h"

#include <inttypes.h>
#include <string.h>

#define AS_ROW(op_type, since, names) { op_type, since, names },
static const struct {
    const char *op_type;
    int since;
    const char *names;
} schemas[] = { TX_SCHEMAS(AS_ROW) };

/* As the table lists them; NULL if the operator takes any. */
static const char *defined_names(const tx_onnx_node *node)
{
    const char *op_type = node->info.op_type, *names = "";
    bool is_first = true;
    for (size_t i = 0; i < TX_COUNT(schemas); i++) {
        if (schemas[i].op_type[0] != op_type[0] || strcmp(schemas[i].op_type, op_type) != 0)
            continue;
        if (is_first || schemas[i].since <= node->opset)
            names = schemas[i].names;
        is_first = false;
    }
    return names;
}

static bool is_among(const char *name, const char *names)
{
    while (*names) {
        size_t length = strcspn(names, ",");
        if (strncmp(name, names, length) == 0 && name[length] == '\0')
            return true;
        names += length + strspn(names + length, ", ");
    }
    return false;
}

static tx_status check_node(const tx_onnx_node *node, tx_error *err)
{
    const char *names = defined_names(node);
    for (size_t i = 0; names && i < node->attributes.count; i++) {
        const char *name = node->attributes.at[i].name;
        if (strncmp(name, "__", 2) != 0 && !is_among(name, names))
            return tx_fail(err, TX_MALFORMED,
                           "attribute '%.100s' is unknown; in opset %" PRId64 " the operator has %s", name,
                           node->opset, names[0] ? names : "none");
    }
    return TX_OK;
}

tx_status tx_node_check_attributes(const tx_onnx_node *node, tx_error *err)
{
    if (node->attributes.count && !tx_node_is_custom(node) && check_node(node, err) != TX_OK)
        return tx_fail_within(err, TX_MALFORMED, "node '%s' (%s)", node->label, node->info.op_type);
    return TX_OK;
}

tx_status tx_model_check_attributes(const tx_model *model, tx_error *err)
{
    for (size_t i = 0; i < model->nodes.count; i++)
        TX_TRY(tx_node_check_attributes(model->nodes.at[i], err));
    return TX_OK;
}
