/* What the generators of serial kernels share. */
#include "compiler/kernels/serial/accessors.h"

#include "base/integer.h"

enum { PLAIN_GROUP = 32, LARGEST_GROUP = 512 };

tx_register_tile tx_start_accessor(tx_code *code, const tx_node *node, const char *returns, const char *name,
                                   const char *const *names, const char *more)
{
    const char *signature = "";
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (names[axis])
            signature =
                tx_arena_format(code->arena, "%s%sint %s", signature, *signature ? ", " : "", names[axis]);
    tx_code_function(code, returns, name, tx_arena_format(code->arena, "%s%s", signature, more));
    tx_register_tile register_tile = tx_register_tile_create(code, node);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (names[axis])
            tx_register_tile_place(&register_tile, axis,
                                   tx_code_variable(code, names[axis], node->axes.at[axis]), 1);
    return register_tile;
}

void tx_add_serial_groups(tx_candidates *candidates, int64_t width,
                          void (*generate)(tx_code *, const tx_node *, const void *))
{
    uint32_t group = (uint32_t)tx_min(tx_max(tx_ceil_pow2(width), PLAIN_GROUP), LARGEST_GROUP);
    for (; group >= PLAIN_GROUP; group /= 2) {
        uint32_t size = (uint32_t)tx_min(group, candidates->target->max_group_size);
        const char *name = tx_arena_format(candidates->arena, "serial %u", size);
        tx_add_candidate(candidates, (tx_candidate){ name, 0, generate, &size, NULL }, sizeof size);
    }
}
