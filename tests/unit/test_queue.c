/* Priorities, pacing, replay and the source callback, on the default device with a driver that takes notes.
 */
#include "opencl/program.h"
#include "runtime/replay.h"
#include "session/device.h"

#include <CL/cl_ext.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

enum { ITEMS = 64, STEPS = 7, RUNS = 12 };

/* Only launches that keep their order give the right result. */
static const char source[] =
    "kernel void mix_in(global uint *a, uint k) { a[get_global_id(0)] = a[get_global_id(0)] * 3 + k; }";

static tx_device *device;
static const tx_cl_device *real;
static tx_cl_device wrapped;
static tx_cl_api api;
static tx_cl_memory buffer;
static tx_step steps[STEPS];

static struct {
    size_t launches, flushes, replays;
    size_t known_finished, most_in_flight;
    cl_event events[STEPS * RUNS];
    bool launches_are_slow, replays_are_slow;
    cl_ulong queue_priority;
    cl_context_properties context_priority;
} seen;

static void dawdle(bool should)
{
    if (should)
        nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
}

static cl_int CL_API_CALL noted_launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                       const size_t *offset, const size_t *global, const size_t *local,
                                       cl_uint count, const cl_event *after, cl_event *event)
{
    dawdle(seen.launches_are_slow && seen.launches % STEPS == 0);
    cl_int code =
        real->api->EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, after, event);
    seen.events[seen.launches++] = event ? *event : NULL;
    if (seen.launches - seen.known_finished > seen.most_in_flight)
        seen.most_in_flight = seen.launches - seen.known_finished;
    return code;
}

static cl_int CL_API_CALL noted_wait(cl_uint count, const cl_event *events)
{
    for (size_t i = seen.known_finished; i < seen.launches; i++)
        if (seen.events[i] == events[0])
            seen.known_finished = i + 1;
    return real->api->WaitForEvents(count, events);
}

static cl_int CL_API_CALL noted_flush(cl_command_queue queue)
{
    seen.flushes++;
    return real->api->Flush(queue);
}

static cl_int CL_API_CALL noted_replay(cl_uint count, cl_command_queue *queues, tx_cl_command_buffer commands,
                                       cl_uint wait_count, const cl_event *after, cl_event *event)
{
    dawdle(seen.replays_are_slow);
    cl_int code = real->extensions.EnqueueCommandBuffer(count, queues, commands, wait_count, after, event);
    seen.replays += code == CL_SUCCESS;
    return code;
}

static void start(tx_device_options options)
{
    options.size = sizeof options;
    options.no_cache = true;
    memset(&seen, 0, sizeof seen);
    assert_int_equal(tx_device_open(&options, &device, NULL), TX_OK);
    tx_cl_context *context = &device->context;
    real = context->device;
    wrapped = *real;
    api = *real->api;
    api.EnqueueNDRangeKernel = noted_launch;
    api.WaitForEvents = noted_wait;
    api.Flush = noted_flush;
    wrapped.extensions.EnqueueCommandBuffer = noted_replay;
    wrapped.api = context->api = &api;
    context->device = &wrapped;

    const uint32_t zeros[ITEMS] = { 0 };
    cl_program program;
    bool was_cached;
    assert_int_equal(tx_cl_program_create(context, &device->cache, source, NULL, &program, &was_cached, NULL),
                     TX_OK);
    assert_int_equal(tx_cl_buffer_create(context, sizeof zeros, &buffer, NULL), TX_OK);
    assert_int_equal(tx_cl_write(&device->queue, &buffer, 0, zeros, sizeof zeros, NULL), TX_OK);
    for (uint32_t k = 0; k < STEPS; k++) {
        tx_cl_range *range = &steps[k].range;
        *range = (tx_cl_range){ .global = ITEMS, .local = ITEMS / 4 };
        assert_int_equal(tx_cl_kernel_create(context, program, "mix_in", &range->local, &range->kernel, NULL),
                         TX_OK);
        assert_int_equal(
            tx_cl_kernel_set(context, range->kernel, 0, (void *)&buffer.handle, sizeof(cl_mem), NULL), TX_OK);
        assert_int_equal(tx_cl_kernel_set(context, range->kernel, 1, &k, sizeof k, NULL), TX_OK);
    }
    tx_cl_program_release(context, program);
}

static void stop(void)
{
    for (size_t k = 0; k < STEPS; k++)
        tx_step_release(&steps[k], &device->context);
    tx_cl_memory_release(&device->context, &buffer);
    tx_device_close(device);
}

/* Runs the steps RUNS times, checks the result, and closes the device. */
static void run_and_stop(uint32_t factor, bool waits)
{
    tx_replay replay = { 0 };
    uint32_t expected = 0, got[ITEMS];
    for (int run = 0; run < RUNS; run++) {
        size_t launched;
        assert_int_equal(tx_replay_launch(&replay, &device->queue, steps, STEPS, &launched, NULL), TX_OK);
        assert_int_equal(launched, STEPS);
        if (waits)
            assert_int_equal(tx_cl_finish(&device->queue, NULL), TX_OK);
        for (uint32_t k = 0; k < STEPS; k++)
            expected = expected * factor + k;
    }
    assert_int_equal(tx_cl_read(&device->queue, &buffer, 0, got, sizeof got, NULL), TX_OK);
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(got[i], expected);
    tx_replay_forget(&replay);
    stop();
}

static void launches_are_flushed_at_intervals(void **state)
{
    (void)state;
    start((tx_device_options){ .flush_interval = 5 });
    run_and_stop(3, false);
    assert_int_equal(seen.flushes, STEPS * RUNS / 5);
    assert_int_equal(seen.most_in_flight, STEPS * RUNS);
}

static void work_in_flight_is_bounded(void **state)
{
    (void)state;
    static const uint32_t bounds[][2] = { { 1, 1 }, { 2, 2 }, { 7, 6 }, { 10, 10 } };
    for (size_t i = 0; i < TX_COUNT(bounds); i++) {
        start((tx_device_options){ .max_in_flight = bounds[i][0] });
        run_and_stop(3, false);
        assert_int_equal(seen.most_in_flight, bounds[i][1]);
    }
}

#ifndef _WIN32 /* Wine passes on no extension's functions */
static void a_replay_is_kept_only_if_it_is_faster(void **state)
{
    (void)state;
    start((tx_device_options){ 0 });
    assert_true(device->target.command_buffers);
    seen.launches_are_slow = true;
    run_and_stop(3, true);
    assert_int_equal(seen.replays, RUNS - 4);
    assert_int_equal(seen.launches, 4 * STEPS);

    start((tx_device_options){ 0 });
    seen.replays_are_slow = true;
    run_and_stop(3, true);
    assert_int_equal(seen.replays, 4);

    start((tx_device_options){ .target = "minimal" });
    run_and_stop(3, true);
    assert_int_equal(seen.replays, 0);
}

static void replays_keep_their_order_without_waits(void **state)
{
    (void)state;
    start((tx_device_options){ 0 });
    seen.launches_are_slow = true;
    run_and_stop(3, false);
    assert_true(seen.replays > 0);
}
#endif

/* A stand-in for Qualcomm's driver, whose queue for recording is this struct. */
static struct {
    tx_cl_range ranges[STEPS];
    size_t count, queues, recordings;
    bool is_open, refuses;
} tape;

static cl_command_queue CL_API_CALL taped_queue(cl_context context, cl_device_id id,
                                                cl_command_queue_properties mode, cl_int *code)
{
    (void)context, (void)id;
    assert_int_equal(mode, 1U << 30);
    tape.queues++;
    *code = CL_SUCCESS;
    return (cl_command_queue)&tape;
}

static cl_int CL_API_CALL taped_release_queue(cl_command_queue queue)
{
    tape.queues -= queue == (cl_command_queue)&tape;
    return queue == (cl_command_queue)&tape ? CL_SUCCESS : real->api->ReleaseCommandQueue(queue);
}

static tx_cl_command_buffer CL_API_CALL taped_start(cl_command_queue queue, cl_int *code)
{
    assert_ptr_equal(queue, &tape);
    tape.is_open = true;
    tape.recordings++;
    *code = CL_SUCCESS;
    return (tx_cl_command_buffer)tape.ranges;
}

static cl_int CL_API_CALL taped_launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                       const size_t *offset, const size_t *global, const size_t *local,
                                       cl_uint count, const cl_event *after, cl_event *event)
{
    if (queue != (cl_command_queue)&tape)
        return noted_launch(queue, kernel, rank, offset, global, local, count, after, event);
    assert_true(tape.is_open && rank == 1 && tape.count < STEPS);
    tape.ranges[tape.count++] = (tx_cl_range){ .kernel = kernel, .global = *global, .local = *local };
    return CL_SUCCESS;
}

static cl_int CL_API_CALL taped_end(tx_cl_command_buffer recording)
{
    assert_ptr_equal(recording, tape.ranges);
    tape.is_open = false;
    return tape.refuses ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

static cl_int CL_API_CALL taped_replay(cl_command_queue queue, tx_cl_command_buffer recording,
                                       size_t arguments, const void *a, size_t offsets, const void *b,
                                       size_t globals, const void *c, size_t locals, const void *d,
                                       cl_uint count, const cl_event *after, cl_event *event)
{
    assert_false(tape.is_open || !recording || arguments || offsets || globals || locals || a || b || c || d);
    seen.replays++;
    for (const tx_cl_range *r = tape.ranges; r < tape.ranges + tape.count; r++)
        assert_int_equal(real->api->EnqueueNDRangeKernel(queue, r->kernel, 1, NULL, &r->global, &r->local,
                                                         count, after, event),
                         CL_SUCCESS);
    return CL_SUCCESS;
}

static cl_int CL_API_CALL taped_release(tx_cl_command_buffer recording)
{
    assert_ptr_equal(recording, tape.ranges);
    tape.recordings--;
    return CL_SUCCESS;
}

static void a_recordable_queue_replays_or_is_given_up(void **state)
{
    (void)state;
    for (int refuses = 0; refuses < 2; refuses++) {
        start((tx_device_options){ 0 });
        memset(&tape, 0, sizeof tape);
        tape.refuses = refuses;
        seen.launches_are_slow = device->context.settings.command_buffers = true;
        wrapped.extensions = (tx_cl_extensions){ .NewRecording = taped_start,
                                                 .EndRecording = taped_end,
                                                 .EnqueueRecording = taped_replay,
                                                 .ReleaseRecording = taped_release };
        api.CreateCommandQueue = taped_queue;
        api.ReleaseCommandQueue = taped_release_queue;
        api.EnqueueNDRangeKernel = taped_launch;
        run_and_stop(3, true);
        assert_int_equal(seen.replays, refuses ? 0 : RUNS - 4);
        assert_int_equal(tape.queues + tape.recordings, 0);
    }
}

static char *change_factor(void *context, const char *text)
{
    char *copy = strdup(text);
    strchr(copy, '3')[0] = *(const char *)context;
    return copy;
}

static void the_callback_rewrites_source(void **state)
{
    (void)state;
    start((tx_device_options){ .rewrite_source = change_factor, .rewrite_context = "5" });
    run_and_stop(5, true);
}

static cl_command_queue CL_API_CALL hinted_queue(cl_context context, cl_device_id id,
                                                 const cl_ulong *properties, cl_int *code)
{
    for (; properties[0]; properties += 2)
        if (properties[0] == CL_QUEUE_PRIORITY_KHR)
            seen.queue_priority = properties[1];
    return real->api->CreateCommandQueue(context, id, 0, code);
}

static cl_context CL_API_CALL hinted_context(
    const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
    void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *data, cl_int *code)
{
    assert_int_equal(properties[2], 0x40C9);
    assert_int_equal(properties[4], 0);
    seen.context_priority = properties[3];
    return real->api->CreateContext((cl_context_properties[]){ properties[0], properties[1], 0 }, count, ids,
                                    notify, data, code);
}

/* No driver at hand takes either hint, so this checks only what one would be told. */
static void priorities_reach_the_driver(void **state)
{
    (void)state;
    static const struct {
        tx_priority priority;
        cl_ulong khronos, qualcomm;
    } cases[] = { { TX_PRIORITY_LOW, CL_QUEUE_PRIORITY_LOW_KHR, 0x40CC },
                  { TX_PRIORITY_MEDIUM, CL_QUEUE_PRIORITY_MED_KHR, 0x40CB },
                  { TX_PRIORITY_HIGH, CL_QUEUE_PRIORITY_HIGH_KHR, 0x40CA } };
    start((tx_device_options){ .priority = TX_PRIORITY_LOW });
    assert_int_equal(device->context.settings.priority, TX_PRIORITY_LOW);
    wrapped.has_context_priority = true;
    wrapped.extensions.CreateCommandQueueWithProperties = hinted_queue;
    api.CreateContext = hinted_context;
    for (size_t i = 0; i < TX_COUNT(cases); i++) {
        tx_cl_context context;
        tx_cl_queue queue;
        assert_int_equal(
            tx_cl_context_open(&context, &wrapped, &(tx_cl_settings){ .priority = cases[i].priority }, NULL),
            TX_OK);
        assert_int_equal(tx_cl_queue_open(&queue, &context, false, NULL), TX_OK);
        assert_int_equal(seen.queue_priority, cases[i].khronos);
        assert_int_equal(seen.context_priority, cases[i].qualcomm);
        tx_cl_queue_close(&queue);
        tx_cl_context_close(&context);
    }
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launches_are_flushed_at_intervals),
        cmocka_unit_test(work_in_flight_is_bounded),
#ifndef _WIN32
        cmocka_unit_test(a_replay_is_kept_only_if_it_is_faster),
        cmocka_unit_test(replays_keep_their_order_without_waits),
#endif
        cmocka_unit_test(a_recordable_queue_replays_or_is_given_up),
        cmocka_unit_test(the_callback_rewrites_source),
        cmocka_unit_test(priorities_reach_the_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
