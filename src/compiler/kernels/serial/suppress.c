/* Candidates and accessors for suppress.cl. */
#include "compiler/kernels/serial/accessors.h"
#include "compiler/kernels/serial/serial.h"

extern const char tx_cl_suppress[];

static void emit_return(const tx_register_tile *register_tile, const tx_expr *e)
{
    tx_code_add(register_tile->code,
                &(tx_statement){ .kind = TX_STATEMENT_RESULT,
                                 .lanes = 1,
                                 .values = { tx_register_tile_lower(register_tile, e) } });
}

static void generate_suppress(tx_code *code, const tx_node *node, const void *schedule)
{
    static const char *const one[TX_MAX_AXES] = { "row", "item", NULL }, *const two[TX_MAX_AXES] = {
        "row", "item", "later"
    };
    tx_pool *pool = code->pool;
    const tx_expr *items = node->axes.at[1];
    tx_register_tile register_tile = tx_start_accessor(code, node, "bool", "is_candidate", one, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_CANDIDATE]);
    register_tile = tx_start_accessor(code, node, "bool", "conflicts", two, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_CONFLICT]);
    register_tile = tx_start_accessor(code, node, "long", "limit", one, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_LIMIT]);
    register_tile = tx_start_accessor(code, node, "void", "finish", one, ", bool is_kept");
    const tx_expr *is_kept = tx_code_input(code, tx_code_register(code, TX_BOOL), "is_kept");
    tx_register_tile_store(&register_tile, 0, &is_kept, tx_bool(pool, true));

    code->tiles = node->axes.at[0];
    tx_code_workspace(code, tx_mul(pool, tx_mul(pool, code->tiles, items), tx_int(pool, sizeof(float))),
                      tx_int(pool, 0));
    tx_code_define(code, "ITEMS", items);
    code->group_size = *(const uint32_t *)schedule;
    tx_code_define_int(code, "GROUP", code->group_size);
    code->skeleton = tx_cl_suppress;
    code->label = "suppress";
}

void tx_add_suppress_candidates(tx_candidates *candidates)
{
    tx_add_serial_groups(candidates, tx_expected(candidates->graph->pool, candidates->node->axes.at[1]),
                         generate_suppress);
}
