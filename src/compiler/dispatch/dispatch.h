/* Spreads loop dimensions over a range: numbered tiles of work-items, or a box of up to three dimensions.
 *
 * An item is one block of every dimension. A team of work-items may share an item, to reduce it together. */
#ifndef TX_COMPILER_DISPATCH_DISPATCH_H
#define TX_COMPILER_DISPATCH_DISPATCH_H

#include "hardware/grid.h"
#include "hardware/target.h"
#include "ir/expr/expr.h"

typedef struct {
    const tx_expr *extent;
    uint32_t block; /* at least 1 */
} tx_dimension;

typedef struct {
    tx_dimension at[TX_MAX_AXES]; /* slowest in memory first */
    uint32_t count;
} tx_dimensions;

/* A range whose first side is the fastest dimension, its second the next, and its third all the others. A
 * work-item then finds its place with few divisions or none, and a group covers a register tile of a picture.
 */
typedef struct {
    uint32_t rank;            /* 2 or 3; 0 for no box */
    uint32_t first[TX_SIDES]; /* the slowest dimension of each side */
    uint32_t local[TX_SIDES];
    const tx_expr *items[TX_SIDES];
    const tx_expr *global[TX_SIDES]; /* `items`, in whole groups unless the last may be smaller */
} tx_box;

typedef struct {
    uint32_t group_size;
    uint32_t team;        /* a power of two that divides the group size */
    uint32_t team_stride; /* between the local ids of a team's members */
    const tx_expr *items, *tiles, *work_items;
    bool is_uneven; /* the tiles have exactly `items` work-items, so the last group may be smaller */
    tx_box box;     /* if it has a rank, it takes the place of numbered tiles */
} tx_dispatch;

/* What one work-item does. One past the last item repeats it, so that it can reach barriers, and is not
 * active. */
typedef struct {
    const tx_expr *item, *member, *active;
} tx_work;

const tx_expr *tx_dimensions_items(tx_pool *pool, const tx_dimensions *dimensions);

/* Where an item starts along each dimension. */
tx_dims tx_dimensions_start(tx_pool *pool, const tx_dimensions *dimensions, const tx_expr *item);

typedef struct {
    uint32_t team;    /* at most the target's group size */
    bool is_adjacent; /* members are neighbours, which suits a reduction along memory; otherwise items are */
    bool is_half;     /* the tensors are halves, so a work-item needs fewer registers */
    uint32_t group_size; /* a multiple of `team`; 0 leaves it to the vendor's rule */
    bool wants_box;      /* granted if there are no teams, and it leaves few work-items idle */
} tx_dispatch_request;

tx_dispatch tx_dispatch_create(tx_pool *pool, const tx_target *target, const tx_dimensions *dimensions,
                               const tx_dispatch_request *request);

tx_work tx_dispatch_work(tx_pool *pool, const tx_dispatch *dispatch, const tx_expr *tile,
                         const tx_expr *local_id);

/* What a work-item does along one side of a box, by its global id there. */
tx_work tx_box_work(tx_pool *pool, const tx_box *box, uint32_t side, const tx_expr *id);

/* Where a work-item starts along each dimension, by its item on each side. */
tx_dims tx_box_start(tx_pool *pool, const tx_box *box, const tx_dimensions *dimensions,
                     const tx_expr *const items[TX_SIDES]);

#endif
