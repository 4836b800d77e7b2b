/* A nest as one phase of a region's kernel, in which a group computes a tile of the node. */
#include "base/integer.h"
#include "compiler/kernels/nest/internal.h"

/* Where the group's tile starts along an axis, plus where the work-item does within it. A block beyond a
 * short last tile repeats the last one, and is not active. */
static const tx_expr *start_along(tx_nest *n, uint32_t axis, const tx_expr *origin, uint32_t size,
                                  const tx_expr *within)
{
    tx_pool *pool = n->pool;
    const tx_expr *extent = n->node->axes.at[axis];
    int64_t block = n->schedule->block[axis];
    if (extent->multiple % size != 0) {
        const tx_expr *own = tx_floor_div(pool, within, tx_int(pool, block));
        const tx_expr *last = tx_floor_div(
            pool, tx_sub(pool, extent, tx_mad(pool, origin, 1, tx_int(pool, 1))), tx_int(pool, block));
        n->active = tx_and(pool, n->active, tx_binary(pool, TX_OP_LESS_EQUAL, own, last));
        own = tx_code_let_index(n->code, tx_arena_format(n->code->arena, "block%u", axis),
                                tx_int(pool, size / block), tx_binary(pool, TX_OP_MIN, own, last));
        within = tx_mul(pool, own, tx_int(pool, block));
    }
    return tx_add(pool, origin, within);
}

/* Without a team, nothing keeps an idle work-item from leaving. By Mesa's compilers, a product spills least
 * in a loop that counts its passes, and a window in one that cannot be unrolled. Two blocks are left open. */
static const tx_expr *open_own_items(tx_nest *n)
{
    tx_code *code = n->code;
    tx_pool *pool = n->pool;
    const tx_expr *items = n->dispatch.items, *item;
    n->active = tx_bool(pool, true);
    n->member = tx_int(pool, 0);
    if (n->node->kind == TX_NODE_CONTRACT && n->node->operands[1]->slots & ~n->node->operands[0]->slots)
        item = tx_mad(pool,
                      tx_code_for(code, "pass", tx_int(pool, 0), tx_blocks(pool, items, code->group_size), 1),
                      code->group_size, n->local_id);
    else
        item = tx_code_for(code, "next", n->local_id, items, code->group_size);
    tx_code_if(code, tx_less(pool, item, items));
    return tx_code_let_index(code, "item", items, item);
}

static const tx_expr *open_items(tx_nest *n)
{
    tx_code *code = n->code;
    const tx_dispatch *dispatch = &n->dispatch;
    n->local_id =
        tx_code_input(code, tx_code_variable(code, "id", tx_int(n->pool, code->group_size)), "LOCAL_ID");
    if (dispatch->team == 1)
        return open_own_items(n);
    const tx_expr *pass = tx_code_for(code, "pass", tx_int(n->pool, 0), dispatch->tiles, 1);
    if (pass->op == TX_OP_VAR) /* so that a meeting waits for the readers of the one before */
        code->scratch_bytes = (uint32_t)tx_max(code->scratch_bytes, 1);
    const tx_work work = tx_dispatch_work(n->pool, dispatch, pass, n->local_id);
    n->active = work.active;
    n->member = tx_code_let_index(code, "member", tx_int(n->pool, dispatch->team), work.member);
    return tx_code_let_index(code, "item", dispatch->items, work.item);
}

void tx_generate_nest_phase(tx_code *code, const tx_node *node, const tx_nest_schedule *schedule,
                            const tx_dimensions *tiling, const uint8_t *axes)
{
    tx_pool *pool = code->pool;
    tx_nest n = tx_nest_create(code, node, schedule);
    tx_code_function(code, "void", tx_arena_format(code->arena, "tile%.0u", code->phases++),
                     "int tile, local uchar *scratch");
    const tx_dims origins = tx_dimensions_start(pool, tiling, tx_code_variable(code, "tile", code->tiles));
    tx_dimensions within = tx_nest_dimensions(&n, &n.outer);
    for (uint32_t i = 0; i < n.outer.count; i++)
        for (uint32_t cut = 0; cut < tiling->count; cut++)
            if (axes[cut] == n.outer.at[i])
                within.at[i].extent = tx_int(pool, tiling->at[cut].block);
    tx_target target = *code->target;
    target.uneven_groups = false;
    const tx_dispatch_request request = { .team = schedule->team,
                                          .is_adjacent = schedule->along_inner,
                                          .group_size = code->group_size };
    n.dispatch = tx_dispatch_create(pool, &target, &within, &request);
    tx_dims start = tx_dimensions_start(pool, &within, open_items(&n));
    for (uint32_t i = 0; i < n.outer.count; i++)
        for (uint32_t cut = 0; cut < tiling->count; cut++)
            if (axes[cut] == n.outer.at[i])
                start.at[i] = start_along(&n, axes[cut], origins.at[cut], tiling->at[cut].block, start.at[i]);
    tx_nest_place_at(&n, &n.outer, &start);
    tx_nest_compute(&n);
    if (schedule->team == 1)
        tx_code_end(code);
    tx_code_end(code);
}
