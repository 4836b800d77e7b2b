/* A model's inputs or outputs, with what the command line says about each. */
#ifndef CLI_JOB_PORTS_H
#define CLI_JOB_PORTS_H

#include "job/options.h"

typedef struct {
    const tx_port_info *info;
    const char *file, *dims; /* from -i or -o, and from --shape; NULL if not given */
    tx_shape declared;       /* with the sizes that --shape gives to named dimensions */
    bool has_named_size;
    array value;
} port;

typedef struct {
    const char *kind; /* "input" or "output" */
    port *at;
    port **by_name; /* sorted */
    size_t count;
} port_list;

/* Release `out` even after a failure. An optional input that the options name becomes a required one. */
bool ports_of_inputs(tx_model *model, const options *opts, port_list *out);
bool ports_of_outputs(const tx_model *model, const options *opts, port_list *out);
void ports_release(port_list *ports);

#endif
