/* Frees, in a forked child, the locks of threads that it does not have. The fork cannot wait for them
 * instead: they are held across calls to the driver, which may in turn be waiting for the thread that forks.
 */
#include "runtime/locks.h"

#include "runtime/weights.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static tx_device *open_devices;
static bool watches_forks;

static void lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

static void free_locks(void)
{
    for (tx_device *device = open_devices; device; device = device->next) {
        (void)pthread_mutex_init(&device->lock, NULL);
        for (tx_weights *weights = device->weights; weights; weights = weights->next)
            (void)pthread_mutex_init(&weights->lock, NULL);
    }
    unlock_list();
}

static void watch_forks(void)
{
    watches_forks = pthread_atfork(lock_list, unlock_list, free_locks) == 0;
}

bool tx_device_lock_create(tx_device *device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (!watches_forks || pthread_mutex_init(&device->lock, NULL) != 0)
        return false;
    lock_list();
    device->next = open_devices;
    open_devices = device;
    unlock_list();
    return true;
}

void tx_device_lock_destroy(tx_device *device)
{
    lock_list();
    tx_device **link = &open_devices;
    while (*link != device)
        link = &(*link)->next;
    *link = device->next;
    unlock_list();
    pthread_mutex_destroy(&device->lock);
}
