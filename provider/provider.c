/* What ONNX Runtime calls while it makes a session. */
#include "provider.h"
#include "context.h"
#include "kernel.h"
#include "partition.h"

#include <stdlib.h>
#include <string.h>

/* ---- Devices. Sessions share them, and they stay open, since tensors may outlive every session. ---- */

typedef struct open_device {
    struct open_device *next;
    tx_device *device;
    char cache[]; /* empty for the default */
} open_device;

static OrtStatus *take_device(provider *p, const char *select)
{
    static lock guard = LOCK_INIT;
    static open_device *all;
    tx_error err;
    uint32_t index;
    TRY(ort_status_of(tx_device_find(select, &index, &err), &err));
    const char *cache = p->opts.cache ? p->opts.cache : "";
    bool is_off = strcmp(cache, "off") == 0;
    const tx_device_options settings = { .size = sizeof settings,
                                         .select = select,
                                         .cache_dir = is_off ? NULL : p->opts.cache,
                                         .no_cache = is_off };
    OrtStatus *status = NULL;
    lock_take(&guard);
    open_device *found = all;
    while (found && (tx_device_get_info(found->device)->index != index || strcmp(found->cache, cache) != 0))
        found = found->next;
    if (!found) {
        found = calloc(1, sizeof *found + strlen(cache) + 1);
        status =
            found ? ort_status_of(tx_device_open(&settings, &found->device, &err), &err) : ort_fail_memory();
        if (found && !status) {
            memcpy(found->cache, cache, strlen(cache) + 1);
            found->next = all;
            all = found;
        } else {
            free(found);
            found = NULL;
        }
    }
    p->device = found ? found->device : NULL;
    lock_give(&guard);
    return status;
}

/* ---- The provider ---- */

static const char *get_name(const OrtEp *base)
{
    (void)base;
    return PROVIDER_NAME;
}

static OrtStatus *get_capability(OrtEp *base, const OrtGraph *graph, OrtEpGraphSupportInfo *support)
{
    reader r = { 0 };
    partition_claim(&r, (provider *)base, graph, support);
    return reader_finish(&r);
}

static OrtStatus *compile_one(provider *p, const OrtGraph *graph, const OrtNode *fused, bool is_alone,
                              OrtNodeComputeInfo **info, OrtNode **context_node)
{
    kernel *k;
    TRY(kernel_create(&k));
    *info = &k->base;
    reader r = { 0 };
    const node_list nodes = graph_nodes(&r, graph);
    const OrtNode *ports = nodes.count == 1 && context_is_own(&r, nodes.at[0]) ? nodes.at[0] : fused;
    if (ports == fused)
        export_fused(&r, graph, fused, &k->source);
    else
        context_load(&r, p, graph, ports, &k->source);
    if (!r.status)
        kernel_open(&r, k, p, fused, ports);
    if (!r.status && p->opts.writes_context)
        context_write(&r, p, graph, fused, k, is_alone, context_node);
    return reader_finish(&r);
}

/* ONNX Runtime releases what it has been given, also after a failure. */
static OrtStatus *compile(OrtEp *base, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **context_nodes)
{
    provider *p = (provider *)base;
    bool is_alone = count == 1 && !p->has_compiled;
    p->has_compiled = true;
    for (size_t i = 0; i < count; i++)
        TRY(compile_one(p, graphs[i], fused[i], is_alone, &infos[i],
                        context_nodes ? &context_nodes[i] : NULL));
    return NULL;
}

static void release_kernels(OrtEp *base, OrtNodeComputeInfo **infos, size_t count)
{
    (void)base;
    for (size_t i = 0; i < count; i++)
        kernel_release((kernel *)infos[i]);
}

static OrtStatus *create_allocator(OrtEp *base, const OrtMemoryInfo *info, OrtAllocator **out)
{
    return memory_create_allocator(info, ((provider *)base)->device, out);
}

OrtStatus *provider_create(const char *index, const OrtSessionOptions *given, const OrtLogger *logger,
                           OrtEp **out)
{
    provider *p = calloc(1, sizeof *p);
    if (!p)
        return ort_fail_memory();
    p->base.version = ORT_VERSION;
    p->base.GetName = get_name;
    p->base.GetCapability = get_capability;
    p->base.Compile = compile;
    p->base.ReleaseNodeComputeInfos = release_kernels;
    p->base.CreateAllocator = create_allocator;
    p->logger = logger;
    OrtStatus *status = options_read(given, &p->opts);
    status = status ? status : take_device(p, p->opts.device ? p->opts.device : index);
    if (status)
        provider_release(&p->base);
    else
        *out = &p->base;
    return status;
}

void provider_release(OrtEp *base)
{
    options_release(&((provider *)base)->opts);
    free(base);
}
