/* Two sizes in one range may be compiled to different kernels, although the plan for one accepts the other.
 * So the cache keeps the sizes that plans were built for, and a process that starts with another size
 * compiles for those. */
#ifndef TX_SESSION_PLANS_WITNESSES_H
#define TX_SESSION_PLANS_WITNESSES_H

#include "compiler/plan/compile.h"
#include "opencl/cache.h"
#include "opencl/context.h"

enum { TX_WITNESS_SLOTS = 4 };

typedef struct {
    int64_t symbols[TX_MAX_SYMBOLS];
} tx_witness;

tx_witness tx_witness_of(const tx_module *module);

/* The same for modules of one `mark` that suppose the same of their inputs. */
uint64_t tx_witness_key(uint64_t mark, const tx_module *module, size_t slot);

void tx_witness_store(const tx_cache *cache, uint64_t mark, const tx_module *module);

/* If the module's programs are not cached, replaces it and its plan by ones that accept the request and whose
 * programs are, if a witness leads to any. False if the result is new to the cache. */
bool tx_witness_follow(const tx_cl_context *context, const tx_cache *cache, uint64_t mark,
                       const tx_compile_request *request, tx_module **module, tx_plan **plan);

#endif
