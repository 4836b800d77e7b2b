/* Spreads named loop dimensions over numbered tiles of work-items.
 *
 * An item is one block of every dimension. A team of work-items may share an item, to reduce it together. */
#ifndef TX_DISPATCH_DISPATCH_H
#define TX_DISPATCH_DISPATCH_H

#include "expr/expr.h"
#include "target/target.h"

typedef struct {
    const tx_expr *extent;
    uint32_t block; /* at least 1 */
} tx_dimension;

typedef struct {
    tx_dimension at[TX_MAX_AXES]; /* slowest in memory first */
    uint32_t count;
} tx_dimensions;

typedef struct {
    uint32_t group_size;
    uint32_t team;        /* a power of two that divides the group size */
    uint32_t team_stride; /* between the local ids of a team's members */
    const tx_expr *items, *tiles;
    bool is_uneven; /* the range has exactly `items` work-items, and is not rounded up to whole groups */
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
} tx_dispatch_request;

tx_dispatch tx_dispatch_create(tx_pool *pool, const tx_target *target, const tx_dimensions *dimensions,
                               const tx_dispatch_request *request);

tx_work tx_dispatch_work(tx_pool *pool, const tx_dispatch *dispatch, const tx_expr *tile,
                         const tx_expr *local_id);

/* Many drivers count the work-items along one dimension of a range in 32 bits. */
#define TX_LONGEST_ROW ((int64_t)1 << 31)

typedef struct {
    uint32_t rank;
    size_t global[2], local[2];
} tx_grid;

/* The range for so many work-items. More than TX_LONGEST_ROW are cut into equal rows of whole groups. Tiles
 * are then numbered along the rows, and the last few groups may have none. */
tx_grid tx_dispatch_grid(size_t work_items, size_t group_size);

#endif
