/* A node's round is the most times that a path to it leaves the claimed nodes. The claimed nodes of one round
 * can run as one, since no path leaves them and comes back. */
#include "partition.h"
#include "context.h"
#include "export.h"

#include <string.h>

typedef struct {
    value_list reads, outputs;
    size_t *producers; /* the place of each read's, or SIZE_MAX */
    size_t round;
    bool is_claimed, has_result; /* that leaves its round */
} vertex;

typedef struct {
    reader *r;
    const provider *p;
    node_list nodes;
    vertex *at;
    const size_t *owners;
} partition;

/* ---- What can be claimed ---- */

/* A sequence counts, as the library keeps those to itself. */
static bool is_computable(tx_port_info info)
{
    return info.shape.type == TX_UNDEFINED ||
           (tx_dtype_size(info.shape.type) && info.shape.rank <= TX_MAX_RANK);
}

/* ONNX Runtime packs elements of under a byte, and the library's callers do not. */
static bool can_cross(reader *r, const OrtValueInfo *value)
{
    tx_dtype type = value_port(r, value).shape.type;
    return tx_dtype_size(type) && (type < TX_UINT4 || type == TX_FLOAT8_E8M0);
}

static bool has_computable_values(reader *r, value_list values)
{
    for (size_t i = 0; i < values.count; i++)
        if (values.at[i] && !is_computable(value_port(r, values.at[i])))
            return false;
    return true;
}

static void refuse(void *context, size_t node, const char *reason)
{
    partition *t = context;
    size_t owner = t->owners[node];
    if (owner == SIZE_MAX || !t->at[owner].is_claimed)
        return;
    t->at[owner].is_claimed = false;
    ort_log(t->p->logger, ORT_LOGGING_LEVEL_INFO, reason);
}

static void judge(partition *t, const OrtGraph *graph)
{
    reader *r = t->r;
    for (size_t i = 0; i < t->nodes.count; i++)
        t->at[i].is_claimed =
            !*node_text(r, t->nodes.at[i], ort.Node_GetEpName) && !context_is_own(r, t->nodes.at[i]) &&
            has_computable_values(r, t->at[i].reads) && has_computable_values(r, t->at[i].outputs);
    exported outline = { 0 };
    export_outline(r, graph, t->nodes, &outline, &t->owners);
    tx_error err;
    if (outline.model && tx_model_check(outline.model, t->p->device, refuse, t, &err) == TX_NO_MEMORY)
        (void)reader_ok(r, ort_fail_memory());
    exported_release(&outline);
}

/* ---- Rounds ---- */

static void link_nodes(partition *t)
{
    reader *r = t->r;
    const value_index made = index_values(r, t->nodes, node_outputs);
    for (size_t i = 0; i < t->nodes.count; i++) {
        vertex *v = &t->at[i];
        v->reads = node_reads(r, t->nodes.at[i]);
        v->outputs = node_outputs(r, t->nodes.at[i]);
        v->producers = reader_allocate(r, v->reads.count, sizeof *v->producers);
        for (size_t k = 0; v->producers && k < v->reads.count; k++) {
            const named_value *source = find_value(made, value_name(r, v->reads.at[k]));
            v->producers[k] = source ? source->node : SIZE_MAX;
        }
    }
}

/* ONNX Runtime promises no order, but gives this one, so one pass is enough and a second confirms it. */
static void number_rounds(partition *t)
{
    for (size_t i = 0; i < t->nodes.count; i++)
        t->at[i].round = t->at[i].has_result = 0;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = 0; i < t->nodes.count; i++) {
            vertex *v = &t->at[i];
            for (size_t k = 0; k < v->reads.count; k++) {
                const vertex *from = v->producers[k] == SIZE_MAX ? NULL : &t->at[v->producers[k]];
                size_t round = from ? from->round + (from->is_claimed && !v->is_claimed) : 0;
                has_changed |= round > v->round;
                v->round = round > v->round ? round : v->round;
            }
        }
    }
}

static bool give_up(vertex *v)
{
    bool was_claimed = v && v->is_claimed;
    if (v)
        v->is_claimed = false;
    return was_claimed;
}

/* Gives up the nodes at both ends of what cannot enter or leave a subgraph. Gives whether there were any. */
static bool check_borders(partition *t)
{
    reader *r = t->r;
    bool has_changed = false;
    for (size_t i = 0; i < t->nodes.count; i++) {
        vertex *v = &t->at[i];
        for (size_t k = 0; k < v->reads.count; k++) {
            vertex *from = v->producers[k] == SIZE_MAX ? NULL : &t->at[v->producers[k]];
            if (from ? from->is_claimed && v->is_claimed && from->round == v->round
                     : value_is(r, v->reads.at[k], ort.ValueInfo_IsConstantInitializer))
                continue;
            if (from)
                from->has_result = true;
            if (!can_cross(r, v->reads.at[k])) {
                has_changed |= give_up(from);
                has_changed |= give_up(v);
            }
        }
        for (size_t k = 0; k < v->outputs.count; k++) {
            if (v->outputs.at[k] && value_is(r, v->outputs.at[k], ort.ValueInfo_IsGraphOutput)) {
                v->has_result = true;
                has_changed |= !can_cross(r, v->outputs.at[k]) && give_up(v);
            }
        }
    }
    return has_changed;
}

/* ---- Claims ---- */

static void fuse(reader *r, OrtEpGraphSupportInfo *support, const OrtNode *const *nodes, size_t count)
{
    const OrtNodeFusionOptions fusion = { ORT_VERSION, .drop_constant_initializers = true };
    (void)reader_ok(r, ort.EpGraphSupportInfo_AddNodesToFuse(support, nodes, count, &fusion));
}

static void fuse_rounds(partition *t, OrtEpGraphSupportInfo *support)
{
    const OrtNode **members = reader_allocate(t->r, t->nodes.count, sizeof(void *));
    for (size_t round = 0, last = 0; members && round <= last; round++) {
        size_t count = 0;
        bool has_result = false;
        for (size_t i = 0; i < t->nodes.count; i++) {
            const vertex *v = &t->at[i];
            last = v->round > last ? v->round : last;
            if (v->is_claimed && v->round == round) {
                members[count++] = t->nodes.at[i];
                has_result |= v->has_result;
            }
        }
        if (has_result)
            fuse(t->r, support, members, count);
    }
}

/* ONNX Runtime offers a subgraph before the graph around it. A branch or a loop's body that could be claimed
 * whole is left for now, to be claimed with its node. ONNX's other operators with subgraphs are functions,
 * which ONNX Runtime cannot expand once they hold a fused node. */
static bool waits_for_parent(partition *t, const OrtGraph *graph)
{
    const OrtNode *parent = NULL;
    if (!reader_ok(t->r, ort.Graph_GetParentNode(graph, &parent)) || !parent ||
        *node_text(t->r, parent, ort.Node_GetDomain))
        return false;
    const char *op_type = node_text(t->r, parent, ort.Node_GetOperatorType);
    if (strcmp(op_type, "If") != 0 && strcmp(op_type, "Loop") != 0 && strcmp(op_type, "Scan") != 0)
        return true;
    for (size_t i = 0; i < t->nodes.count; i++)
        if (!t->at[i].is_claimed)
            return false;
    return true;
}

/* Version 23 gives a subgraph no parent, and repeats the names of fused nodes each time that it asks. So it
 * gets one answer, for the model's own graph. */
static bool is_beyond_version_23(partition *t, const OrtGraph *graph)
{
    for (size_t i = 0; i < t->nodes.count; i++)
        for (size_t k = 0; k < t->at[i].reads.count; k++)
            if (value_is(t->r, t->at[i].reads.at[k], ort.ValueInfo_IsFromOuterScope))
                return true;
    return t->p->has_compiled || !graph_has_main_name(t->r, graph);
}

void partition_claim(reader *r, const provider *p, const OrtGraph *graph, OrtEpGraphSupportInfo *support)
{
    partition t = { .r = r, .p = p, .nodes = graph_nodes(r, graph) };
    t.at = reader_allocate(r, t.nodes.count, sizeof *t.at);
    if (!t.at)
        return;
    link_nodes(&t);
    if (ort.is_version_23 && is_beyond_version_23(&t, graph))
        return;
    judge(&t, graph);
    if (r->status || waits_for_parent(&t, graph))
        return;
    do
        number_rounds(&t);
    while (check_borders(&t));
    fuse_rounds(&t, support);
    for (size_t i = 0; i < t.nodes.count; i++)
        if (context_is_own(r, t.nodes.at[i]) && !*node_text(r, t.nodes.at[i], ort.Node_GetEpName))
            fuse(r, support, &t.nodes.at[i], 1);
}
