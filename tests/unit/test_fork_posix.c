/* A forked child gets errors from all that it inherits, and its parent goes on. */
#include "runtime/memory/weights.h"
#include "session/session.h"
#include "texelrt_opencl.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { HANG_SECONDS = 60, RUNS_TO_RECORD = 6 };

static const tx_shape shape = { TX_FLOAT32, 1, { 4 } };
static const float x[4] = { 1, 2, 3, 4 }, sum[4] = { 2, 4, 6, 8 };
static const tx_device_options no_cache = { sizeof no_cache, .no_cache = true };

static tx_model *model;
static tx_device *device;
static tx_session *session;
static tx_tensor *tensor, *other;
static tx_event *event;
static tx_error err;

/* cmocka's own checks would go on to the next test in the child. */
#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0 : ((void)fprintf(stderr, "line %d: %s\n", __LINE__, err.text), _exit(1)))
#define OK(call) CHECK((call) == TX_OK)
#define REFUSED(call) CHECK((err.text[0] = '\0', call) == TX_DEVICE && strstr(err.text, "use spawn"))

static void run(void)
{
    float y[4] = { 0 };
    OK(tx_session_set_input(session, NULL, &shape, x, sizeof x, &err));
    OK(tx_session_run(session, &err));
    OK(tx_session_get_output(session, NULL, y, sizeof y, &err));
    for (size_t i = 0; i < 4; i++)
        CHECK(y[i] == sum[i]);
}

static void start(void)
{
    tx_builder *builder = tx_builder_create(17);
    tx_builder_input(builder, "x", &shape);
    tx_builder_constant(builder, "w", &shape, x, sizeof x);
    tx_builder_node(builder, "Add", "x, w", "y");
    tx_builder_output(builder, "y");
    OK(tx_builder_finish(builder, &model, &err));
    OK(tx_device_open(&no_cache, &device, &err));
    OK(tx_session_create(device, model, NULL, &session, &err));
    OK(tx_tensor_create(device, &shape, &tensor, &err));
    OK(tx_tensor_create(device, &shape, &other, &err));
    for (int i = 0; i < RUNS_TO_RECORD; i++)
        run();
    OK(tx_session_enqueue(session, 0, NULL, &event, &err));
    OK(tx_event_wait(event, NULL, &err));
}

static void destroy(void)
{
    tx_event_destroy(event);
    tx_session_destroy(session);
    tx_tensor_destroy(tensor);
    tx_tensor_destroy(other);
    tx_device_close(device);
    tx_model_destroy(model);
}

static void use_inherited(void)
{
    float y[4];
    tx_device *new_device;
    tx_session *new_session;
    tx_tensor *new_tensor;
    tx_peaks peaks;
    REFUSED(tx_device_open(&no_cache, &new_device, &err));
    REFUSED(tx_device_measure_peaks(device, TX_PRECISION_F32, &peaks, &err));
    REFUSED(tx_session_create(device, model, NULL, &new_session, &err));
    REFUSED(tx_tensor_create(device, &shape, &new_tensor, &err));
    REFUSED(tx_tensor_write(tensor, x, sizeof x, &err));
    REFUSED(tx_tensor_read(tensor, y, sizeof y, &err));
    REFUSED(tx_tensor_convert(tensor, other, 0, NULL, NULL, &err));
    REFUSED(tx_event_wait(event, NULL, &err));
    REFUSED(tx_session_get_output(session, NULL, y, sizeof y, &err));
    REFUSED(tx_session_enqueue(session, 0, NULL, NULL, &err));
    REFUSED(tx_session_run(session, &err));
    REFUSED(tx_session_tune(session, 1, &err));
    REFUSED(tx_session_profile(session, &err));
    REFUSED(tx_session_set_input(session, NULL, &shape, x, sizeof x, &err));
    destroy();
}

static void start_and_destroy(void)
{
    start();
    destroy();
}

/* The child leaves by exit, which runs the driver's own handlers. */
static void in_child(void (*work)(void))
{
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        work();
        exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_child_forked_before_any_use_works(void **state)
{
    (void)state;
    in_child(start_and_destroy);
}

static void a_later_child_is_told_to_use_spawn(void **state)
{
    (void)state;
    start();
    in_child(destroy);
    in_child(use_inherited);
    tx_lock_take(&device->lock);
    tx_lock_take(&device->programs.lock);
    tx_lock_take(&session->plans.loader.weights->final.lock);
    in_child(use_inherited);
    tx_lock_give(&session->plans.loader.weights->final.lock);
    tx_lock_give(&device->programs.lock);
    tx_lock_give(&device->lock);
    run();
    destroy();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_forked_before_any_use_works), /* first */
        cmocka_unit_test(a_later_child_is_told_to_use_spawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
