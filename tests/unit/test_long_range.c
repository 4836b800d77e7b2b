/* Runs a generated kernel over more than 2^32 work-items, on PoCL. */
#include "compiler/codegen/print.h"
#include "opencl/loader.h"
#include "opencl/program.h"
#include "opencl/queue.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, TX_OK)

/* The last item is a sample, and so are some on either side of 2^31 and of 2^32. */
enum { ROWS = 65539, COLUMNS = 65537, GROUP = 1024, SPACING = 1 << 28, SAMPLES = 17 };
static const int64_t items = (int64_t)ROWS * COLUMNS;

/* Each sampled item writes its row and its column. */
static void generate(tx_code *code)
{
    tx_pool *pool = code->pool;
    const tx_dimensions dimensions = { { { tx_int(pool, ROWS), 1 }, { tx_int(pool, COLUMNS), 1 } }, 2 };
    const tx_dispatch_request request = { .team = 1, .group_size = GROUP, .wants_box = true };
    const tx_dispatch dispatch = tx_dispatch_create(pool, code->target, &dimensions, &request);
    assert_int_equal(dispatch.box.rank, 0);
    code->tiles = dispatch.tiles;
    code->group_size = dispatch.group_size;
    tx_code_function(code, "void", "tile", "int tile, local uchar *scratch");
    const tx_expr *tile = tx_code_variable(code, "tile", code->tiles), *spacing = tx_int(pool, SPACING);
    const tx_expr *id = tx_code_input(code, tx_code_variable(code, "id", tx_int(pool, GROUP)), "LOCAL_ID");
    const tx_work work = tx_dispatch_work(pool, &dispatch, tile, id);
    const tx_expr *item = tx_code_let_index(code, "item", dispatch.items, work.item);
    const tx_dims start = tx_dimensions_start(pool, &dimensions, item),
                  shape = { 1, { tx_int(pool, 2L * SAMPLES) } };
    tx_code_if(code,
               tx_and(pool, work.active,
                      tx_equal(pool, tx_mod(pool, item, spacing), tx_int(pool, (items - 1) % SPACING))));
    tx_code_add(
        code,
        &(tx_statement){
            .kind = TX_STATEMENT_WRITE,
            .args = { tx_bool(pool, true), tx_mul(pool, tx_floor_div(pool, item, spacing), tx_int(pool, 2)) },
            .values = { start.at[0], start.at[1] },
            .lanes = 2,
            .parameter = tx_code_tensor(code, tx_graph_add_value(code->graph, TX_INT64, &shape), true) });
    tx_code_end(code);
}

static tx_cl_range build(const tx_cl_context *context, const tx_code *code)
{
    tx_printed printed;
    tx_text source = { 0 };
    OK(tx_print_kernel(code, &printed, NULL));
    tx_print_prelude(&source, code->target, code->precision);
    tx_text_add(&source, "%s", printed.source);
    cl_program program;
    bool was_cached;
    tx_cl_range range = { .global = (size_t)tx_hint(code->pool, tx_code_work_items(code)), .local = GROUP };
    OK(tx_cl_program_create(context, &(tx_cache){ 0 }, source.data, NULL, &program, &was_cached, NULL));
    OK(tx_cl_kernel_create(context, program, printed.name, &range.local, &range.kernel, NULL));
    tx_cl_program_release(context, program);
    tx_text_release(&source);
    return range;
}

static void no_item_is_lost_past_32_bits(void **state)
{
    (void)state;
    tx_cl_devices list = { 0 };
    tx_cl_context context;
    tx_cl_queue queue;
#ifdef _WIN32
    (void)tx_cl_add_loader(&list, "OpenCL.dll");
#else
    tx_cl_add_driver(&list, "libpocl.so.2");
#endif
    assert_true(list.devices.count > 0);
    OK(tx_cl_context_open(&context, list.devices.at, NULL, NULL));
    OK(tx_cl_queue_open(&queue, &context, false, NULL));
    tx_graph *graph = tx_graph_create(&list.arena);
    tx_code code = { .arena = &list.arena,
                     .graph = graph,
                     .pool = graph->pool,
                     .target = &context.device->target,
                     .label = "far" };
    generate(&code);
    tx_cl_range range = build(&context, &code);
    assert_true(range.global > UINT32_MAX);

    int64_t got[SAMPLES][2];
    tx_cl_memory buffer;
    OK(tx_cl_buffer_create(&context, sizeof got, &buffer, NULL));
    OK(tx_cl_fill(&queue, &buffer, 0, 0xff, sizeof got, NULL));
    OK(tx_cl_kernel_set(&context, range.kernel, 0, (void *)&buffer.handle, sizeof(cl_mem), NULL));
    OK(tx_cl_kernel_set(&context, range.kernel, 1, &(uint64_t){ 0 }, sizeof(uint64_t), NULL));
    OK(tx_cl_launch(&queue, &range, NULL));
    OK(tx_cl_read(&queue, &buffer, 0, got, sizeof got, NULL));
    for (int64_t i = 0; i < SAMPLES; i++) {
        int64_t item = items - 1 - (SAMPLES - 1 - i) * SPACING;
        assert_int_equal(got[i][0], item / COLUMNS);
        assert_int_equal(got[i][1], item % COLUMNS);
    }
    tx_cl_memory_release(&context, &buffer);
    tx_cl_kernel_release(&context, range.kernel);
    tx_cl_queue_close(&queue);
    tx_cl_context_close(&context);
    tx_arena_release(&list.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(no_item_is_lost_past_32_bits) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
