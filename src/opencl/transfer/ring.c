/* One thread cannot fill or empty pinned memory as fast as the bus does, so helpers share the chunks of each
 * piece. Only the calling thread talks to the driver, which makes several take turns. */
#include "opencl/transfer/ring.h"

#include "base/integer.h"
#include "base/os/os.h"
#include "base/tasks.h"

#include <stdatomic.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    PLACES = TX_RING_BYTES / TX_RING_PIECE_BYTES,
    CHUNK_BYTES = 128 << 10,
    PIECE_CHUNKS = TX_RING_PIECE_BYTES / CHUNK_BYTES,
    IN_FLIGHT = 3, /* pieces */
    MOST_THREADS = 8,
    MOST_IDLE_TURNS = 1 << 14 /* of a helper; the calling thread can do without it */
};

typedef struct {
    const tx_cl_queue *queue;
    tx_cl_copy copy;
    size_t chunks, threads;
    atomic_size_t taken, open;    /* chunks that a thread has taken, and that it may take */
    atomic_size_t copied[PLACES]; /* chunks so far in each place */
    cl_event events[PLACES];
    tx_task helpers[MOST_THREADS - 1];
} ring;

/* Writes past the processor's caches. The device is slow to fetch lines from them, and a plain store must
 * first read its line. */
static void stream(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t at = 0;
#ifdef __SSE2__
    at = (size_t)tx_min((int64_t)(-(uintptr_t)to % sizeof(__m128i)), (int64_t)size);
    memcpy(to, from, at);
    for (; at + sizeof(__m128i) <= size; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    _mm_sfence();
#endif
    memcpy(to + at, from + at, size - at);
}

static uint8_t *staged(const ring *r, size_t at)
{
    return r->queue->staging.data + at % TX_RING_BYTES;
}

static size_t stretch(const ring *r, size_t at, int64_t most)
{
    return (size_t)tx_min(most, (int64_t)(r->copy.size - at));
}

/* Copies one chunk. If none is open, it lets another thread run and returns false. */
static bool take_turn(ring *r)
{
    size_t chunk = r->taken;
    do {
        if (chunk >= r->open || chunk >= r->chunks) {
            tx_os_yield();
            return false;
        }
    } while (!atomic_compare_exchange_weak(&r->taken, &chunk, chunk + 1));
    size_t at = chunk * CHUNK_BYTES, size = stretch(r, at, CHUNK_BYTES);
    if (r->copy.to)
        memcpy(r->copy.to + at, staged(r, at), size);
    else
        stream(staged(r, at), r->copy.from + at, size);
    r->copied[chunk / PIECE_CHUNKS % PLACES]++;
    return true;
}

static void help(void *context)
{
    ring *r = context;
    for (int idle = 0; idle < MOST_IDLE_TURNS && r->taken < r->chunks;)
        idle = take_turn(r) ? 0 : idle + 1;
}

/* ---- The calling thread ---- */

static void start_helpers(ring *r)
{
    for (size_t i = 0; i + 1 < r->threads; i++)
        tx_task_start(&r->helpers[i], help, r);
}

static void await_host(ring *r, size_t piece)
{
    size_t chunks = (size_t)tx_min(PIECE_CHUNKS, (int64_t)(r->chunks - piece * PIECE_CHUNKS));
    while (r->copied[piece % PLACES] < piece / PLACES * PIECE_CHUNKS + chunks)
        (void)take_turn(r);
}

static cl_int send(ring *r, size_t piece)
{
    const tx_cl_api *api = r->queue->context->api;
    cl_command_queue queue = r->queue->handle;
    size_t at = piece * TX_RING_PIECE_BYTES, size = stretch(r, at, TX_RING_PIECE_BYTES);
    cl_event *event = &r->events[piece % PLACES];
    if (*event)
        api->ReleaseEvent(*event);
    *event = NULL;
    cl_int code = r->copy.to ? api->EnqueueReadBuffer(queue, r->copy.buffer, CL_FALSE, r->copy.offset + at,
                                                      size, staged(r, at), 0, NULL, event)
                             : api->EnqueueWriteBuffer(queue, r->copy.buffer, CL_FALSE, r->copy.offset + at,
                                                       size, staged(r, at), 0, NULL, event);
    return code == CL_SUCCESS ? api->Flush(queue) : code;
}

/* Waits until the device is done with a piece, and opens its place to the host. */
static cl_int land(ring *r, size_t piece)
{
    cl_int code = r->queue->context->api->WaitForEvents(1, &r->events[piece % PLACES]);
    if (code == CL_SUCCESS)
        r->open += PIECE_CHUNKS;
    return code;
}

static cl_int write_pieces(ring *r, size_t pieces)
{
    cl_int code = CL_SUCCESS;
    r->open = (size_t)PLACES * PIECE_CHUNKS;
    start_helpers(r);
    for (size_t piece = 0; piece < pieces && code == CL_SUCCESS; piece++) {
        await_host(r, piece);
        code = send(r, piece);
        if (code == CL_SUCCESS && piece >= IN_FLIGHT && r->open < r->chunks)
            code = land(r, piece - IN_FLIGHT);
    }
    return code;
}

static cl_int read_pieces(ring *r, size_t pieces)
{
    cl_int code = CL_SUCCESS;
    for (size_t piece = 0, sent = 0; piece < pieces && code == CL_SUCCESS; piece++) {
        for (; sent < pieces && sent <= piece + IN_FLIGHT && code == CL_SUCCESS; sent++) {
            if (sent >= PLACES)
                await_host(r, sent - PLACES);
            code = send(r, sent);
        }
        code = code == CL_SUCCESS ? land(r, piece) : code;
        if (code == CL_SUCCESS && piece == 0) /* not sooner, as the run may still have been going */
            start_helpers(r);
    }
    while (code == CL_SUCCESS && r->taken < r->chunks)
        (void)take_turn(r);
    return code;
}

cl_int tx_cl_copy_through_ring(const tx_cl_queue *queue, tx_cl_copy copy)
{
    int64_t pieces = tx_ceil_div((int64_t)copy.size, TX_RING_PIECE_BYTES);
    int64_t threads = tx_min(tx_min(pieces, MOST_THREADS), (int64_t)tx_os_processors());
    ring r = { .queue = queue,
               .copy = copy,
               .chunks = (size_t)tx_ceil_div((int64_t)copy.size, CHUNK_BYTES),
               .threads = (size_t)tx_max(threads, 1) };
    cl_int code = copy.to ? read_pieces(&r, (size_t)pieces) : write_pieces(&r, (size_t)pieces);
    r.taken = r.chunks;
    for (size_t i = 0; i + 1 < r.threads; i++)
        tx_task_withdraw(&r.helpers[i]);
    for (size_t i = 0; i < PLACES; i++)
        if (r.events[i])
            queue->context->api->ReleaseEvent(r.events[i]);
    return code;
}
