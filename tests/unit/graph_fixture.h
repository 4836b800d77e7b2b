/* A fresh graph for each test, and short ways to build on it. */
#ifndef TX_TESTS_GRAPH_FIXTURE_H
#define TX_TESTS_GRAPH_FIXTURE_H

#include "ir/graph/graph.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static tx_arena arena;
static tx_graph *graph;
static tx_pool *pool;

#define N(value) tx_int(pool, value)
#define F(value) tx_number(pool, TX_FLOAT32, value)
#define OP(op, a, b) tx_binary(pool, TX_OP_##op, a, b)
#define UNARY(op, a) tx_unary(pool, TX_OP_##op, a)
#define DIMS(...) (&(tx_dims){ TX_COUNT(((const void *[]){ __VA_ARGS__ })), { __VA_ARGS__ } })
#define AT(value, ...) tx_graph_load(graph, value, DIMS(__VA_ARGS__))
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static inline int set_up(void **state)
{
    (void)state;
    graph = tx_graph_create(&arena);
    pool = graph->pool;
    return 0;
}

static inline int tear_down(void **state)
{
    (void)state;
    tx_arena_release(&arena);
    return 0;
}

/* Each element in its own place, with axes of extent 1 broadcast. */
static inline const tx_expr *each(const tx_value *value)
{
    tx_dims index = tx_dims_vars(pool, &value->shape, 0);
    return tx_graph_load(graph, value, &index);
}

static inline tx_value *map_like(const tx_value *like, const tx_expr *body)
{
    return tx_graph_map(graph, body->type, &like->shape, body);
}

static inline tx_value *reshape(const tx_value *x, const tx_dims *shape)
{
    tx_dims vars = tx_dims_vars(pool, shape, 0);
    tx_dims index = tx_unflatten(pool, tx_flatten(pool, &vars, shape), &x->shape);
    return tx_graph_map(graph, x->type, shape, tx_graph_load(graph, x, &index));
}

static inline tx_value *swap_axes(const tx_value *x, uint32_t a, uint32_t b)
{
    tx_dims shape = x->shape;
    shape.at[a] = x->shape.at[b];
    shape.at[b] = x->shape.at[a];
    tx_dims vars = tx_dims_vars(pool, &shape, 0), index = vars;
    index.at[a] = vars.at[b];
    index.at[b] = vars.at[a];
    return tx_graph_map(graph, x->type, &shape, tx_graph_load(graph, x, &index));
}

/* Keeps the axis, with extent 1. */
static inline tx_value *reduce(tx_reduce_kind kind, const tx_value *x, uint32_t axis)
{
    tx_dims shape = x->shape, index = tx_dims_vars(pool, &shape, 0);
    shape.at[axis] = N(1);
    index.at[axis] = tx_var(pool, shape.rank, x->shape.at[axis]);
    return tx_graph_reduce(graph, kind > TX_REDUCE_MAX ? TX_INT64 : x->type, &shape, DIMS(x->shape.at[axis]),
                           kind, tx_graph_load(graph, x, &index));
}

/* For equal ranks and batches. */
static inline tx_value *matmul(const tx_value *a, const tx_value *b)
{
    uint32_t last = a->shape.rank - 1;
    tx_dims shape = a->shape;
    shape.at[last] = b->shape.at[last];
    tx_dims left = tx_dims_vars(pool, &shape, 0), right = left;
    left.at[last] = right.at[last - 1] = tx_var(pool, last + 1, a->shape.at[last]);
    return tx_graph_contract(graph, a->type, &shape, DIMS(a->shape.at[last]), tx_graph_load(graph, a, &left),
                             tx_graph_load(graph, b, &right));
}

static inline void assert_verifies(void)
{
    tx_error err;
    if (tx_graph_verify(graph, &err) != TX_OK)
        fail_msg("%s", err.text);
}

#endif
