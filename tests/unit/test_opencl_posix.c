/* The OpenCL layer, on PoCL's driver opened directly, as NVIDIA's is where no ICD file lists it. */
#include "opencl/loader.h"
#include "opencl/nvidia/ptx.h"
#include "opencl/program.h"
#include "opencl/queue.h"
#include "scratch_folder.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <unistd.h>

static const char pocl[] = "libpocl.so.2";
static const char source[] = "kernel void count(global int *a) { a[get_global_id(0)] += get_global_id(0); }";
static const tx_cache no_cache;

static tx_cl_devices direct;
static tx_cl_context context;
static tx_cl_queue queue;

static int open_driver(void **state)
{
    (void)state;
    tx_cl_add_driver(&direct, pocl);
    return direct.devices.count == 0 ||
           tx_cl_context_open(&context, direct.devices.at, NULL, NULL) != TX_OK ||
           tx_cl_queue_open(&queue, &context, true, NULL) != TX_OK;
}

static int close_driver(void **state)
{
    (void)state;
    tx_cl_queue_close(&queue);
    tx_cl_context_close(&context);
    tx_arena_release(&direct.arena);
    return 0;
}

static void both_routes_list_a_device_once(void **state)
{
    (void)state;
    tx_cl_devices list = { 0 };
    assert_false(tx_cl_add_loader(&list, "libm.so.6"));
    tx_cl_add_driver(&list, "libm.so.6");
    tx_cl_add_driver(&list, "libabsent-opencl.so.1");
    assert_false(list.has_loader || list.devices.count);

    assert_true(tx_cl_add_loader(&list, "libOpenCL.so.1"));
    size_t count = list.devices.count, matches = 0;
    tx_cl_add_driver(&list, pocl);
    assert_int_equal(list.devices.count, count);
    for (size_t i = 0; i < count; i++)
        matches += list.devices.at[i].identity == context.device->identity &&
                   tx_target_hash(&list.devices.at[i].target) == tx_target_hash(&context.device->target);
    assert_int_equal(matches, 1);
    tx_arena_release(&list.arena);
}

/* Builds the source, and checks that a timed batch of three runs it three times. */
static bool builds_from_cache(const tx_cache *cache)
{
    cl_program program;
    bool was_cached;
    tx_cl_range range = { .global = 64, .local = 16 };
    tx_cl_memory buffer;
    int32_t values[64];
    double seconds;
    assert_int_equal(tx_cl_program_create(&context, cache, source, NULL, &program, &was_cached, NULL), TX_OK);
    assert_int_equal(
        tx_cl_kernel_create(&context, program, "count", &(size_t){ 1 << 30 }, &range.kernel, NULL),
        TX_DEVICE);
    assert_int_equal(tx_cl_kernel_create(&context, program, "count", &range.local, &range.kernel, NULL),
                     TX_OK);
    tx_cl_program_release(&context, program);
    assert_int_equal(tx_cl_buffer_create(&context, sizeof values, &buffer, NULL), TX_OK);
    assert_int_equal(tx_cl_fill(&queue, &buffer, 0, 0, sizeof values, NULL), TX_OK);
    assert_int_equal(
        tx_cl_kernel_set(&context, range.kernel, 0, (void *)&buffer.handle, sizeof(cl_mem), NULL), TX_OK);
    assert_int_equal(tx_cl_time(&queue, &range, 3, &seconds, NULL), TX_OK);
    assert_true(seconds > 0);
    assert_int_equal(tx_cl_read(&queue, &buffer, 0, values, sizeof values, NULL), TX_OK);
    for (int i = 0; i < 64; i++)
        assert_int_equal(values[i], 3 * i);
    tx_cl_kernel_release(&context, range.kernel);
    tx_cl_memory_release(&context, &buffer);
    return was_cached;
}

static void programs_are_cached_and_rebuilt(void **state)
{
    (void)state;
    scratch_folder folder;
    char path[SCRATCH_PATH] = "";
    assert_true(scratch_create(&folder));
    const tx_cache cache = { .folder = folder.path, .max_bytes = 1 << 24 };
    assert_false(builds_from_cache(&cache));
    assert_true(builds_from_cache(&cache));

    assert_int_equal(scratch_files(&folder, path), 1);
    assert_int_equal(truncate(path, 100), 0);
    assert_false(builds_from_cache(&cache));

    const char foreign[64] = "a sound entry that this driver does not accept";
    tx_cache_store(&cache, strtoull(path + strlen(folder.path) + 1, NULL, 16), foreign, sizeof foreign);
    assert_false(builds_from_cache(&cache));
    assert_true(builds_from_cache(&cache));
    scratch_remove(&folder);
}

static void failed_builds_say_why(void **state)
{
    (void)state;
    cl_program program;
    bool was_cached;
    tx_error err;
    const char *broken = "kernel void k(global int *a) { *a = never_declared; }";
    assert_int_equal(tx_cl_program_create(&context, &no_cache, broken, NULL, &program, &was_cached, &err),
                     TX_DEVICE);
    assert_non_null(strstr(err.text, "never_declared"));
    assert_int_equal(tx_cl_program_create(&context, &no_cache, source, "//@", &program, &was_cached, &err),
                     TX_DEVICE);
    assert_non_null(strstr(err.text, "not PTX"));
    assert_null(program);
}

static void hidden_ptx_is_uncovered(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "// a\n.version 7.8\n.target sm_90, texmode_independent\n\t//@wgmma.fence;\n// b\n//@x;//@y;",
          "// a\n.version 8.0\n.target sm_90a, texmode_independent\n\twgmma.fence;\n// b\nx;y;" },
        { ".version 10.1\n.target sm_90a\n//@x;", ".version 10.1\n.target sm_90a\nx;" },
        { ".version 8.7\n.target sm_80\n//@x;", NULL },
        { ".version 8.7\n.target sm_90\n.func a();.func ab(){y;}.entry c(){{//@paste a;}}.func "
          "a(\n)\n{{x;}ret;}",
          ".version 8.7\n.target sm_90a\n.func a();.func ab(){y;}.entry c(){{{{x;}bra pasted;}\npasted:}}"
          ".func a(\n)\n{ ret; }" },
        { ".version 8.7\n.target sm_90\n.entry c(){//@paste a;}", NULL },
        { "", NULL },
    };
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        tx_text text = { 0 };
        assert_int_equal(tx_cl_uncover_ptx(&text, cases[i][0], "//@"), cases[i][1] != NULL);
        assert_string_equal(tx_text_string(&text), cases[i][1] ? cases[i][1] : "");
        tx_text_release(&text);
    }
}

static void staged_copies_keep_their_order(void **state)
{
    (void)state;
    enum { BYTES = 21000003, SHORT = 700001 };
    static uint8_t sent[BYTES], received[BYTES];
    tx_cl_queue staged;
    tx_cl_memory buffer;
    assert_int_equal(tx_cl_queue_open(&staged, &context, false, NULL), TX_OK);
    staged.wants_staging = true;
    assert_int_equal(tx_cl_buffer_create(&context, BYTES, &buffer, NULL), TX_OK);
    for (size_t i = 0; i < BYTES; i++)
        sent[i] = (uint8_t)(i % 251);
    assert_int_equal(tx_cl_write(&staged, &buffer, 0, sent, BYTES, NULL), TX_OK);
    assert_non_null(staged.staging.data);
    for (size_t at = 5; at + SHORT < BYTES; at += SHORT + SHORT / 2) {
        memset(sent + at, (int)(at % 256), SHORT);
        assert_int_equal(tx_cl_write(&staged, &buffer, at, sent + at, SHORT, NULL), TX_OK);
    }
    assert_int_equal(tx_cl_read(&staged, &buffer, 0, received, SHORT, NULL), TX_OK);
    assert_int_equal(tx_cl_read(&staged, &buffer, SHORT, received + SHORT, BYTES - SHORT, NULL), TX_OK);
    assert_true(memcmp(sent, received, BYTES) == 0);
    for (size_t size = (1 << 20) - 1; size < 10 << 20;
         size += size / 3 + 1) { /* for each number of threads */
        memset(received, 0, size + 1);
        assert_int_equal(tx_cl_write(&staged, &buffer, 3, sent + size, size, NULL), TX_OK);
        assert_int_equal(tx_cl_read(&staged, &buffer, 3, received, size, NULL), TX_OK);
        assert_true(memcmp(sent + size, received, size) == 0 && received[size] == 0);
    }
    tx_cl_memory_release(&context, &buffer);
    tx_cl_queue_close(&staged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_routes_list_a_device_once), cmocka_unit_test(programs_are_cached_and_rebuilt),
        cmocka_unit_test(failed_builds_say_why),          cmocka_unit_test(hidden_ptx_is_uncovered),
        cmocka_unit_test(staged_copies_keep_their_order),
    };
    return cmocka_run_group_tests(tests, open_driver, close_driver);
}
