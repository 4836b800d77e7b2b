/* The dispatcher and the layouts, against plain counting. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/integer.h"
#include "compiler/dispatch/dispatch.h"
#include "ir/layout/layout.h"

static const tx_dispatch_request alone = { .team = 1 };
static const char *const profiles[] = { "adreno", "mali", "intel", "amd", "nvidia", "minimal" };
static int uneven_ranges;

static int64_t draw(uint64_t *state, int64_t lo, int64_t hi)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return lo + (int64_t)(*state >> 33) % (hi - lo + 1);
}

/* The row-major number of the block at `start`, which is in range even for a work-item that is not active. */
static int64_t block_number(const tx_dimensions *dimensions, const tx_dims *start, const int64_t *counts,
                            const int64_t *symbols)
{
    int64_t position = 0;
    assert_int_equal(start->rank, dimensions->count);
    for (uint32_t i = 0; i < dimensions->count; i++) {
        int64_t first = tx_evaluate(start->at[i], symbols).i;
        assert_int_equal(first % dimensions->at[i].block, 0);
        assert_in_range(first, 0, tx_evaluate(dimensions->at[i].extent, symbols).i - 1);
        position = position * counts[i] + first / dimensions->at[i].block;
    }
    return position;
}

/* Symbols 0 and 1 stand for the tile and the local id, so that tx_evaluate can play each work-item. */
static void check_coverage(uint64_t *seed, const tx_target *target)
{
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    const tx_expr *tile = tx_symbol(pool, 0, 0, 1 << 20), *id = tx_symbol(pool, 0, 0, 1023);
    int64_t symbols[TX_MAX_SYMBOLS] = { 0 }, counts[4], items = 1;
    tx_dimensions dimensions = { .count = (uint32_t)draw(seed, 0, 4) };
    for (uint32_t i = 0; i < dimensions.count; i++) {
        int64_t extent = symbols[2 + i] = draw(seed, 2, 9), block = draw(seed, 1, 4);
        const tx_expr *symbol = tx_symbol(pool, extent, 2, 64);
        dimensions.at[i] =
            (tx_dimension){ draw(seed, 0, 1) ? symbol : tx_int(pool, extent), (uint32_t)block };
        items *= counts[i] = tx_ceil_div(extent, block);
    }
    uint32_t team = 1U << draw(seed, 0, 6);
    tx_dispatch_request request = { .team = team };
    request.is_adjacent = draw(seed, 0, 1);
    request.is_half = draw(seed, 0, 1);
    request.group_size = draw(seed, 0, 3) == 0 ? 64 : 0;
    tx_dispatch dispatch = tx_dispatch_create(pool, target, &dimensions, &request);
    uneven_ranges += dispatch.is_uneven;
    assert_in_range(dispatch.group_size, team, target->max_group_size);
    tx_work work =
        tx_dispatch_work(pool, &dispatch, tile, tx_mod(pool, id, tx_int(pool, dispatch.group_size)));
    tx_dims start = tx_dimensions_start(pool, &dimensions, work.item);
    assert_int_equal(tx_pool_status(pool, NULL), TX_OK);

    int *visits = test_calloc((size_t)items * team, sizeof *visits);
    for (symbols[0] = 0; symbols[0] < tx_evaluate(dispatch.tiles, symbols).i; symbols[0]++)
        for (symbols[1] = 0; symbols[1] < dispatch.group_size; symbols[1]++) {
            if (dispatch.is_uneven && symbols[0] * dispatch.group_size + symbols[1] == items)
                break;
            int64_t position = block_number(&dimensions, &start, counts, symbols);
            visits[position * team + tx_evaluate(work.member, symbols).i] +=
                (int)tx_evaluate(work.active, symbols).i;
        }
    for (int64_t i = 0; i < items * team; i++)
        assert_int_equal(visits[i], 1);
    test_free(visits);
    tx_arena_release(&arena);
}

static tx_grid grid_of(const tx_box *box, const int64_t *symbols)
{
    tx_grid grid = { .rank = box->rank };
    for (uint32_t side = 0; side < box->rank; side++) {
        grid.global[side] = (size_t)tx_evaluate(box->global[side], symbols).i;
        grid.local[side] = box->local[side];
    }
    return grid;
}

/* Plays each work-item of a box, whose global ids are symbols 0 to 2. Returns the box's rank. */
static uint32_t check_box(uint64_t *seed, const tx_target *target, int *uneven_sides, int *guarded_sides)
{
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    const tx_expr *items[TX_SIDES], *active = tx_bool(pool, true);
    for (uint32_t side = 0; side < TX_SIDES; side++)
        items[side] = tx_symbol(pool, 0, 0, 1 << 20);
    int64_t symbols[TX_MAX_SYMBOLS] = { 0 }, counts[TX_MAX_AXES], total = 1;
    tx_dimensions dimensions = { .count = (uint32_t)draw(seed, 1, 6) };
    for (uint32_t i = 0; i < dimensions.count; i++) {
        int64_t extent = draw(seed, 2, 90 / (dimensions.count * dimensions.count) + 3),
                block = draw(seed, 1, 4);
        const tx_expr *symbol = tx_symbol(pool, extent, 2, 128);
        bool varies = draw(seed, 0, 3) == 0; /* the range must then serve a size that it was not made for */
        extent = symbols[TX_SIDES + i] = extent + varies * draw(seed, 0, 3);
        dimensions.at[i] = (tx_dimension){ varies ? symbol : tx_int(pool, extent), (uint32_t)block };
        total *= counts[i] = tx_ceil_div(extent, block);
    }
    const tx_dispatch_request request = { .team = 1, .is_half = draw(seed, 0, 1), .wants_box = true };
    const tx_dispatch dispatch = tx_dispatch_create(pool, target, &dimensions, &request);
    const tx_grid grid = grid_of(&dispatch.box, symbols);
    if (grid.rank == 0) {
        tx_arena_release(&arena);
        return 0;
    }
    size_t work_items = 1, group_size = 1;
    for (uint32_t side = 0; side < TX_SIDES; side++) {
        size_t global = side < grid.rank ? grid.global[side] : 1,
               local = side < grid.rank ? grid.local[side] : 1;
        tx_work work = tx_box_work(pool, &dispatch.box, side, items[side]);
        items[side] = work.item;
        active = tx_and(pool, active, work.active);
        assert_true(global >= local && (target->uneven_groups || global % local == 0));
        *uneven_sides += global % local != 0;
        *guarded_sides += !tx_is_int(work.active, true);
        work_items *= global;
        group_size *= local;
    }
    assert_int_equal(group_size, dispatch.group_size);
    assert_int_equal(work_items, tx_evaluate(dispatch.work_items, symbols).i);
    tx_dims start = tx_box_start(pool, &dispatch.box, &dimensions, items);
    assert_int_equal(tx_pool_status(pool, NULL), TX_OK);

    int *visits = test_calloc((size_t)total, sizeof *visits);
    for (size_t id = 0; id < work_items; id++) {
        symbols[0] = (int64_t)(id % grid.global[0]);
        symbols[1] = (int64_t)(id / grid.global[0] % grid.global[1]);
        symbols[2] = (int64_t)(id / grid.global[0] / grid.global[1]);
        visits[block_number(&dimensions, &start, counts, symbols)] += (int)tx_evaluate(active, symbols).i;
    }
    for (int64_t i = 0; i < total; i++)
        assert_int_equal(visits[i], 1);
    test_free(visits);
    tx_arena_release(&arena);
    return grid.rank;
}

static void a_box_visits_each_block_once(void **state)
{
    (void)state;
    uint64_t seed = 3;
    int ranks[TX_SIDES + 1] = { 0 }, uneven_sides = 0, guarded_sides = 0;
    for (int round = 0; round < 3000; round++) {
        tx_target target;
        assert_int_equal(tx_target_profile(profiles[round % 6], &target, NULL), TX_OK);
        ranks[check_box(&seed, &target, &uneven_sides, &guarded_sides)]++;
    }
    assert_true(ranks[2] > 100 && ranks[3] > 100 && uneven_sides > 20 && guarded_sides > 100);
}

static void boxes_give_way_where_they_do_not_suit(void **state)
{
    (void)state;
    static const struct {
        int64_t extents[3];
        uint32_t rank;
    } cases[] = { { { 56, 56, 16 }, 3 }, { { 1, 56, 16 }, 2 },      { { 1, 1, 4096 }, 0 },
                  { { 5, 5, 5 }, 0 },    { { 1 << 21, 2, 32 }, 0 }, { { 4096, 4096, 256 }, 0 } };
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    tx_target target;
    assert_int_equal(tx_target_profile("adreno", &target, NULL), TX_OK);
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        tx_dimensions dimensions = { .count = 3 };
        for (uint32_t k = 0; k < 3; k++)
            dimensions.at[k] = (tx_dimension){ tx_int(pool, cases[i].extents[k]), 1 };
        const tx_dispatch_request request = { .team = 1, .wants_box = true };
        assert_int_equal(tx_dispatch_create(pool, &target, &dimensions, &request).box.rank, cases[i].rank);
    }
    tx_arena_release(&arena);
}

static void each_block_meets_each_member_once(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 900; round++) {
        tx_target target;
        assert_int_equal(tx_target_profile(profiles[round % 6], &target, NULL), TX_OK);
        check_coverage(&seed, &target);
    }
    assert_true(uneven_ranges > 0);
}

static void small_problems_get_small_groups(void **state)
{
    (void)state;
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    tx_target target;
    assert_int_equal(tx_target_profile("nvidia", &target, NULL), TX_OK);
    tx_dimensions small = { { { tx_int(pool, 4096), 1 } }, 1 },
                  large = { { { tx_int(pool, 1 << 20), 1 } }, 1 };
    assert_int_equal(tx_dispatch_create(pool, &target, &small, &alone).group_size, 32);
    assert_int_equal(tx_dispatch_create(pool, &target, &large, &alone).group_size, 128);
    tx_arena_release(&arena);
}

static void groups_follow_the_vendor_within_the_limit(void **state)
{
    (void)state;
    static const struct {
        const char *profile;
        uint32_t limit;
        tx_dispatch_request request;
        uint32_t expected;
    } cases[] = { { "adreno", 256, { 1, false, false, 0, false }, 64 },
                  { "adreno", 256, { 1, false, true, 0, false }, 128 },
                  { "mali", 256, { 1, false, false, 0, false }, 96 },
                  { "mali", 256, { 1, false, true, 0, false }, 192 },
                  { "mali", 100, { 1, false, true, 0, false }, 64 },
                  { "mali", 256, { 16, true, true, 0, false }, 16 },
                  { "intel", 256, { 1, false, true, 0, false }, 128 },
                  { "intel", 256, { 1, false, true, 40, false }, 40 } };
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    const tx_dimensions large = { { { tx_int(pool, 1 << 20), 1 } }, 1 };
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        tx_target target;
        assert_int_equal(tx_target_profile(cases[i].profile, &target, NULL), TX_OK);
        target.max_group_size = cases[i].limit;
        assert_int_equal(tx_dispatch_create(pool, &target, &large, &cases[i].request).group_size,
                         cases[i].expected);
    }
    tx_arena_release(&arena);
}

/* Plays a few work-items of a range too long to play whole, around each place where 32 bits would wrap. */
static void long_ranges_do_not_overflow(void **state)
{
    (void)state;
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    tx_target target;
    assert_int_equal(tx_target_profile("intel", &target, NULL), TX_OK);
    const int64_t rows = 70001, columns = 250007, blocks = (columns + 3) / 4;
    tx_dimensions dimensions = { { { tx_int(pool, rows), 1 }, { tx_int(pool, columns), 4 } }, 2 };
    tx_dispatch dispatch = tx_dispatch_create(pool, &target, &dimensions, &alone);
    const int64_t tiles = dispatch.tiles->value.i, group = dispatch.group_size;
    const tx_expr *tile = tx_symbol(pool, 0, 0, tiles - 1), *id = tx_symbol(pool, 0, 0, group - 1);
    tx_work work = tx_dispatch_work(pool, &dispatch, tile, id);
    tx_dims start = tx_dimensions_start(pool, &dimensions, work.item);
    assert_true(work.item->hi > UINT32_MAX); /* so that it is printed as a long */
    const int64_t items[] = { INT32_MAX, INT32_MAX + 1LL, UINT32_MAX, UINT32_MAX + 1LL, rows * blocks - 1 };
    for (size_t i = 0; i < TX_COUNT(items); i++) {
        const int64_t symbols[TX_MAX_SYMBOLS] = { items[i] / group, items[i] % group };
        assert_true(tx_evaluate(work.active, symbols).i);
        assert_int_equal(tx_evaluate(start.at[0], symbols).i, items[i] / blocks);
        assert_int_equal(tx_evaluate(start.at[1], symbols).i, items[i] % blocks * 4);
    }
    tx_arena_release(&arena);
}

static void grids_hold_every_group_in_short_rows(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 1000; round++) {
        int64_t group = draw(&seed, 1, 1024), groups = draw(&seed, 1, INT32_MAX >> round % 12);
        tx_grid grid = tx_dispatch_grid((size_t)(groups * group), (size_t)group);
        assert_int_equal(grid.rank, groups * group > TX_LONGEST_ROW ? 2 : 1);
        assert_in_range(grid.global[0], group, TX_LONGEST_ROW);
        assert_int_equal(grid.global[0] % group, 0);
        assert_in_range(grid.global[0] / group * grid.global[1], groups, groups + grid.global[1] - 1);
    }
}

static void expect_address(tx_pool *pool, const tx_layout *layout, const int64_t *at, const int64_t *expected)
{
    tx_dims shape = { 4, { tx_int(pool, 2), tx_int(pool, 5), tx_int(pool, 3), tx_int(pool, 7) } },
            index = { .rank = 4 };
    for (int axis = 0; axis < 4; axis++)
        index.at[axis] = tx_int(pool, at[axis]);
    tx_dims address = tx_layout_address(pool, layout, &shape, &index),
            size = tx_layout_size(pool, layout, &shape);
    for (uint32_t i = 0; i < address.rank; i++)
        assert_true(tx_is_int(address.at[i], expected[i]));
    for (uint32_t i = 0; i < size.rank; i++)
        assert_true(tx_is_int(size.at[i], expected[address.rank + i]));
}

/* Each case lists the address, then the size, of a [2, 5, 3, 7] tensor. */
static void layouts_match_their_formulas(void **state)
{
    (void)state;
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    tx_layout plain = tx_layout_plain(), last = { .order = { 0, 2, 3, 1 }, .packed_axis = 1, .lanes = 8 };
    tx_layout blocked = { .order = { 0, 1, 2, 3 }, .packed_axis = 1, .lanes = 4 };
    tx_layout image = { .order = { 0, 2, 1, 3 }, .packed_axis = 1, .lanes = 4, .is_image = true, .split = 2 };
    for (int64_t i = 0; i < 210; i++) {
        int64_t n = i / 105, c = i / 21 % 5, h = i / 7 % 3, w = i % 7, at[] = { n, c, h, w };
        expect_address(pool, &plain, at, (int64_t[]){ i, 210 });
        expect_address(pool, &last, at, (int64_t[]){ ((n * 3 + h) * 7 + w) * 8 + c, 336 });
        expect_address(pool, &blocked, at,
                       (int64_t[]){ (((n * 2 + c / 4) * 3 + h) * 7 + w) * 4 + c % 4, 336 });
        expect_address(pool, &image, at, (int64_t[]){ c / 4 * 7 + w, n * 3 + h, c % 4, 14, 6 });
    }
    tx_arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_block_meets_each_member_once),
                                        cmocka_unit_test(a_box_visits_each_block_once),
                                        cmocka_unit_test(boxes_give_way_where_they_do_not_suit),
                                        cmocka_unit_test(small_problems_get_small_groups),
                                        cmocka_unit_test(groups_follow_the_vendor_within_the_limit),
                                        cmocka_unit_test(long_ranges_do_not_overflow),
                                        cmocka_unit_test(grids_hold_every_group_in_short_rows),
                                        cmocka_unit_test(layouts_match_their_formulas) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
