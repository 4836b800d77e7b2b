/* A region is a few consecutive nodes in one launch. A group takes a tile of the last node, and first
 * computes what that needs of each earlier one, into local memory. */
#ifndef TX_COMPILER_KERNELS_REGION_REGION_H
#define TX_COMPILER_KERNELS_REGION_REGION_H

#include "compiler/kernels/axes.h"
#include "compiler/kernels/nest/nest.h"

enum { TX_MOST_MEMBERS = 4, TX_NO_AXIS = TX_MAX_AXES };

typedef struct {
    const tx_node *node;
    uint8_t
        axes[TX_MAX_AXES]; /* its own for each of the region's; TX_NO_AXIS where every tile needs it all */
    uint32_t local_stores, kept_stores; /* a bit for each that a later member reads, and that others need */
    tx_nest_schedule blocks[TX_NEST_SHAPES];
    size_t block_count;
} tx_member;

typedef struct tx_region {
    tx_member members[TX_MOST_MEMBERS];
    uint32_t count;
    tx_axes axes;      /* the outer ones of the last member */
    uint32_t cuttable; /* a bit for each place among those */
} tx_region;

typedef struct {
    uint32_t sizes[TX_MAX_AXES]; /* of a tile, by the region's axes; 0 for a whole axis */
    uint32_t group_size;
    tx_nest_schedule phases[TX_MOST_MEMBERS];
} tx_region_schedule;

/* Completes a region that has its members' nodes, blocks and kept stores. False if they do not make one. */
bool tx_link_region(tx_graph *graph, tx_region *region);

/* The tile of a member's store that a group holds. It is no tensor of the graph yet. */
tx_value tx_region_tile(tx_pool *pool, const tx_region *region, const uint32_t *sizes, uint32_t member,
                        uint32_t store);

/* The time of the best schedule, without the launch; infinite if none fits. */
double tx_region_seconds(const tx_candidates *candidates, const tx_region *region);

void tx_add_region_candidates(tx_candidates *candidates);
void tx_generate_region(tx_code *code, const tx_node *node, const void *schedule);

#endif
