/* The self-test of `devices --check`. */
#ifndef CLI_COMMANDS_SELF_TEST_H
#define CLI_COMMANDS_SELF_TEST_H

#include "texelrt.h"

typedef struct {
    const char *precision, *storage;
    bool passed;
    tx_error failure; /* empty if there is an error to report instead */
    double error, tolerance, milliseconds;
} check_result;

/* Runs and times a small network, and compares its results with the host's. Prints nothing. */
check_result check_network(tx_device *device, tx_precision precision, tx_storage storage);

#endif
