/* Gives a node to the planner of its general kernel, and prints the source of those. */
#include "compiler/general/bytecode.h"
#include "compiler/general/finish.h"
#include "compiler/general/products.h"

#include <inttypes.h>

extern const char tx_cl_interpret[], tx_cl_direct[], tx_cl_norm[], tx_cl_matrix[], tx_cl_matrix_plain[],
    tx_cl_matrix_tf32[];

bool tx_plan_general(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out)
{
    *out = (tx_general_launch){ 0 };
    if (node->general == TX_GENERAL_NONE)
        return false;
    if (node->general == TX_GENERAL_INTERPRETED)
        return tx_plan_bytecode(graph, target, node, out);
    return tx_plan_product(graph, target, node, out);
}

#define AS_NAME(name) "OP_" #name ", "
#define AS_RARE_NAME(name, function) "OP_" #name ", "
#define AS_FLAG(name, bit) "FINISH_" #name " = " #bit ", "
#define AS_RARE_CASE(name, function) " case OP_" #name ": y = " #function "; break;"

void tx_print_general(tx_text *text, const tx_target *target)
{
    const tx_general_shape shape = tx_general_shape_of(target);
    tx_text_add(
        text,
        "\n#define LANES %" PRIu32 "\n#define ITEMS %" PRIu32 "\n#define HAS_TEAMS %d\n#define SIDE %" PRIu32
        "\n#define ROWS %d\n#define REGISTERS %d\n#define AXES %d\n#define NONE %d\n#define IMMEDIATE %d\n",
        shape.lanes, shape.group_size, shape.has_teams, shape.side, TX_GENERAL_ROWS, TX_BYTECODE_REGISTERS,
        TX_MAX_AXES + 1, TX_OPERAND_NONE, TX_OPERAND_IMMEDIATE);
    tx_text_add(text, "enum { %s%s%s%s%s};\n#define RARE_CASES%s\n", TX_FLOAT_CODES(AS_NAME),
                TX_RARE_CODES(AS_RARE_NAME), TX_TEST_CODES(AS_NAME), TX_INTEGER_CODES(AS_NAME),
                TX_OTHER_CODES(AS_NAME), TX_RARE_CODES(AS_RARE_CASE));
    tx_text_add(text, "enum { %s};\nenum { %s};\n", TX_ELEMENT_CODES(AS_NAME), TX_FINISH_FLAGS(AS_FLAG));
    tx_text_add(text, "\n%s\n%s\n%s", tx_cl_interpret, tx_cl_direct, tx_cl_norm);
    if (shape.mma)
        tx_print_mma_helpers(text, target, shape.mma);
    if (shape.side)
        tx_text_add(text, "\n%s\n%s", tx_cl_matrix, shape.mma ? tx_cl_matrix_tf32 : tx_cl_matrix_plain);
}
