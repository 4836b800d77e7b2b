/* What the planners of the general kernels share. */
#include "compiler/general/table.h"

#include "base/integer.h"

tx_general_shape tx_general_shape_of(const tx_target *target)
{
    uint32_t group = (uint32_t)tx_min(target->is_cpu ? 16 : 128, tx_floor_pow2(target->max_group_size));
    uint32_t side = target->max_group_size >= 256 ? 16 : target->max_group_size >= 64 ? 8 : 0;
    bool has_room = target->local_bytes >= 16 * TX_KIB;
    side = target->architecture->habits.local_tiles && has_room && !target->is_cpu ? side : 0;
    const tx_mma *mma = side == 16 ? tx_find_mma(target, TX_FLOAT32, TX_FLOAT32, TX_FLOAT32) : NULL;
    return (tx_general_shape){ .lanes = target->is_cpu ? 16 : 4,
                               .group_size = group,
                               .has_teams = !target->is_cpu && has_room,
                               .side = side,
                               .mma = mma,
                               .matrix_items = mma ? 128 : side * side,
                               .matrix_step = mma ? 32 : side };
}

void tx_table_add(tx_graph *graph, tx_general_launch *launch, const tx_expr *word)
{
    (void)TX_APPEND(graph->arena, &launch->words, word);
}

void tx_table_add_int(tx_graph *graph, tx_general_launch *launch, int64_t word)
{
    tx_table_add(graph, launch, tx_int(graph->pool, word));
}

const tx_expr *tx_address_of(tx_pool *pool, const tx_value *value, const tx_dims *index)
{
    return tx_layout_address(pool, &value->layout, &value->shape, index).at[0];
}

bool tx_is_countable(tx_pool *pool, const tx_expr *count)
{
    enum { MOST = INT32_MAX - (1 << 16) }; /* a range is rounded up to whole groups */
    return tx_holds(pool, tx_less(pool, count, tx_int(pool, MOST)));
}
