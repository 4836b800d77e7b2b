/* ONNX Runtime does arithmetic on the addresses that it allocates, so each block is host memory of its full
 * size. Pages that are never touched cost nothing. A block's contents lie either there or in a tensor on one
 * device. Small ones stay on the host: the library reads sizes and indices there, and copies them with no
 * wait. */
#include "memory.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_BYTES = 4096, MOST_SPARES = 256 };
static const uint64_t most_spare_bytes = (uint64_t)512 << 20;

typedef struct {
    uint8_t *address;
    size_t size;
    tx_device *device;
    tx_tensor *tensor;
    uint64_t serial, freed; /* by the clock below: when it got its tensor, and when it became spare, or 0 */
    bool stays_on_host;
} block;

static struct {
    lock guard;
    block *at; /* in the order of their addresses */
    size_t count, capacity, spares;
    uint64_t clock, spare_bytes;
} blocks = { .guard = LOCK_INIT };

/* ---- Blocks. The caller holds the lock. ---- */

static size_t count_up_to(const void *address)
{
    size_t low = 0;
    for (size_t high = blocks.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)blocks.at[middle].address <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static block *find_block(const void *address)
{
    size_t before = count_up_to(address);
    block *found = before ? &blocks.at[before - 1] : NULL;
    return found && (uintptr_t)address - (uintptr_t)found->address < found->size ? found : NULL;
}

static block *add_block(size_t size)
{
    if (blocks.count == blocks.capacity) {
        block *grown = realloc(blocks.at, (2 * blocks.count + 16) * sizeof *grown);
        if (!grown)
            return NULL;
        blocks.at = grown;
        blocks.capacity = 2 * blocks.count + 16;
    }
    uint8_t *address = malloc(size);
    if (!address)
        return NULL;
    size_t before = count_up_to(address);
    memmove(&blocks.at[before + 1], &blocks.at[before], (blocks.count++ - before) * sizeof(block));
    blocks.at[before] = (block){ .address = address, .size = size };
    return &blocks.at[before];
}

static void set_spare(block *b, bool is_spare)
{
    blocks.spares += (size_t)is_spare - (b->freed != 0);
    blocks.spare_bytes += ((uint64_t)is_spare - (b->freed != 0)) * b->size;
    b->freed = is_spare ? ++blocks.clock : 0;
}

static void remove_block(block *b)
{
    set_spare(b, false);
    tx_tensor_destroy(b->tensor);
    free(b->address);
    memmove(b, b + 1, (size_t)(&blocks.at[--blocks.count] - b) * sizeof *b);
}

static void trim(size_t most)
{
    while (blocks.spares > most || (blocks.spares > 2 && blocks.spare_bytes > most_spare_bytes)) {
        size_t oldest = 0;
        for (size_t i = 1; i < blocks.count; i++)
            if (blocks.at[i].freed - 1 < blocks.at[oldest].freed - 1)
                oldest = i;
        remove_block(&blocks.at[oldest]);
    }
}

/* A block that the device has no room for stays on the host, where the library can still cut it into pieces.
 */
static tx_status move(block *b, tx_device *device, bool has_contents, tx_error *err)
{
    tx_status status = b->tensor ? tx_tensor_read(b->tensor, b->address, b->size, err) : TX_OK;
    if (status != TX_OK)
        return status;
    tx_tensor_destroy(b->tensor);
    const tx_shape shape = { TX_UINT8, 1, { (int64_t)b->size } };
    b->stays_on_host = tx_tensor_create(device, &shape, &b->tensor, NULL) != TX_OK ||
                       (has_contents && tx_tensor_write(b->tensor, b->address, b->size, NULL) != TX_OK);
    if (b->stays_on_host) {
        tx_tensor_destroy(b->tensor);
        b->tensor = NULL;
    }
    b->device = b->tensor ? device : NULL;
    b->serial = ++blocks.clock;
    return TX_OK;
}

/* ---- The allocator ---- */

typedef struct {
    OrtAllocator base;
    const OrtMemoryInfo *info;
    tx_device *device;
} allocator;

/* Four sizes for each doubling, so that a cache that grows mostly finds a spare block. */
static size_t size_class(size_t size)
{
    size_t step = SMALL_BYTES / 4;
    while (step * 8 <= size)
        step *= 2;
    return (size + step - 1) / step * step;
}

/* The oldest, so that each run gets the blocks of the one before, and has nothing to bind anew. */
static block *find_spare(const tx_device *device, size_t size)
{
    block *found = NULL;
    for (size_t i = 0; i < blocks.count; i++) {
        block *b = &blocks.at[i];
        if (b->freed && b->size == size && b->device == device && (!found || b->serial < found->serial))
            found = b;
    }
    return found;
}

static void *allocate(OrtAllocator *base, size_t size)
{
    if (size <= SMALL_BYTES || size > PTRDIFF_MAX / 8)
        return size ? malloc(size) : NULL;
    tx_device *device = ((allocator *)base)->device;
    size = size_class(size);
    lock_take(&blocks.guard);
    block *b = find_spare(device, size);
    if (b)
        set_spare(b, false);
    else if ((b = add_block(size)) && device)
        (void)move(b, device, false, NULL);
    void *address = b ? b->address : NULL;
    lock_give(&blocks.guard);
    return address;
}

static void release(OrtAllocator *base, void *address)
{
    (void)base;
    lock_take(&blocks.guard);
    block *b = find_block(address);
    if (!b)
        free(address);
    else if (b->tensor)
        set_spare(b, true);
    else
        remove_block(b);
    trim(MOST_SPARES);
    lock_give(&blocks.guard);
}

static const OrtMemoryInfo *get_info(const OrtAllocator *base)
{
    return ((const allocator *)base)->info;
}

OrtStatus *memory_create_allocator(const OrtMemoryInfo *info, tx_device *device, OrtAllocator **out)
{
    allocator *made = calloc(1, sizeof *made);
    if (!made)
        return ort_fail_memory();
    made->base.version = ORT_VERSION;
    made->base.Alloc = allocate;
    made->base.Free = release;
    made->base.Info = get_info;
    made->info = info;
    made->device = device;
    *out = &made->base;
    return NULL;
}

/* The one without a device lasts until the process ends, when the driver may be gone. */
void memory_release_allocator(OrtAllocator *base)
{
    if (((allocator *)base)->device) {
        lock_take(&blocks.guard);
        trim(0);
        lock_give(&blocks.guard);
    }
    free(base);
}

/* ---- Views ---- */

static bool fits(const view *v, const block *b, size_t offset, const tx_shape *shape)
{
    const tx_shape *own = tx_tensor_shape(v->tensor);
    return own && v->serial == b->serial && v->offset == offset && own->type == shape->type &&
           own->rank == shape->rank && memcmp(own->dims, shape->dims, shape->rank * sizeof(int64_t)) == 0;
}

/* With no device, the block stays where it is. */
OrtStatus *memory_view(tx_device *device, const void *address, const tx_shape *shape, view *v)
{
    tx_error err;
    tx_status status = TX_OK;
    view found = { 0 };
    lock_take(&blocks.guard);
    block *b = find_block(address);
    if (b && device && b->device != device && !b->stays_on_host)
        status = move(b, device, true, &err);
    if (b && b->tensor && status == TX_OK) {
        found = (view){ NULL, b->serial, (size_t)((const uint8_t *)address - b->address) };
        if (fits(v, b, found.offset, shape))
            found = *v;
        else
            status = tx_tensor_view(b->tensor, shape, found.offset, &found.tensor, &err);
    }
    lock_give(&blocks.guard);
    if (status == TX_OK)
        *v = found;
    return ort_status_of(status, &err);
}

/* ---- Copies ---- */

static OrtStatus *copy_between(view from, const void *source, view to, void *target, size_t size)
{
    tx_error err;
    tx_status status = TX_OK;
    if (from.tensor) { /* a block that is on a device has host memory to pass through */
        status = tx_tensor_read(from.tensor, target, size, &err);
        source = target;
    }
    if (to.tensor && status == TX_OK)
        status = tx_tensor_write(to.tensor, source, size, &err);
    else if (!from.tensor)
        memmove(target, source, size);
    return ort_status_of(status, &err);
}

static OrtStatus *copy_tensor(const OrtValue *from, OrtValue *to)
{
    size_t size = 0, room = 0;
    const void *source = NULL;
    void *target = NULL;
    TRY(ort.GetTensorSizeInBytes(from, &size));
    TRY(ort.GetTensorSizeInBytes(to, &room));
    TRY(ort.GetTensorData(from, &source));
    TRY(ort.GetTensorMutableData(to, &target));
    if (size != room)
        return ort_fail(ORT_INVALID_ARGUMENT, "cannot copy a tensor of %zu bytes to one of %zu", size, room);
    if (size == 0)
        return NULL;
    const tx_shape bytes = { TX_UINT8, 1, { (int64_t)size } };
    view views[2] = { { 0 } };
    OrtStatus *status = memory_view(NULL, source, &bytes, &views[0]);
    status = status ? status : memory_view(NULL, target, &bytes, &views[1]);
    status = status ? status : copy_between(views[0], source, views[1], target, size);
    tx_tensor_destroy(views[0].tensor);
    tx_tensor_destroy(views[1].tensor);
    return status;
}

static OrtStatus *copy_tensors(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                               OrtSyncStream **streams, size_t count)
{
    (void)self, (void)streams;
    for (size_t i = 0; i < count; i++)
        TRY(copy_tensor(from[i], to[i]));
    return NULL;
}

static bool can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from, const OrtMemoryDevice *to)
{
    (void)self;
    bool is_from_own = ort.MemoryDevice_GetVendorId(from) == MEMORY_VENDOR;
    bool is_to_own = ort.MemoryDevice_GetVendorId(to) == MEMORY_VENDOR;
    return (is_from_own && is_to_own) ||
           ((is_from_own || is_to_own) &&
            ort.MemoryDevice_GetDeviceType(is_to_own ? from : to) == OrtMemoryInfoDeviceType_CPU);
}

static void release_transfer(OrtDataTransferImpl *self)
{
    free(self);
}

OrtStatus *memory_create_transfer(OrtDataTransferImpl **out)
{
    OrtDataTransferImpl *made = *out = calloc(1, sizeof *made);
    if (!made)
        return ort_fail_memory();
    made->version = ORT_VERSION;
    made->Release = release_transfer;
    made->CanCopy = can_copy;
    made->CopyTensors = copy_tensors;
    return NULL;
}
