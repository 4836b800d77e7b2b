/* What sessions and tensors know of an open device. */
#ifndef TX_RUNTIME_DEVICE_H
#define TX_RUNTIME_DEVICE_H

#include "ir/layout/layout.h"
#include "opencl/cache.h"
#include "opencl/queue.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    uint64_t key;
    const char *schedule;
} tx_choice;

enum { TX_KEPT_CONVERSIONS = 32 };

typedef struct {
    uint64_t key;
    tx_cl_range range;
} tx_conversion;

struct tx_device {
    tx_cl_context context;
    tx_device_info info;
    tx_target target; /* as the options narrowed it; read it through tx_device_target */
    atomic_bool ptx_failed, wgmma_failed, chains_failed;
    tx_cache cache;
    tx_device *next; /* of the open ones; see locks.c */

    pthread_mutex_t lock; /* guards all that follows */
    tx_cl_queue queue;    /* for the copies of tensors */
    tx_arena arena;
    TX_LIST(tx_choice) choices;
    struct tx_weights *weights; /* of each model that has a session */
    tx_conversion conversions[TX_KEPT_CONVERSIONS];
    size_t conversions_made;
};

struct tx_tensor {
    tx_device *device;
    tx_shape shape;
    size_t bytes;
    tx_cl_memory memory;
    uint64_t offset; /* in bytes */
    tx_form form;
};

/* Either may be NULL, which overlaps nothing. */
bool tx_tensors_overlap(const tx_tensor *a, const tx_tensor *b);
tx_dims tx_tensor_dims(tx_pool *pool, const tx_shape *shape);

/* What to compile for now: without PTX, wgmma or chains, once the driver has refused them. */
tx_target tx_device_target(const tx_device *device);

/* A tx_choice_fn whose context is the device. The result lives as long as the device. */
const char *tx_device_choice(void *context, uint64_t problem);

/* Remembers the result of tuning, on disk too. */
tx_status tx_device_remember(tx_device *device, uint64_t problem, const char *schedule, tx_error *err);

#endif
