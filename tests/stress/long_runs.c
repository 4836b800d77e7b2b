/* Many runs, shapes, sessions and threads. Each takes the setting `count`. */
#include "session/session.h"
#include "stress.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 8, DRIVER_SLACK_BYTES = 8 << 20 };

/* malloc rounds the same request differently from one time to the next. */
enum { ROUNDING_BYTES = 1024 };

typedef struct {
    long objects, host_bytes, device_bytes, resident_bytes;
} usage;

static usage measure(const rig *r)
{
    char line[128], *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fgets(line, sizeof line, file) && fclose(file) == 0 && strtol(line, &rest, 10) > 0);
    return (usage){ layer.objects, heap_bytes, (long)tx_session_get_stats(r->session)->device_bytes,
                    strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE) };
}

/* Resident memory includes the driver's. Each plan may record a command buffer, or give it up. */
static void require_flat(const rig *r, usage before)
{
    usage now = measure(r);
    printf("objects=%ld host_bytes=%ld device_bytes=%ld resident_growth=%ld\n", now.objects, now.host_bytes,
           now.device_bytes, now.resident_bytes - before.resident_bytes);
    REQUIRE(now.objects <= before.objects + TX_MAX_PLANS);
    REQUIRE(now.host_bytes <= before.host_bytes + ROUNDING_BYTES && now.device_bytes == before.device_bytes);
    REQUIRE(now.resident_bytes <= before.resident_bytes + DRIVER_SLACK_BYTES);
}

typedef tx_status run_fn(rig *r, const example *e, tx_error *err);

static void repeat(rig *r, run_fn *run, long count)
{
    for (int i = 0; i < 20; i++)
        MUST(run(r, subject.examples, &err));
    uint64_t bits = last_answer();
    usage before = measure(r);
    for (long i = 0; i < count; i++) {
        doing("run %ld", i);
        MUST(run(r, subject.examples, &err));
        REQUIRE(last_answer() == bits);
    }
    require_flat(r, before);
}

/* As many runs as `count` that wait, and as many again that are queued. */
void many_runs(void)
{
    rig r = { 0 };
    MUST(rig_open(&r, &err));
    repeat(&r, rig_run, number("count", 30000));
    MUST(rig_bind(&r, subject.examples, &err));
    repeat(&r, rig_enqueue, number("count", 30000));
    rig_close(&r);
}

/* The examples come in a random order, after two rounds in which plans are made and memory grows. */
void many_shapes(void)
{
    rig r = { 0 };
    size_t examples = subject.example_count, at = 0;
    uint64_t bits[MAX_EXAMPLES] = { 0 }, random = 1;
    REQUIRE(examples > 1);
    MUST(rig_open(&r, &err));
    for (size_t i = 0; i < 2 * examples; i++) {
        doing("example %zu", i % examples);
        MUST(rig_run(&r, &subject.examples[i % examples], &err));
        bits[i % examples] = last_answer();
    }
    usage before = measure(&r);
    size_t plans = tx_session_get_stats(r.session)->plans_made;
    for (long i = 0, count = number("count", 2000); i < count; i++) {
        doing("change %ld", i);
        random = random * 6364136223846793005U + 1442695040888963407U;
        at = (at + 1 + (random >> 33) % (examples - 1)) % examples;
        MUST(rig_run(&r, &subject.examples[at], &err));
        REQUIRE(last_answer() == bits[at]);
    }
    REQUIRE(tx_session_get_stats(r.session)->plans_made == plans);
    printf("plans=%zu\n", plans);
    require_flat(&r, before);
    rig_close(&r);
}

/* There are more kinds of shape than a session keeps plans for, so each change drops one. */
void many_plans(void)
{
    rig r = { 0 };
    usage before = { 0 };
    size_t examples = subject.example_count, warm = 3 * examples;
    MUST(rig_open(&r, &err));
    for (size_t i = 0; i < warm + (size_t)number("count", 2000) / examples * examples; i++) {
        doing("change %zu", i);
        before = i == warm ? measure(&r) : before;
        MUST(rig_run(&r, &subject.examples[i % examples], &err));
    }
    printf("plans=%zu\n", tx_session_get_stats(r.session)->plans_made);
    require_flat(&r, before);
    rig_close(&r);
}

/* Opens a session on the host's device and model, and runs it once. Gives the bytes that this uploaded. */
static long join(rig *r, const rig *host)
{
    long before = layer.uploaded_bytes;
    *r = (rig){ .model = host->model, .device = host->device };
    MUST(rig_open(r, &err));
    MUST(rig_run(r, subject.examples, &err));
    return layer.uploaded_bytes - before;
}

/* All live at once. The one that uploaded the weights ends first. */
void many_sessions(void)
{
    size_t count = (size_t)number("count", 100);
    rig host = { 0 }, *rigs = calloc(count, sizeof *rigs);
    REQUIRE(rigs && count > 1);
    MUST(rig_open(&host, &err));
    long idle_objects = layer.objects, first = join(rigs, &host), others = 0;
    uint64_t bits = last_answer();
    for (size_t i = 1; i < count; i++)
        others += join(&rigs[i], &host);
    for (size_t i = 0; i < count; i++) {
        doing("session %zu", i);
        MUST(rig_run(&rigs[i], subject.examples, &err));
        REQUIRE(last_answer() == bits);
        rig_end_session(&rigs[i]);
    }
    REQUIRE(layer.objects == idle_objects);
    printf("first_upload=%ld later_upload=%ld\n", first, others / (long)(count - 1));
    free(rigs);
    rig_close(&host);
}

typedef struct {
    const rig *host;
    pthread_barrier_t *barrier;
    pthread_t thread;
    uint64_t bits;
    long rounds;
} worker;

/* Sessions end and start while others run, so that the weights change hands. */
static void *work(void *context)
{
    worker *w = context;
    rig r;
    pthread_barrier_wait(w->barrier);
    (void)join(&r, w->host);
    w->bits = last_answer();
    pthread_barrier_wait(w->barrier);
    pthread_barrier_wait(w->barrier);
    for (long round = 0; round < w->rounds; round++) {
        const example *e = &subject.examples[(size_t)round % subject.example_count];
        MUST(rig_run(&r, e, &err));
        MUST(rig_bind(&r, e, &err));
        MUST(rig_enqueue(&r, e, &err));
        if (round % 5 == 4) {
            rig_end_session(&r);
            (void)join(&r, w->host);
            REQUIRE(last_answer() == w->bits);
        }
    }
    rig_end_session(&r);
    return NULL;
}

void many_threads(void)
{
    rig host = { 0 };
    worker workers[THREADS];
    pthread_barrier_t barrier;
    MUST(rig_open(&host, &err));
    REQUIRE(pthread_barrier_init(&barrier, NULL, THREADS + 1) == 0);
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){ &host, &barrier, .rounds = number("count", 200) };
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    printf("first_uploads=%ld\n", layer.uploaded_bytes);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_join(workers[i].thread, NULL) == 0 && workers[i].bits == workers[0].bits);
    pthread_barrier_destroy(&barrier);
    rig_close(&host);
}
