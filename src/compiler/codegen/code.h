/* The kernel IR: functions made of statements over expressions, with the memory that they touch.
 *
 * A kernel is `NAME(tile)(PARAMETERS, int tile, local uchar *scratch)`, which one work-group calls for one
 * tile, and a thin wrapper. That function is either built here, or comes from a skeleton that calls the
 * functions built here. */
#ifndef TX_COMPILER_CODEGEN_CODE_H
#define TX_COMPILER_CODEGEN_CODE_H

#include "base/fault.h"
#include "compiler/dispatch/dispatch.h"
#include "ir/graph/graph.h"

/* Slots below these belong to the node's axes. */
enum { TX_FIRST_LANE_SLOT = TX_MAX_AXES, TX_FIRST_CODE_SLOT = 2 * TX_MAX_AXES };

/* The halves in one aligned access, and the lanes of OpenCL's longest vector. */
enum { TX_MAX_LANES = 8, TX_LONGEST_VECTOR = 16 };

/* Registers below this are placeholders, replaced before a statement holds them. */
enum { TX_FIRST_CODE_REGISTER = 8 };

typedef enum {
    TX_PARAMETER_TENSOR,
    TX_PARAMETER_WORKSPACE,
    TX_PARAMETER_COUNTERS,
    TX_PARAMETER_STATUS
} tx_parameter_kind;

typedef struct {
    tx_parameter_kind kind;
    const tx_value *value; /* of a tensor */
    const tx_expr *bytes;  /* of the others */
    bool is_written;
} tx_parameter;

typedef enum {
    TX_STATEMENT_LET,     /* declares `target`, a register or a variable, as args[0] */
    TX_STATEMENT_ASSIGN,  /* target = args[0] */
    TX_STATEMENT_INPUT,   /* declares `target` as `text`, which is OpenCL C */
    TX_STATEMENT_FOR,     /* `target` from args[0], while below args[1], in steps of args[2] */
    TX_STATEMENT_IF,      /* args[0] */
    TX_STATEMENT_END,     /* closes a FOR or an IF */
    TX_STATEMENT_WRITE,   /* if args[0], writes `values` to `parameter` at the address args[1...] */
    TX_STATEMENT_STRETCH, /* the same for eight floats at any address args[1], or for the first args[2] of
                             them */
    TX_STATEMENT_COPY, /* starts a copy of 16 bytes at args[1] of `parameter` to `to`; zeros unless args[0] */
    TX_STATEMENT_SHARE,   /* scratch[args[0]] = args[1], with scratch as an array of that type */
    TX_STATEMENT_FETCH,   /* declares `target` as scratch[args[0]] */
    TX_STATEMENT_ATOMIC,  /* combines args[1], a 32-bit integer, into scratch[args[0]] by `text`: add, min or
                             max */
    TX_STATEMENT_SHUFFLE, /* declares `target` as args[1] of the work-item whose id differs by the bits
                             args[0] */
    TX_STATEMENT_GROUP_REDUCE,  /* declares `target` as args[0] over the group, by `text`: add, min or max. It
                                   needs sub-groups, and a float of scratch for each work-item */
    TX_STATEMENT_HALF_PRODUCTS, /* `text` assigns a vector of native halves: the first half of `values` times
                                   the second, or else zeros */
    TX_STATEMENT_BYTES,         /* declares `target` as the helper `text` of bytes.cl gives it for `values` */
    TX_STATEMENT_RAISE,         /* if args[0], the work-item reports the fault args[1] */
    TX_STATEMENT_BARRIER,
    TX_STATEMENT_EVALUATE, /* computes args[0] here, for later statements */
    TX_STATEMENT_AWAIT, /* in a stage, waits for the earlier stages; only constants may be touched before */
    TX_STATEMENT_RESULT /* returns the vector of `values` or, if there is a `text`, passes it to the call that
                           starts so */
} tx_statement_kind;

typedef struct {
    tx_statement_kind kind;
    const tx_expr *target, *args[3], *values[TX_LONGEST_VECTOR];
    uint32_t lanes, parameter;
    bool is_watched; /* the values are about to be narrowed */
    const char *text;
} tx_statement;

typedef struct {
    const char *returns, *name, *signature; /* the signature is what follows PARAMETERS */
    const char *variables[TX_MAX_SLOTS];
    uint32_t next_slot, next_register;
    TX_LIST(tx_statement) statements;
} tx_function;

typedef struct {
    const char *name;
    const tx_expr *value; /* of constants and symbols */
} tx_definition;

typedef struct {
    tx_arena *arena; /* for the IR itself, which is not needed once printed */
    tx_graph *graph;
    tx_pool *pool;
    const tx_target *target;
    tx_precision precision;
    bool is_stage; /* a stage of a persistent kernel, which has the persistent kernel's group size and no
                      wrapper of its own */
    bool divides_exactly; /* float quotients get a step of correction */

    TX_LIST(tx_parameter) parameters;
    TX_LIST(tx_definition) definitions;
    TX_LIST(tx_function) functions;
    const char *skeleton; /* OpenCL C that defines NAME(tile), or NULL */

    const char *label; /* starts the kernel's name */
    const tx_expr *tiles;
    const tx_expr *work_items; /* NULL if every tile has a whole group */
    tx_box box; /* if it has a rank, work-items find their work by their global ids, and not by `tile` */
    uint32_t group_size, scratch_bytes;
    uint32_t phases; /* if not 0, NAME(tile1) and so on follow NAME(tile), with barriers between them */
    bool is_hidden;
    bool keeps_loops;        /* the compiler is told not to unroll them */
    bool hides_trips;        /* it cannot count their trips, and so cannot unroll them */
    bool uses_unit;          /* it issues the sub-group's matrix instruction */
    bool has_offset;         /* its range may start at a global offset */
    bool has_foreign_source; /* the skeleton is the caller's, and may use doubles */
} tx_code;

static inline bool tx_is_local_parameter(const tx_parameter *parameter)
{
    return parameter->value && parameter->value->is_local;
}

/* The size of the kernel's range. */
const tx_expr *tx_code_work_items(const tx_code *code);

/* What a tensor in local memory takes at its largest, with room for a vector that overhangs its end. */
int64_t tx_local_tensor_bytes(tx_pool *pool, const tx_value *value);

/* Whether the prelude's SMALL_DIV and SMALL_MOD are right, and faster than DIV and MOD. */
static inline bool tx_is_small_division(const tx_expr *dividend, const tx_expr *divisor)
{
    return dividend->hi < 1 << 20 && divisor->op != TX_OP_CONST;
}

/* Builders do nothing once the arena has failed. */

/* The number of a tensor's parameter, added if it is new. */
uint32_t tx_code_tensor(tx_code *code, const tx_value *value, bool is_written);

/* Adds `global float *workspace` and `global uint *counters`. */
void tx_code_workspace(tx_code *code, const tx_expr *workspace_bytes, const tx_expr *counter_bytes);

/* Adds the status word, unless it is there. Functions see it as the `uint *watch` of status.cl. */
void tx_code_status(tx_code *code);

/* Reports a fault if the condition holds. `detail` is an int64, or NULL. */
void tx_code_raise(tx_code *code, const tx_expr *condition, tx_fault_kind kind, const tx_expr *detail);

/* A macro for the skeleton. */
void tx_code_define(tx_code *code, const char *name, const tx_expr *value);
void tx_code_define_int(tx_code *code, const char *name, int64_t value);

/* Starts a function, to which the statements that follow belong. */
void tx_code_function(tx_code *code, const char *returns, const char *name, const char *signature);

/* An index in [0, extent) that the signature or a later statement declares. */
const tx_expr *tx_code_variable(tx_code *code, const char *name, const tx_expr *extent);
const tx_expr *tx_code_register(tx_code *code, tx_dtype type);

void tx_code_add(tx_code *code, const tx_statement *statement);

/* Calls `visit` on all parts of each of a statement's operands. */
void tx_statement_visit(tx_pool *pool, const tx_statement *statement, tx_visit_fn *visit, void *context);

/* Short forms. Those that declare something return it. */
const tx_expr *tx_code_let(tx_code *code, const tx_expr *value);
const tx_expr *tx_code_let_index(tx_code *code, const char *name, const tx_expr *extent,
                                 const tx_expr *value);
const tx_expr *tx_code_input(tx_code *code, const tx_expr *target, const char *text);
void tx_code_assign(tx_code *code, const tx_expr *target, const tx_expr *value);
const tx_expr *tx_code_for(tx_code *code, const char *name, const tx_expr *from, const tx_expr *extent,
                           int64_t step);
void tx_code_if(tx_code *code, const tx_expr *condition);
void tx_code_end(tx_code *code);
void tx_code_barrier(tx_code *code);

/* A place in the current function, outside all loops and conditions. */
typedef struct {
    size_t statement;
    uint32_t slots;
} tx_code_mark;
tx_code_mark tx_code_here(tx_code *code);

/* In a stage, inserts the wait at a mark, and moves before it the reads of constants that can go there. */
void tx_code_await_at(tx_code *code, tx_code_mark mark);

/* Registers for the lanes of `name`, a vector in the signature. */
void tx_code_input_lanes(tx_code *code, const char *name, tx_dtype type, uint32_t lanes, const tx_expr **out);

#endif
