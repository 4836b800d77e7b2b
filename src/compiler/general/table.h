/* What the planners of the general kernels share. */
#ifndef TX_COMPILER_GENERAL_TABLE_H
#define TX_COMPILER_GENERAL_TABLE_H

#include "compiler/general/general.h"

/* The rows of the register tile in direct.cl and in matrix.cl. */
enum { TX_GENERAL_ROWS = 4 };

/* What the source is specialised for. It depends on the device alone. */
typedef struct {
    uint32_t lanes;      /* of a vector */
    uint32_t group_size; /* of interpret.cl and direct.cl */
    bool has_teams;      /* work-items of direct.cl may share a sum */
    uint32_t side;     /* a tile of matrix.cl is a square of so many vectors; 0 if that kernel is left out */
    const tx_mma *mma; /* that takes its sums, or NULL */
    uint32_t matrix_items, matrix_step; /* its group, and the terms of its steps */
} tx_general_shape;

tx_general_shape tx_general_shape_of(const tx_target *target);

void tx_table_add(tx_graph *graph, tx_general_launch *launch, const tx_expr *word);
void tx_table_add_int(tx_graph *graph, tx_general_launch *launch, int64_t word);

/* Where an element lies in a tensor's buffer. */
const tx_expr *tx_address_of(tx_pool *pool, const tx_value *value, const tx_dims *index);

/* Whether 32 bits can count so many. That becomes a guard. */
bool tx_is_countable(tx_pool *pool, const tx_expr *count);

#endif
