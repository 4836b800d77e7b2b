/* Evaluates a module's weights on the host, in the order and the type that their kernels read. */
#include "base/dtype.h"
#include "compiler/plan/plan.h"

#include <stdlib.h>
#include <string.h>

/* In place, from the front. */
static void narrow_to_half(uint8_t *data, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, data + i * sizeof value, sizeof value);
        uint16_t half = tx_half_from_float(value);
        memcpy(data + i * sizeof half, &half, sizeof half);
    }
}

static bool has_infinity(const uint16_t *halves, size_t count)
{
    uint16_t found = 0;
    for (size_t i = 0; i < count; i++)
        found |= (halves[i] & 0x7fffU) == 0x7c00U;
    return found;
}

static bool make_room(tx_packer *packer, size_t bytes)
{
    if (!packer->staging || packer->capacity < bytes) {
        tx_packer_release(packer);
        packer->staging = malloc(bytes + 1);
        packer->capacity = bytes;
    }
    return packer->staging != NULL;
}

static tx_status pack(void *context, const tx_module *module, uint32_t buffer, tx_bytes *out, tx_error *err)
{
    (void)module; /* its buffers have the numbers of the plan's blocks */
    tx_packer *packer = context;
    tx_plan *plan = packer->plan;
    const tx_value *value = plan->blocks.at[buffer].value;
    size_t count = 1;
    for (uint32_t axis = 0; axis < value->shape.rank; axis++)
        count *= (size_t)tx_hint(plan->graph->pool, value->shape.at[axis]);
    size_t encoded = value->recoding ? (size_t)value->recoding->bytes : 0;
    if (!make_room(packer, encoded + count * tx_dtype_size(value->type)))
        return tx_fail_memory(err);
    void *table = (uint8_t *)packer->staging + encoded;
    TX_TRY(tx_graph_evaluate(plan->graph, value, table, err));
    if (value->recoding) {
        *out = (tx_bytes){ packer->staging, encoded };
        return value->recoding->apply(value->recoding, table, packer->staging) ? TX_OK : tx_fail_memory(err);
    }
    if (value->type == TX_FLOAT32 && value->stored == TX_FLOAT16)
        narrow_to_half(packer->staging, count);
    else if (value->type != value->stored)
        return tx_fail(err, TX_UNSUPPORTED, "a %s constant cannot be stored as %s",
                       tx_dtype_name(value->type), tx_dtype_name(value->stored));
    if (plan->precision == TX_PRECISION_F16 && value->stored == TX_FLOAT16 &&
        has_infinity(packer->staging, count)) {
        packer->has_overflowed = true;
        return tx_fail(err, TX_UNSUPPORTED, "a weight is too large for half precision");
    }
    *out = (tx_bytes){ packer->staging, count * tx_dtype_size(value->stored) };
    return TX_OK;
}

tx_weight_source tx_packer_source(tx_packer *packer)
{
    return (tx_weight_source){ pack, packer };
}

void tx_packer_release(tx_packer *packer)
{
    free(packer->staging);
    packer->staging = NULL;
}
