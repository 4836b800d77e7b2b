/* What the files of graph/ share. */
#ifndef TX_IR_GRAPH_INTERNAL_H
#define TX_IR_GRAPH_INTERNAL_H

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integer.h"
#include "ir/expr/scalar.h"
#include "ir/graph/graph.h"

enum { TX_SMALL_ELEMENTS = 64 };

/* The most that one folded constant may take on the host. */
#define TX_MAX_FOLDED_BYTES ((int64_t)1 << 31)

/* What a tensor is computed from, at worst. */
typedef enum {
    TX_FROM_CONSTANTS,
    TX_FROM_SIZES,
    TX_FROM_LISTS, /* inputs of a few integers, for which the host may be asked */
    TX_FROM_DATA
} tx_provenance;

/* A value as the graph holds it. */
typedef struct tx_record {
    tx_value value;
    uint64_t recipe; /* a hash of the request that made it */
    struct tx_record *next_known;
    const void *kept;         /* the contents of a constant that has a producer, once evaluated */
    tx_file_place place;      /* of the contents of a constant that has neither data nor a producer */
    struct tx_record *wanted; /* by this constant, while it is being evaluated */
    const tx_expr *formula;   /* stands for the loads of a constant that is regular enough */
    bool inspected;           /* for a formula */
    tx_provenance provenance;
    bool marked; /* scratch for pruning and verifying */
} tx_record;

struct tx_graph_state {
    tx_status status;
    tx_error error;
    tx_value *harmless;
    tx_record **known; /* a hash table of chains, by recipe */
    size_t known_count, bucket_count;
    uint64_t given_bytes, kept_bytes; /* of the constants borrowed from the model, and of those evaluated */
};

static inline tx_record *tx_record_of(const tx_graph *graph, const tx_value *value)
{
    return (tx_record *)graph->values.at[value->id];
}

/* ---- graph.c ---- */

tx_value *tx_graph_fail_memory(tx_graph *graph);

/* Whether nothing has failed yet, and a tensor may have this type and shape. If not, the graph fails. */
bool tx_graph_admits(tx_graph *graph, tx_dtype type, const tx_dims *shape);

/* NULL if the graph fails. */
tx_value *tx_graph_new_value(tx_graph *graph, tx_value_kind kind, tx_dtype type, const tx_dims *shape);
tx_value *tx_graph_view(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body);

/* The value that a recipe gave before, or NULL. */
tx_value *tx_graph_recall(const tx_graph *graph, uint64_t recipe);
tx_value *tx_graph_remember(tx_graph *graph, uint64_t recipe, tx_value *value);
void tx_graph_forget(tx_graph *graph);

uint64_t tx_hash_dims(uint64_t seed, const tx_dims *dims);

/* The number of elements, at most INT64_MAX; -1 if an extent is not constant. */
int64_t tx_dims_count(const tx_dims *dims);
bool tx_dims_empty(const tx_dims *dims); /* some extent is the constant 0 */

/* ---- build.c ---- */

/* A node for the device, unless an equal one is there. */
void tx_graph_add_check(tx_graph *graph, const tx_dims *shape, const tx_expr *index, const tx_check *check);

/* ---- node.c ---- */

void tx_node_add_origin(tx_graph *graph, tx_node *node, const char *origin);

/* The extents of the axes that such a node combines over. */
tx_dims tx_node_inner_extents(const tx_node *node);

/* ---- fold.c ---- */

tx_provenance tx_graph_provenance(tx_graph *graph, const tx_expr *e);

/* The value of a small node, computed element by element; NULL if that takes more than sizes. */
tx_value *tx_graph_fold(tx_graph *graph, const tx_node *node, tx_dtype type, const tx_dims *shape);

/* ---- evaluate.c ---- */

/* `count` elements of a constant, from `first` on. One that has a producer is evaluated and kept; one in a
 * file is read into `scratch`. NULL if the graph fails. */
const void *tx_graph_contents(tx_graph *graph, const tx_value *constant, int64_t first, int64_t count,
                              tx_arena *scratch);

#endif
