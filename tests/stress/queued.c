/* Runs that are queued and not waited for. */
#include "base/hash.h"
#include "session/device.h"
#include "stress.h"

#include <stdio.h>
#include <string.h>

/* Holds back the runs that wait for it. */
typedef struct {
    const tx_cl_api *api;
    cl_event event;
    atomic_bool is_open;
} gate;

static void shut(gate *g, const rig *r)
{
    const tx_cl_context *context = &r->device->context;
    *g = (gate){ context->api, context->api->CreateUserEvent(context->handle, NULL), false };
    REQUIRE(g->event);
}

static void *open_soon(void *context)
{
    gate *g = context;
    nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
    g->is_open = true;
    REQUIRE(g->api->SetUserEventStatus(g->event, CL_COMPLETE) == CL_SUCCESS);
    g->api->ReleaseEvent(g->event);
    return NULL;
}

/* Returns the last run's event. If queueing waited for the device, this would hang. */
static tx_event *queue_behind(const rig *r, const gate *g, long count)
{
    tx_event *done = NULL;
    for (; count > 0; count--)
        MUST(tx_session_enqueue(r->session, 1, &g->event, count == 1 ? &done : NULL, &err));
    return done;
}

static void start(rig *r, const example *e)
{
    MUST(rig_open(r, &err));
    MUST(rig_bind(r, e, &err));
    MUST(rig_enqueue(r, e, &err));
}

/* A session is destroyed while its runs wait behind a gate. Their event and their result outlive it. */
void pending_work(void)
{
    const example *e = subject.examples;
    float *got = __real_malloc(e->y.bytes);
    rig r = { 0 };
    gate g;
    pthread_t thread;
    REQUIRE(got);
    start(&r, e);
    MUST(tx_tensor_write(r.y, memset(got, 0, e->y.bytes), e->y.bytes, &err));
    shut(&g, &r);
    tx_event *done = queue_behind(&r, &g, number("count", 100));
    REQUIRE(pthread_create(&thread, NULL, open_soon, &g) == 0);
    tx_session_destroy(r.session);
    r.session = NULL;
    REQUIRE(g.is_open && pthread_join(thread, NULL) == 0);
    MUST(tx_event_wait(done, NULL, &err));
    MUST(tx_tensor_read(r.y, got, e->y.bytes, &err));
    REQUIRE(tx_hash_bytes(0, got, e->y.bytes) == last_answer());
    tx_event_destroy(done);
    __real_free(got);
    rig_close(&r);
}

typedef enum { BY_EVENT, BY_ENQUEUE, BY_RUN, BY_OUTPUT, AFTER_THE_END, WAYS } way;

static tx_status learn_of_overflow(rig *r, way how, const tx_event *done, tx_error *why)
{
    const array *y = &subject.examples[1].y;
    cl_event end = tx_event_handle(done);
    switch (how) {
    case BY_ENQUEUE:
        REQUIRE(r->device->context.api->WaitForEvents(1, &end) == CL_SUCCESS);
        return tx_session_enqueue(r->session, 0, NULL, NULL, why);
    case BY_RUN:
        return tx_session_run(r->session, why);
    case BY_OUTPUT:
        REQUIRE(tx_event_wait(done, NULL, NULL) == TX_UNSUPPORTED);
        return tx_session_get_output(r->session, NULL, y->data, y->bytes, why);
    case AFTER_THE_END:
        rig_end_session(r);
        tx_model_destroy(r->model);
        r->model = NULL;
        return tx_event_wait(done, NULL, why);
    default:
        return tx_event_wait(done, NULL, why);
    }
}

/* The second example overflows again once a node is widened. Each round fails one queued run: the first names
 * the setting `node`, and the others `later`. Then the runs are right. */
void queued_rounds(void)
{
    const example *e = subject.examples + 1;
    rig r = { 0 };
    tx_error why = { "" };
    long rounds = 0;
    start(&r, subject.examples);
    MUST(tx_tensor_write(r.x, e->x.data, e->x.bytes, &err));
    for (tx_status status; (status = rig_enqueue(&r, e, &why)) != TX_OK; rounds++)
        REQUIRE(status == TX_UNSUPPORTED && strstr(why.text, setting(rounds ? "later" : "node")) &&
                rounds < 8);
    MUST(rig_enqueue(&r, e, &err));
    printf("rounds=%ld plans=%zu\n", rounds, tx_session_get_stats(r.session)->plans_made);
    rig_close(&r);
}

/* The first example is harmless, and the second, of the same shape, overflows in the node that the setting
 * `node` names. The caller hears of that once, and the next run is right. */
void queued_overflow(void)
{
    const example *harmless = subject.examples, *large = harmless + 1;
    for (way how = 0; how < WAYS; how++) {
        doing("learning of an overflow in way %d", (int)how);
        rig r = { 0 };
        gate g;
        tx_event *earlier;
        tx_error why = { "" };
        start(&r, harmless);
        MUST(tx_session_enqueue(r.session, 0, NULL, &earlier, &err));
        MUST(tx_event_wait(earlier, NULL, &err));
        MUST(tx_tensor_write(r.x, large->x.data, large->x.bytes, &err));
        shut(&g, &r);
        tx_event *done = queue_behind(&r, &g, 3);
        (void)open_soon(&g);
        REQUIRE(learn_of_overflow(&r, how, done, &why) == TX_UNSUPPORTED &&
                strstr(why.text, setting("node")));
        if (r.session) {
            MUST(rig_enqueue(&r, large, &err));
            REQUIRE(tx_session_get_stats(r.session)->plans_made == 2);
        }
        MUST(tx_event_wait(earlier, NULL, &err));
        REQUIRE(tx_event_wait(done, NULL, NULL) == TX_UNSUPPORTED);
        tx_event_destroy(earlier);
        tx_event_destroy(done);
        rig_close(&r);
    }
}
