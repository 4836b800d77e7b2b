/* What is concluded from a driver's answers, for drivers that OpenCL allows and that are not at hand. */
#include "opencl/loader.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <CL/cl_ext.h>
#include <cmocka.h>

typedef struct {
    const char *version, *extensions;
    cl_device_fp_config halves;
} driver;

static driver answers;

/* A GPU's name, and the sub-group sizes that Intel's driver would list. */
static struct {
    const char *name;
    size_t subgroups[3];
} gpu;

/* Every number that the test does not set is 1. */
static cl_int CL_API_CALL device_info(cl_device_id id, cl_device_info what, size_t size, void *value,
                                      size_t *needed)
{
    (void)id;
    if (what == CL_DEVICE_SUB_GROUP_SIZES_INTEL) {
        memcpy(value, gpu.subgroups, sizeof gpu.subgroups);
        return CL_SUCCESS;
    }
    const char *text = what == CL_DEVICE_NAME ? gpu.name
                       : what == CL_DEVICE_VENDOR && gpu.name && gpu.name[0] == 'g'
                           ? "Advanced Micro Devices, Inc."
                       : what == CL_DEVICE_VERSION          ? answers.version
                       : what == CL_DEVICE_EXTENSIONS       ? answers.extensions
                       : what == CL_DEVICE_OPENCL_C_VERSION ? "OpenCL C 2.0"
                                                            : NULL;
    uint64_t number = what == CL_DEVICE_HALF_FP_CONFIG     ? answers.halves
                      : what == CL_DEVICE_TYPE && gpu.name ? CL_DEVICE_TYPE_GPU
                                                           : 1;
    size_t length = text ? strlen(text) + 1 : sizeof number;
    if (needed)
        *needed = length;
    if (value)
        memcpy(value, text ? (const void *)text : &number, length < size ? length : size);
    return CL_SUCCESS;
}

static cl_int CL_API_CALL platform_info(cl_platform_id id, cl_platform_info what, size_t size, void *value,
                                        size_t *needed)
{
    (void)id, (void)what;
    return device_info(NULL, CL_DEVICE_VERSION, size, value, needed);
}

static void *CL_API_CALL any_address(cl_platform_id id, const char *name)
{
    (void)id, (void)name;
    return &answers;
}

/* Its strings are gone. */
static tx_cl_device query(driver given)
{
    static const tx_cl_api api = { .GetDeviceInfo = device_info,
                                   .GetPlatformInfo = platform_info,
                                   .GetExtensionFunctionAddressForPlatform = any_address };
    tx_cl_device device = { .api = &api };
    tx_arena arena = { 0 };
    answers = given;
    assert_true(tx_cl_query(&device, &arena));
    tx_arena_release(&arena);
    return device;
}

static void halves_that_cannot_overflow_are_not_used(void **state)
{
    (void)state;
    const cl_device_fp_config usual = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
    assert_true(query((driver){ "OpenCL 1.2", "cl_khr_fp16", usual }).target.fp16);
    assert_true(query((driver){ "OpenCL 1.2", "cl_khr_fp16", usual | CL_FP_ROUND_TO_ZERO }).target.fp16);
    assert_false(query((driver){ "OpenCL 1.2", "cl_khr_fp16", CL_FP_ROUND_TO_ZERO }).target.fp16);
    assert_false(query((driver){ "OpenCL 1.2", "", usual }).target.fp16);
}

static void subgroups_need_the_extension_before_opencl_3(void **state)
{
    (void)state;
    assert_false(query((driver){ "OpenCL 2.1", "", 0 }).target.subgroups);
    assert_true(query((driver){ "OpenCL 2.1", "cl_khr_subgroups", 0 }).target.subgroups);
    assert_true(query((driver){ "OpenCL 3.0", "", 0 }).target.subgroups);
}

static void an_address_is_no_proof_of_a_function(void **state)
{
    (void)state;
    tx_cl_device device = query((driver){ "OpenCL 3.0", "cl_khr_priority_hints", 0 });
    assert_false(device.extensions.CreateCommandQueueWithProperties || device.target.command_buffers);
    device = query((driver){ "OpenCL 3.0", "cl_khr_priority_hints cl_khr_create_command_queue", 0 });
    assert_true(device.extensions.CreateCommandQueueWithProperties != NULL);
}

static void recordable_queues_stand_in_for_command_buffers(void **state)
{
    (void)state;
    tx_cl_device device = query((driver){ "OpenCL 3.0", "cl_qcom_recordable_queues", 0 });
    assert_true(device.target.command_buffers && device.extensions.NewRecording);
    device = query((driver){ "OpenCL 3.0", "cl_qcom_recordable_queues cl_khr_command_buffer", 0 });
    assert_true(device.target.command_buffers && !device.extensions.NewRecording);
}

/* 0 if it gets no matrix instruction. */
static uint32_t instruction_lanes(const char *name, const char *extensions, size_t smallest_subgroup)
{
    gpu.name = name;
    memcpy(gpu.subgroups, (size_t[]){ 32, smallest_subgroup, 16 }, sizeof gpu.subgroups);
    const tx_cl_device device = query((driver){ "OpenCL 3.0", extensions, 0 });
    gpu.name = NULL;
    const tx_mma *mma = tx_subgroup_mma(&device.target, TX_PRECISION_F16);
    assert_int_equal(device.info.tensor_cores, mma && mma->lanes > 1);
    return mma ? mma->lanes : 0;
}

static void matrix_units_are_known_by_extension_or_by_name(void **state)
{
    (void)state;
    const char *dpas = "cl_intel_subgroup_matrix_multiply_accumulate";
    assert_int_equal(instruction_lanes("Intel(R) Arc(TM) A770 Graphics", dpas, 8), 8);
    assert_int_equal(instruction_lanes("Intel(R) Arc(TM) B580 Graphics", dpas, 16), 16);
    assert_int_equal(instruction_lanes("Intel(R) Iris(R) Xe Graphics", "", 8), 0);
    assert_int_equal(instruction_lanes("Mali-G715", "cl_arm_matrix_multiply", 0), 16);
    assert_int_equal(instruction_lanes("Mali-G57", "", 0), 0);
    assert_int_equal(instruction_lanes("gfx1030", "", 0), 1);
    assert_int_equal(instruction_lanes("gfx1151", "", 0), 32);
    assert_int_equal(instruction_lanes("gfx90a:sramecc+:xnack-", "", 0), 64);
    assert_int_equal(instruction_lanes("gfx90c", "", 0), 0);
    assert_int_equal(instruction_lanes("AMD Radeon Graphics (radeonsi, gfx1103_r1)", "", 0), 0);
}

static void wsl_is_not_advised_to_install_a_linux_driver_for_nvidia(void **state)
{
    (void)state;
    tx_error err;
    assert_int_equal(tx_cl_fail_no_device(true, "6.8.0-45-generic", &err), TX_DEVICE);
    assert_non_null(strstr(err.text, "nvidia-opencl-icd"));
    const char *const releases[] = { "5.15.167.4-microsoft-standard-WSL2", "4.4.0-19041-Microsoft" };
    for (size_t i = 0; i < TX_COUNT(releases); i++) {
        assert_int_equal(tx_cl_fail_no_device(false, releases[i], &err), TX_DEVICE);
        assert_null(strstr(err.text, "nvidia-opencl-icd"));
        assert_non_null(strstr(err.text, "PoCL built with CUDA"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_that_cannot_overflow_are_not_used),
        cmocka_unit_test(subgroups_need_the_extension_before_opencl_3),
        cmocka_unit_test(an_address_is_no_proof_of_a_function),
        cmocka_unit_test(recordable_queues_stand_in_for_command_buffers),
        cmocka_unit_test(matrix_units_are_known_by_extension_or_by_name),
        cmocka_unit_test(wsl_is_not_advised_to_install_a_linux_driver_for_nvidia),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
