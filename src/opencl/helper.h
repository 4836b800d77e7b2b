/* Builds programs in another process, texelrt-build. Drivers compile one program at a time in each process,
 * and cannot be interrupted; a helper runs beside others, can be left at any moment, and may go on filling
 * the cache after its caller has ended. */
#ifndef TX_OPENCL_HELPER_H
#define TX_OPENCL_HELPER_H

#include "opencl/pocl.h"
#include "opencl/program.h"

typedef struct {
    uint64_t key;
    const char *source;
    bool hides_ptx;
    tx_cl_variant variant;
} tx_cl_order;

/* Sends `count` orders, which lie `stride` apart, and gives the channel for the replies; -1 if there is no
 * helper. Closing the channel ends the helper, unless it works `in_background` and has a cache to fill. */
int tx_cl_helper_start(const tx_cl_context *context, const tx_cache *cache, bool in_background,
                       const tx_cl_order *orders, size_t count, size_t stride);

typedef enum {
    TX_CL_HELPER_BUILT,
    TX_CL_HELPER_CACHED, /* another process has built it */
    TX_CL_HELPER_FAILED, /* building it here will tell why */
    TX_CL_HELPER_DIED
} tx_cl_helper_outcome;

/* Waits for the reply to the next order. `out` is NULL after the last two outcomes. */
tx_cl_helper_outcome tx_cl_helper_receive(const tx_cl_context *context, int channel, cl_program *out);

/* ---- What passes through the channel ---- */

#define TX_CL_HELPER_PROTOCOL "texelrt " TX_VERSION " helper 1"

/* The cache's folder follows, and then each order, as a tx_cl_helper_item and its source. */
typedef struct {
    char protocol[32];
    uint64_t identity, index; /* of the device */
    uint64_t language, gives_ptx, in_background;
    uint64_t cache_bytes, folder_length;
    uint64_t count;
} tx_cl_helper_request;

/* In an order the note tells whether it hides PTX. In a reply it is the outcome, and the binary follows. */
typedef struct {
    uint64_t key, note, size;
    tx_cl_variant variant;
} tx_cl_helper_item;

#endif
