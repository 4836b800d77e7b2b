/* If, Loop, Scan and SequenceMap: the host fills the cells of a body's inputs, and walks it. */
#include "base/integer.h"
#include "ir/expr/scalar.h"
#include "runtime/host/host.h"

#include <inttypes.h>
#include <stdlib.h>

/* So often a loop waits for the device, which bounds the queue, and lets the caller cancel it. */
enum { ITERATIONS_PER_REPORT = 1024 };

/* One execution of a node that has a body. */
typedef struct {
    tx_runner *runner;
    tx_cells *cells;
    const tx_host_step *step;
    size_t count;                           /* of the node's outputs */
    size_t skipped_inputs, skipped_outputs; /* of the body, before its first carried value */
    tx_cell *held; /* for each output: its carried value, or the sequence of its values so far */
    tx_error *err;
} frame;

static tx_cell *body_input(const frame *f, size_t index)
{
    return tx_cell_of(f->cells, &f->step->body->inputs, index);
}

static tx_cell *node_input(const frame *f, size_t index)
{
    return tx_cell_of(f->cells, &f->step->inputs, index);
}

static tx_cell *node_output(const frame *f, size_t index)
{
    return tx_cell_of(f->cells, &f->step->outputs, index);
}

static tx_status run_if(const frame *f)
{
    int64_t condition = 0;
    TX_TRY(tx_integer_of(f->cells, &f->step->inputs, 0, &condition, f->err));
    const tx_subgraph *branch = condition ? f->step->body : f->step->otherwise;
    TX_TRY(tx_runner_walk(f->runner, branch->graph, f->err));
    for (size_t i = 0; i < f->count; i++)
        tx_cell_share(&f->held[i], tx_cell_of(f->cells, &branch->outputs, i)->datum);
    return TX_OK;
}

/* ---- Iterating ---- */

/* Each sequence is made in the cell of its output, so that it returns there. */
static tx_status start_sequences(const frame *f, size_t first, tx_cell *held)
{
    for (size_t i = first; i < f->count; i++) {
        tx_cell *home = node_output(f, i);
        if (home) {
            TX_TRY(tx_cell_start(f->cells, home, TX_DATUM_SEQUENCE, f->err));
            tx_cell_share(&held[i], home->datum);
        }
    }
    return TX_OK;
}

/* Runs the body once, after its inputs that are not carried have been set. */
static tx_status iterate(const frame *f, int64_t iteration, int64_t limit)
{
    const tx_host_step *step = f->step;
    if (iteration % ITERATIONS_PER_REPORT == ITERATIONS_PER_REPORT - 1) {
        TX_TRY(tx_cl_finish(&f->runner->queue, f->err));
        TX_TRY(tx_report(f->runner->progress, "looping", (size_t)iteration, (size_t)limit, f->err));
    }
    for (size_t i = 0; i < step->carried; i++) {
        tx_cell *input = body_input(f, f->skipped_inputs + i);
        tx_cell_share(input, f->held[i].datum);
        input->datum->is_sizes = false; /* a counter should not cause a plan for each of its ranges */
    }
    TX_TRY(tx_runner_walk(f->runner, step->body->graph, f->err));
    for (size_t i = 0; i < f->count; i++) {
        tx_datum *result = tx_cell_of(f->cells, &step->body->outputs, f->skipped_outputs + i)->datum;
        if (i < step->carried)
            tx_cell_share(&f->held[i], result);
        else if (f->held[i].datum)
            TX_TRY(tx_datum_append(f->cells, f->held[i].datum, result, f->err));
    }
    return TX_OK;
}

/* With no iteration to go by, the body's declaration gives the shape. */
static tx_status stack_nothing(const frame *f, size_t output, tx_scan_order order)
{
    const tx_declaration *port = &f->step->body->declared_outputs[f->skipped_outputs + output];
    if (port->shape.type == TX_UNDEFINED || port->shape.rank == TX_MAX_RANK)
        return tx_fail(f->err, TX_UNSUPPORTED, "it ran no iteration, and '%s' has no declared type to go by",
                       f->step->body->outputs.at[f->skipped_outputs + output].name);
    tx_shape shape = { .type = port->shape.type, .rank = port->shape.rank + 1 };
    uint32_t own;
    TX_TRY(tx_host_axis(order.axis, shape.rank, &own, f->err));
    for (uint32_t axis = 0; axis < port->shape.rank; axis++)
        shape.dims[axis + (axis >= own)] = tx_max(port->shape.dims[axis], 0);
    return tx_cell_reserve(f->cells, node_output(f, output), &shape, f->err);
}

static tx_status stack_sequences(const frame *f, size_t first, const tx_scan_order *orders, tx_cell *held)
{
    for (size_t i = first; i < f->count; i++) {
        tx_cell *home = node_output(f, i);
        tx_scan_order order = orders ? orders[i - first] : (tx_scan_order){ 0 };
        if (!held[i].datum)
            continue;
        if (held[i].datum->items.count)
            TX_TRY(tx_host_join(f->cells, home, held[i].datum, order, true, f->err));
        else
            TX_TRY(stack_nothing(f, i, order));
        tx_cell_share(&held[i], home->datum);
    }
    return TX_OK;
}

/* Sets the counter or the condition of a Loop's body, as a scalar or as a vector of one. */
static tx_status set_loop_input(const frame *f, size_t index, tx_dtype type, bool is_vector, int64_t value)
{
    tx_cell *cell = body_input(f, index);
    tx_shape shape = { .type = type, .rank = is_vector, .dims = { is_vector } };
    TX_TRY(tx_cell_reserve_host(f->cells, cell, &shape, f->err));
    tx_scalar_write(type, cell->datum->host, 0, (tx_scalar){ .i = value });
    return TX_OK;
}

/* As in ONNX Runtime, the counter has the rank that the body declares. So has the first condition, or else
 * that of the node's own; later ones have the rank that the body gave them. */
static tx_status run_loop(frame *f)
{
    const tx_host_step *step = f->step;
    int64_t limit = INT64_MAX, goes_on = 1;
    f->skipped_inputs = 2;
    f->skipped_outputs = 1;
    TX_TRY(tx_integer_of(f->cells, &step->inputs, 0, &limit, f->err));
    TX_TRY(tx_integer_of(f->cells, &step->inputs, 1, &goes_on, f->err));
    for (size_t i = 0; i < step->carried; i++)
        tx_cell_share(&f->held[i], node_input(f, 2 + i)->datum);
    TX_TRY(start_sequences(f, step->carried, f->held));
    const tx_declaration *declared = step->body->declared_inputs;
    const tx_cell *given = declared[1].has_shape ? NULL : node_input(f, 1);
    TX_TRY(set_loop_input(f, 1, TX_BOOL, (given ? given->datum->shape : declared[1].shape).rank > 0, true));
    for (int64_t iteration = 0; iteration < limit && goes_on; iteration++) {
        TX_TRY(set_loop_input(f, 0, TX_INT64, declared[0].shape.rank > 0, iteration));
        TX_TRY(iterate(f, iteration, limit));
        TX_TRY(tx_integer_of(f->cells, &step->body->outputs, 0, &goes_on, f->err));
        uint32_t rank = tx_cell_of(f->cells, &step->body->outputs, 0)->datum->shape.rank;
        if (rank != body_input(f, 1)->datum->shape.rank)
            TX_TRY(set_loop_input(f, 1, TX_BOOL, rank > 0, true));
    }
    return stack_sequences(f, step->carried, NULL, f->held);
}

/* ---- Scan ---- */

/* The common size of some tensors, each along its axis. */
static tx_status scan_length(const frame *f, const tx_cell *tensors, size_t count,
                             const tx_scan_order *orders, int64_t *out)
{
    for (size_t i = 0; i < count; i++) {
        const tx_shape *shape = &tensors[i].datum->shape;
        uint32_t axis;
        TX_TRY(tx_host_axis(orders ? orders[i].axis : 0, shape->rank, &axis, f->err));
        if (i > 0 && shape->dims[axis] != *out)
            return tx_fail(f->err, TX_MALFORMED, "its inputs have lengths %" PRId64 " and %" PRId64, *out,
                           shape->dims[axis]);
        *out = shape->dims[axis];
    }
    return TX_OK;
}

/* `given` has a cell for each of the body's inputs. Only the first `length` steps of them are scanned. */
static tx_status scan(const frame *f, const tx_cell *given, int64_t length)
{
    const tx_host_step *step = f->step;
    size_t scanned = step->body->inputs.count - step->carried;
    for (size_t i = 0; i < step->carried; i++)
        tx_cell_share(&f->held[i], given[i].datum);
    TX_TRY(start_sequences(f, step->carried, f->held));
    for (int64_t iteration = 0; iteration < length; iteration++) {
        for (size_t i = 0; i < scanned; i++) {
            tx_datum *whole = given[step->carried + i].datum;
            tx_part part = { 0, step->reads[i].is_reversed ? length - 1 - iteration : iteration, 1, true };
            TX_TRY(tx_host_axis(step->reads[i].axis, whole->shape.rank, &part.axis, f->err));
            TX_TRY(tx_host_cut(f->cells, body_input(f, step->carried + i), whole, part, f->err));
        }
        TX_TRY(iterate(f, iteration, length));
    }
    return stack_sequences(f, step->carried, step->writes, f->held);
}

static tx_status full_length(const frame *f, const tx_cell *given, int64_t *out)
{
    size_t carried = f->step->carried;
    return scan_length(f, given + carried, f->step->body->inputs.count - carried, f->step->reads, out);
}

/* An entry of a batch may be shorter than its tensors. Its results then end in zeros. */
static tx_status scan_entry(const frame *f, const tx_cell *given, int64_t batch, int64_t batches)
{
    int64_t full = 0;
    TX_TRY(full_length(f, given, &full));
    int64_t length = full;
    TX_TRY(tx_integer_among(f->cells, &f->step->inputs, 0, batch, batches, &length, f->err));
    if (length < 0 || length > full)
        return tx_fail(f->err, TX_MALFORMED,
                       "sequence_lens has %" PRId64 ", but the inputs have %" PRId64 " steps", length, full);
    TX_TRY(scan(f, given, length));
    for (size_t i = f->step->carried; i < f->count && length < full; i++)
        if (f->held[i].datum)
            TX_TRY(tx_host_pad(f->cells, &f->held[i], node_output(f, i), full, f->err));
    return TX_OK;
}

/* `spare` has room for the body's inputs and the node's outputs. */
static tx_status scan_batches(const frame *f, const tx_cell *given, tx_cell *spare)
{
    size_t inputs = f->step->body->inputs.count;
    tx_cell *results = spare + inputs;
    int64_t batches = 0;
    TX_TRY(scan_length(f, given, inputs, NULL, &batches));
    TX_TRY(start_sequences(f, 0, results));
    for (int64_t batch = 0; batch < batches; batch++) {
        for (size_t i = 0; i < inputs; i++) {
            TX_TRY(tx_host_cut(f->cells, body_input(f, i), given[i].datum, (tx_part){ 0, batch, 1, true },
                               f->err));
            tx_cell_share(&spare[i], body_input(f, i)->datum);
        }
        TX_TRY(scan_entry(f, spare, batch, batches));
        for (size_t i = 0; i < f->count; i++)
            if (results[i].datum)
                TX_TRY(tx_datum_append(f->cells, results[i].datum, f->held[i].datum, f->err));
    }
    TX_TRY(stack_sequences(f, 0, NULL, results));
    for (size_t i = 0; i < f->count; i++)
        tx_cell_share(&f->held[i], results[i].datum);
    return TX_OK;
}

static tx_status run_scan(const frame *f)
{
    size_t inputs = f->step->body->inputs.count;
    tx_cell *given = f->held + f->count;
    for (size_t i = 0; i < inputs; i++)
        tx_cell_share(&given[i], node_input(f, f->step->is_batched + i)->datum);
    if (f->step->is_batched)
        return scan_batches(f, given, given + inputs);
    int64_t length = 0;
    TX_TRY(full_length(f, given, &length));
    return scan(f, given, length);
}

/* ---- SequenceMap ---- */

static tx_status run_map(const frame *f)
{
    const tx_cell_names *inputs = &f->step->inputs;
    tx_datum *leader;
    TX_TRY(tx_datum_of(f->cells, inputs, 0, TX_DATUM_SEQUENCE, &leader, f->err));
    TX_TRY(start_sequences(f, 0, f->held));
    for (size_t item = 0; item < leader->items.count; item++) {
        for (size_t i = 0; i < inputs->count; i++) {
            tx_datum *given = node_input(f, i)->datum;
            bool is_sequence = given->kind == TX_DATUM_SEQUENCE;
            if (is_sequence && given->items.count != leader->items.count)
                return tx_fail(f->err, TX_MALFORMED, "its sequences have lengths %zu and %zu",
                               leader->items.count, given->items.count);
            tx_cell_share(body_input(f, i), is_sequence ? given->items.at[item] : given);
        }
        TX_TRY(iterate(f, (int64_t)item, (int64_t)leader->items.count));
    }
    return TX_OK;
}

tx_status tx_host_control(tx_runner *runner, const tx_host_step *step, tx_error *err)
{
    size_t count = step->outputs.count, room = 2 * (count + step->body->inputs.count);
    frame f = { .runner = runner,
                .cells = &runner->cells,
                .step = step,
                .count = count,
                .held = calloc(room, sizeof *f.held),
                .err = err };
    if (!f.held)
        return tx_fail_memory(err);
    tx_status status;
    if (step->operation == TX_HOST_IF)
        status = run_if(&f);
    else if (step->operation == TX_HOST_LOOP)
        status = run_loop(&f);
    else
        status = step->operation == TX_HOST_SCAN ? run_scan(&f) : run_map(&f);
    for (size_t i = 0; i < room; i++) {
        if (i < count && node_output(&f, i))
            tx_cell_share(node_output(&f, i), f.held[i].datum);
        tx_cell_share(&f.held[i], NULL);
    }
    free(f.held);
    return status;
}
