/* The kernel IR, the accesses that register tiles make, and the printer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "compiler/codegen/print.h"
#include "compiler/codegen/register_tile.h"

#include <math.h>
#include <string.h>

typedef struct {
    tx_arena arena;
    tx_target target;
    tx_code code;
} fixture;

static int set_up(void **state)
{
    fixture *f = *state = test_calloc(1, sizeof *f);
    tx_graph *graph = tx_graph_create(&f->arena);
    f->target.architecture = &tx_other_gpu;
    f->code = (tx_code){ .arena = &f->arena,
                         .graph = graph,
                         .pool = graph->pool,
                         .target = &f->target,
                         .label = "test",
                         .tiles = tx_int(graph->pool, 3),
                         .group_size = 64 };
    tx_code_function(&f->code, "void", "tile", "int tile, local uchar *scratch");
    return 0;
}

static int tear_down(void **state)
{
    tx_arena_release(&((fixture *)*state)->arena);
    test_free(*state);
    return 0;
}

static tx_printed print(const tx_code *code)
{
    tx_printed printed;
    assert_int_equal(tx_graph_status(code->graph, NULL), TX_OK);
    assert_int_equal(tx_print_kernel(code, &printed, NULL), TX_OK);
    return printed;
}

static void expect(const tx_code *code, const char *text, int times)
{
    const char *source = print(code).source;
    int found = 0;
    for (const char *at = source; (at = strstr(at, text)) != NULL; at++)
        found++;
    if (found != times)
        fail_msg("'%s' appears %d times, not %d, in:\n%s", text, found, times, source);
}

static void shared_values_are_named_once_in_each_scope(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    const tx_expr *x = tx_cast(code->pool, TX_FLOAT32, tx_code_variable(code, "tile", tx_int(code->pool, 9)));
    const tx_expr *sine = tx_unary(code->pool, TX_OP_SIN, x), *root = tx_unary(code->pool, TX_OP_SQRT, x);
    tx_code_let(code, sine);
    tx_code_if(code, tx_less(code->pool, sine, x));
    tx_code_let(code, tx_mul(code->pool, root, root));
    tx_code_end(code);
    tx_code_let(code, root);
    expect(code, "sin(", 1);
    expect(code, "sqrt(", 2); /* the first went out of scope */
}

static void values_of_a_changed_register_are_computed_again(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    const tx_expr *sum = tx_code_let(code, tx_number(code->pool, TX_FLOAT32, 2));
    const tx_expr *sine = tx_unary(code->pool, TX_OP_SIN, sum);
    tx_code_let(code, sine);
    tx_code_for(code, "i", tx_int(code->pool, 0), tx_int(code->pool, 5), 1);
    tx_code_assign(code, sum, sine);
    tx_code_assign(code, sum, sine);
    tx_code_end(code);
    expect(code, "sin(r0)", 3);
    expect(code, "for (int i = 0; i < 5; i += 1) {", 1);
}

static void floats_keep_their_order_and_their_bits(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    tx_pool *pool = code->pool;
    const tx_expr *a = tx_code_let(code, tx_number(pool, TX_FLOAT32, 0.1));
    const tx_expr *b = tx_code_let(code, tx_number(pool, TX_FLOAT32, -INFINITY));
    tx_code_let(code, tx_binary(pool, TX_OP_DIV, tx_sub(pool, a, tx_add(pool, a, b)), tx_mul(pool, a, b)));
    expect(code, "r0 = as_float(0x3dcccccdu);", 1);
    expect(code, "r1 = as_float(0xff800000u);", 1);
    expect(code, "r2 = (r0 - (r0 + r1)) / (r0 * r1);", 1);
}

static void indices_are_long_only_where_their_range_needs_it(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    tx_pool *pool = code->pool;
    const tx_expr *tile = tx_code_variable(code, "tile", tx_int(pool, 1 << 20));
    tx_code_let(code, tx_mul(pool, tile, tx_int(pool, 2048)));
    tx_code_let(code, tx_mul(pool, tile, tx_int(pool, 4096)));
    tx_code_let(code, tx_floor_div(pool, tile, tx_symbol(pool, 7, 2, 64)));
    expect(code, "(long)tile", 1);
    expect(code, "(long)4096", 1);
    expect(code, "DIV(tile, s0)", 1);
    assert_int_equal(print(code).symbols, 1);
}

/* Emits y[row, 0 .. 8) = -x[row, offset ..] for a [3, columns] result. */
static void emit_negation(tx_code *code, int64_t columns, int64_t offset, tx_dtype stored, tx_layout layout)
{
    tx_pool *pool = code->pool;
    tx_dims wide = { 2, { tx_int(pool, 3), tx_int(pool, 24) } },
            shape = { 2, { wide.at[0], tx_int(pool, columns) } };
    tx_value *x = tx_graph_input(code->graph, "a name from the model", TX_FLOAT32, &wide);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    index.at[1] = tx_add(pool, index.at[1], tx_int(pool, offset));
    tx_value *y = tx_graph_map(code->graph, TX_FLOAT32, &shape,
                               tx_unary(pool, TX_OP_NEG, tx_graph_load(code->graph, x, &index)));
    x->stored = y->stored = stored;
    x->layout = y->layout = layout;
    y->producer->order[0] = 0;
    y->producer->order[1] = 1;
    tx_register_tile register_tile = tx_register_tile_create(code, y->producer);
    tx_register_tile_place(&register_tile, 0, tx_code_variable(code, "tile", shape.at[0]), 1);
    tx_register_tile_place(&register_tile, 1, tx_int(pool, 0), 8);
    tx_register_tile_store(&register_tile, 3, NULL, tx_bool(pool, true));
    expect(code, "from the model", 0);
}

static void aligned_lanes_share_one_access(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    emit_negation(code, 16, 8, TX_FLOAT16, tx_layout_plain());
    expect(code, "load_half", 1);
    expect(code, "load_half8", 1);
    expect(code, "store_half8", 1);
}

static void less_alignment_gives_narrower_accesses(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    emit_negation(code, 16, 2, TX_FLOAT16, tx_layout_plain());
    expect(code, "load_half2", 4);
}

static void lanes_past_the_end_are_neither_read_nor_written(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    emit_negation(code, 5, 1, TX_FLOAT16, tx_layout_plain());
    expect(code, "load_half1", 5);
    expect(code, "store_half1", 5);
}

static const tx_layout by_width = {
    .order = { 0, 1 }, .packed_axis = 1, .lanes = 4, .is_image = true, .split = 1
};

static void the_same_node_reads_and_writes_images(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    emit_negation(code, 7, 2, TX_FLOAT32, by_width);
    expect(code, "read_imagef", 3);
    expect(code, "write_imagef", 2);
    expect(code, "read_only image2d_t a0", 2);
    expect(code, "write_only image2d_t a1", 2);
}

static void reads_need_a_sampler_before_version_120(void **state)
{
    fixture *f = *state;
    emit_negation(&f->code, 8, 0, TX_FLOAT32, by_width);
    f->target.language = 110;
    expect(&f->code, "read_imagef(a0, nearest, ", 2);
    f->target.language = 120;
    expect(&f->code, "read_imagef(a0, (int2)", 2);
}

static void reads_that_may_leave_the_image_keep_the_sampler(void **state)
{
    fixture *f = *state;
    f->target.language = 120;
    emit_negation(&f->code, 3, 21, TX_FLOAT32, by_width); /* the lanes of the last texel reach past the row */
    expect(&f->code, "read_imagef(a0, (int2)", 1);
    expect(&f->code, "read_imagef(a0, nearest, ", 1);
}

static void pragmas_come_only_with_their_features(void **state)
{
    fixture *f = *state;
    f->target = (tx_target){ .architecture = &tx_other_gpu, .fp16 = true, .fp64 = true, .subgroups = true };
    expect(&f->code, "#pragma", 0);
    emit_negation(&f->code, 8, 0, TX_FLOAT16, by_width);
    expect(&f->code, "#pragma", 1);
    expect(&f->code, "const half4 ", 2);
    tx_code_let(&f->code, tx_number(f->code.pool, TX_FLOAT64, 0.5));
    expect(&f->code, "#pragma", 2);
    f->target.fp16 = false;
    expect(&f->code, "cl_khr_fp16", 0);
    expect(&f->code, "read_imagef", 2);
}

static void anonymous_kernels_say_nothing(void **state)
{
    fixture *f = *state;
    emit_negation(&f->code, 8, 0, TX_FLOAT16, by_width);
    expect(&f->code, "// a1: written float16[3, 8] image(0 | 1/4)", 1);
    expect(&f->code, "test_", 2);
    f->target.anonymous = true;
    expect(&f->code, "//", 0);
    expect(&f->code, "test_", 0);
}

static void long_ranges_number_their_tiles_by_rows(void **state)
{
    tx_code *code = &((fixture *)*state)->code;
    code->tiles = tx_int(code->pool, 1 << 25);
    expect(code, "get_global_id(1)", 0);
    code->tiles = tx_int(code->pool, (1 << 25) + 1);
    expect(code, "get_global_id(1)", 1);
    expect(code, "if (tile >= 33554433)", 1);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(shared_values_are_named_once_in_each_scope),
        TEST(values_of_a_changed_register_are_computed_again),
        TEST(floats_keep_their_order_and_their_bits),
        TEST(indices_are_long_only_where_their_range_needs_it),
        TEST(aligned_lanes_share_one_access),
        TEST(less_alignment_gives_narrower_accesses),
        TEST(lanes_past_the_end_are_neither_read_nor_written),
        TEST(the_same_node_reads_and_writes_images),
        TEST(reads_need_a_sampler_before_version_120),
        TEST(reads_that_may_leave_the_image_keep_the_sampler),
        TEST(pragmas_come_only_with_their_features),
        TEST(anonymous_kernels_say_nothing),
        TEST(long_ranges_number_their_tiles_by_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
