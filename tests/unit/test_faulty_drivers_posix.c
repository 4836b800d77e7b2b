/* Drivers that miscompile or spill, as the default device with some calls replaced. */
#include "scratch_folder.h"
#include "session/device.h"
#include "session/trials/trial.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

enum { SIDE = 48, SPILL_QUERY = 0x4109 };

static scratch_folder cache;
static const tx_cl_device *real;
static tx_cl_device wrapped;
static tx_cl_api api;

typedef struct {
    const char *text, *replacement; /* in all source; of one length */
    const cl_ulong *spills;         /* of the kernels, in the order of asking; the last is repeated */
    size_t spill_count;
} fault;

static fault faults;
static struct {
    size_t programs, replacements, questions;
    char schedule[128];
} seen;

static cl_program CL_API_CALL miscompile(cl_context context, cl_uint count, const char **texts,
                                         const size_t *sizes, cl_int *code)
{
    assert_int_equal(count, 1);
    char *copy = strdup(*texts);
    for (char *at = copy; faults.text && (at = strstr(at, faults.text)); seen.replacements++)
        memcpy(at, faults.replacement, strlen(faults.text));
    seen.programs++;
    cl_program program = real->api->CreateProgramWithSource(context, 1, (const char **)&copy, sizes, code);
    free(copy);
    return program;
}

static cl_int CL_API_CALL describe(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what,
                                   size_t size, void *value, size_t *needed)
{
    if (what != SPILL_QUERY)
        return real->api->GetKernelWorkGroupInfo(kernel, id, what, size, value, needed);
    *(cl_ulong *)value =
        faults.spills[seen.questions < faults.spill_count ? seen.questions : faults.spill_count - 1];
    seen.questions++;
    return CL_SUCCESS;
}

static tx_device *open_faulty(fault chosen, const char *target)
{
    tx_device *device;
    const tx_device_options options = { .size = sizeof options, .target = target, .cache_dir = cache.path };
    assert_int_equal(tx_device_open(&options, &device, NULL), TX_OK);
    real = device->context.device;
    wrapped = *real;
    api = *real->api;
    api.CreateProgramWithSource = miscompile;
    api.GetKernelWorkGroupInfo = describe;
    wrapped.api = device->context.api = &api;
    device->context.device = &wrapped;
    if (chosen.spills)
        wrapped.target.vendor = TX_VENDOR_INTEL;
    else
        wrapped.target.architecture = &tx_other_gpu;
    faults = chosen;
    memset(&seen, 0, sizeof seen);
    return device;
}

/* Squares a matrix, checks the result if there is one, and closes the device. */
static tx_status square(tx_device *device, tx_error *err)
{
    static float x[SIDE][SIDE], y[SIDE][SIDE];
    const tx_shape shape = { TX_FLOAT32, 2, { SIDE, SIDE } };
    for (int i = 0; i < SIDE * SIDE; i++)
        x[i / SIDE][i % SIDE] = (float)(i * i % 7);
    tx_builder *builder = tx_builder_create(17);
    tx_builder_input(builder, "x", &shape);
    tx_builder_node(builder, "MatMul", "x, x", "y");
    tx_builder_output(builder, "y");
    tx_model *model;
    tx_session *session;
    assert_int_equal(tx_builder_finish(builder, &model, NULL), TX_OK);
    const tx_session_options options = { .size = sizeof options, .start = TX_START_FULL };
    assert_int_equal(tx_session_create(device, model, &options, &session, NULL), TX_OK);
    assert_int_equal(tx_session_set_input(session, NULL, &shape, x, sizeof x, NULL), TX_OK);
    tx_status status = tx_session_run(session, err);
    if (status == TX_OK) {
        assert_int_equal(tx_session_get_output(session, NULL, y, sizeof y, NULL), TX_OK);
        assert_int_equal(tx_session_profile(session, NULL), TX_OK);
        (void)snprintf(seen.schedule, sizeof seen.schedule, "%s", tx_session_launch(session, 0)->schedule);
    }
    for (int i = 0; status == TX_OK && i < SIDE * SIDE; i++) {
        float sum = 0;
        for (int k = 0; k < SIDE; k++)
            sum += x[i / SIDE][k] * x[k][i % SIDE];
        assert_true(y[i / SIDE][i % SIDE] == sum);
    }
    tx_session_destroy(session);
    tx_model_destroy(model);
    tx_device_close(device);
    return status;
}

static void a_sound_driver_keeps_everything_after_one_trial(void **state)
{
    (void)state;
    assert_int_equal(square(open_faulty((fault){ 0 }, "amd"), NULL), TX_OK);
    assert_true(seen.programs > 1 && strncmp(seen.schedule, "tiled", 5) == 0);
    assert_int_equal(square(open_faulty((fault){ 0 }, "amd"), NULL), TX_OK);
    assert_int_equal(seen.programs, 0);
}

static void a_miscompiled_family_is_not_used(void **state)
{
    (void)state;
    const fault subtracts = { "+= a.y * factor", "-= a.y * factor", NULL, 0 };
    assert_int_equal(square(open_faulty(subtracts, "amd"), NULL), TX_OK);
    assert_true(seen.replacements > 0 && strncmp(seen.schedule, "nest", 4) == 0);
    assert_int_equal(square(open_faulty(subtracts, "amd"), NULL), TX_OK);
    assert_true(seen.programs == 0 && strncmp(seen.schedule, "nest", 4) == 0);
}

static void local_memory_beyond_the_report_is_used_only_if_it_works(void **state)
{
    (void)state;
    const fault cases[] = { { 0 },
                            { "+= words[i]", "-= words[i]", NULL, 0 },
                            { "local uint words", "lokal uint words", NULL, 0 } };
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        scratch_remove(&cache);
        tx_device *device = open_faulty(cases[i], "minimal");
        device->target.large_local_bytes = 2 * device->target.local_bytes;
        assert_int_equal(
            tx_device_prove_families(device, TX_PRECISION_F32, TX_STORAGE_BUFFER, &(tx_progress){ 0 }, NULL),
            TX_OK);
        assert_int_equal(atomic_load(&device->given_up), i ? TX_FEATURE_LARGE_LOCAL : 0);
        tx_device_close(device);
    }
}

static void a_wrong_product_of_bytes_is_not_used(void **state)
{
    (void)state;
    static const struct {
        const char *target;
        fault fault;
    } cases[] = { { "mali", { "= dot_bytes(", "=-dot_bytes(", NULL, 0 } },
                  { "emulated-chains", { "MULTIPLY_TILES(WARP_N, ", "MULTIPLY_TILES(8,      ", NULL, 0 } },
                  { "emulated-chains", { "is_unsigned ? 0xff", "is_unsigned ? 0x7f", NULL, 0 } },
                  { "emulated-wgmma", { "[i], j & 1 ? b", "[i], j & 2 ? b", NULL, 0 } } };
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        tx_device *device = open_faulty(cases[i].fault, cases[i].target);
        assert_int_equal(tx_device_prove_bytes(device, &(tx_progress){ 0 }, NULL), TX_OK);
        assert_int_equal(atomic_load(&device->given_up), TX_FEATURE_BYTES);
        tx_device_close(device);
    }
}

static void a_driver_that_is_wrong_in_all_gives_no_result(void **state)
{
    (void)state;
    tx_error err;
    assert_int_equal(
        square(open_faulty((fault){ "(uint)(a) % (uint)(b)", "(uint)(a) % 1        ", NULL, 0 }, "amd"),
               &err),
        TX_DEVICE);
    assert_non_null(strstr(err.text, "even the plainest kernels wrong"));
}

static void a_kernel_that_spills_gives_way_to_the_one_that_spills_least(void **state)
{
    (void)state;
    static const cl_ulong spills[][3] = { { 0 }, { 900, 0 }, { 900, 300, 600 }, { 300, 900, 600 } };
    char schedules[TX_COUNT(spills)][sizeof seen.schedule];
    for (size_t i = 0; i < TX_COUNT(spills); i++) {
        scratch_remove(&cache);
        assert_int_equal(square(open_faulty((fault){ .spills = spills[i], .spill_count = 3 }, "intel"), NULL),
                         TX_OK);
        memcpy(schedules[i], seen.schedule, sizeof seen.schedule);
        assert_int_equal(square(open_faulty((fault){ .spills = spills[i], .spill_count = 1 }, "intel"), NULL),
                         TX_OK);
        assert_true(seen.programs == 0 && strcmp(seen.schedule, schedules[i]) == 0);
    }
    assert_string_not_equal(schedules[1], schedules[0]);
    assert_string_equal(schedules[2], schedules[1]);
    assert_string_equal(schedules[3], schedules[0]);
}

static int make_cache(void **state)
{
    (void)state;
    return !scratch_create(&cache);
}

static int remove_cache(void **state)
{
    (void)state;
    scratch_remove(&cache);
    return 0;
}

#define WITH_CACHE(test) cmocka_unit_test_setup_teardown(test, make_cache, remove_cache)

int main(void)
{
    setenv("TEXELRT_HELPER", "off", 1); /* which would build with the real driver */
    const struct CMUnitTest tests[] = {
        WITH_CACHE(a_sound_driver_keeps_everything_after_one_trial),
        WITH_CACHE(a_miscompiled_family_is_not_used),
        WITH_CACHE(local_memory_beyond_the_report_is_used_only_if_it_works),
        WITH_CACHE(a_wrong_product_of_bytes_is_not_used),
        WITH_CACHE(a_driver_that_is_wrong_in_all_gives_no_result),
        WITH_CACHE(a_kernel_that_spills_gives_way_to_the_one_that_spills_least),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
