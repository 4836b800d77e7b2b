/* Programs, built from source or taken from the disk cache, and their kernels. */
#include "opencl/program.h"

#include "base/hash.h"
#include "opencl/nvidia/driver.h"
#include "opencl/nvidia/ptx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROGRAM_DEVICES = 64 };

typedef struct {
    char text[96];
} option_text;

/* No fast or finite math: masks hold infinities. */
static option_text build_options(const tx_cl_context *context)
{
    unsigned language = context->settings.language ? context->settings.language : 120;
    option_text options;
    (void)snprintf(options.text, sizeof options.text, "-cl-std=CL%u.%u -w%s", language / 100,
                   language / 10 % 10, context->device->refuses_restrict ? " -Drestrict=" : "");
    return options;
}

void tx_cl_program_release(const tx_cl_context *context, cl_program program)
{
    if (program)
        context->api->ReleaseProgram(program);
}

/* Appends the build log to the error, from the line of its first complaint. */
static void quote_log(const tx_cl_context *context, cl_program program, tx_error *err)
{
    const tx_cl_api *api = context->api;
    cl_device_id device = context->device->id;
    size_t size = 0;
    if (!err || api->GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS)
        return;
    char *log = calloc(size + 1, 1);
    if (log &&
        api->GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS &&
        *log) {
        char *start = strstr(log, "error");
        start = start ? start : log;
        while (start > log && start[-1] != '\n')
            start--;
        for (char *newline = strchr(start, '\n'); newline; newline = strchr(newline, '\n'))
            *newline = ' ';
        tx_error cause = *err;
        tx_error_set(err, "%s: %s", cause.text, start);
    }
    free(log);
}

/* Gives the program to `out` if it builds, and else releases it. */
static tx_status build(const tx_cl_context *context, cl_program program, const char *options, cl_program *out,
                       tx_error *err)
{
    cl_int code = context->api->BuildProgram(program, 1, &context->device->id, options, NULL, NULL);
    tx_status status = tx_cl_check(code, "build a program", err);
    if (status == TX_OK) {
        *out = program;
    } else {
        quote_log(context, program, err);
        tx_cl_program_release(context, program);
    }
    return status;
}

static tx_status build_source(const tx_cl_context *context, const char *source, cl_program *out,
                              tx_error *err)
{
    cl_int code = CL_SUCCESS;
    cl_program program = context->api->CreateProgramWithSource(context->handle, 1, &source, NULL, &code);
    TX_TRY(tx_cl_check(code, "create a program", err));
    return build(context, program, build_options(context).text, out, err);
}

static tx_status build_binary(const tx_cl_context *context, const void *binary, size_t size, cl_program *out,
                              tx_error *err)
{
    const unsigned char *bytes = binary;
    cl_int code = CL_SUCCESS;
    cl_program program = context->api->CreateProgramWithBinary(context->handle, 1, &context->device->id,
                                                               &size, &bytes, NULL, &code);
    TX_TRY(tx_cl_check(code, "load a program's binary", err));
    return build(context, program, NULL, out, err); /* the options that it was made with */
}

bool tx_cl_program_load(const tx_cl_context *context, const void *binary, size_t size, cl_program *out)
{
    return build_binary(context, binary, size, out, NULL) == TX_OK;
}

/* A program has a binary for each device of its context, and the caller's context may hold several. */
char *tx_cl_program_binary(const tx_cl_context *context, cl_program program, size_t *size)
{
    const tx_cl_api *api = context->api;
    cl_device_id ids[MAX_PROGRAM_DEVICES] = { 0 };
    size_t sizes[MAX_PROGRAM_DEVICES] = { 0 }, own = 0;
    char *binaries[MAX_PROGRAM_DEVICES] = { 0 };
    if (api->GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, (void *)ids, NULL) != CL_SUCCESS ||
        api->GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL) != CL_SUCCESS)
        return NULL;
    size_t count = 0;
    for (; count < MAX_PROGRAM_DEVICES && ids[count]; count++)
        own = ids[count] == context->device->id ? count : own;
    *size = sizes[own];
    binaries[own] = *size ? calloc(*size + 1, 1) : NULL;
    if (binaries[own] && api->GetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries,
                                             (void *)binaries, NULL) == CL_SUCCESS)
        return binaries[own];
    free(binaries[own]);
    return NULL;
}

tx_status tx_cl_program_make_binary(const tx_cl_context *context, const char *source, const char *hidden_ptx,
                                    char **binary, size_t *size, tx_error *err)
{
    *binary = NULL;
    cl_program program = NULL;
    TX_TRY(build_source(context, source, &program, err));
    *binary = tx_cl_program_binary(context, program, size);
    tx_cl_program_release(context, program);
    if (!hidden_ptx)
        return *binary ? TX_OK : tx_fail(err, TX_DEVICE, "the driver gives no binary");

    tx_text ptx = { 0 };
    bool is_uncovered = *binary && tx_cl_uncover_ptx(&ptx, *binary, hidden_ptx);
    free(*binary);
    *binary = is_uncovered && !ptx.failed ? ptx.data : NULL;
    *size = ptx.length + 1;
    if (*binary)
        return TX_OK;
    tx_text_release(&ptx);
    return is_uncovered ? tx_fail_memory(err)
                        : tx_fail(err, TX_DEVICE,
                                  "the driver's binary is not PTX for sm_90, or lacks a function to paste");
}

uint64_t tx_cl_program_key(const tx_cl_context *context, const char *source, const char *hidden_ptx)
{
    uint64_t key = tx_hash_string(context->device->identity, build_options(context).text);
    return tx_hash_string(tx_hash_string(key, hidden_ptx ? hidden_ptx : ""), source);
}

bool tx_cl_program_recall(const tx_cl_context *context, const tx_cache *cache, uint64_t key, cl_program *out)
{
    size_t size = 0;
    void *binary = tx_cache_load(cache, key, &size);
    bool is_loaded = binary && tx_cl_program_load(context, binary, size, out);
    free(binary);
    return is_loaded;
}

static tx_status load_or_build(const tx_cl_context *context, const tx_cache *cache, const char *source,
                               const char *hidden_ptx, cl_program *out, bool *was_cached, tx_error *err)
{
    uint64_t key = tx_cl_program_key(context, source, hidden_ptx);
    *was_cached = tx_cl_program_recall(context, cache, key, out);
    if (*was_cached)
        return TX_OK;
    char *binary = NULL;
    size_t size = 0;
    tx_status status = TX_OK;
    if (hidden_ptx) {
        TX_TRY(tx_cl_program_make_binary(context, source, hidden_ptx, &binary, &size, err));
        status = build_binary(context, binary, size, out, err);
    } else {
        TX_TRY(build_source(context, source, out, err));
        binary = cache->folder ? tx_cl_program_binary(context, *out, &size) : NULL;
    }
    if (binary && status == TX_OK)
        tx_cache_store(cache, key, binary, size);
    free(binary);
    return status;
}

tx_status tx_cl_program_create(const tx_cl_context *context, const tx_cache *cache, const char *source,
                               const char *hidden_ptx, cl_program *out, bool *was_cached, tx_error *err)
{
    *out = NULL;
    const tx_cl_settings *settings = &context->settings;
    char *rewritten =
        settings->rewrite_source ? settings->rewrite_source(settings->rewrite_context, source) : NULL;
    tx_status status =
        load_or_build(context, cache, rewritten ? rewritten : source, hidden_ptx, out, was_cached, err);
    free(rewritten);
    return status;
}

static tx_status check_group_size(const tx_cl_context *context, cl_kernel kernel, size_t *group_size,
                                  tx_error *err)
{
    if (tx_cl_understates_groups(context->device))
        return TX_OK;
    size_t limit = 0, needed = *group_size;
    cl_int code = context->api->GetKernelWorkGroupInfo(kernel, context->device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                                       sizeof limit, &limit, NULL);
    TX_TRY(tx_cl_check(code, "query a kernel", err));
    if (limit >= needed)
        return TX_OK;
    *group_size = limit;
    return tx_fail(err, TX_DEVICE, "the kernel needs groups of %zu, but the device allows it %zu", needed,
                   limit);
}

tx_status tx_cl_kernel_create(const tx_cl_context *context, cl_program program, const char *name,
                              size_t *group_size, cl_kernel *out, tx_error *err)
{
    *out = NULL;
    cl_int code = CL_SUCCESS;
    cl_kernel kernel = context->api->CreateKernel(program, name, &code);
    TX_TRY(tx_cl_check(code, "create a kernel", err));
    tx_status status = check_group_size(context, kernel, group_size, err);
    if (status == TX_OK)
        *out = kernel;
    else
        tx_cl_kernel_release(context, kernel);
    return status;
}

/* AMD's private memory is only what did not fit the registers. Others may count the registers in it. */
uint64_t tx_cl_kernel_spills(const tx_cl_context *context, cl_kernel kernel)
{
    static const cl_kernel_work_group_info queries[TX_VENDOR_NVIDIA + 1] = {
        [TX_VENDOR_INTEL] = 0x4109, /* CL_KERNEL_SPILL_MEM_SIZE_INTEL */
        [TX_VENDOR_AMD] = CL_KERNEL_PRIVATE_MEM_SIZE,
    };
    cl_kernel_work_group_info query = queries[context->device->target.vendor];
    cl_ulong bytes = 0;
    return query && context->api->GetKernelWorkGroupInfo(kernel, context->device->id, query, sizeof bytes,
                                                         &bytes, NULL) == CL_SUCCESS
               ? bytes
               : 0;
}

void tx_cl_kernel_release(const tx_cl_context *context, cl_kernel kernel)
{
    if (kernel)
        context->api->ReleaseKernel(kernel);
}

tx_status tx_cl_kernel_set(const tx_cl_context *context, cl_kernel kernel, uint32_t index, const void *value,
                           size_t size, tx_error *err)
{
    return tx_cl_check(context->api->SetKernelArg(kernel, index, size, value), "set a kernel's argument",
                       err);
}
