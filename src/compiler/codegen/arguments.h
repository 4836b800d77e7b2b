/* What a kernel's arguments take of the device's limits on their bytes and on images. */
#ifndef TX_COMPILER_CODEGEN_ARGUMENTS_H
#define TX_COMPILER_CODEGEN_ARGUMENTS_H

#include "compiler/codegen/code.h"

enum { TX_MOST_LISTED = 256 };

/* Distinct tensors, and the room that they take among a kernel's arguments. Zero is none. */
typedef struct {
    const tx_value *at[TX_MOST_LISTED];
    uint32_t listed;
    uint32_t count; /* also counts packed weights, and whatever the list has no room for */
    uint32_t read_images, written_images;
} tx_tensors;

/* Adds what `e` loads. */
void tx_tensors_add_loads(tx_tensors *tensors, tx_graph *graph, const tx_expr *e);

/* Adds what a node loads and stores. */
void tx_tensors_add_node(tx_tensors *tensors, tx_graph *graph, const tx_node *node);

/* Whether the kernel reads this operand from tables that it packs, and not from the constants that it loads.
 */
bool tx_is_packed_operand(tx_graph *graph, const tx_node *node, uint32_t operand);

/* How many tensors a node may have, so that there is room for all that its kernel may add. */
uint32_t tx_most_tensors(const tx_graph *graph, const tx_target *target);

/* TX_UNSUPPORTED, naming the limit, if the device cannot take this kernel. `symbols` has a bit for each that
 * it uses. */
tx_status tx_check_arguments(const tx_code *code, uint32_t symbols, tx_error *err);

#endif
