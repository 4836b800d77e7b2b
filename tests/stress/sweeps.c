/* Faults of the driver and of the host's allocator, each in turn. The outcome must be a right answer or an
 * error, and nothing may be left behind. */
#include "base/hash.h"
#include "session/device.h"
#include "stress.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { LONG_COPY_BYTES = 5 << 19, RUNS_UNTIL_REPLAY = 6, MOST_INPUTS = 256, IMAGE_SIDE = 16 };

static atomic_long quick_runs;

/* ---- A story that uses most of the API ---- */

static tx_status run_first(rig *r, tx_error *err)
{
    return rig_run(r, subject.examples, err);
}

static tx_status run_last(rig *r, tx_error *err)
{
    return rig_run(r, &subject.examples[subject.example_count - 1], err);
}

static tx_status run_often(rig *r, tx_error *err)
{
    for (int i = 0; i < RUNS_UNTIL_REPLAY; i++)
        TX_TRY(run_first(r, err));
    return TX_OK;
}

/* Runs go on, on the general kernels, while the final ones are built and until those have taken over. */
static tx_status run_across_takeover(rig *r, tx_error *err)
{
    for (bool is_last = false;;) {
        TX_TRY(run_first(r, err));
        const tx_session_stats *stats = tx_session_get_stats(r->session);
        if (!stats->is_quick || is_last)
            return TX_OK;
        is_last = stats->pending_plans == 0; /* the build has failed, or has just ended */
        tally(&quick_runs, 1);
        (void)nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
    }
}

static tx_status run_queued(rig *r, tx_error *err)
{
    TX_TRY(rig_bind(r, subject.examples, err));
    return rig_enqueue(r, subject.examples, err);
}

/* The last example overflows half precision. After a fault that may be told twice: by the run that met the
 * fault, and by the next. */
static tx_status run_large(rig *r, tx_error *err)
{
    const example *e = &subject.examples[subject.example_count - 1];
    TX_TRY(rig_bind(r, e, err));
    tx_status status = TX_UNSUPPORTED;
    for (int i = 0; i < 3 && status == TX_UNSUPPORTED; i++)
        status = rig_enqueue(r, e, err);
    return status;
}

static tx_status run_neighbour(rig *r, tx_error *err)
{
    rig other = { .model = r->model, .device = r->device };
    tx_status status = rig_open(&other, err);
    if (status == TX_OK)
        status = run_first(&other, err);
    rig_end_session(&other);
    return status;
}

/* Each example's input is the output of the one before. */
static tx_status run_fed_back(rig *r, tx_error *err)
{
    TX_TRY(run_first(r, err));
    for (size_t i = 1; i < subject.example_count; i++) {
        TX_TRY(tx_session_feed_back(r->session, NULL, NULL, err));
        TX_TRY(tx_session_run(r->session, err));
        TX_TRY(rig_check(r, &subject.examples[i].y, err));
    }
    return TX_OK;
}

/* The input is a matrix in the caller's image. */
static tx_status run_in_image(rig *r, cl_mem image, tx_error *err)
{
    const example *e = subject.examples;
    TX_TRY(tx_tensor_wrap_image(r->device, &e->x.shape, image, TX_IMAGE_MATRIX_BY_WIDTH, &r->x, err));
    TX_TRY(tx_tensor_write(r->x, e->x.data, e->x.bytes, err));
    TX_TRY(rig_open(r, err));
    TX_TRY(tx_session_bind_input(r->session, NULL, r->x, err));
    return rig_enqueue(r, e, err);
}

/* The rig's own context and queue play the caller's. */
static tx_status run_wrapped(rig *r, tx_error *err)
{
    const tx_cl_context *context = &r->device->context;
    rig guest = { .model = r->model };
    tx_cl_memory image;
    TX_TRY(tx_cl_image_create(context, TX_FLOAT32, IMAGE_SIDE, IMAGE_SIDE, &image, err));
    tx_status status = tx_device_wrap(context->handle, context->device->id, r->device->queue.handle,
                                      &subject.device, &guest.device, err);
    if (status == TX_OK)
        status = run_in_image(&guest, image.handle, err);
    rig_end_session(&guest);
    tx_device_close(guest.device);
    tx_cl_memory_release(context, &image);
    /* A device whose query for images failed has none. */
    return status == TX_UNSUPPORTED && !r->device->target.images ? TX_OK : status;
}

static tx_status copy_long(rig *r, tx_error *err)
{
    static uint8_t sent[LONG_COPY_BYTES], received[LONG_COPY_BYTES], turn;
    tx_tensor *tensor;
    memset(sent, ++turn, sizeof sent);
    TX_TRY(tx_tensor_create(r->device, &(tx_shape){ TX_UINT8, 1, { LONG_COPY_BYTES } }, &tensor, err));
    tx_status status = tx_tensor_write(tensor, sent, sizeof sent, err);
    if (status == TX_OK)
        status = tx_tensor_read(tensor, received, sizeof received, err);
    tx_tensor_destroy(tensor);
    REQUIRE(status != TX_OK || memcmp(sent, received, sizeof sent) == 0);
    return status;
}

static tx_status profile(rig *r, tx_error *err)
{
    return tx_session_profile(r->session, err);
}

/* So short a time allows one batch of candidates. */
static tx_status tune(rig *r, tx_error *err)
{
    return tx_session_tune(r->session, 1e-3, err);
}

static const struct {
    const char *name;
    tx_status (*perform)(rig *r, tx_error *err);
} scenes[] = { { "open", rig_open },
               { "first", run_first },
               { "often", run_often },
               { "takeover", run_across_takeover },
               { "neighbour", run_neighbour },
               { "queued", run_queued },
               { "copy", copy_long },
               { "profile", profile },
               { "tune", tune },
               { "large", run_large },
               { "fed", run_fed_back },
               { "wrapped", run_wrapped },
               { "last", run_last } };

/* Plays the scenes that the setting `story` names. If `must_recover`, one that fails must succeed when tried
 * again. Returns the first failure. */
static tx_status play(bool must_recover)
{
    const char *story = setting("story") ? setting("story") : "first";
    tx_status first = TX_OK;
    rig r = { 0 };
    for (size_t i = 0; i < TX_COUNT(scenes) && (must_recover || first == TX_OK); i++) {
        tx_error why = { "" };
        tx_status status = i == 0 || strstr(story, scenes[i].name) ? scenes[i].perform(&r, &why) : TX_OK;
        if (status == TX_OK)
            continue;
        if (!why.text[0] || (status != TX_DEVICE && status != TX_NO_MEMORY))
            give_up("status %d in '%s': %s", (int)status, scenes[i].name, why.text);
        first = first == TX_OK ? status : first;
        if (must_recover && scenes[i].perform(&r, &why) != TX_OK)
            give_up("'%s' did not recover: %s", scenes[i].name, why.text);
    }
    rig_close(&r);
    return first;
}

/* ---- Failing the Nth call. Settings: story, from, stride, lasting, code. ---- */

static void sweep(fault *f, const char *noun)
{
    REQUIRE(play(false) == TX_OK);
    long stride = number("stride", 1), tried = 0, errors = 0;
    f->is_lasting = number("lasting", 0);
    layer.code = (cl_int)number("code", layer.code);
    for (f->at = number("from", 1);; f->at += stride) {
        doing("failing %s %ld", noun, f->at);
        f->calls = 0;
        f->struck = NULL;
        tx_status status = play(!f->is_lasting);
        if (!f->struck) {
            REQUIRE(status == TX_OK);
            break;
        }
        REQUIRE(f == &layer.fault || status != TX_DEVICE);
        tried++;
        errors += status != TX_OK;
    }
    printf("faults=%ld errors=%ld quick_runs=%ld\n", tried, errors, quick_runs);
}

void sweep_calls(void)
{
    sweep(&layer.fault, "call");
}

void sweep_allocations(void)
{
    sweep(&heap_fault, "allocation");
}

/* Loads any model whose shapes are fixed, and gives a hash of its kernels; 0 if memory ran out. */
static uint64_t compile(void)
{
    const tx_emit_options options = { sizeof options, .precision = subject.session.precision,
                                      .target = subject.device.target };
    rig r = { 0 };
    tx_shape shapes[MOST_INPUTS];
    size_t count = 0;
    char *text = NULL;
    tx_error why = { "" };
    tx_status status = tx_model_load_file(subject.model, &r.model, &why);
    for (; count < MOST_INPUTS && tx_model_input(r.model, count); count++)
        shapes[count] = tx_model_input(r.model, count)->shape;
    if (status == TX_OK)
        status = tx_emit(r.model, shapes, count, &options, &text, &why);
    if (status != TX_OK && status != TX_NO_MEMORY)
        give_up("status %d: %s", (int)status, why.text);
    uint64_t hash = status == TX_OK ? tx_hash_string(0, text) : 0;
    tx_free(text);
    rig_close(&r);
    return hash;
}

/* It needs no device, so it can afford large models. Settings: samples, seed, lasting. */
void sweep_compiler(void)
{
    heap_fault.calls = 0;
    heap_fault.is_lasting = number("lasting", 0);
    uint64_t whole = compile();
    long total = heap_fault.calls, stride = total / number("samples", total) + 1, errors = 0;
    for (heap_fault.at = 1 + number("seed", 0) % stride; heap_fault.at <= total; heap_fault.at += stride) {
        doing("failing allocation %ld of %ld", heap_fault.at, total);
        heap_fault.calls = 0;
        uint64_t hash = compile();
        REQUIRE(hash == 0 || hash == whole);
        errors += hash == 0;
    }
    printf("allocations=%ld errors=%ld\n", total, errors);
}

/* ---- Bad kernels ---- */

static void note_kernels(void)
{
    layer.notes_names = true;
    REQUIRE(play(false) == TX_OK);
    layer.notes_names = false;
}

/* The compiler rejects each kernel in turn, and then everything. */
void sweep_kernels(void)
{
    note_kernels();
    long errors = 0;
    for (size_t i = 0; i < layer.name_count; i++) {
        doing("rejecting %s", layer.names[i]);
        layer.rejected_source = layer.names[i];
        layer.refusals = 0;
        errors += play(false) != TX_OK;
        REQUIRE(layer.refusals > 0);
    }
    doing("rejecting every program");
    layer.rejected_source = "";
    REQUIRE(play(false) == TX_DEVICE);
    printf("faults=%zu errors=%ld\n", layer.name_count, errors);
}

/* Each kernel that the tuner meets is wrong in turn, and faster than all others. */
void sweep_candidates(void)
{
    const example *e = subject.examples;
    for (size_t i = 0; i <= layer.name_count; i++) {
        layer.notes_names = i == 0;
        layer.idle_kernel = i ? layer.names[i - 1] : NULL;
        layer.idle_launches = 0;
        doing("tuning with %s wrong", i ? layer.idle_kernel : "no kernel");
        rig r = { 0 };
        MUST(rig_open(&r, &err));
        MUST(tx_session_set_input(r.session, NULL, &e->x.shape, e->x.data, e->x.bytes, &err));
        MUST(tune(&r, &err));
        MUST(rig_run(&r, e, &err));
        REQUIRE(i == 0 || layer.idle_launches > 0);
        rig_close(&r);
    }
    printf("faults=%zu\n", layer.name_count);
}

/* Every kernel allows a smaller group than the device does. Setting: limit. */
void lower_limits(void)
{
    layer.group_limit = (size_t)number("limit", 1);
    printf("errors=%d\n", play(false) != TX_OK);
}

/* ---- Missing features ---- */

void hide_features(void)
{
#define AS_SYMBOL(name) "cl" #name,
    static const char *const symbols[] = { TX_CL_FUNCTIONS(AS_SYMBOL) "clGetPlatformIDs" };
    for (size_t i = 0; i < TX_COUNT(symbols); i++) {
        doing("hiding %s", symbols[i]);
        tx_cl_devices list = { 0 };
        layer.hidden_symbol = symbols[i];
        REQUIRE(!tx_cl_add_loader(&list, "libOpenCL.so.1") && !list.has_loader);
    }
    layer.hidden_symbol = NULL;
    for (int hidden = 1; hidden < 3; hidden++) {
        doing("hiding %s", hidden == 1 ? "extensions" : "their functions");
        layer.hides_extensions = hidden == 1;
        layer.hides_functions = hidden == 2;
        REQUIRE(play(false) == TX_OK);
    }
}
