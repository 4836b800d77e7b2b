/* A copy of what a module's guards see of the cells, from which another thread can compile the same segment.
 */
#ifndef TX_SESSION_PLANS_RECORD_H
#define TX_SESSION_PLANS_RECORD_H

#include "module/module.h"

typedef struct {
    size_t cell;
    int64_t position;
    tx_element element;
} tx_recorded_element;

typedef struct {
    size_t cell;
    tx_outline outline;
} tx_recorded_outline;

/* Zero is empty. */
typedef struct {
    tx_arena arena;
    TX_LIST(tx_recorded_outline) outlines;
    TX_LIST(tx_recorded_element) elements;
    TX_LIST(tx_form_guard) forms;
} tx_cell_record;

/* The module must accept the cells. False if there is no memory. */
bool tx_cell_record_make(tx_cell_record *record, const tx_module *module, const tx_cell_view *cells);

/* Gives the module's symbols other values in a record of its own. False if they are not in their ranges. */
bool tx_cell_record_resize(tx_cell_record *record, const tx_module *module, const int64_t *symbols);

tx_cell_view tx_cell_record_view(tx_cell_record *record);

#endif
