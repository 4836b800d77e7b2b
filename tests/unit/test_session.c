/* The C API on the default device, against plain loops. Some tests put a faulty driver in its way. */
#include "scratch_folder.h"
#include "session/device.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* The model: y = relu(x @ w) @ v and z = x + shift, for x of [rows, WIDTH]. */
enum { WIDTH = 24, HIDDEN = 40, CLASSES = 10, MAX_ROWS = 64 };

static float w[WIDTH][HIDDEN], v[HIDDEN][CLASSES], x[MAX_ROWS][WIDTH], shift[WIDTH];
static tx_model *model;
static scratch_folder folder;

#define OK(call)                                                                                             \
    do {                                                                                                     \
        if ((call) != TX_OK)                                                                                 \
            fail_msg("%s", err.text);                                                                        \
    } while (0)

#define REFUSED(call, words)                                                                                 \
    do {                                                                                                     \
        err.text[0] = '\0';                                                                                  \
        assert_int_equal(call, TX_MISUSE);                                                                   \
        if (!strstr(err.text, words))                                                                        \
            fail_msg("'%s' lacks '%s'", err.text, words);                                                    \
    } while (0)

static tx_error err;

/* ---- Writing the model ---- */

typedef struct {
    uint8_t bytes[8192];
    size_t size;
} message;

static void put_varint(message *m, uint64_t value)
{
    for (; value > 127; value >>= 7)
        m->bytes[m->size++] = (uint8_t)(value | 128);
    m->bytes[m->size++] = (uint8_t)value;
}

static void put_number(message *m, uint64_t field, uint64_t value)
{
    put_varint(m, field << 3);
    put_varint(m, value);
}

static void put_bytes(message *m, uint64_t field, const void *data, size_t size)
{
    put_varint(m, field << 3 | 2);
    put_varint(m, size);
    memcpy(m->bytes + m->size, data, size);
    m->size += size;
}

static void put_text(message *m, uint64_t field, const char *text)
{
    put_bytes(m, field, text, strlen(text));
}

static void put_message(message *m, uint64_t field, const message *inner)
{
    put_bytes(m, field, inner->bytes, inner->size);
}

static void put_node(message *graph, const char *op, const char *a, const char *b, const char *result)
{
    message node = { 0 };
    put_text(&node, 1, a);
    if (b)
        put_text(&node, 1, b);
    put_text(&node, 2, result);
    put_text(&node, 3, result);
    put_text(&node, 4, op);
    put_message(graph, 1, &node);
}

static void put_weights(message *graph, const char *name, const void *data, size_t rows, size_t columns)
{
    message tensor = { 0 };
    put_number(&tensor, 1, rows);
    put_number(&tensor, 1, columns);
    put_number(&tensor, 2, TX_FLOAT32);
    put_text(&tensor, 8, name);
    put_bytes(&tensor, 9, data, rows * columns * sizeof(float));
    put_message(graph, 5, &tensor);
}

/* A float tensor of any number of rows. */
static void put_port(message *graph, uint64_t field, const char *name, size_t columns)
{
    message open = { 0 }, fixed = { 0 }, shape = { 0 }, tensor = { 0 }, type = { 0 }, port = { 0 };
    put_text(&open, 2, "rows");
    put_number(&fixed, 1, columns);
    put_message(&shape, 1, &open);
    put_message(&shape, 1, &fixed);
    put_number(&tensor, 1, TX_FLOAT32);
    put_message(&tensor, 2, &shape);
    put_message(&type, 1, &tensor);
    put_text(&port, 1, name);
    put_message(&port, 2, &type);
    put_message(graph, field, &port);
}

static void scramble(void *data, size_t size)
{
    static uint32_t state = 1;
    for (size_t i = 0; i < size / sizeof(float); i++) {
        state = state * 1664525U + 1013904223U;
        ((float *)data)[i] = (float)(state >> 8) / (1 << 23) - 1;
    }
}

static int load_model(void **state)
{
    (void)state;
    static message file, graph, opset;
    scramble(w, sizeof w);
    scramble(v, sizeof v);
    scramble(shift, sizeof shift);
    put_node(&graph, "MatMul", "x", "w", "product");
    put_node(&graph, "Relu", "product", NULL, "hidden");
    put_node(&graph, "MatMul", "hidden", "v", "y");
    put_node(&graph, "Add", "x", "shift", "z");
    put_weights(&graph, "w", w, WIDTH, HIDDEN);
    put_weights(&graph, "v", v, HIDDEN, CLASSES);
    put_weights(&graph, "shift", shift, 1, WIDTH);
    put_port(&graph, 11, "x", WIDTH);
    put_port(&graph, 12, "y", CLASSES);
    put_port(&graph, 12, "z", WIDTH);
    put_number(&opset, 2, 17);
    put_number(&file, 1, 8);
    put_message(&file, 7, &graph);
    put_message(&file, 8, &opset);
    return tx_model_load_memory(file.bytes, file.size, NULL, &model, NULL) != TX_OK;
}

static int destroy_model(void **state)
{
    (void)state;
    tx_model_destroy(model);
    return 0;
}

/* ---- A driver with faults, and a listener for progress ---- */

static const tx_cl_api *driver;
static tx_cl_api wrapped;
static tx_device *device;
static tx_session *session;

static struct {
    size_t launches, arguments, buffers, rejections, timings;
    const char *cancel_at;    /* a stage */
    const char *refused_text; /* programs that hold it do not build */
    size_t refused_launches;  /* the next so many fail */
    bool idle_when_timed;     /* a kernel that is made from now on does no work once it has been timed */
    cl_kernel newest, idle;
} seen;

static cl_int CL_API_CALL faulty_launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                        const size_t *offset, const size_t *global, const size_t *local,
                                        cl_uint count, const cl_event *after, cl_event *event)
{
    seen.launches++;
    if (seen.refused_launches) {
        seen.refused_launches--;
        return CL_OUT_OF_RESOURCES;
    }
    if (seen.idle_when_timed && event && kernel == seen.newest)
        seen.idle = kernel;
    if (kernel == seen.idle && !event)
        return CL_SUCCESS;
    return driver->EnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, count, after, event);
}

static cl_program CL_API_CALL faulty_source(cl_context context, cl_uint count, const char **texts,
                                            const size_t *lengths, cl_int *code)
{
    const char *refusal = "#error refused by the test\n";
    bool refuse = seen.refused_text && strstr(texts[0], seen.refused_text);
    return driver->CreateProgramWithSource(context, count, refuse ? &refusal : texts, lengths, code);
}

static cl_kernel CL_API_CALL noted_kernel(cl_program program, const char *name, cl_int *code)
{
    cl_kernel kernel = driver->CreateKernel(program, name, code);
    seen.idle = NULL;
    seen.newest = seen.idle_when_timed ? kernel : NULL;
    return kernel;
}

static cl_int CL_API_CALL counted_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    seen.arguments++;
    return driver->SetKernelArg(kernel, index, size, value);
}

static cl_mem CL_API_CALL counted_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                         cl_int *code)
{
    seen.buffers++;
    return driver->CreateBuffer(context, flags, size, host, code);
}

static bool listen(void *context, const char *stage, size_t done, size_t total)
{
    assert_ptr_equal(context, &seen);
    assert_true(done <= total);
    seen.rejections += strncmp(stage, "rejected ", 9) == 0;
    seen.timings += strncmp(stage, "timed ", 6) == 0;
    return !seen.cancel_at || strncmp(stage, seen.cancel_at, strlen(seen.cancel_at)) != 0;
}

static int close_session(void **state)
{
    (void)state;
    tx_session_destroy(session);
    tx_device_close(device);
    session = NULL;
    device = NULL;
    return 0;
}

static void start(const char *cache_dir)
{
    close_session(NULL);
    memset(&seen, 0, sizeof seen);
    tx_device_options where = { .size = sizeof where, .cache_dir = cache_dir, .no_cache = !cache_dir };
    tx_session_options how = {
        .size = sizeof how, .progress = listen, .progress_context = &seen, .start = TX_START_FULL
    };
    OK(tx_device_open(&where, &device, &err));
    driver = device->context.api;
    wrapped = *driver;
    wrapped.EnqueueNDRangeKernel = faulty_launch;
    wrapped.CreateProgramWithSource = faulty_source;
    wrapped.CreateKernel = noted_kernel;
    wrapped.SetKernelArg = counted_argument;
    wrapped.CreateBuffer = counted_buffer;
    device->context.api = &wrapped;
    OK(tx_session_create(device, model, &how, &session, &err));
}

static int open_session(void **state)
{
    (void)state;
    start(NULL);
    return 0;
}

/* ---- Running and checking ---- */

static tx_shape matrix(size_t rows, size_t columns)
{
    return (tx_shape){ TX_FLOAT32, 2, { (int64_t)rows, (int64_t)columns } };
}

static void set_rows(size_t rows)
{
    tx_shape shape = matrix(rows, WIDTH);
    scramble(x, sizeof x);
    OK(tx_session_set_input(session, NULL, &shape, x, rows * sizeof x[0], &err));
}

static void check_y(const float *y, size_t rows)
{
    for (size_t i = 0; i < rows * CLASSES; i++) {
        double want = 0;
        for (size_t h = 0; h < HIDDEN; h++) {
            double sum = 0;
            for (size_t k = 0; k < WIDTH; k++)
                sum += (double)x[i / CLASSES][k] * w[k][h];
            want += fmax(sum, 0) * v[h][i % CLASSES];
        }
        if (!(fabs(y[i] - want) < 1e-4))
            fail_msg("y[%zu] of %zu rows is %g, not %g", i, rows, y[i], want);
    }
}

static void check_outputs(size_t rows)
{
    float y[MAX_ROWS * CLASSES], z[MAX_ROWS][WIDTH];
    tx_shape shape;
    OK(tx_session_output_shape(session, "y", &shape, &err));
    assert_true(shape.rank == 2 && shape.dims[0] == (int64_t)rows && shape.dims[1] == CLASSES);
    OK(tx_session_get_output(session, "y", y, rows * CLASSES * sizeof(float), &err));
    OK(tx_session_get_output(session, "z", z, rows * sizeof z[0], &err));
    check_y(y, rows);
    for (size_t i = 0; i < rows * WIDTH; i++)
        assert_true(z[i / WIDTH][i % WIDTH] == x[i / WIDTH][i % WIDTH] + shift[i % WIDTH]);
}

static void run_rows(size_t rows)
{
    set_rows(rows);
    OK(tx_session_run(session, &err));
    check_outputs(rows);
}

static const tx_session_stats *stats(void)
{
    return tx_session_get_stats(session);
}

/* ---- Tests ---- */

static void steady_runs_only_launch(void **state)
{
    (void)state;
    run_rows(33);
    seen.launches = seen.arguments = seen.buffers = 0;
    run_rows(33);
    assert_int_equal(seen.launches, stats()->launches);
    assert_int_equal(seen.arguments + seen.buffers, 0);
    assert_true(stats()->weight_bytes >= sizeof w + sizeof v);
    assert_true(stats()->peak_live_bytes >= sizeof(float) * 33 * (2 * WIDTH + CLASSES));
    assert_true(stats()->device_bytes >= stats()->weight_bytes + stats()->peak_live_bytes);
}

static void tensors_stay_on_the_device(void **state)
{
    (void)state;
    tx_shape in_shape = matrix(33, WIDTH), out_shape = matrix(33, CLASSES);
    tx_tensor *in, *out;
    float y[33 * CLASSES];
    OK(tx_tensor_create(device, &in_shape, &in, &err));
    OK(tx_tensor_create(device, &out_shape, &out, &err));
    OK(tx_session_bind_input(session, "x", in, &err));
    OK(tx_session_bind_output(session, "y", out, &err));
    for (int round = 0; round < 2; round++) {
        scramble(x, sizeof x);
        OK(tx_tensor_write(in, x, 33 * sizeof x[0], &err));
        OK(tx_session_run(session, &err));
        OK(tx_tensor_read(out, y, sizeof y, &err));
        check_y(y, 33);
        check_outputs(33);
    }
    REFUSED(tx_tensor_read(out, y, sizeof y - 1, &err), "1320 bytes");
    REFUSED(tx_session_bind_input(session, "x", out, &err), "'x'");
    OK(tx_session_bind_output(session, "z", in, &err));
    REFUSED(tx_session_run(session, &err), "same tensor as input 'x'");
    OK(tx_session_bind_output(session, "y", NULL, &err));
    OK(tx_session_bind_output(session, "z", out, &err));
    REFUSED(tx_session_run(session, &err), "output 'z' is float32 [33, 24]");

    OK(tx_session_bind_output(session, "z", NULL, &err));
    OK(tx_session_bind_input(session, "x", NULL, &err));
    tx_tensor_destroy(in);
    tx_tensor_destroy(out);
    REFUSED(tx_session_run(session, &err), "'x' has not been set");
    run_rows(33);
    assert_int_equal(stats()->plans_made, 1);
}

static void bad_inputs_are_named(void **state)
{
    (void)state;
    tx_shape good = matrix(33, WIDTH), narrow = matrix(33, 5), negative = matrix(SIZE_MAX, WIDTH), shape;
    tx_shape integers = good, deep = good;
    integers.type = TX_INT32;
    deep.rank = 99;
    size_t size = 33 * sizeof x[0];
    REFUSED(tx_session_run(session, &err), "'x'");
    REFUSED(tx_session_output_shape(session, "y", &shape, &err), "'y'");
    REFUSED(tx_session_set_input(session, "q", &good, x, size, &err), "'q'");
    REFUSED(tx_session_set_input(session, "x", NULL, x, size, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &good, NULL, size, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &good, x, size - 4, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &narrow, x, sizeof(float) * 33 * 5, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &negative, x, size, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &integers, x, size, &err), "'x'");
    REFUSED(tx_session_set_input(session, "x", &deep, x, size, &err), "'x'");
    set_rows(33);
    OK(tx_session_prepare(session, &err));
    REFUSED(tx_session_get_output(session, "z", x, size, &err), "run the session");
    run_rows(33);
    REFUSED(tx_session_get_output(session, NULL, x, size, &err), "'y', 'z'");
    REFUSED(tx_session_get_output(session, "y", x, size, &err), "'y'");
    REFUSED(tx_session_get_output(session, "z", NULL, size, &err), "'z'");
    REFUSED(tx_session_tune(session, NAN, &err), "tuning");
}

static void null_handles_are_refused(void **state)
{
    (void)state;
    tx_shape shape = matrix(1, WIDTH);
    tx_session *made = session;
    tx_tensor *tensor;
    char *text;
    REFUSED(tx_device_count(NULL, &err), "NULL");
    REFUSED(tx_device_open(NULL, NULL, &err), "NULL");
    REFUSED(tx_session_create(NULL, model, NULL, &made, &err), "NULL");
    assert_null(made);
    REFUSED(tx_session_create(device, NULL, NULL, &made, &err), "NULL");
    REFUSED(tx_tensor_create(device, NULL, &tensor, &err), "NULL");
    REFUSED(tx_tensor_write(NULL, x, 4, &err), "NULL");
    REFUSED(tx_session_set_input(NULL, "x", &shape, x, sizeof x[0], &err), "NULL");
    REFUSED(tx_session_bind_output(NULL, "y", NULL, &err), "NULL");
    REFUSED(tx_session_tune(NULL, 1, &err), "NULL");
    REFUSED(tx_session_profile(NULL, &err), "NULL");
    REFUSED(tx_emit(NULL, &shape, 1, NULL, &text, &err), "NULL");
    REFUSED(tx_emit(model, &shape, 1, NULL, &text, &err), "a device or a target");
    REFUSED(tx_emit(model, &shape, 0, NULL, &text, &err), "1 inputs");
    assert_int_equal(tx_session_run(NULL, NULL), TX_MISUSE);
    assert_true(!tx_session_get_stats(NULL) && !tx_session_launch(NULL, 0) && !tx_tensor_shape(NULL));
    assert_true(!tx_device_get_info(NULL) && !tx_device_describe(1000));
    tx_tensor_destroy(NULL);
}

static void options_are_read_by_their_size(void **state)
{
    (void)state;
    struct {
        tx_session_options known;
        uint64_t newer;
    } options = { { .size = sizeof options }, 0 };
    tx_session *made;
    OK(tx_session_create(device, model, &options.known, &made, &err));
    tx_session_destroy(made);
    options.newer = 1;
    REFUSED(tx_session_create(device, model, &options.known, &made, &err), "does not have");
    options.known = (tx_session_options){ .size = sizeof options.known, .storage = (tx_storage)7 };
    REFUSED(tx_session_create(device, model, &options.known, &made, &err), "storage 7");
    options.known.size = offsetof(tx_session_options, storage);
    OK(tx_session_create(device, model, &options.known, &made, &err));
    tx_session_destroy(made);
    options.known.size = 0;
    REFUSED(tx_session_create(device, model, &options.known, &made, &err), "size");

    tx_device *other;
    tx_device_options where = { .size = sizeof where, .select = "no such device" };
    assert_int_equal(tx_device_open(&where, &other, &err), TX_DEVICE);
    assert_non_null(strstr(err.text, tx_device_describe(0)->name));
    where = (tx_device_options){ .size = sizeof where, .select = "0", .target = "minimal" };
    OK(tx_device_open(&where, &other, &err));
    assert_true(tx_device_get_info(other)->max_group_size == 64 && !tx_device_get_info(other)->images);
    tx_device_close(other);
}

static void many_lengths_need_few_builds(void **state)
{
    (void)state;
    run_rows(33);
    run_rows(MAX_ROWS);
    for (size_t i = 0; i < MAX_ROWS; i++)
        run_rows(i * 37 % MAX_ROWS);
    assert_int_equal(stats()->plans_made, 4); /* for 33 to 64, 2 to 32, 1 and 0 */
    assert_in_range(stats()->programs_built, 2, 4);
    seen.buffers = 0;
    size_t plans = stats()->plans_made;
    for (size_t rows = MAX_ROWS; rows > 0; rows--)
        run_rows(rows);
    assert_int_equal(stats()->plans_made, plans);
    assert_int_equal(seen.buffers, 0);
}

static void profile_covers_each_launch(void **state)
{
    (void)state;
    set_rows(33);
    OK(tx_session_profile(session, &err));
    check_outputs(33);
    size_t count = 0, nodes = 0;
    for (const tx_launch_info *launch; (launch = tx_session_launch(session, count)); count++) {
        assert_true(launch->milliseconds > 0 && *launch->kernel && *launch->schedule);
        nodes += launch->node_count;
    }
    assert_int_equal(count, stats()->launches);
    assert_true(nodes >= 4);
}

static void cancelled_work_can_be_resumed(void **state)
{
    (void)state;
    set_rows(33);
    seen.cancel_at = "building";
    assert_int_equal(tx_session_run(session, &err), TX_CANCELLED);
    seen.cancel_at = "tuning";
    assert_int_equal(tx_session_tune(session, 100, &err), TX_CANCELLED);
    run_rows(33);
}

/* The name of the first launch's kernel; the session is started afresh. */
static void first_kernel(char name[128])
{
    set_rows(33);
    OK(tx_session_profile(session, &err));
    (void)snprintf(name, 128, "%s", tx_session_launch(session, 0)->kernel);
    start(NULL);
}

static void a_failed_build_takes_the_next_candidate(void **state)
{
    (void)state;
    char name[128];
    first_kernel(name);
    seen.refused_text = name;
    run_rows(33);
    assert_int_equal(seen.rejections, 1);

    start(NULL);
    seen.refused_text = "kernel";
    set_rows(33);
    assert_int_equal(tx_session_run(session, &err), TX_DEVICE);
    assert_non_null(strstr(err.text, "refused by the test"));
}

static void a_failed_launch_takes_the_next_candidate(void **state)
{
    (void)state;
    seen.refused_launches = 1;
    run_rows(33);
    assert_int_equal(seen.rejections, 1);
}

static void tuning_and_programs_last_until_the_next_start(void **state)
{
    (void)state;
    assert_true(scratch_create(&folder));
    start(folder.path);
    set_rows(33);
    OK(tx_session_tune(session, 0.01, &err));
    check_outputs(33);
    assert_true(stats()->problems_tuned >= 2 && seen.timings > stats()->problems_tuned);
    assert_int_equal(seen.rejections, 0);
    uint64_t device_bytes = stats()->device_bytes;
    char *before, *after;
    tx_shape shape = matrix(33, WIDTH);
    tx_emit_options emit = { .size = sizeof emit, .stage = TX_STAGE_PLAN, .device = device };
    OK(tx_emit(model, &shape, 1, &emit, &before, &err));

    start(folder.path);
    run_rows(33);
    assert_int_equal(stats()->programs_built, 0);
    assert_int_equal(stats()->device_bytes, device_bytes);
    emit.device = device;
    OK(tx_emit(model, &shape, 1, &emit, &after, &err));
    assert_string_equal(before, after);
    tx_free(before);
    tx_free(after);
    scratch_remove(&folder);
}

static void tuning_rejects_wrong_results(void **state)
{
    (void)state;
    run_rows(33);
    seen.idle_when_timed = true;
    OK(tx_session_tune(session, 0.01, &err));
    assert_true(seen.rejections >= 2);
    assert_int_equal(seen.timings, stats()->problems_tuned); /* those of the incumbents */
    assert_int_equal(stats()->problems_improved, 0);
    check_outputs(33);
}

#define IN_SESSION(test) cmocka_unit_test_setup_teardown(test, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SESSION(steady_runs_only_launch),
        IN_SESSION(tensors_stay_on_the_device),
        IN_SESSION(bad_inputs_are_named),
        IN_SESSION(null_handles_are_refused),
        IN_SESSION(options_are_read_by_their_size),
        IN_SESSION(many_lengths_need_few_builds),
        IN_SESSION(profile_covers_each_launch),
        IN_SESSION(cancelled_work_can_be_resumed),
        IN_SESSION(a_failed_build_takes_the_next_candidate),
        IN_SESSION(a_failed_launch_takes_the_next_candidate),
        IN_SESSION(tuning_and_programs_last_until_the_next_start),
        IN_SESSION(tuning_rejects_wrong_results),
    };
    return cmocka_run_group_tests(tests, load_model, destroy_model);
}
