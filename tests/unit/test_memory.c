/* Placing buffers by lifetime, on made-up modules. */
#include "base/hash.h"
#include "runtime/memory/placement.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

enum { LAUNCHES = 40, MAX_BINDINGS = 8 };

typedef struct {
    tx_module module;
    tx_binding bindings[LAUNCHES][MAX_BINDINGS];
    tx_placement memory;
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
    f->module.limits =
        (tx_module_limits){ .max_alloc_bytes = 1 << 28, .max_image_width = 16384, .max_image_height = 16384 };
    for (size_t i = 0; i < LAUNCHES; i++) {
        tx_launch launch = { .bindings = f->bindings[i] };
        assert_true(TX_APPEND(&f->module.arena, &f->module.launches, launch));
    }
}

static void close_fixture(fixture *f)
{
    tx_placement_release(&f->memory);
    tx_arena_release(&f->module.arena);
}

/* Adds a buffer that launch `first` binds. */
static tx_buffer *add(fixture *f, tx_buffer_kind kind, int64_t bytes, size_t first, size_t last)
{
    tx_buffer buffer = { .kind = kind, .bytes = { bytes, 0 }, .first = first, .last = last };
    f->bindings[first][f->module.launches.at[first].binding_count++].buffer =
        (uint32_t)f->module.buffers.count;
    assert_true(TX_APPEND(&f->module.arena, &f->module.buffers, buffer));
    return &f->module.buffers.at[f->module.buffers.count - 1];
}

static void add_image(fixture *f, int64_t width, int64_t height, bool half, size_t first, size_t last)
{
    tx_buffer *buffer = add(f, TX_BUFFER_ACTIVATION, width * height * (half ? 8 : 16), first, last);
    buffer->shape.type = half ? TX_FLOAT16 : TX_FLOAT32;
    buffer->layout.is_image = true;
    buffer->width.constant = width;
    buffer->height.constant = height;
}

/* Like a network: most tensors are read by the next launch, and some skip ahead. */
static void add_network(fixture *f, bool images)
{
    for (size_t i = 0; i + 1 < LAUNCHES; i++) {
        size_t last = i + 1 + (size_t)(draw(f, 3) ? 0 : draw(f, 6));
        last = last < LAUNCHES ? last : LAUNCHES - 1;
        add(f, TX_BUFFER_ACTIVATION, draw(f, 10) ? 1 + draw(f, 100000) : 0, i, last);
        if (images) {
            add_image(f, 1 + draw(f, 60), 1 + draw(f, 60), draw(f, 2), i, last);
            add(f, draw(f, 2) ? TX_BUFFER_WORKSPACE : TX_BUFFER_COUNTERS, 1 + draw(f, 50000), i, i);
        }
    }
}

static void check_inside(const fixture *f, const tx_buffer *buffer, const tx_spot *spot)
{
    const tx_placement *memory = &f->memory;
    assert_int_equal(spot->bytes, buffer->bytes.constant);
    assert_int_equal(spot->offset % TX_BUFFER_ALIGNMENT, 0);
    if (buffer->layout.is_image) {
        tx_image_extent image = memory->images.at[spot->home];
        assert_true(image.type == buffer->shape.type && image.width >= buffer->width.constant &&
                    image.height >= buffer->height.constant);
    } else if (buffer->kind == TX_BUFFER_COUNTERS) {
        assert_true(spot->offset + spot->bytes <= memory->counter_bytes);
    } else {
        assert_true(spot->offset + spot->bytes <= memory->heaps.at[spot->home]);
        assert_true(memory->heaps.at[spot->home] <= f->module.limits.max_alloc_bytes);
    }
}

static bool share_space(const fixture *f, size_t i, size_t j)
{
    const tx_buffer *a = &f->module.buffers.at[i], *b = &f->module.buffers.at[j];
    const tx_spot *x = &f->memory.spots[i], *y = &f->memory.spots[j];
    if (a->layout.is_image != b->layout.is_image ||
        (a->kind == TX_BUFFER_COUNTERS) != (b->kind == TX_BUFFER_COUNTERS) || x->home != y->home)
        return false;
    return a->layout.is_image ||
           (x->bytes && y->bytes && x->offset < y->offset + y->bytes && y->offset < x->offset + x->bytes);
}

static void live_buffers_never_overlap(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        fixture f;
        open_fixture(&f, seed);
        if (seed % 2)
            f.module.limits.max_alloc_bytes = 1 << 17;
        add_network(&f, true);
        assert_int_equal(tx_placement_make(&f.memory, &f.module, NULL, NULL), TX_OK);
        assert_int_equal(f.memory.heaps.count > 1, seed % 2);
        assert_true(f.memory.images.count < LAUNCHES / 2);
        const tx_buffer *buffers = f.module.buffers.at;
        for (size_t i = 0; i < f.module.buffers.count; i++) {
            check_inside(&f, &buffers[i], &f.memory.spots[i]);
            for (size_t j = 0; j < i; j++)
                if (buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last)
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
        assert_int_equal(tx_placement_make(&f.memory, &f.module, NULL, NULL), TX_OK);
        int64_t peak = 0;
        for (size_t launch = 0; launch < LAUNCHES; launch++) {
            int64_t live = 0;
            for (size_t i = 0; i < f.module.buffers.count; i++)
                if (f.module.buffers.at[i].first <= launch && launch <= f.module.buffers.at[i].last)
                    live += f.module.buffers.at[i].bytes.constant;
            peak = live > peak ? live : peak;
        }
        assert_int_equal(f.memory.peak_live_bytes, peak);
        assert_in_range(f.memory.heaps.at[0], peak, peak * 13 / 10);
        close_fixture(&f);
    }
}

static void very_many_buffers_are_placed_by_time(void **state)
{
    (void)state;
    enum { COUNT = 100000, LONGEST_LIFE = 6, MOST_BYTES = 100000 };
    static tx_binding bindings[COUNT];
    fixture f;
    open_fixture(&f, 0);
    f.module.launches.count = 0;
    for (size_t i = 0; i < COUNT; i++) {
        tx_buffer buffer = { .kind = TX_BUFFER_ACTIVATION,
                             .bytes = { 1 + draw(&f, MOST_BYTES), 0 },
                             .first = i,
                             .last = i + LONGEST_LIFE < COUNT ? i + (size_t)draw(&f, LONGEST_LIFE) : i };
        bindings[i].buffer = (uint32_t)i;
        tx_launch launch = { .bindings = &bindings[i], .binding_count = 1 };
        assert_true(TX_APPEND(&f.module.arena, &f.module.buffers, buffer));
        assert_true(TX_APPEND(&f.module.arena, &f.module.launches, launch));
    }
    assert_int_equal(tx_placement_make(&f.memory, &f.module, NULL, NULL), TX_OK);
    assert_true(f.memory.heaps.at[0] <= 2 * f.memory.peak_live_bytes);
    for (size_t i = 0; i < COUNT; i++)
        for (size_t j = i + 1; j <= f.module.buffers.at[i].last; j++)
            assert_false(share_space(&f, i, j));
    close_fixture(&f);
}

static void sizes_follow_the_symbols(void **state)
{
    (void)state;
    fixture f;
    open_fixture(&f, 0);
    add(&f, TX_BUFFER_INPUT, 100, 0, 0);
    add(&f, TX_BUFFER_WEIGHT, 7000, 1, 1);
    add(&f, TX_BUFFER_WEIGHT, 900, 2, 2);
    f.module.launches.at[2].binding_count = 0; /* as when another candidate has taken the launch */
    tx_buffer *buffer = add(&f, TX_BUFFER_ACTIVATION, 0, 0, 1);
    buffer->bytes = (tx_size){ .entry = 1 };
    buffer->name = "hidden";

    assert_int_equal(tx_placement_make(&f.memory, &f.module, (int64_t[TX_MAX_SYMBOLS]){ 3072 }, NULL), TX_OK);
    assert_int_equal(f.memory.heaps.at[0], 3072);
    assert_int_equal(f.memory.peak_live_bytes, 3172);
    assert_int_equal(f.memory.weight_bytes, 7000);
    tx_error err;
    assert_int_equal(tx_placement_make(&f.memory, &f.module, (int64_t[TX_MAX_SYMBOLS]){ 1 << 30 }, &err),
                     TX_NO_MEMORY);
    assert_non_null(strstr(err.text, "'hidden'"));
    close_fixture(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(heap_stays_near_the_peak),
        cmocka_unit_test(very_many_buffers_are_placed_by_time),
        cmocka_unit_test(sizes_follow_the_symbols),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
