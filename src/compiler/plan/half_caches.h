/* A generator's caches of halves. */
#ifndef TX_COMPILER_PLAN_HALF_CACHES_H
#define TX_COMPILER_PLAN_HALF_CACHES_H

#include "compiler/plan/plan.h"

/* Before the passes: a generator's cache that comes in as halves goes on so, until halves have failed in the
 * session. */
void tx_halve_caches(tx_plan *plan, const tx_compile_request *request);

#endif
