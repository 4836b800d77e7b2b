/* A layer over a real driver's function table. */
#include "layer.h"

#include "heap.h"
#include "session/device.h"

#include <CL/cl_ext.h>
#include <CL/cl_icd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

layer_state layer;

static tx_cl_device real_device;
static tx_cl_api real;
static cl_context real_context;
static tx_cl_devices discovered;

/* Parameters are numbered from the last, which is where OpenCL puts an error code or an event. */
#define P1(t) t a1
#define P2(t, ...) t a2, P1(__VA_ARGS__)
#define P3(t, ...) t a3, P2(__VA_ARGS__)
#define P4(t, ...) t a4, P3(__VA_ARGS__)
#define P5(t, ...) t a5, P4(__VA_ARGS__)
#define P6(t, ...) t a6, P5(__VA_ARGS__)
#define P7(t, ...) t a7, P6(__VA_ARGS__)
#define P8(t, ...) t a8, P7(__VA_ARGS__)
#define P9(t, ...) t a9, P8(__VA_ARGS__)
#define P10(t, ...) t a10, P9(__VA_ARGS__)
#define P11(t, ...) t a11, P10(__VA_ARGS__)
#define P12(t, ...) t a12, P11(__VA_ARGS__)
#define P13(t, ...) t a13, P12(__VA_ARGS__)
#define A1 a1
#define A2 a2, A1
#define A3 a3, A2
#define A4 a4, A3
#define A5 a5, A4
#define A6 a6, A5
#define A7 a7, A6
#define A8 a8, A7
#define A9 a9, A8
#define A10 a10, A9
#define A11 a11, A10
#define A12 a12, A11
#define A13 a13, A12

static bool fails(const char *call)
{
    return fault_strikes(&layer.fault, call);
}

static cl_int gained(cl_int code, bool has_object)
{
    tally(&layer.objects, code == CL_SUCCESS && has_object);
    return code;
}

static void *made(void *object)
{
    tally(&layer.objects, object != NULL);
    return object;
}

static void *not_made(cl_int *out, cl_int code)
{
    if (out)
        *out = code;
    return NULL;
}

/* Each of these defines layer_NAME, which may fail, and else calls `inner`. */
#define DEFINE(type, name, n, ...) static type CL_API_CALL layer_##name(P##n(__VA_ARGS__))
#define PLAIN(name, inner, n, ...)                                                                           \
    DEFINE(cl_int, name, n, __VA_ARGS__)                                                                     \
    {                                                                                                        \
        return fails(#name) ? layer.code : (inner)(A##n);                                                    \
    }
#define INFO(name, inner, n, ...) PLAIN(name, inner, n, __VA_ARGS__, cl_uint, size_t, void *, size_t *)
#define ENQUEUE(name, inner, n, ...)                                                                         \
    DEFINE(cl_int, name, n, cl_command_queue, __VA_ARGS__ cl_uint, const cl_event *, cl_event *)             \
    {                                                                                                        \
        return fails(#name) ? layer.code : gained((inner)(A##n), a1 != NULL);                                \
    }
#define CREATE(type, name, inner, n, ...)                                                                    \
    DEFINE(type, name, n, __VA_ARGS__, cl_int *)                                                             \
    {                                                                                                        \
        return fails(#name) ? not_made(a1, layer.code) : made((inner)(A##n));                                \
    }
#define RETAIN(name, type)                                                                                   \
    DEFINE(cl_int, name, 1, type)                                                                            \
    {                                                                                                        \
        return fails(#name) ? layer.code : gained(real.name(a1), true);                                      \
    }
/* Nothing can be done about a release that fails, so none does. */
#define RELEASE(name, inner, type)                                                                           \
    DEFINE(cl_int, name, 1, type)                                                                            \
    {                                                                                                        \
        tally(&layer.objects, -1);                                                                           \
        return (inner)(a1);                                                                                  \
    }
/* A device that is lost for good does no more work, so there a wait that fails has still ended it. */
#define WAIT(name, n, ...)                                                                                   \
    DEFINE(cl_int, name, n, __VA_ARGS__)                                                                     \
    {                                                                                                        \
        bool failed = fails(#name);                                                                          \
        cl_int code = failed && !layer.fault.is_lasting ? layer.code : real.name(A##n);                      \
        return failed ? layer.code : code;                                                                   \
    }

static cl_int refuse(cl_int code)
{
    tally(&layer.refusals, 1);
    return code;
}

static bool exceeds(size_t amount, size_t limit)
{
    return limit && amount > limit;
}

/* ---- The device ---- */

static cl_int answer_text(const char *text, size_t size, void *value, size_t *needed)
{
    if (needed)
        *needed = strlen(text) + 1;
    (void)snprintf(value, size, "%s", text);
    return CL_SUCCESS;
}

static cl_int answer_number(uint64_t number, size_t size, void *value)
{
    if (size == sizeof(cl_uint))
        *(cl_uint *)value = (cl_uint)number;
    else
        *(uint64_t *)value = number;
    return CL_SUCCESS;
}

static cl_int platform_info(cl_platform_id id, cl_platform_info what, size_t size, void *value,
                            size_t *needed)
{
    return what == CL_PLATFORM_NAME && layer.nvidia_platform
               ? answer_text(layer.nvidia_platform, size, value, needed)
               : real.GetPlatformInfo(id, what, size, value, needed);
}

static cl_int nvidia_info(cl_device_id id, cl_device_info what, size_t size, void *value, size_t *needed)
{
    switch (what) {
    case CL_DEVICE_VENDOR:
        return answer_text("NVIDIA Corporation", size, value, needed);
    case CL_DEVICE_EXTENSIONS:
        return answer_text("cl_nv_device_attribute_query", size, value, needed);
    case CL_DEVICE_TYPE:
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
        return CL_SUCCESS;
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV:
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV:
        *(cl_uint *)value = what == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV ? 8 : 6;
        return CL_SUCCESS;
    default:
        return real.GetDeviceInfo(id, what, size, value, needed);
    }
}

static cl_int device_info(cl_device_id id, cl_device_info what, size_t size, void *value, size_t *needed)
{
    const struct {
        cl_device_info what;
        size_t limit;
    } limits[] = { { CL_DEVICE_MAX_PARAMETER_SIZE, layer.argument_bytes },
                   { CL_DEVICE_IMAGE2D_MAX_WIDTH, layer.image_side },
                   { CL_DEVICE_IMAGE2D_MAX_HEIGHT, layer.image_side },
                   { CL_DEVICE_MAX_MEM_ALLOC_SIZE, layer.allocation_bytes },
                   { CL_DEVICE_MAX_READ_IMAGE_ARGS, layer.read_images },
                   { CL_DEVICE_MAX_WRITE_IMAGE_ARGS, layer.written_images } };
    for (size_t i = 0; i < TX_COUNT(limits); i++)
        if (what == limits[i].what && limits[i].limit)
            return answer_number(limits[i].limit, size, value);
    if (what == CL_DRIVER_VERSION && layer.driver_version)
        return answer_text(layer.driver_version, size, value, needed);
    if (what == CL_DEVICE_EXTENSIONS && layer.hides_extensions)
        return answer_text("", size, value, needed);
    return (layer.nvidia_platform ? nvidia_info : real.GetDeviceInfo)(id, what, size, value, needed);
}

typedef void(CL_CALLBACK *context_callback)(const char *, const void *, size_t, void *);

static cl_context kept_context(const cl_context_properties *properties, cl_uint count,
                               const cl_device_id *ids, context_callback callback, void *data, cl_int *code)
{
    (void)properties, (void)count, (void)ids, (void)callback, (void)data;
    *code = CL_SUCCESS;
    return real_context;
}

static cl_int keep(void *object)
{
    (void)object;
    return CL_SUCCESS;
}

/* ---- Memory ---- */

static void *garbage(size_t size)
{
    void *data = __real_malloc(size);
    return data ? memset(data, 0xff, size) : NULL;
}

static cl_mem spoilt_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code)
{
    if (flags & CL_MEM_ALLOC_HOST_PTR && size > 1 << 20) /* staging: it would be most of a sweep's time */
        return real.CreateBuffer(context, flags, size, host, code);
    void *data = garbage(size);
    cl_mem buffer = real.CreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, size, data, code);
    __real_free(data);
    return buffer;
}

static cl_mem spoilt_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *code)
{
    (void)host;
    if (exceeds(shape->image_width, layer.image_side) || exceeds(shape->image_height, layer.image_side))
        return not_made(code, refuse(CL_INVALID_IMAGE_SIZE));
    void *data = garbage(shape->image_width * shape->image_height * sizeof(cl_float4));
    cl_mem image = real.CreateImage(context, flags | CL_MEM_COPY_HOST_PTR, format, shape, data, code);
    __real_free(data);
    return image;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           const void *data, cl_uint count, const cl_event *after, cl_event *event)
{
    tally(&layer.uploaded_bytes, (long)size);
    return real.EnqueueWriteBuffer(queue, buffer, blocks, offset, size, data, count, after, event);
}

/* ---- Programs ---- */

typedef struct remembered {
    struct remembered *next;
    cl_program program;
    bool is_built;
    size_t size;
    char text[]; /* its source or its binary, and a zero */
} remembered;

static remembered *programs;
static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;

static const char with_ptx[] = "#define HAS_DIALECT 1";

extern const char tx_cl_ptx[], tx_cl_ptx_watch[], tx_cl_ptx_approximations[], tx_cl_standard[],
    tx_cl_standard_watch[];

/* The real driver gets the standard twin of each piece of the prelude. It drops all other PTX, so matrix
 * instructions can be built, but not run. */
static cl_program create_from_source(const char *text, size_t size, cl_int *code)
{
    if (!layer.nvidia_platform || !strstr(text, with_ptx))
        return real.CreateProgramWithSource(real_context, 1, &text, &size, code);
    const char *twins[][2] = {
        { with_ptx,
          "#define __asm__(...)\n#define volatile(...) (\"\")\n"
          "#define pack_halves(x) ~0u\n#define unpack_halves(x) (float2)NAN\n#define SHARED_ADDRESS(x) 0u\n"
          "#define shuffle_xor(x, bits) NAN\n#define HAS_DIALECT 0" },
        { tx_cl_ptx_approximations, "ACTIVATIONS(float, FLOAT_LITERAL)\n" },
        { tx_cl_ptx, tx_cl_standard },
        { tx_cl_ptx_watch, tx_cl_standard_watch }
    };
    const char *parts[2 * TX_COUNT(twins) + 1];
    size_t sizes[TX_COUNT(parts)] = { 0 };
    cl_uint count = 0;
    for (size_t i = 0; i < TX_COUNT(twins); i++) {
        const char *found = strstr(text, twins[i][0]);
        if (!found)
            continue;
        parts[count] = text;
        sizes[count] = (size_t)(found - text);
        count += found > text;
        parts[count++] = twins[i][1];
        text = found + strlen(twins[i][0]);
    }
    parts[count++] = text;
    return real.CreateProgramWithSource(real_context, count, parts, sizes, code);
}

static const char *text_of(cl_program program)
{
    const remembered *entry = programs;
    while (entry->program != program)
        entry = entry->next;
    return entry->text;
}

static bool refuses_ptx(cl_program program, ptx_refusal stage)
{
    return layer.ptx_refusal == stage && strstr(text_of(program), with_ptx) != NULL;
}

static cl_program recall(const char *text, size_t size, bool is_binary, cl_int *code)
{
    pthread_mutex_lock(&programs_lock);
    remembered *entry = programs;
    while (entry && (entry->size != size || memcmp(entry->text, text, size) != 0))
        entry = entry->next;
    *code = CL_SUCCESS;
    cl_program program = entry ? entry->program : NULL;
    const unsigned char *bytes = (const unsigned char *)text;
    if (!entry)
        program = is_binary ? real.CreateProgramWithBinary(real_context, 1, &real_device.id, &size, &bytes,
                                                           NULL, code)
                            : create_from_source(text, size, code);
    if (program && !entry && (entry = __real_malloc(sizeof *entry + size + 1))) {
        *entry = (remembered){ programs, program, false, size };
        memcpy(entry->text, text, size);
        entry->text[size] = '\0';
        programs = entry;
    }
    pthread_mutex_unlock(&programs_lock);
    return program;
}

static cl_program from_source(cl_context context, cl_uint count, const char **texts, const size_t *sizes,
                              cl_int *code)
{
    (void)context, (void)count, (void)sizes;
    return recall(*texts, strlen(*texts), false, code);
}

static cl_program from_binary(cl_context context, cl_uint count, const cl_device_id *ids, const size_t *sizes,
                              const unsigned char **binaries, const cl_int *each, cl_int *code)
{
    (void)context, (void)count, (void)ids, (void)each;
    return layer.rejects_binaries ? not_made(code, refuse(CL_INVALID_BINARY))
                                  : recall((const char *)*binaries, *sizes, true, code);
}

typedef void(CL_CALLBACK *build_callback)(cl_program, void *);

static cl_int build(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                    build_callback callback, void *data)
{
    pthread_mutex_lock(&programs_lock);
    remembered *entry = programs;
    while (entry->program != program)
        entry = entry->next;
    cl_int code = CL_SUCCESS;
    tally(&layer.ptx_trials, strstr(entry->text, "ptx_trial") != NULL);
    if ((layer.rejected_source && strstr(entry->text, layer.rejected_source)) ||
        refuses_ptx(program, PTX_FAILS_TO_BUILD))
        code = refuse(CL_BUILD_PROGRAM_FAILURE);
    else if (!entry->is_built)
        code = real.BuildProgram(program, count, ids, options, callback, data);
    entry->is_built |= code == CL_SUCCESS;
    pthread_mutex_unlock(&programs_lock);
    return code;
}

/* ---- Kernels ---- */

static size_t count_words(const char *from, const char *to, const char *word)
{
    size_t count = 0;
    for (; (from = strstr(from, word)) && from < to; from++)
        count++;
    return count;
}

/* Reads the kernel's signature in the source. */
static bool has_too_many_arguments(cl_program program, const char *name)
{
    const char *from = strstr(strstr(text_of(program), name), "\nkernel "), *to = strchr(from, '{');
    size_t read = count_words(from, to, "read_only "), written = count_words(from, to, "write_only ");
    size_t bytes = 8 * (read + written + count_words(from, to, "global ") + count_words(from, to, "ulong ")) +
                   4 * count_words(from, to, "int ");
    tally(&layer.image_arguments, (long)(read + written));
    return exceeds(bytes, layer.argument_bytes) || exceeds(read, layer.read_images) ||
           exceeds(written, layer.written_images);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *code)
{
    if (layer.argument_bytes && has_too_many_arguments(program, name))
        return not_made(code, refuse(CL_OUT_OF_RESOURCES));
    size_t i = 0;
    while (i < layer.name_count && strcmp(layer.names[i], name) != 0)
        i++;
    if (layer.notes_names && i == layer.name_count && i < LAYER_NAMES)
        (void)snprintf(layer.names[layer.name_count++], LAYER_NAME_BYTES, "%s", name);
    return refuses_ptx(program, PTX_MAKES_NO_KERNEL) ? not_made(code, refuse(CL_OUT_OF_RESOURCES))
                                                     : real.CreateKernel(program, name, code);
}

static cl_int kernel_info(cl_kernel kernel, cl_device_id id, cl_uint what, size_t size, void *value,
                          size_t *needed)
{
    cl_int code = real.GetKernelWorkGroupInfo(kernel, id, what, size, value, needed);
    if (what == CL_KERNEL_WORK_GROUP_SIZE && layer.group_limit)
        *(size_t *)value = layer.group_limit;
    return code;
}

static __typeof__(clGetKernelInfo) *get_kernel_info;

static bool is_idle(cl_kernel kernel)
{
    char name[LAYER_NAME_BYTES] = "";
    return layer.idle_kernel &&
           get_kernel_info(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL) == CL_SUCCESS &&
           strcmp(name, layer.idle_kernel) == 0;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint count, const cl_event *after,
                     cl_event *event)
{
    if (layer.group_limit && *local > layer.group_limit)
        return refuse(CL_INVALID_WORK_GROUP_SIZE);
    cl_program program = NULL;
    (void)get_kernel_info(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), (void *)&program, NULL);
    if (refuses_ptx(program, PTX_FAILS_TO_LAUNCH))
        return refuse(CL_INVALID_PROGRAM_EXECUTABLE);
    if (!is_idle(kernel) && !refuses_ptx(program, PTX_IS_DROPPED))
        return real.EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, after, event);
    tally(&layer.idle_launches, 1);
    return real.EnqueueMarkerWithWaitList(queue, count, after, event);
}

/* ---- The table ---- */

#define SIZES const size_t *

INFO(GetPlatformInfo, platform_info, 5, cl_platform_id)
INFO(GetDeviceInfo, device_info, 5, cl_device_id)
INFO(GetContextInfo, real.GetContextInfo, 5, cl_context)
INFO(GetCommandQueueInfo, real.GetCommandQueueInfo, 5, cl_command_queue)
INFO(GetMemObjectInfo, real.GetMemObjectInfo, 5, cl_mem)
INFO(GetImageInfo, real.GetImageInfo, 5, cl_mem)
INFO(GetProgramInfo, real.GetProgramInfo, 5, cl_program)
INFO(GetProgramBuildInfo, real.GetProgramBuildInfo, 6, cl_program, cl_device_id)
INFO(GetKernelWorkGroupInfo, kernel_info, 6, cl_kernel, cl_device_id)
INFO(GetEventInfo, real.GetEventInfo, 5, cl_event)
INFO(GetEventProfilingInfo, real.GetEventProfilingInfo, 5, cl_event)
PLAIN(GetDeviceIDs, real.GetDeviceIDs, 5, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *)
PLAIN(BuildProgram, build, 6, cl_program, cl_uint, const cl_device_id *, const char *, build_callback, void *)
PLAIN(SetKernelArg, real.SetKernelArg, 4, cl_kernel, cl_uint, size_t, const void *)
PLAIN(Flush, real.Flush, 1, cl_command_queue)
WAIT(Finish, 1, cl_command_queue)
WAIT(WaitForEvents, 2, cl_uint, const cl_event *)
WAIT(SetUserEventStatus, 2, cl_event, cl_int)
CREATE(cl_context, CreateContext, kept_context, 6, const cl_context_properties *, cl_uint,
       const cl_device_id *, context_callback, void *)
CREATE(cl_command_queue, CreateCommandQueue, real.CreateCommandQueue, 4, cl_context, cl_device_id,
       cl_bitfield)
CREATE(cl_mem, CreateBuffer, spoilt_buffer, 5, cl_context, cl_mem_flags, size_t, void *)
CREATE(cl_mem, CreateImage, spoilt_image, 6, cl_context, cl_mem_flags, const cl_image_format *,
       const cl_image_desc *, void *)
CREATE(cl_program, CreateProgramWithSource, from_source, 5, cl_context, cl_uint, const char **, SIZES)
CREATE(cl_program, CreateProgramWithBinary, from_binary, 7, cl_context, cl_uint, const cl_device_id *, SIZES,
       const unsigned char **, cl_int *)
CREATE(cl_kernel, CreateKernel, create_kernel, 3, cl_program, const char *)
CREATE(cl_event, CreateUserEvent, real.CreateUserEvent, 2, cl_context)
RETAIN(RetainCommandQueue, cl_command_queue)
RETAIN(RetainMemObject, cl_mem)
RELEASE(ReleaseContext, keep, cl_context)
RELEASE(ReleaseProgram, keep, cl_program)
RELEASE(ReleaseCommandQueue, real.ReleaseCommandQueue, cl_command_queue)
RELEASE(ReleaseMemObject, real.ReleaseMemObject, cl_mem)
RELEASE(ReleaseKernel, real.ReleaseKernel, cl_kernel)
RELEASE(ReleaseEvent, real.ReleaseEvent, cl_event)
ENQUEUE(EnqueueReadBuffer, real.EnqueueReadBuffer, 9, cl_mem, cl_bool, size_t, size_t, void *, )
ENQUEUE(EnqueueWriteBuffer, write_buffer, 9, cl_mem, cl_bool, size_t, size_t, const void *, )
ENQUEUE(EnqueueFillBuffer, real.EnqueueFillBuffer, 9, cl_mem, const void *, size_t, size_t, size_t, )
ENQUEUE(EnqueueCopyBuffer, real.EnqueueCopyBuffer, 9, cl_mem, cl_mem, size_t, size_t, size_t, )
ENQUEUE(EnqueueCopyBufferRect, real.EnqueueCopyBufferRect, 13, cl_mem, cl_mem, SIZES, SIZES, SIZES, size_t,
        size_t, size_t, size_t, )
ENQUEUE(EnqueueReadImage, real.EnqueueReadImage, 11, cl_mem, cl_bool, SIZES, SIZES, size_t, size_t, void *, )
ENQUEUE(EnqueueWriteImage, real.EnqueueWriteImage, 11, cl_mem, cl_bool, SIZES, SIZES, size_t, size_t,
        const void *, )
ENQUEUE(EnqueueUnmapMemObject, real.EnqueueUnmapMemObject, 6, cl_mem, void *, )
ENQUEUE(EnqueueNDRangeKernel, launch, 9, cl_kernel, cl_uint, SIZES, SIZES, SIZES, )
ENQUEUE(EnqueueBarrierWithWaitList, real.EnqueueBarrierWithWaitList, 4, )
ENQUEUE(EnqueueMarkerWithWaitList, real.EnqueueMarkerWithWaitList, 4, )

DEFINE(cl_int, RetainContext, 1, cl_context)
{
    return fails("RetainContext") ? layer.code : gained(keep(a1), true);
}

DEFINE(void *, EnqueueMapBuffer, 10, cl_command_queue, cl_mem, cl_bool, cl_map_flags, size_t, size_t, cl_uint,
       const cl_event *, cl_event *, cl_int *)
{
    return fails("EnqueueMapBuffer") ? not_made(a1, layer.code) : real.EnqueueMapBuffer(A10);
}

DEFINE(void *, GetExtensionFunctionAddressForPlatform, 2, cl_platform_id, const char *)
{
    return fails(a1) || layer.hides_functions ? NULL : real.GetExtensionFunctionAddressForPlatform(A2);
}

CREATE(tx_cl_command_buffer, CreateCommandBuffer, real_device.extensions.CreateCommandBuffer, 4, cl_uint,
       const cl_command_queue *, const cl_ulong *)
PLAIN(CommandNDRangeKernel, real_device.extensions.CommandNDRangeKernel, 12, tx_cl_command_buffer,
      cl_command_queue, const cl_ulong *, cl_kernel, cl_uint, SIZES, SIZES, SIZES, cl_uint, const cl_uint *,
      cl_uint *, void *)
PLAIN(FinalizeCommandBuffer, real_device.extensions.FinalizeCommandBuffer, 1, tx_cl_command_buffer)
PLAIN(EnqueueCommandBuffer, real_device.extensions.EnqueueCommandBuffer, 6, cl_uint, cl_command_queue *,
      tx_cl_command_buffer, cl_uint, const cl_event *, cl_event *)
RELEASE(ReleaseCommandBuffer, real_device.extensions.ReleaseCommandBuffer, tx_cl_command_buffer)

#define AS_ENTRY(name) .name = layer_##name,
static const tx_cl_api table = { TX_CL_FUNCTIONS(AS_ENTRY) };

/* ---- Taking the place of the system's devices ---- */

__typeof__(tx_cl_system_devices) __real_tx_cl_system_devices;
void *__real_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name)
{
    return layer.hidden_symbol && strcmp(name, layer.hidden_symbol) == 0 ? NULL : __real_dlsym(library, name);
}

tx_status __wrap_tx_cl_system_devices(const tx_cl_devices **out, tx_error *err)
{
    if (!real_context)
        return __real_tx_cl_system_devices(out, err);
    *out = &discovered;
    if (discovered.arena.failed)
        return tx_fail_memory(err);
    return discovered.devices.count ? TX_OK : tx_fail(err, TX_DEVICE, "no OpenCL device found");
}

tx_status layer_start(const char *select, tx_error *err)
{
    static tx_device *kept;
    TX_TRY(tx_device_open(&(tx_device_options){ sizeof(tx_device_options), .select = select }, &kept, err));
    real_device = *kept->context.device;
    real = *real_device.api;
    real_context = kept->context.handle;
    get_kernel_info = (*(const cl_icd_dispatch *const *)real_device.platform)->clGetKernelInfo;
    layer.code = CL_OUT_OF_RESOURCES;
    return TX_OK;
}

void layer_forget(void)
{
    tx_arena_release(&discovered.arena);
    discovered = (tx_cl_devices){ 0 };
}

void layer_discover(void)
{
    layer_forget();
    tx_cl_device device = { .api = &table, .platform = real_device.platform, .id = real_device.id };
    if (!tx_cl_query(&device, &discovered.arena))
        return;
    device.info.is_discrete |= layer.is_discrete;
    if (device.target.command_buffers)
        device.extensions = (tx_cl_extensions){ NULL,
                                                layer_CreateCommandBuffer,
                                                layer_CommandNDRangeKernel,
                                                layer_FinalizeCommandBuffer,
                                                layer_EnqueueCommandBuffer,
                                                layer_ReleaseCommandBuffer,
                                                .CreateBufferNV = NULL };
    (void)TX_APPEND(&discovered.arena, &discovered.devices, device);
}
