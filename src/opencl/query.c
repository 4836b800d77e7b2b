/* Asks the driver what a device is and what it can do. */
#include "opencl/query.h"

#include "base/hash.h"
#include "hardware/amd/amd.h"
#include "hardware/arm/arm.h"
#include "hardware/intel/intel.h"
#include "opencl/nvidia/driver.h"

#include <CL/cl_ext.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORK_DIMENSIONS = 16 };

/* What even the embedded profile promises. */
enum { FEWEST_ARGUMENT_BYTES = 256 };

/* Queries of OpenCL 2.1 and 3.0. Older drivers do not answer them. */
enum { DEVICE_MAX_NUM_SUB_GROUPS = 0x105C, DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT = 0x1065 };

bool tx_cl_name_contains(const char *text, const char *part)
{
    for (size_t matched = 0; part[matched];) {
        if (!text[matched])
            return false;
        bool is_same = tolower((unsigned char)text[matched]) == tolower((unsigned char)part[matched]);
        matched = is_same ? matched + 1 : 0;
        text += !is_same;
    }
    return true;
}

/* Empty if the driver does not answer. */
static const char *device_string(const tx_cl_device *device, cl_device_info what, tx_arena *arena)
{
    size_t size = 0;
    if (device->api->GetDeviceInfo(device->id, what, 0, NULL, &size) != CL_SUCCESS)
        return "";
    char *text = TX_NEW(arena, char, size + 1);
    return text && device->api->GetDeviceInfo(device->id, what, size, text, NULL) == CL_SUCCESS ? text : "";
}

static const char *platform_string(const tx_cl_device *device, cl_platform_info what, tx_arena *arena)
{
    char text[512] = "";
    if (device->api->GetPlatformInfo(device->platform, what, sizeof text - 1, text, NULL) != CL_SUCCESS)
        return "";
    return tx_arena_format(arena, "%s", text);
}

/* A 32- or 64-bit property; 0 if the driver does not answer. */
static uint64_t device_number(const tx_cl_device *device, cl_device_info what, size_t size)
{
    union {
        uint64_t wide;
        uint32_t narrow;
    } value = { 0 };
    if (device->api->GetDeviceInfo(device->id, what, size, &value, NULL) != CL_SUCCESS)
        return 0;
    return size == sizeof value.wide ? value.wide : value.narrow;
}

static uint32_t device_limit(const tx_cl_device *device, cl_device_info what, size_t size)
{
    uint64_t value = device_number(device, what, size);
    return value < INT32_MAX ? (uint32_t)value : INT32_MAX;
}

static bool has_extension(const char *extensions, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = strstr(extensions, name); at; at = strstr(at + length, name))
        if ((at == extensions || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

static tx_vendor gpu_vendor(const tx_device_info *info)
{
    static const struct {
        const char *word;
        tx_vendor vendor;
    } words[] = { { "nvidia", TX_VENDOR_NVIDIA },      { "adreno", TX_VENDOR_ADRENO },
                  { "qualcomm", TX_VENDOR_ADRENO },    { "mali", TX_VENDOR_MALI },
                  { "immortalis", TX_VENDOR_MALI },    { "intel", TX_VENDOR_INTEL },
                  { "advanced micro", TX_VENDOR_AMD }, { "amd", TX_VENDOR_AMD } };
    for (size_t i = 0; i < TX_COUNT(words); i++)
        if (tx_cl_name_contains(info->vendor, words[i].word) ||
            tx_cl_name_contains(info->name, words[i].word))
            return words[i].vendor;
    return TX_VENDOR_OTHER;
}

/* Our ranges have one dimension, whose own limit may be below that of a whole group. */
static uint32_t group_limit(const tx_cl_device *device)
{
    uint32_t limit = device_limit(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t));
    size_t sides[MAX_WORK_DIMENSIONS] = { 0 };
    cl_int code =
        device->api->GetDeviceInfo(device->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides, NULL);
    return code == CL_SUCCESS && sides[0] && sides[0] < limit ? (uint32_t)sides[0] : limit;
}

/* 0 if the driver does not answer. */
static uint32_t smallest_intel_subgroup(const tx_cl_device *device)
{
    enum { MOST_SIZES = 8 };
    size_t sizes[MOST_SIZES] = { 0 };
    if (device->api->GetDeviceInfo(device->id, CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL) !=
        CL_SUCCESS)
        return 0;
    for (size_t i = 1; i < MOST_SIZES && sizes[i]; i++)
        sizes[0] = sizes[i] < sizes[0] ? sizes[i] : sizes[0];
    return (uint32_t)sizes[0];
}

static const tx_architecture *query_architecture(const tx_cl_device *device, const char *extensions)
{
    if (!device->info.is_gpu)
        return &tx_cpu;
    tx_vendor vendor = gpu_vendor(&device->info);
    if (vendor == TX_VENDOR_AMD)
        return tx_amd_architecture(device->info.name);
    if (vendor == TX_VENDOR_INTEL &&
        has_extension(extensions, "cl_intel_subgroup_matrix_multiply_accumulate"))
        return tx_intel_architecture(smallest_intel_subgroup(device));
    if (vendor == TX_VENDOR_MALI && has_extension(extensions, "cl_arm_matrix_multiply"))
        return &tx_mali_mmul;
    if (vendor != TX_VENDOR_NVIDIA || !has_extension(extensions, "cl_nv_device_attribute_query"))
        return tx_vendor_architecture(vendor);
    return tx_cl_nvidia_architecture(device);
}

/* A CPU's answer may change from run to run, and some GPUs answer with a few megahertz. */
static uint32_t query_clock(const tx_cl_device *device)
{
    enum { SLOWEST_MHZ = 200, FASTEST_MHZ = 10000 };
    uint32_t mhz = device_limit(device, CL_DEVICE_MAX_CLOCK_FREQUENCY, sizeof(cl_uint));
    return device->info.is_gpu && mhz >= SLOWEST_MHZ && mhz <= FASTEST_MHZ ? mhz : 0;
}

/* 120 for "PREFIX1.2 and anything"; 0 for other text. */
static uint32_t parse_version(const char *text, const char *prefix)
{
    if (strncmp(text, prefix, strlen(prefix)) != 0)
        return 0;
    text += strlen(prefix);
    if (!isdigit((unsigned char)text[0]) || text[1] != '.' || !isdigit((unsigned char)text[2]))
        return 0;
    return 100U * (uint32_t)(text[0] - '0') + 10U * (uint32_t)(text[2] - '0');
}

/* A driver may offer the functions with no instruction behind them. Only the extension's second version
 * tells. */
static bool has_fast_dots(const tx_cl_device *device)
{
    enum { PACKED_ACCELERATION = 0x1075, SIGNED = 0, MIXED = 2, PROPERTIES = 6 };
    cl_bool is_fast[PROPERTIES];
    return device->api->GetDeviceInfo(device->id, PACKED_ACCELERATION, sizeof is_fast, is_fast, NULL) !=
               CL_SUCCESS ||
           is_fast[SIGNED] || is_fast[MIXED];
}

static tx_byte_dots query_byte_dots(const tx_cl_device *device, const char *extensions)
{
    if (has_extension(extensions, "cl_khr_integer_dot_product") && has_fast_dots(device))
        return TX_DOTS_KHRONOS;
    if (has_extension(extensions, "cl_arm_integer_dot_product_int8"))
        return TX_DOTS_ARM;
    return has_extension(extensions, "cl_qcom_dot_product8") ? TX_DOTS_QUALCOMM : TX_DOTS_NONE;
}

/* Kernels keep to OpenCL C 1.2 unless a later version has something for them. A device of OpenCL 3 takes
 * OpenCL C 3.0, whatever the older query says. */
static void query_language(tx_cl_device *device, const char *extensions, tx_arena *arena)
{
    tx_target *target = &device->target;
    uint32_t stated = parse_version(device_string(device, CL_DEVICE_OPENCL_C_VERSION, arena), "OpenCL C ");
    uint32_t newest = parse_version(device->info.version, "OpenCL ") >= 300 ? 300 : stated;
    /* OpenCL 2.1 has sub-groups, but its C has them only by the extension. */
    target->subgroups =
        (newest >= 200 && has_extension(extensions, "cl_khr_subgroups")) ||
        (newest >= 300 && device_number(device, DEVICE_MAX_NUM_SUB_GROUPS, sizeof(cl_uint)) > 0);
    target->uneven_groups =
        newest >= 300 ? device_number(device, DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, sizeof(cl_bool)) != 0
                      : newest >= 200;
    if (target->subgroups || target->uneven_groups)
        target->language = newest >= 300 ? 300 : 200;
    else
        target->language = stated == 110 ? 110 : 120;
}

static bool find_function(const tx_cl_device *device, void *member, const char *name)
{
    return tx_cl_store_function(member,
                                device->api->GetExtensionFunctionAddressForPlatform(device->platform, name));
}

#define FIND_OF(maker, name) find_function(device, (void *)&device->extensions.name, "cl" #name maker)
#define FIND(name) FIND_OF("KHR", name)

static void query_queues(tx_cl_device *device, const char *extensions)
{
    device->has_context_priority = has_extension(extensions, "cl_qcom_priority_hint");
    /* Priorities are all that it is wanted for. A driver may give an address for a function that it lacks. */
    if (has_extension(extensions, "cl_khr_priority_hints") &&
        has_extension(extensions, "cl_khr_create_command_queue"))
        (void)FIND(CreateCommandQueueWithProperties);
    device->target.command_buffers = has_extension(extensions, "cl_khr_command_buffer") &&
                                     FIND(CreateCommandBuffer) && FIND(CommandNDRangeKernel) &&
                                     FIND(FinalizeCommandBuffer) && FIND(EnqueueCommandBuffer) &&
                                     FIND(ReleaseCommandBuffer);
    if (!device->target.command_buffers && has_extension(extensions, "cl_qcom_recordable_queues"))
        device->target.command_buffers = FIND_OF("QCOM", EndRecording) && FIND_OF("QCOM", EnqueueRecording) &&
                                         FIND_OF("QCOM", ReleaseRecording) && FIND_OF("QCOM", NewRecording);
}

/* A device may round halves only towards zero. An overflow then gives 65504, which no watch would notice.
 * llvmpipe ends the process on images of halves. */
static bool has_sound_halves(const tx_cl_device *device, const char *extensions)
{
    uint64_t config = device_number(device, CL_DEVICE_HALF_FP_CONFIG, sizeof(cl_device_fp_config));
    uint64_t wanted = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
    return has_extension(extensions, "cl_khr_fp16") && !tx_cl_name_contains(device->info.name, "llvmpipe") &&
           (!(config & CL_FP_ROUND_TO_ZERO) || (config & wanted) == wanted);
}

static tx_target query_target(const tx_cl_device *device, const char *extensions)
{
    tx_target target = {
        .is_cpu = !device->info.is_gpu,
        .compute_units = device_limit(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint)),
        .clock_mhz = query_clock(device),
        .max_group_size = group_limit(device),
        .local_bytes = device_limit(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof(cl_ulong)),
        .max_alloc_bytes = device_number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(cl_ulong)),
        .max_argument_bytes = device_limit(device, CL_DEVICE_MAX_PARAMETER_SIZE, sizeof(size_t)),
        .images = device_number(device, CL_DEVICE_IMAGE_SUPPORT, sizeof(cl_bool)) != 0,
        .fp16 = has_sound_halves(device, extensions),
        .byte_dots = query_byte_dots(device, extensions),
        .fp64 = has_extension(extensions, "cl_khr_fp64"),
    };
    if (!target.max_argument_bytes)
        target.max_argument_bytes = FEWEST_ARGUMENT_BYTES;
    if (target.images) {
        target.max_image_width = device_limit(device, CL_DEVICE_IMAGE2D_MAX_WIDTH, sizeof(size_t));
        target.max_image_height = device_limit(device, CL_DEVICE_IMAGE2D_MAX_HEIGHT, sizeof(size_t));
        target.max_read_images = device_limit(device, CL_DEVICE_MAX_READ_IMAGE_ARGS, sizeof(cl_uint));
        target.max_written_images = device_limit(device, CL_DEVICE_MAX_WRITE_IMAGE_ARGS, sizeof(cl_uint));
        target.images = target.max_image_width && target.max_image_height && target.max_read_images &&
                        target.max_written_images;
    }
    tx_target_set_architecture(&target, query_architecture(device, extensions));
    if (tx_cl_aborts_on_bad_ptx(&device->info))
        tx_target_make_portable(&target);
    return target;
}

void tx_cl_describe_target(tx_device_info *info, const tx_target *target)
{
    info->images = target->images;
    info->half_arithmetic = target->fp16;
    info->tensor_cores = tx_target_has_matrix_units(target);
    info->compute_units = target->compute_units;
    info->max_group_size = target->max_group_size;
    info->local_bytes = target->local_bytes;
}

bool tx_cl_query(tx_cl_device *device, tx_arena *arena)
{
    tx_device_info *info = &device->info;
    uint64_t type = device_number(device, CL_DEVICE_TYPE, sizeof(cl_device_type));
    info->name = device_string(device, CL_DEVICE_NAME, arena);
    info->vendor = device_string(device, CL_DEVICE_VENDOR, arena);
    info->platform = platform_string(device, CL_PLATFORM_NAME, arena);
    info->version = device_string(device, CL_DEVICE_VERSION, arena);
    info->driver = device_string(device, CL_DRIVER_VERSION, arena);
    info->is_gpu = (type & CL_DEVICE_TYPE_GPU) && !(type & CL_DEVICE_TYPE_CPU); /* simulators claim both */
    info->memory_bytes = device_number(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(cl_ulong));
    const char *extensions = device_string(device, CL_DEVICE_EXTENSIONS, arena);
    device->target = query_target(device, extensions);
    query_language(device, extensions, arena);
    query_queues(device, extensions);
    if (has_extension(extensions, "cl_nv_create_buffer"))
        (void)find_function(device, (void *)&device->extensions.CreateBufferNV, "clCreateBufferNV");
    device->refuses_restrict = tx_cl_name_contains(info->platform, "oclgrind");
    tx_cl_describe_target(info, &device->target);
    info->vendor_id = (uint32_t)device_number(device, CL_DEVICE_VENDOR_ID, sizeof(cl_uint));
    info->is_discrete =
        info->is_gpu && !device_number(device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(cl_bool));

    const char *platform_version = platform_string(device, CL_PLATFORM_VERSION, arena);
    const char *names[] = { info->name,    info->vendor, info->platform,
                            info->version, info->driver, platform_version };
    device->identity = 0;
    for (size_t i = 0; i < TX_COUNT(names); i++)
        device->identity = tx_hash_string(device->identity, names[i]);

    /* A loader exports the functions of 1.2 even for a driver whose table ends before them. */
    return parse_version(platform_version, "OpenCL ") >= 120 &&
           device_number(device, CL_DEVICE_ENDIAN_LITTLE, sizeof(cl_bool)) &&
           device_number(device, CL_DEVICE_AVAILABLE, sizeof(cl_bool)) &&
           device_number(device, CL_DEVICE_COMPILER_AVAILABLE, sizeof(cl_bool)) &&
           device->target.compute_units && device->target.max_group_size && device->target.max_alloc_bytes;
}
