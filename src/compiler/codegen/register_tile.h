/* A register tile is the small block of a node's loop nest that one work-item holds in registers. It turns
 * the node's loads and stores into memory accesses, as wide as layout and alignment allow, for buffers and
 * images alike.
 *
 * Each blocked axis is `start + lane`. An access is a vector if its address is contiguous and aligned along
 * some lane. The lanes are then made constants, point by point, and points that need the same access share
 * it. */
#ifndef TX_COMPILER_CODEGEN_REGISTER_TILE_H
#define TX_COMPILER_CODEGEN_REGISTER_TILE_H

#include "compiler/codegen/code.h"

typedef struct {
    tx_code *code;
    const tx_node *node;
    const tx_expr *index[TX_MAX_AXES], *lane[TX_MAX_AXES];
    uint32_t block[TX_MAX_AXES];
    const tx_expr *in_range[TX_MAX_AXES]; /* false for the lanes of a last block that overhang the axis */
    const tx_expr *valid;                 /* where false, nothing is read */
    bool has_half_terms;                  /* so a result may have overflowed on its way */
} tx_register_tile;

/* Zero is the first point. */
typedef struct {
    uint8_t lane[TX_MAX_AXES];
} tx_point;

/* One point, at the origin. */
tx_register_tile tx_register_tile_create(tx_code *code, const tx_node *node);

/* `start` is within the axis, and a multiple of `block`. */
void tx_register_tile_place(tx_register_tile *register_tile, uint32_t axis, const tx_expr *start,
                            uint32_t block);

/* Along these axes, lanes that overhang stand for the last point instead, so that their loads need no guard.
 * It must not store then. */
void tx_register_tile_repeat_last(tx_register_tile *register_tile, uint32_t axes);

/* `axes` has a bit for each axis to walk or count. Returns false after the last point. */
bool tx_register_tile_next(const tx_register_tile *register_tile, uint32_t axes, tx_point *point);
uint32_t tx_register_tile_number(const tx_register_tile *register_tile, uint32_t axes, const tx_point *point);
uint32_t tx_register_tile_points(const tx_register_tile *register_tile, uint32_t axes);

/* An expression of the node, with its loads as memory accesses, over the lanes. Overhanging lanes give
 * garbage. */
const tx_expr *tx_register_tile_lower(const tx_register_tile *register_tile, const tx_expr *e);

/* A lowered expression at one point. */
const tx_expr *tx_register_tile_at(const tx_register_tile *register_tile, const tx_expr *lowered,
                                   const tx_point *point);

/* Whether the lanes of these axes are in range; lowered. */
const tx_expr *tx_register_tile_in_range(const tx_register_tile *register_tile, uint32_t axes);

/* Emits the node's stores for the points of `axes`, if `guard`. `results` has the result register's value for
 * each point by number, or is NULL for a map. */
void tx_register_tile_store(const tx_register_tile *register_tile, uint32_t axes,
                            const tx_expr *const *results, const tx_expr *guard);

#endif
