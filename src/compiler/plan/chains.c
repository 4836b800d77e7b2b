/* Decides which launches are links of a chain, and gives those their common kernel. */
#include "compiler/plan/chains.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/codegen/chain.h"
#include "compiler/kernels/kernels.h"

#include <math.h>

/* The time to build a kernel grows faster than its length. */
enum { MOST_BODIES = 64 };

/* A chain has one group on each compute unit. That suits a long layer less than a launch of its own does,
 * unless it is a product on tensor cores whose rows are copied ahead. */
static const double operations_per_second = 2e13, bytes_per_second = 2e12, copied_bytes_per_second = 8e12;

typedef struct {
    const tx_graph *graph;
    const tx_value *tensors[TX_CHAIN_BUFFERS];
    size_t count;
    double bytes;
    bool fits;
} census;

static void count_tensor(census *c, const tx_value *value)
{
    tx_pool *pool = c->graph->pool;
    for (size_t i = 0; i < c->count; i++)
        if (c->tensors[i] == value)
            return;
    /* A kernel may add a workspace, counters and an alarm. */
    c->fits &= !value->layout.is_image && c->count + 3 < TX_CHAIN_BUFFERS;
    if (c->fits)
        c->tensors[c->count++] = value;
    if (value->kind != TX_VALUE_CONSTANT)
        c->bytes += (double)tx_expected(pool, tx_dims_product(pool, &value->shape)) *
                    (double)tx_dtype_size(value->stored);
}

static void count_load(void *context, const tx_expr *load)
{
    census *c = context;
    count_tensor(c, tx_graph_source(c->graph, load));
}

bool tx_is_tensor_core_work(const tx_plan *plan, const tx_node *node)
{
    bool is_product = node->kind == TX_NODE_CONTRACT ? node->operands[1]->slots & ~node->operands[0]->slots
                                                     : node->kind == TX_NODE_ATTENTION;
    return is_product && plan->precision == TX_PRECISION_F16;
}

bool tx_suits_chain(const tx_plan *plan, const tx_node *node)
{
    const tx_graph *graph = plan->graph;
    if (!plan->target.chain.items || plan->target.max_argument_bytes < TX_CHAIN_ARGUMENT_BYTES)
        return false;
    census c = { .graph = graph, .fits = node->kind <= TX_NODE_ATTENTION };
    tx_node_visit_loads(graph, node, count_load, &c);
    for (uint32_t i = 0; i < node->store_count; i++)
        count_tensor(&c, node->stores[i].value);
    bool on_tensor_cores = tx_is_tensor_core_work(plan, node);
    double seconds =
        c.bytes / (on_tensor_cores && c.count && c.tensors[0]->stored == TX_FLOAT16 ? copied_bytes_per_second
                                                                                    : bytes_per_second);
    if (!on_tensor_cores)
        seconds = fmax(seconds, tx_node_operations(graph, node) / operations_per_second);
    return c.fits && seconds * 1e6 < plan->target.chain.longest_us;
}

/* Makes one kernel for the links from `*next` on, until it is full. */
static tx_status join_some(tx_plan *plan, tx_launch *launches, size_t count, size_t *next, tx_error *err)
{
    tx_printed bodies[MOST_BODIES], chain;
    size_t first = *next;
    uint32_t body_count = 0, scratch_bytes = 0;
    for (; *next < count; ++*next) {
        tx_launch *launch = &launches[*next];
        if (!launch->is_link)
            continue;
        for (launch->body_number = 0;
             launch->body_number < body_count && bodies[launch->body_number].hash != launch->body.hash;)
            launch->body_number++;
        if (launch->body_number == MOST_BODIES)
            break;
        if (launch->body_number == body_count)
            bodies[body_count++] = (tx_printed){ .name = launch->body.name,
                                                 .source = launch->body.source,
                                                 .hash = launch->body.hash };
        scratch_bytes = (uint32_t)tx_max(scratch_bytes, launch->scratch_bytes);
    }
    if (body_count == 0)
        return TX_OK;
    TX_TRY(tx_print_chain(&plan->arena, &plan->target, bodies, body_count, scratch_bytes, &chain, err));
    for (size_t i = first; i < *next; i++)
        if (launches[i].is_link)
            launches[i].kernel = (tx_kernel){ chain.name, chain.source, chain.hash,
                                              tx_chain_hides_ptx(&plan->target), .is_chain = true };
    return TX_OK;
}

tx_status tx_join_links(tx_plan *plan, tx_launch *launches, size_t count, tx_error *err)
{
    for (size_t next = 0; next < count;)
        TX_TRY(join_some(plan, launches, count, &next, err));
    return TX_OK;
}
