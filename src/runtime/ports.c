/* Fills, checks and sizes a model's inputs and outputs. */
#include "runtime/ports.h"

#include "base/dtype.h"
#include "runtime/memory/feedback.h"

#include <inttypes.h>
#include <stdlib.h>

tx_status tx_ports_create(tx_ports *ports, tx_cells *cells, size_t inputs, size_t outputs, tx_error *err)
{
    *ports = (tx_ports){ .cells = cells, .inputs = calloc(inputs + outputs + 1, sizeof *ports->inputs) };
    if (!ports->inputs)
        return tx_fail_memory(err);
    ports->outputs = ports->inputs + inputs;
    return TX_OK;
}

void tx_ports_destroy(tx_ports *ports)
{
    for (size_t i = 0; i < ports->input_count; i++)
        free(ports->inputs[i].loan.host);
    free(ports->inputs);
}

void tx_ports_add_input(tx_ports *ports, const char *name, size_t cell)
{
    ports->inputs[ports->input_count++] = (tx_port){ .name = name, .cell = &ports->cells->at[cell] };
    ports->changes++;
}

void tx_ports_add_output(tx_ports *ports, const char *name)
{
    tx_cell *cell = &ports->cells->at[ports->cells->first_output + ports->output_count];
    ports->outputs[ports->output_count++] = (tx_port){ .name = name, .cell = cell };
}

/* ---- Between runs ---- */

/* If it takes new memory, what the input holds is kept until that is there. */
tx_status tx_ports_write(tx_ports *ports, tx_port *input, const tx_shape *shape, const void *data,
                         size_t size, tx_error *err)
{
    tx_cell *cell = input->cell, kept = { 0 };
    const tx_datum *before = cell->datum;
    bool is_same = before && !before->grows && tx_same_shape(shape, &before->shape);
    bool has_room = before && before->home == cell && before->references == 1 && !cell->is_fed_back &&
                    (is_same || tx_padded_bytes(size) <= before->memory.bytes);
    bool is_outgrown = before && before->home == cell && size > before->memory.bytes && !is_same;
    bool was_ones = before && before->is_ones;
    uint64_t serial = before ? before->memory.serial : 0;
    tx_cell_share(&kept, has_room ? NULL : cell->datum);
    tx_cell_set_aside(cell);
    tx_status status = tx_cell_write(ports->cells, cell, shape, data, err);
    if (status == TX_OK)
        input->bound = NULL;
    else if (kept.datum && kept.datum == cell->displaced)
        (void)tx_cell_restore(cell);
    else
        tx_cell_share(cell, kept.datum);
    tx_cell_share(&kept, NULL);
    if (is_outgrown)
        tx_cell_trim(ports->cells, cell);
    ports->changes += status != TX_OK || !is_same || cell->datum->memory.serial != serial ||
                      cell->datum->is_ones != was_ones;
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "input '%s'", input->name);
}

/* A new tensor may have the address of a destroyed one, so binding always counts as a change. */
void tx_ports_bind(tx_ports *ports, tx_port *port, const tx_tensor *tensor)
{
    ports->changes++;
    port->bound = tensor;
    port->has_data = false;
    tx_cell_set_aside(port->cell);
    tx_cell_clear(ports->cells, port->cell);
    if (tensor)
        tx_cell_lend(port->cell, &port->loan, tensor);
}

tx_status tx_ports_feed_back(tx_ports *ports, tx_port *input, const tx_port *output, bool may_grow,
                             tx_error *err)
{
    ports->changes++;
    input->bound = NULL;
    return tx_cell_feed_back(ports->cells, input->cell, output->cell, may_grow, err);
}

bool tx_ports_restore(tx_ports *ports, tx_port *input)
{
    if (!tx_cell_restore(input->cell))
        return false;
    ports->changes++;
    input->bound = NULL;
    return true;
}

/* ---- In a run ---- */

/* Kernels assume that what they write is nothing else that they see. */
static tx_status check_aliases(const tx_ports *ports, size_t output, tx_error *err)
{
    const tx_port *port = &ports->outputs[output];
    for (size_t i = 0; i < ports->input_count + output; i++) {
        bool is_input = i < ports->input_count;
        const tx_port *other = is_input ? &ports->inputs[i] : &ports->outputs[i - ports->input_count];
        if (other->bound == port->bound || tx_tensors_overlap(other->bound, port->bound))
            return tx_fail(err, TX_MISUSE, "output '%s' is bound to the same tensor as %s '%s'", port->name,
                           is_input ? "input" : "output", other->name);
    }
    return TX_OK;
}

tx_status tx_ports_check(tx_ports *ports, tx_error *err)
{
    for (size_t i = 0; i < ports->output_count; i++)
        if (ports->outputs[i].bound)
            TX_TRY(check_aliases(ports, i, err));
    for (size_t i = 0; i < ports->input_count; i++) {
        tx_port *port = &ports->inputs[i];
        if (!port->cell->datum)
            return tx_fail(err, TX_MISUSE, "input '%s' has not been set", port->name);
        port->loan.is_on_host = false; /* the caller may have written to it */
    }
    return TX_OK;
}

static void print_shape(tx_text *text, const tx_shape *shape)
{
    tx_text_add(text, "%s [", tx_dtype_name(shape->type));
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        tx_text_add(text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    tx_text_add(text, "]");
}

static tx_status refuse_bound_shape(const tx_port *port, tx_error *err)
{
    tx_text text = { 0 };
    print_shape(&text, &port->shape);
    tx_text_add(&text, ", but the tensor bound to it is ");
    print_shape(&text, &port->bound->shape);
    tx_error_set(err, "output '%s' is %s", port->name, tx_text_string(&text));
    tx_text_release(&text);
    return TX_MISUSE;
}

static tx_status reserve_output(tx_cells *cells, tx_port *port, const tx_module_output *output, tx_error *err)
{
    if (port->bound)
        return tx_same_shape(&port->shape, &port->bound->shape) ? TX_OK : refuse_bound_shape(port, err);
    const tx_datum *before = port->cell->datum;
    bool grows = output->continues != TX_NO_CELL;
    port->has_data &= !grows && before && !before->grows;
    tx_status status = grows ? tx_cell_extend(cells, port->cell, &cells->at[output->continues], &port->shape,
                                              output->is_in_place, err)
                             : tx_cell_reserve(cells, port->cell, &port->shape, err);
    port->has_data &= port->cell->datum == before;
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "output '%s'", port->name);
}

tx_status tx_ports_reserve(tx_ports *ports, const tx_module *module, const int64_t *sizes, tx_error *err)
{
    for (size_t i = 0; i < ports->output_count; i++) {
        tx_port *port = &ports->outputs[i];
        tx_shape shape = tx_shape_of(&module->outputs.at[i].shape, sizes);
        port->has_data &= tx_same_shape(&shape, &port->shape);
        port->shape = shape;
    }
    for (size_t i = 0; i < ports->output_count; i++)
        TX_TRY(reserve_output(ports->cells, &ports->outputs[i], &module->outputs.at[i], err));
    return TX_OK;
}

void tx_ports_mark_outputs(tx_ports *ports, bool have_data)
{
    for (size_t i = 0; i < ports->output_count; i++)
        ports->outputs[i].has_data = have_data;
}
