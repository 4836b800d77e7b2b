/* What the stress tests share: their settings, a model with known answers, and ways to check. */
#ifndef TX_STRESS_STRESS_H
#define TX_STRESS_STRESS_H

#include "heap.h"
#include "layer.h"
#include "texelrt_opencl.h"

typedef struct {
    tx_shape shape;
    size_t bytes;
    float *data;
} array;

/* An input, and the output that it must give. */
typedef struct {
    array x, y;
} example;

enum { MAX_EXAMPLES = 256 };

typedef struct {
    char model[1024];
    example examples[MAX_EXAMPLES];
    size_t example_count;
    tx_device_options device;
    tx_session_options session;
} subject_state;

extern subject_state subject;

/* A setting from the command line, given as NAME=VALUE. */
const char *setting(const char *name);
long number(const char *name, long otherwise);

/* Says what the test is doing, for the message of a failure, a crash or a hang. */
void doing(const char *format, ...) TX_PRINTF(1);
_Noreturn void give_up(const char *format, ...) TX_PRINTF(1);

#define REQUIRE(condition) ((condition) ? (void)0 : give_up("%s:%d: %s", __FILE__, __LINE__, #condition))

/* For calls that end in `&err`. */
#define MUST(call)                                                                                           \
    do {                                                                                                     \
        tx_error err = { "" };                                                                               \
        if ((call) != TX_OK)                                                                                 \
            give_up("%s:%d: %s", __FILE__, __LINE__, err.text);                                              \
    } while (0)

/* Everything that a user would hold. Zero is nothing. */
typedef struct {
    tx_model *model;
    tx_device *device;
    tx_session *session;
    tx_tensor *x, *y;
} rig;

/* Each of these may be called again after a failure. A wrong answer ends the test. */
tx_status rig_open(rig *r, tx_error *err);
tx_status rig_run(rig *r, const example *e, tx_error *err);
tx_status rig_bind(rig *r, const example *e, tx_error *err);
tx_status rig_enqueue(rig *r, const example *e, tx_error *err);

/* Reads the output, from the bound tensor if there is one. */
tx_status rig_check(const rig *r, const array *want, tx_error *err);

/* A hash of the bits of the last answer that this thread checked. */
uint64_t last_answer(void);

/* Leaves the device and the model. */
void rig_end_session(rig *r);

/* Also requires that the library holds no object and no host memory. */
void rig_close(rig *r);

/* sweeps.c */
void sweep_calls(void), sweep_allocations(void), sweep_kernels(void), sweep_candidates(void);
void sweep_compiler(void), lower_limits(void), hide_features(void);

/* refused_ptx.c */
void refuse_ptx(void);

/* small_device.c */
void few_arguments(void);

/* caches.c */
void spoil_cache(void);

/* long_runs.c */
void many_runs(void), many_shapes(void), many_plans(void), many_sessions(void), many_threads(void);

/* queued.c */
void pending_work(void), queued_overflow(void), queued_rounds(void);

#endif
