/* The plug-in's two exported functions, and the devices that it offers. */
#include "memory.h"
#include "provider.h"
#include "system.h"

#include <inttypes.h>
#include <stdlib.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

enum { MOST_DEVICES = 64 };

typedef struct {
    OrtEpFactory base;
    const OrtLogger *logger;
    OrtHardwareDevice *own_hardware[MOST_DEVICES];
    size_t own_count;
} factory;

/* One for all devices, so that a session may be given them all. Tensors that outlive the factory refer to it.
 */
static OrtMemoryInfo *memory_info;

/* ---- Devices ---- */

typedef struct {
    const OrtHardwareDevice *const *at;
    size_t count;
} hardware_list;

/* ONNX Runtime discovers only some GPUs, and does not say which OpenCL device each is. Version 23 cannot be
 * told of another, so there a GPU stands behind one of its maker's, or else behind the CPU. */
static OrtStatus *find_hardware(factory *f, hardware_list known, const tx_device_info *info,
                                const OrtHardwareDevice **out)
{
    if (info->is_gpu && !ort.is_version_23 && f->own_count < MOST_DEVICES) {
        OrtKeyValuePairs *metadata;
        ort.CreateKeyValuePairs(&metadata);
        ort.AddKeyValuePair(metadata, "Description", info->name);
        ort.AddKeyValuePair(metadata, "Discrete", info->is_discrete ? "1" : "0");
        OrtStatus *status = ort.CreateHardwareDevice(OrtHardwareDeviceType_GPU, info->vendor_id, info->index,
                                                     info->vendor, metadata, &f->own_hardware[f->own_count]);
        ort.ReleaseKeyValuePairs(metadata);
        *out = status ? NULL : f->own_hardware[f->own_count++];
        return status;
    }
    *out = NULL;
    for (size_t i = 0; i < known.count; i++) {
        OrtHardwareDeviceType type = ort.HardwareDevice_Type(known.at[i]);
        if ((type == OrtHardwareDeviceType_CPU && !*out) ||
            (type == OrtHardwareDeviceType_GPU && info->is_gpu &&
             ort.HardwareDevice_VendorId(known.at[i]) == info->vendor_id))
            *out = known.at[i];
    }
    return NULL;
}

static OrtStatus *offer(factory *f, hardware_list known, const tx_device_info *info, OrtEpDevice **out,
                        size_t *count)
{
    const OrtHardwareDevice *hardware;
    TRY(find_hardware(f, known, info, &hardware));
    if (!hardware)
        return NULL;
    char index[16];
    (void)snprintf(index, sizeof index, "%" PRIu32, info->index);
    OrtKeyValuePairs *metadata;
    ort.CreateKeyValuePairs(&metadata);
    ort.AddKeyValuePair(metadata, "index", index);
    ort.AddKeyValuePair(metadata, "name", info->name);
    ort.AddKeyValuePair(metadata, "platform", info->platform);
    ort.AddKeyValuePair(metadata, "kind", info->is_gpu ? "gpu" : "cpu");
    OrtStatus *status = ort.CreateEpDevice(&f->base, hardware, metadata, NULL, &out[*count]);
    ort.ReleaseKeyValuePairs(metadata);
    return status ? status : ort.EpDevice_AddAllocatorInfo(out[(*count)++], memory_info);
}

/* The default device comes first, and then the other GPUs. */
static OrtStatus *get_devices(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
                              size_t hardware_count, OrtEpDevice **out, size_t most, size_t *count)
{
    factory *f = (factory *)base;
    const hardware_list known = { hardware, hardware_count };
    tx_error err;
    uint32_t first;
    *count = 0;
    if (tx_device_find(NULL, &first, &err) != TX_OK) {
        ort_log(f->logger, ORT_LOGGING_LEVEL_WARNING, err.text);
        return NULL;
    }
    if (most)
        TRY(offer(f, known, tx_device_describe(first), out, count));
    const tx_device_info *info;
    for (uint32_t index = 0; *count < most && (info = tx_device_describe(index)); index++)
        if (info->is_gpu && index != first)
            TRY(offer(f, known, info, out, count));
    return NULL;
}

/* ---- The factory ---- */

static const char *get_name(const OrtEpFactory *base)
{
    (void)base;
    return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *base)
{
    (void)base;
    return "texelrt";
}

static uint32_t get_vendor_id(const OrtEpFactory *base)
{
    (void)base;
    return MEMORY_VENDOR;
}

static const char *get_version(const OrtEpFactory *base)
{
    (void)base;
    return tx_version();
}

static bool is_stream_aware(const OrtEpFactory *base)
{
    (void)base;
    return false;
}

/* Of several devices it takes the first. */
static OrtStatus *create_provider(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *given, const OrtLogger *logger, OrtEp **out)
{
    (void)base, (void)hardware;
    *out = NULL;
    return provider_create(count ? ort.GetKeyValue(metadata[0], "index") : NULL, given, logger, out);
}

static void release_provider(OrtEpFactory *base, OrtEp *ep)
{
    (void)base;
    provider_release(ep);
}

static OrtStatus *create_allocator(OrtEpFactory *base, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *settings, OrtAllocator **out)
{
    (void)base, (void)settings;
    return memory_create_allocator(info, NULL, out);
}

static void release_allocator(OrtEpFactory *base, OrtAllocator *allocator)
{
    (void)base;
    memory_release_allocator(allocator);
}

static OrtStatus *create_transfer(OrtEpFactory *base, OrtDataTransferImpl **out)
{
    (void)base;
    return memory_create_transfer(out);
}

EXPORTED OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *api, const OrtLogger *logger,
                                      OrtEpFactory **out, size_t most, size_t *count);
EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *base);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *api, const OrtLogger *logger,
                             OrtEpFactory **out, size_t most, size_t *count)
{
    (void)name;
    *count = 0;
    TRY(ort_load(api));
    system_stay_loaded();
    if (!memory_info)
        TRY(ort.CreateMemoryInfo_V2("texelrt", OrtMemoryInfoDeviceType_GPU, MEMORY_VENDOR, 0,
                                    OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &memory_info));
    factory *f = most ? calloc(1, sizeof *f) : NULL;
    if (!f)
        return ort_fail_memory();
    f->base.version = ORT_VERSION;
    f->base.GetName = get_name;
    f->base.GetVendor = get_vendor;
    f->base.GetVendorId = get_vendor_id;
    f->base.GetVersion = get_version;
    f->base.GetSupportedDevices = get_devices;
    f->base.CreateEp = create_provider;
    f->base.ReleaseEp = release_provider;
    f->base.CreateAllocator = create_allocator;
    f->base.ReleaseAllocator = release_allocator;
    f->base.CreateDataTransfer = create_transfer;
    f->base.IsStreamAware = is_stream_aware;
    f->logger = logger;
    out[(*count)++] = &f->base;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *base)
{
    factory *f = (factory *)base;
    for (size_t i = 0; i < f->own_count; i++)
        ort.ReleaseHardwareDevice(f->own_hardware[i]);
    free(f);
    return NULL;
}
