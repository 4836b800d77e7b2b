/* Ranges of work-items, as drivers take them. */
#include "hardware/grid.h"

#include "base/integer.h"

tx_grid tx_dispatch_grid(size_t work_items, size_t group_size)
{
    if (work_items <= (uint64_t)TX_LONGEST_ROW)
        return (tx_grid){ 1, { work_items, 1 }, { group_size, 1 } };
    int64_t groups = tx_ceil_div((int64_t)work_items, (int64_t)group_size);
    int64_t rows = tx_ceil_div(groups, TX_LONGEST_ROW / (int64_t)group_size);
    return (
        tx_grid){ 2, { (size_t)tx_ceil_div(groups, rows) * group_size, (size_t)rows }, { group_size, 1 } };
}

uint32_t tx_grid_longest_side(const tx_grid *grid)
{
    uint32_t longest = 0;
    for (uint32_t side = 1; side < grid->rank; side++)
        if (grid->global[side] / grid->local[side] > grid->global[longest] / grid->local[longest])
            longest = side;
    return longest;
}
