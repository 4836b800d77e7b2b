/* Placing blocks by lifetime, on made-up plans. */
#include "base/hash.h"
#include "compiler/plan/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

enum { LAUNCHES = 40, MAX_BINDINGS = 8 };

typedef struct {
    tx_plan plan;
    tx_pool *pool;
    tx_binding bindings[LAUNCHES][MAX_BINDINGS];
    tx_memory_plan memory;
    uint64_t seed;
} fixture;

static int64_t draw(fixture *f, int64_t count)
{
    f->seed = tx_hash_word(f->seed, 1);
    return (int64_t)(f->seed % (uint64_t)count);
}

static void open_fixture(fixture *f, uint64_t seed)
{
    *f = (fixture){ .seed = seed };
    f->pool = tx_pool_create(&f->plan.arena);
    assert_int_equal(tx_target_profile("adreno", &f->plan.target, NULL), TX_OK);
    for (size_t i = 0; i < LAUNCHES; i++) {
        tx_launch launch = { .bindings = f->bindings[i] };
        assert_true(TX_APPEND(&f->plan.arena, &f->plan.launches, launch));
    }
}

static void close_fixture(fixture *f)
{
    tx_memory_release(&f->memory);
    tx_arena_release(&f->plan.arena);
}

/* Adds a block that launch `first` binds. */
static tx_block *add(fixture *f, tx_block_kind kind, int64_t bytes, size_t first, size_t last)
{
    tx_block block = { .kind = kind, .bytes = tx_int(f->pool, bytes), .first = first, .last = last };
    f->bindings[first][f->plan.launches.at[first].binding_count++].block = (uint32_t)f->plan.blocks.count;
    assert_true(TX_APPEND(&f->plan.arena, &f->plan.blocks, block));
    return &f->plan.blocks.at[f->plan.blocks.count - 1];
}

static void add_image(fixture *f, int64_t width, int64_t height, bool half, size_t first, size_t last)
{
    static const tx_value values[] = { { .stored = TX_FLOAT32 }, { .stored = TX_FLOAT16 } };
    tx_block *block = add(f, TX_BLOCK_ACTIVATION, width * height * (half ? 8 : 16), first, last);
    block->value = &values[half];
    block->width = tx_int(f->pool, width);
    block->height = tx_int(f->pool, height);
}

/* Like a network: most tensors are read by the next launch, and some skip ahead. */
static void add_network(fixture *f, bool images)
{
    for (size_t i = 0; i + 1 < LAUNCHES; i++) {
        size_t last = i + 1 + (size_t)(draw(f, 3) ? 0 : draw(f, 6));
        last = last < LAUNCHES ? last : LAUNCHES - 1;
        add(f, TX_BLOCK_ACTIVATION, draw(f, 10) ? 1 + draw(f, 100000) : 0, i, last);
        if (images) {
            add_image(f, 1 + draw(f, 60), 1 + draw(f, 60), draw(f, 2), i, last);
            add(f, draw(f, 2) ? TX_BLOCK_WORKSPACE : TX_BLOCK_COUNTERS, 1 + draw(f, 50000), i, i);
        }
    }
}

static void check_inside(const fixture *f, const tx_block *block, const tx_spot *spot)
{
    const tx_memory_plan *memory = &f->memory;
    assert_int_equal(spot->bytes, block->bytes->value.i);
    assert_int_equal(spot->offset % TX_BLOCK_ALIGNMENT, 0);
    if (block->width) {
        tx_image_slot slot = memory->images.at[spot->home];
        assert_true(slot.type == block->value->stored && slot.width >= block->width->value.i &&
                    slot.height >= block->height->value.i);
    } else if (block->kind == TX_BLOCK_COUNTERS) {
        assert_true(spot->offset + spot->bytes <= memory->counter_bytes);
    } else {
        assert_true(spot->offset + spot->bytes <= memory->heaps.at[spot->home]);
        assert_true(memory->heaps.at[spot->home] <= f->plan.target.max_alloc_bytes);
    }
}

static bool share_space(const fixture *f, size_t i, size_t j)
{
    const tx_block *a = &f->plan.blocks.at[i], *b = &f->plan.blocks.at[j];
    const tx_spot *x = &f->memory.spots[i], *y = &f->memory.spots[j];
    if (!a->width != !b->width || (a->kind == TX_BLOCK_COUNTERS) != (b->kind == TX_BLOCK_COUNTERS) ||
        x->home != y->home)
        return false;
    return a->width ||
           (x->bytes && y->bytes && x->offset < y->offset + y->bytes && y->offset < x->offset + x->bytes);
}

static void live_blocks_never_overlap(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        fixture f;
        open_fixture(&f, seed);
        if (seed % 2)
            f.plan.target.max_alloc_bytes = 1 << 17;
        add_network(&f, true);
        assert_int_equal(tx_memory_place(&f.memory, &f.plan, NULL, NULL), TX_OK);
        assert_int_equal(f.memory.heaps.count > 1, seed % 2);
        assert_true(f.memory.images.count < LAUNCHES / 2);
        const tx_block *blocks = f.plan.blocks.at;
        for (size_t i = 0; i < f.plan.blocks.count; i++) {
            check_inside(&f, &blocks[i], &f.memory.spots[i]);
            for (size_t j = 0; j < i; j++)
                if (blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last)
                    assert_false(share_space(&f, i, j));
        }
        close_fixture(&f);
    }
}

static void heap_stays_near_the_peak(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        fixture f;
        open_fixture(&f, seed);
        add_network(&f, false);
        assert_int_equal(tx_memory_place(&f.memory, &f.plan, NULL, NULL), TX_OK);
        int64_t peak = 0;
        for (size_t launch = 0; launch < LAUNCHES; launch++) {
            int64_t live = 0;
            for (size_t i = 0; i < f.plan.blocks.count; i++)
                if (f.plan.blocks.at[i].first <= launch && launch <= f.plan.blocks.at[i].last)
                    live += f.plan.blocks.at[i].bytes->value.i;
            peak = live > peak ? live : peak;
        }
        assert_int_equal(f.memory.peak_live_bytes, peak);
        assert_in_range(f.memory.heaps.at[0], peak, peak * 13 / 10);
        close_fixture(&f);
    }
}

static void very_many_blocks_are_placed_by_time(void **state)
{
    (void)state;
    enum { COUNT = 100000, LONGEST_LIFE = 6, MOST_BYTES = 100000 };
    static tx_binding bindings[COUNT];
    fixture f;
    open_fixture(&f, 0);
    f.plan.launches.count = 0;
    for (size_t i = 0; i < COUNT; i++) {
        tx_block block = { .kind = TX_BLOCK_ACTIVATION,
                           .bytes = tx_int(f.pool, 1 + draw(&f, MOST_BYTES)),
                           .first = i,
                           .last = i + LONGEST_LIFE < COUNT ? i + (size_t)draw(&f, LONGEST_LIFE) : i };
        bindings[i].block = (uint32_t)i;
        tx_launch launch = { .bindings = &bindings[i], .binding_count = 1 };
        assert_true(TX_APPEND(&f.plan.arena, &f.plan.blocks, block));
        assert_true(TX_APPEND(&f.plan.arena, &f.plan.launches, launch));
    }
    assert_int_equal(tx_memory_place(&f.memory, &f.plan, NULL, NULL), TX_OK);
    assert_true(f.memory.heaps.at[0] <= 2 * f.memory.peak_live_bytes);
    for (size_t i = 0; i < COUNT; i++)
        for (size_t j = i + 1; j <= f.plan.blocks.at[i].last; j++)
            assert_false(share_space(&f, i, j));
    close_fixture(&f);
}

static void sizes_follow_the_symbols(void **state)
{
    (void)state;
    static const tx_value value = { .name = "hidden" };
    fixture f;
    open_fixture(&f, 0);
    add(&f, TX_BLOCK_INPUT, 100, 0, 0);
    add(&f, TX_BLOCK_CONSTANT, 7000, 1, 1);
    add(&f, TX_BLOCK_CONSTANT, 900, 2, 2);
    f.plan.launches.at[2].binding_count = 0; /* as when another candidate has taken the launch */
    tx_block *block = add(&f, TX_BLOCK_ACTIVATION, 0, 0, 1);
    block->bytes = tx_mul(f.pool, tx_symbol(f.pool, 1, 0, INT32_MAX), tx_int(f.pool, 1024));
    block->value = &value;

    assert_int_equal(tx_memory_place(&f.memory, &f.plan, (int64_t[TX_MAX_SYMBOLS]){ 3 }, NULL), TX_OK);
    assert_int_equal(f.memory.heaps.at[0], 3072);
    assert_int_equal(f.memory.peak_live_bytes, 3172);
    assert_int_equal(f.memory.weight_bytes, 7000);
    tx_error err;
    assert_int_equal(tx_memory_place(&f.memory, &f.plan, (int64_t[TX_MAX_SYMBOLS]){ 1 << 20 }, &err),
                     TX_NO_MEMORY);
    assert_non_null(strstr(err.text, "'hidden'"));
    close_fixture(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_blocks_never_overlap),
        cmocka_unit_test(heap_stays_near_the_peak),
        cmocka_unit_test(very_many_blocks_are_placed_by_time),
        cmocka_unit_test(sizes_follow_the_symbols),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
