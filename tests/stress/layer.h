/* A layer over a real driver's function table, which counts objects and misbehaves on demand. The library
 * finds it in place of the system's devices. New memory always holds 0xFF.
 *
 * It keeps one context and every program that it has built, so that a sweep pays for each build once. */
#ifndef TX_STRESS_LAYER_H
#define TX_STRESS_LAYER_H

#include "fault.h"
#include "opencl/loader.h"

enum { LAYER_NAMES = 64, LAYER_NAME_BYTES = 96 };

typedef enum {
    PTX_WORKS,
    PTX_FAILS_TO_BUILD,
    PTX_MAKES_NO_KERNEL,
    PTX_FAILS_TO_LAUNCH,
    PTX_IS_DROPPED
} ptx_refusal;

typedef struct {
    fault fault;
    cl_int code; /* that a failed call gives */

    bool is_discrete; /* so that copies are staged */
    bool hides_extensions, hides_functions, rejects_binaries;
    const char *hidden_symbol;   /* of the OpenCL library */
    const char *driver_version;  /* in place of the real one */
    size_t group_limit;          /* of every kernel; 0: the real one */
    const char *rejected_source; /* a program that holds this text does not build */
    const char *idle_kernel;     /* its launches do nothing, so it is fast and wrong */

    /* What the device reports in place of its own, unless 0. A kernel beyond these cannot be created, nor
     * an image. */
    size_t argument_bytes, image_side, allocation_bytes;
    cl_uint read_images, written_images;

    /* Makes it an NVIDIA GPU of capability 8.6 on a platform of this name. The twins of the PTX run in its
     * place. */
    const char *nvidia_platform;
    ptx_refusal ptx_refusal;

    atomic_long objects; /* references that the library holds */
    atomic_long uploaded_bytes, refusals, idle_launches, ptx_trials, image_arguments;

    bool notes_names;
    char names[LAYER_NAMES][LAYER_NAME_BYTES]; /* of the kernels made */
    size_t name_count;
} layer_state;

extern layer_state layer;

/* Chooses the real device, as tx_device_options does. */
tx_status layer_start(const char *select, tx_error *err);

/* Queries the device through the layer. No device may be open during these two. */
void layer_discover(void);
void layer_forget(void);

#endif
