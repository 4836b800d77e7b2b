/* Inverts the index map of a reshape, a transpose, a pixel shuffle, or any chain of them. */
#ifndef TX_COMPILER_PASSES_INVERT_H
#define TX_COMPILER_PASSES_INVERT_H

#include "ir/expr/expr.h"

/* `index` maps the variables of `domain` into `shape`. If it is seen to be one-to-one and onto, writes the
 * point of the domain that it maps to `target`. */
bool tx_invert_index(tx_pool *pool, const tx_dims *domain, const tx_dims *index, const tx_dims *shape,
                     const tx_dims *target, tx_dims *out);

#endif
