/* Kernels built wholly in the IR: maps, reductions, norms, depthwise convolutions, matrix-vector products,
 * and products without local memory. Each work-item holds a block of the loop nest in registers. */
#ifndef TX_COMPILER_KERNELS_NEST_NEST_H
#define TX_COMPILER_KERNELS_NEST_NEST_H

#include "compiler/kernels/candidates.h"

typedef struct {
    uint32_t block[TX_MAX_AXES]; /* points of each axis that a work-item takes at once */
    uint32_t team;               /* work-items that share the inner axes */
    uint32_t group_size;         /* 0 leaves it to the dispatcher */
    bool along_inner;            /* the vector axis is an inner one */
    bool has_half_sums;          /* see half_products.h */
    bool is_boxed;               /* asks the dispatcher for a range of up to three dimensions */
} tx_nest_schedule;

/* Ends with the plain kernel. */
void tx_add_nest_candidates(tx_candidates *candidates);

/* The blocks that suit the node and its registers, each with no team. */
enum { TX_NEST_SHAPES = 8 };
size_t tx_list_nest_blocks(tx_candidates *candidates, tx_nest_schedule out[TX_NEST_SHAPES]);

/* The family, the blocks and the team, for the name of a candidate. */
const char *tx_nest_name(tx_arena *arena, const char *family, const tx_node *node,
                         const tx_nest_schedule *schedule);

/* How many trips over the inner axes, of this many points each, are unrolled together. */
int64_t tx_nest_unrolled_trips(const tx_target *target, uint32_t team, int64_t points);

tx_demand tx_nest_stage_demand(const tx_candidates *candidates, const tx_nest_schedule *schedule);

/* The second operand of a contraction, packed for this schedule if it is constant. */
const tx_expr *tx_nest_weights(tx_code *code, const tx_node *node, const tx_nest_schedule *schedule);

/* What the node does, for the name of its kernel. */
const char *tx_nest_label(const tx_node *node);

/* Adds the next phase to a kernel whose groups and tiles are set. Each dimension of `tiling` is cut into
 * tiles of its block. `axes` has the node's axis for each, or a number that is none of them. */
void tx_generate_nest_phase(tx_code *code, const tx_node *node, const tx_nest_schedule *schedule,
                            const tx_dimensions *tiling, const uint8_t *axes);

/* Adds what a group does in such a phase, apart from reading memory. `extents` are those of its tile. False
 * if it would spill. */
bool tx_count_nest_phase(const tx_candidates *candidates, const tx_nest_schedule *schedule,
                         const int64_t *extents, tx_demand *demand);

void tx_generate_nest(tx_code *code, const tx_node *node, const void *schedule);

#endif
