/* A model's inputs and outputs: the cells that hold them, and the caller's tensors that are bound to them. */
#ifndef TX_RUNTIME_PORTS_H
#define TX_RUNTIME_PORTS_H

#include "runtime/memory/cells.h"

typedef struct {
    const char *name;
    tx_cell *cell;
    tx_shape shape;         /* of an output; its type is undefined until it is known */
    bool has_data;          /* of an output: a run has written it */
    const tx_tensor *bound; /* the caller's, or NULL */
    tx_datum loan;          /* stands for `bound` in cells */
} tx_port;

/* Zero may be destroyed. */
typedef struct {
    tx_cells *cells;
    tx_port *inputs, *outputs;
    size_t input_count, output_count;
    uint64_t changes; /* grows whenever a port gets another shape or other memory */
} tx_ports;

/* It starts with room for so many ports, but with none. */
tx_status tx_ports_create(tx_ports *ports, tx_cells *cells, size_t inputs, size_t outputs, tx_error *err);
void tx_ports_destroy(tx_ports *ports);

/* The name is borrowed. */
void tx_ports_add_input(tx_ports *ports, const char *name, size_t cell);
void tx_ports_add_output(tx_ports *ports, const char *name);

/* ---- Between runs ---- */

/* After a failure the input holds what it held. */
tx_status tx_ports_write(tx_ports *ports, tx_port *input, const tx_shape *shape, const void *data,
                         size_t size, tx_error *err);

/* NULL leaves the port empty. */
void tx_ports_bind(tx_ports *ports, tx_port *port, const tx_tensor *tensor);

tx_status tx_ports_feed_back(tx_ports *ports, tx_port *input, const tx_port *output, bool may_grow,
                             tx_error *err);

/* False if nothing was fed back. */
bool tx_ports_restore(tx_ports *ports, tx_port *input);

/* ---- In a run ---- */

/* Fails if an input is missing, or an output overlaps another port. */
tx_status tx_ports_check(tx_ports *ports, tx_error *err);

/* Gives each output the shape and the memory that the model's last segment needs. */
tx_status tx_ports_reserve(tx_ports *ports, const tx_module *module, const int64_t *sizes, tx_error *err);

/* Records whether the outputs hold the results of a run. */
void tx_ports_mark_outputs(tx_ports *ports, bool have_data);

#endif
