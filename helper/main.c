/* texelrt-build: builds the programs that the library sends it (opencl/helper.h), stores them in the cache,
 * and sends them back. Helpers that share a cache lock what they are building, and take turns in the
 * background. */
#include "base/os/os.h"
#include "base/tasks.h"
#include "hardware/nvidia/nvidia.h"
#include "opencl/helper.h"
#include "opencl/loader.h"
#include "opencl/nvidia/cubin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double poll_seconds = 0.05;

enum { MOST_TURNS = 4 };

typedef struct {
    tx_arena arena;
    tx_cl_helper_request request;
    tx_cl_order *orders;
    size_t next;
    tx_cache cache;
    int locks;
    const tx_cl_device *device;
    tx_cl_context context;
    char driver_cache[TX_MAX_PATH]; /* empty if the driver keeps its own */
} helper;

static const char *receive_text(helper *h, uint64_t length)
{
    char *text = TX_NEW(&h->arena, char, (size_t)length + 1);
    return text && tx_os_receive(TX_OS_OWN_CHANNEL, text, (size_t)length) ? text : NULL;
}

static bool receive_orders(helper *h)
{
    tx_cl_helper_request *request = &h->request;
    if (!tx_os_receive(TX_OS_OWN_CHANNEL, request, sizeof *request) ||
        strncmp(request->protocol, TX_CL_HELPER_PROTOCOL, sizeof request->protocol) != 0)
        return false;
    const char *folder = receive_text(h, request->folder_length);
    h->cache =
        (tx_cache){ .folder = request->folder_length ? folder : NULL, .max_bytes = request->cache_bytes };
    h->orders = TX_NEW(&h->arena, tx_cl_order, (size_t)request->count);
    if (!folder || !h->orders || request->count == 0)
        return false;
    for (size_t i = 0; i < request->count; i++) {
        tx_cl_helper_item item;
        if (!tx_os_receive(TX_OS_OWN_CHANNEL, &item, sizeof item))
            return false;
        h->orders[i] = (tx_cl_order){ item.key, receive_text(h, item.size), item.note != 0, item.variant };
        if (!h->orders[i].source)
            return false;
    }
    h->locks = tx_cache_open_locks(&h->cache);
    return tx_os_send(TX_OS_OWN_CHANNEL, request->protocol, sizeof request->protocol);
}

/* ---- Waiting ---- */

/* The library sends nothing after its orders. */
static bool caller_has_left(void)
{
    return tx_os_await(TX_OS_OWN_CHANNEL, 0);
}

/* The drivers have nothing to save. */
static void leave(const helper *h)
{
    if (*h->driver_cache)
        tx_os_remove_folder(h->driver_cache);
    _Exit(0);
}

/* Ends the process once nobody can gain from its work. */
static void watch(void *context)
{
    const helper *h = context;
    while (!caller_has_left() || (h->request.in_background && h->locks >= 0 && !tx_os_is_deleted(h->locks)))
        tx_os_sleep(poll_seconds);
    leave(h);
}

/* False if another helper has the same orders, and the caller is no longer waiting. */
static bool wait_for_turn(const helper *h)
{
    size_t turns = (tx_os_processors() + 1) / 2;
    for (; !tx_os_try_lock(h->locks, ~h->orders[0].key); tx_os_sleep(poll_seconds))
        if (caller_has_left())
            return false;
    for (;; tx_os_sleep(poll_seconds))
        for (size_t turn = 0; turn < turns && turn < MOST_TURNS; turn++)
            if (tx_os_try_lock(h->locks, turn))
                return true;
}

/* ---- Building ---- */

static bool open_device(helper *h)
{
    const tx_cl_devices *list;
    if (h->context.handle || tx_cl_system_devices(&list, NULL) != TX_OK)
        return h->context.handle != NULL;
    for (size_t i = 0; i < list->devices.count; i++)
        if (list->devices.at[i].identity == h->request.identity && (!h->device || i == h->request.index))
            h->device = &list->devices.at[i];
    if (!h->device)
        return false;
    const tx_cl_settings settings = { .language = (uint32_t)h->request.language };
    return tx_cl_context_open(&h->context, h->device, &settings, NULL) == TX_OK;
}

static bool loads(const helper *h, const char *binary, size_t size)
{
    cl_program program = NULL;
    bool is_loaded = tx_cl_program_load(&h->context, binary, size, &program);
    tx_cl_program_release(&h->context, program);
    return is_loaded;
}

/* Replaces PTX by machine code, if the driver makes it and takes it back. */
static bool assemble(helper *h, char **binary, size_t *size)
{
    if (!*h->driver_cache || !tx_cl_is_ptx(*binary) || !open_device(h) || !loads(h, *binary, *size))
        return false;
    size_t cubin_size = 0;
    char *cubin = tx_cl_find_cubin(h->driver_cache, *binary, &cubin_size);
    if (!cubin || !loads(h, cubin, cubin_size)) {
        free(cubin);
        return false;
    }
    free(*binary);
    *binary = cubin;
    *size = cubin_size;
    return true;
}

static void serve(void *context)
{
    helper *h = context;
    const tx_cl_order *order = &h->orders[h->next];
    while (!tx_os_try_lock(h->locks, order->key))
        tx_os_sleep(poll_seconds);
    size_t size = 0;
    char *binary = tx_cache_load(&h->cache, order->key, &size);
    tx_cl_helper_outcome outcome = TX_CL_HELPER_CACHED;
    if (!binary) {
        tx_cl_ask_for_variant(&order->variant);
        const char *marker = order->hides_ptx ? TX_HIDDEN_PTX : NULL;
        bool is_built = open_device(h) && tx_cl_program_make_binary(&h->context, order->source, marker,
                                                                    &binary, &size, NULL) == TX_OK;
        outcome = is_built ? TX_CL_HELPER_BUILT : TX_CL_HELPER_FAILED;
    }
    if (binary && (assemble(h, &binary, &size) || outcome == TX_CL_HELPER_BUILT))
        tx_cache_store(&h->cache, order->key, binary, size);
    tx_os_unlock(h->locks, order->key);
    const tx_cl_helper_item reply = { .key = order->key, .note = outcome, .size = binary ? size : 0 };
    if (tx_os_send(TX_OS_OWN_CHANNEL, &reply, sizeof reply))
        (void)tx_os_send(TX_OS_OWN_CHANNEL, binary, (size_t)reply.size);
    free(binary);
}

/* A copy of the process has no threads, so it needs a watcher of its own. */
static void serve_apart(void *context)
{
    static tx_task watcher;
    tx_task_start(&watcher, watch, context);
    serve(context);
}

int main(void)
{
    if (!tx_os_detach()) {
        (void)fputs("texelrt-build builds kernels for the texelrt library, which starts it when needed.\n",
                    stderr);
        return 2;
    }
    static helper h;
    static tx_task watcher;
    if (!receive_orders(&h))
        return 1;
    if (h.request.in_background)
        tx_os_lower_priority();
    if (h.request.gives_ptx && tx_os_make_temporary_folder(h.driver_cache))
        tx_cl_divert_driver_cache(h.driver_cache);
    else
        *h.driver_cache = '\0';
    tx_task_start(&watcher, watch, &h);
    bool goes_on = !h.request.in_background || wait_for_turn(&h);
    for (; goes_on && h.next < h.request.count; h.next++) {
        if (TX_OS_FORKS && h.orders[h.next].variant.widths)
            goes_on = tx_os_call_apart(serve_apart, &h);
        else
            serve(&h);
    }
    leave(&h);
}
