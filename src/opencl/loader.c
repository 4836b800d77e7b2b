/* Opens OpenCL at run time and lists the devices. */
#include "opencl/loader.h"

#include "base/os/os.h"
#include "opencl/fork.h"
#include "opencl/nvidia/driver.h"

#include <CL/cl_icd.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64 };

typedef cl_int CL_API_CALL list_platforms_fn(cl_uint capacity, cl_platform_id *platforms, cl_uint *count);
typedef void *CL_API_CALL find_extension_fn(const char *name);

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

/* A phone's or a board's driver may have no loader in front of it, and its own name. */
static const char *const loader_names[] = {
#if defined(_WIN32)
    "OpenCL.dll",
#elif defined(__APPLE__)
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
#else
    "libOpenCL.so.1",  "libOpenCL.so", "libOpenCL-pixel.so", "libOpenCL-car.so",
    "libGLES_mali.so", "libmali.so",   "libPVROCL.so",
#endif
#ifdef __ANDROID__
    "/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "/system/" LIB "/libOpenCL.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
    "/vendor/" LIB "/libPVROCL.so",
#endif
};

/* Google's own libraries must be switched on, and give their functions by name instead of exporting them. */
static bool table_from_library(tx_cl_api *api, list_platforms_fn **get_platforms, void *library)
{
    void (*enable)(void) = NULL;
    find_extension_fn *find = NULL;
    if (tx_cl_store_function((void *)&find, tx_os_symbol(library, "loadOpenCLPointer")) &&
        tx_cl_store_function((void *)&enable, tx_os_symbol(library, "enableOpenCL")))
        enable();
#define LOOK_UP(name) (find ? find("cl" #name) : tx_os_symbol(library, "cl" #name))
#define FROM_LIBRARY(name) complete &= tx_cl_store_function((void *)&api->name, LOOK_UP(name));
    bool complete = tx_cl_store_function((void *)get_platforms, LOOK_UP(GetPlatformIDs));
    TX_CL_FUNCTIONS(FROM_LIBRARY)
    return complete;
}

/* Every object of an installable client driver starts with a pointer to the driver's functions. */
static bool table_from_platform(tx_cl_api *api, cl_platform_id platform)
{
    const cl_icd_dispatch *dispatch = platform ? *(const cl_icd_dispatch *const *)platform : NULL;
    if (!dispatch)
        return false;
    bool complete = true;
#define FROM_DISPATCH(name)                                                                                  \
    api->name = dispatch->cl##name;                                                                          \
    complete &= api->name != NULL;
    TX_CL_FUNCTIONS(FROM_DISPATCH)
    return complete;
}

static bool is_listed(const tx_cl_devices *list, cl_device_id id)
{
    for (size_t i = 0; i < list->devices.count; i++)
        if (list->devices.at[i].id == id)
            return true;
    return false;
}

static void add_platform(tx_cl_devices *list, const tx_cl_api *functions, cl_platform_id platform)
{
    const tx_cl_api *api = tx_arena_copy(&list->arena, functions, sizeof *functions);
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (!api || api->GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS)
        return;
    for (cl_uint i = 0; i < count && i < MAX_DEVICES; i++) {
        tx_cl_device device = { .api = api, .platform = platform, .id = ids[i] };
        device.info.index = (uint32_t)list->devices.count;
        if (!is_listed(list, ids[i]) && tx_cl_query(&device, &list->arena) &&
            !TX_APPEND(&list->arena, &list->devices, device))
            return;
    }
}

/* Asks for the count first, and then for exactly that many, as loaders do with drivers. */
static cl_uint list_platforms(list_platforms_fn *list, cl_platform_id platforms[MAX_PLATFORMS])
{
    cl_uint count = 0;
    if (list(0, NULL, &count) != CL_SUCCESS || count == 0)
        return 0;
    if (count > MAX_PLATFORMS)
        count = MAX_PLATFORMS;
    return list(count, platforms, NULL) == CL_SUCCESS ? count : 0;
}

bool tx_cl_add_loader(tx_cl_devices *list, const char *library)
{
    void *handle = tx_os_library(library);
    list_platforms_fn *get_platforms = NULL;
    tx_cl_api api;
    if (!handle || !table_from_library(&api, &get_platforms, handle))
        return false;
    list->has_loader = true;
    size_t before = list->devices.count;
    cl_platform_id platforms[MAX_PLATFORMS];
    for (cl_uint i = 0, count = list_platforms(get_platforms, platforms); i < count; i++)
        add_platform(list, &api, platforms[i]);
    return list->devices.count > before;
}

void tx_cl_add_driver(tx_cl_devices *list, const char *library)
{
    void *handle = tx_os_library(library);
    find_extension_fn *find_extension = NULL;
    list_platforms_fn *get_platforms = NULL;
    if (!handle ||
        !tx_cl_store_function((void *)&find_extension,
                              tx_os_symbol(handle, "clGetExtensionFunctionAddress")) ||
        !tx_cl_store_function((void *)&get_platforms, find_extension("clIcdGetPlatformIDsKHR")))
        return;
    cl_platform_id platforms[MAX_PLATFORMS];
    for (cl_uint i = 0, count = list_platforms(get_platforms, platforms); i < count; i++) {
        tx_cl_api api;
        if (table_from_platform(&api, platforms[i]))
            add_platform(list, &api, platforms[i]);
    }
}

static tx_cl_devices system_devices;
static atomic_bool is_complete; /* that list */
static bool is_forked;

bool tx_cl_is_forked(void)
{
    return is_forked;
}

tx_status tx_cl_check_process(const char *action, tx_error *err)
{
    return tx_cl_check(is_forked ? TX_CL_FORKED : CL_SUCCESS, action, err);
}

static void enter_child(void)
{
    is_forked = true;
    for (size_t i = 0; is_complete && i < system_devices.devices.count; i++)
        tx_cl_disconnect(&system_devices.devices.at[i]);
}

static void add_system_devices(void)
{
    /* Tools such as Oclgrind put themselves in the loader's place by preloading. */
    bool found = tx_cl_add_loader(&system_devices, NULL);
    for (size_t i = 0; i < TX_COUNT(loader_names) && !found; i++)
        found = tx_cl_add_loader(&system_devices, loader_names[i]);

    for (size_t i = 0; i < system_devices.devices.count; i++)
        if (tx_cl_name_contains(system_devices.devices.at[i].info.platform, "nvidia"))
            return;
    tx_cl_add_driver(&system_devices, TX_NVIDIA_DRIVER);
}

static void find_system_devices(void)
{
    if (tx_os_watch_forks(NULL, NULL, enter_child))
        add_system_devices();
    else
        system_devices.arena.failed = true;
    is_complete = true;
}

tx_status tx_cl_fail_no_device(bool has_loader, const char *kernel_release, tx_error *err)
{
    if (strcmp(kernel_release, "Windows") == 0)
        return tx_fail(err, TX_DEVICE, "no OpenCL device found%s: install the GPU's driver from its maker",
                       has_loader ? "" : ", nor OpenCL.dll");

    /* There the GPU's driver is Windows', and a Linux one of NVIDIA's would break it. */
    bool is_wsl =
        tx_cl_name_contains(kernel_release, "microsoft") || tx_cl_name_contains(kernel_release, "wsl");
    return tx_fail(
        err, TX_DEVICE, "no OpenCL device found%s: %s, or pocl-opencl-icd to run on the CPU",
        has_loader ? "" : ", nor the OpenCL loader (ocl-icd-libopencl1)",
        is_wsl ? "on WSL, keep the GPU's driver on the Windows side, and install PoCL built with CUDA for "
                 "an NVIDIA GPU, intel-opencl-icd for an Intel one"
               : "install your GPU's OpenCL driver (on Debian or Ubuntu: nvidia-opencl-icd, "
                 "intel-opencl-icd, or mesa-opencl-icd with RUSTICL_ENABLE set to its driver, such as "
                 "radeonsi, iris or panfrost)");
}

tx_status tx_cl_system_devices(const tx_cl_devices **out, tx_error *err)
{
    static tx_once once = TX_ONCE_INIT;
    *out = &system_devices;
    if (is_forked && !is_complete)
        return tx_cl_check(TX_CL_FORKED, "list the devices", err);
    tx_call_once(&once, find_system_devices);
    if (system_devices.arena.failed)
        return tx_fail_memory(err);
    if (system_devices.devices.count)
        return TX_OK;
    return tx_cl_fail_no_device(system_devices.has_loader, tx_os_kernel_release().text, err);
}
