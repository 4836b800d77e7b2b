/* stress TEST FOLDER [NAME=VALUE]...
 *
 * FOLDER holds model.onnx, with one float input and one float output, and examples x0.pb, y0.pb, x1.pb...
 * Settings of every test: device, target, precision, start. A test prints its figures as NAME=VALUE, and its
 * status is 0 if it passed. */
#include "base/file.h"
#include "base/hash.h"
#include "stress.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANG_SECONDS = 300 };

subject_state subject;
static char **settings;
static char activity[256];
static long resting_bytes;
static _Thread_local uint64_t answer;

const char *setting(const char *name)
{
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return *word + length + 1;
    return NULL;
}

long number(const char *name, long otherwise)
{
    const char *text = setting(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

void doing(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(activity, sizeof activity, format, args);
    va_end(args);
    alarm(HANG_SECONDS);
}

void give_up(const char *format, ...)
{
    const char *struck = layer.fault.struck ? layer.fault.struck : heap_fault.struck;
    va_list args;
    va_start(args, format);
    (void)fflush(stdout);
    (void)fprintf(stderr, "%s%s%s: ", activity, struck ? ", in " : "", struck ? struck : "");
    (void)vfprintf(stderr, format, args);
    (void)fputc('\n', stderr);
    va_end(args);
    _exit(1);
}

static void on_signal(int which)
{
    (void)!write(STDERR_FILENO, activity, strlen(activity));
    (void)signal(which, SIG_DFL);
    (void)raise(which);
}

/* ---- The rig ---- */

tx_status rig_open(rig *r, tx_error *err)
{
    if (!r->model)
        TX_TRY(tx_model_load_file(subject.model, &r->model, err));
    if (!r->device) {
        layer_discover();
        TX_TRY(tx_device_open(&subject.device, &r->device, err));
    }
    return r->session ? TX_OK : tx_session_create(r->device, r->model, &subject.session, &r->session, err);
}

tx_status rig_check(const rig *r, const array *want, tx_error *err)
{
    float *got = __real_malloc(want->bytes);
    REQUIRE(got);
    tx_status status = r->y ? tx_tensor_read(r->y, got, want->bytes, err)
                            : tx_session_get_output(r->session, NULL, got, want->bytes, err);
    double error = 0, norm = 0;
    for (size_t i = 0; status == TX_OK && i < want->bytes / sizeof *got; i++) {
        error += pow((double)got[i] - want->data[i], 2);
        norm += pow(want->data[i], 2);
    }
    if (!(sqrt(error) <= sqrt(norm) * (subject.session.precision == TX_PRECISION_F16 ? 5e-3 : 1e-4)))
        give_up("a wrong answer, off by %g of its norm", sqrt(error / norm));
    answer = tx_hash_bytes(0, got, want->bytes);
    __real_free(got);
    return status;
}

uint64_t last_answer(void)
{
    return answer;
}

static void unbind(rig *r)
{
    if (r->session) {
        MUST(tx_session_bind_input(r->session, NULL, NULL, &err));
        MUST(tx_session_bind_output(r->session, NULL, NULL, &err));
    }
    tx_tensor_destroy(r->x);
    tx_tensor_destroy(r->y);
    r->x = r->y = NULL;
}

tx_status rig_run(rig *r, const example *e, tx_error *err)
{
    unbind(r);
    TX_TRY(tx_session_set_input(r->session, NULL, &e->x.shape, e->x.data, e->x.bytes, err));
    TX_TRY(tx_session_run(r->session, err));
    return rig_check(r, &e->y, err);
}

tx_status rig_bind(rig *r, const example *e, tx_error *err)
{
    unbind(r);
    TX_TRY(tx_tensor_create(r->device, &e->x.shape, &r->x, err));
    TX_TRY(tx_tensor_create(r->device, &e->y.shape, &r->y, err));
    TX_TRY(tx_tensor_write(r->x, e->x.data, e->x.bytes, err));
    TX_TRY(tx_session_bind_input(r->session, NULL, r->x, err));
    return tx_session_bind_output(r->session, NULL, r->y, err);
}

tx_status rig_enqueue(rig *r, const example *e, tx_error *err)
{
    tx_event *done;
    TX_TRY(tx_session_enqueue(r->session, 0, NULL, &done, err));
    tx_status status = tx_event_wait(done, NULL, err);
    tx_event_destroy(done);
    return status == TX_OK ? rig_check(r, &e->y, err) : status;
}

void rig_end_session(rig *r)
{
    tx_session_destroy(r->session);
    r->session = NULL;
    unbind(r);
}

void rig_close(rig *r)
{
    rig_end_session(r);
    tx_device_close(r->device);
    tx_model_destroy(r->model);
    layer_forget();
    *r = (rig){ 0 };
    if (layer.objects || heap_bytes != resting_bytes)
        give_up("%ld objects and %ld bytes are left", layer.objects, heap_bytes - resting_bytes);
}

/* ---- Starting ---- */

static bool load_array(const char *folder, char letter, size_t index, array *out)
{
    char path[sizeof subject.model];
    tx_file file;
    (void)snprintf(path, sizeof path, "%s/%c%zu.pb", folder, letter, index);
    if (access(path, F_OK) != 0)
        return false;
    MUST(tx_file_open(path, &file, &err));
    MUST(tx_file_hold(&file, &err));
    MUST(tx_decode_tensor_proto(file.contents, file.size, &out->shape, NULL, 0, &err));
    MUST(tx_shape_bytes(&out->shape, &out->bytes, &err));
    out->data = malloc(out->bytes);
    REQUIRE(out->data && out->shape.type == TX_FLOAT32);
    MUST(tx_decode_tensor_proto(file.contents, file.size, &out->shape, out->data, out->bytes, &err));
    tx_file_close(&file);
    return true;
}

static void set_up(const char *folder)
{
    (void)snprintf(subject.model, sizeof subject.model, "%s/model.onnx", folder);
    for (size_t i = 0; i < MAX_EXAMPLES && load_array(folder, 'x', i, &subject.examples[i].x); i++)
        REQUIRE(load_array(folder, 'y', subject.example_count++, &subject.examples[i].y));
    const char *precision = setting("precision");
    subject.device =
        (tx_device_options){ sizeof subject.device, .target = setting("target"), .no_cache = true };
    subject.session = (tx_session_options){ sizeof subject.session,
                                            .precision = precision && strcmp(precision, "f16") == 0 };
    subject.session.start =
        setting("start") && strcmp(setting("start"), "quick") == 0 ? TX_START_QUICK : TX_START_FULL;
    MUST(layer_start(setting("device"), &err));
    layer.is_discrete = number("discrete", 0);
    resting_bytes = heap_bytes;
    const int signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGALRM };
    for (size_t i = 0; i < TX_COUNT(signals); i++)
        (void)signal(signals[i], on_signal);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = { { "calls", sweep_calls },        { "allocations", sweep_allocations },
                  { "kernels", sweep_kernels },    { "candidates", sweep_candidates },
                  { "limits", lower_limits },      { "hiding", hide_features },
                  { "cache", spoil_cache },        { "runs", many_runs },
                  { "shapes", many_shapes },       { "sessions", many_sessions },
                  { "threads", many_threads },     { "plans", many_plans },
                  { "compiler", sweep_compiler },  { "pending", pending_work },
                  { "overflow", queued_overflow }, { "rounds", queued_rounds },
                  { "ptx", refuse_ptx },           { "arguments", few_arguments } };
    for (size_t i = 0; count > 2 && i < TX_COUNT(tests); i++) {
        if (strcmp(words[1], tests[i].name) == 0) {
            settings = words + 3;
            set_up(words[2]);
            REQUIRE(subject.example_count > 0 || tests[i].run == sweep_compiler);
            doing("%s", tests[i].name);
            tests[i].run();
            return 0;
        }
    }
    (void)fputs("usage: stress TEST FOLDER [NAME=VALUE]...\n", stderr);
    return 2;
}
