/* Inputs of many sizes within a model's ranges, by which a session comes to make all the plans that those
 * need. */
#ifndef TX_SESSION_COMPILED_PROBES_H
#define TX_SESSION_COMPILED_PROBES_H

#include "session/session.h"

/* What an input is made from. */
typedef struct {
    tx_shape shape;   /* its open dimensions are replaced */
    const void *data; /* to be repeated; NULL: values are made up */
    size_t bytes;
    bool grows; /* it is a cache that has been fed back */
    uint32_t growing_axis;
} tx_sample;

typedef struct {
    const tx_model *model;
    const tx_dim_range *dims;
    size_t dim_count;
    const tx_input_ranges *axes;
    const tx_sample *samples; /* by input */
    bool are_steps;           /* caches are as if they had been fed back */
} tx_probes;

/* Probes have numbers, and the same number always gives the same inputs. The first has the largest sizes. */
tx_shape tx_probe_shape(const tx_probes *probes, size_t number, size_t input);

/* Sets all inputs of a session. */
tx_status tx_probe_feed(const tx_probes *probes, size_t number, tx_session *session, tx_error *err);

#endif
