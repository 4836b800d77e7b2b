/* Ranges of work-items, as drivers take them. */
#ifndef TX_HARDWARE_GRID_H
#define TX_HARDWARE_GRID_H

#include <stddef.h>
#include <stdint.h>

enum { TX_SIDES = 3 };

/* Many drivers count the work-items along one dimension of a range in 32 bits. */
#define TX_LONGEST_ROW ((int64_t)1 << 31)

typedef struct {
    uint32_t rank;
    size_t global[TX_SIDES], local[TX_SIDES];
} tx_grid;

/* The range for so many work-items. More than TX_LONGEST_ROW are cut into equal rows of whole groups. Tiles
 * are then numbered along the rows, and the last few groups may have none. */
tx_grid tx_dispatch_grid(size_t work_items, size_t group_size);

/* The side with the most groups. */
uint32_t tx_grid_longest_side(const tx_grid *grid);

#endif
