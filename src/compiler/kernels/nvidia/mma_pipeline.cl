/* A large product with specialised warps. A group stays on its compute unit, and its producer fetches the
 * steps of one tile after another without a pause. The consumers share each tile, or else ALTERNATE: then
 * one's epilogue runs during the other's sums. They tell each other by signals which buffers are FULL and
 * which are EMPTY, and whose TURN it is. */
#define CONSUMERS (ALTERNATE && PRODUCER_ITEMS ? 2 : 1)
#define FULL SIGNAL(0)
#define EMPTY SIGNAL(BUFFERS)
#define TURN SIGNAL(2 * BUFFERS)

/* A place in the ring is a buffer's number, and whether the lap is odd. */
#define ADVANCE(place)                                                                                       \
    ((place) = (place).x + 1 == BUFFERS ? (int2)(0, (place).y ^ 1) : (place) + (int2)(1, 0))

/* Tiles that run at the same time lie in a band of eight rows of tiles, so that the cache holds what they
 * share. */
FUNCTION int NAME(tile_at)(PARAMETERS, int number)
{
    const int batch = BATCH(number), within = number - batch * TILES_M * TILES_N;
    const int top = DIV(within, 8 * TILES_N) * 8, height = TILES_M % 8 ? min(8, TILES_M - top) : 8,
              rest = within - top * TILES_N;
    return (batch * TILES_M + top + MOD(rest, height)) * TILES_N + DIV(rest, height);
}

FUNCTION void NAME(fetch_step)(PARAMETERS, local uchar *scratch, int id, int tile, int i, int buffer)
{
    const int slice = 0;
    FETCH_COLUMNS(buffer, i);
    FETCH_ROWS(buffer, i);
    arrive_after_copies(FULL + buffer);
}

#if PRODUCER_ITEMS
FUNCTION void NAME(produce)(PARAMETERS, local uchar *scratch, int first)
{
    const int slice = 0, id = LOCAL_ID;
    int2 filling = 0;
#pragma unroll 1
    for (int number = first; number < TILES; number += STRIDE) {
        const int tile = NAME(tile_at)(ARGUMENTS, number);
#pragma unroll 1
        for (int i = 0; i < ITERATIONS; i++) {
            await_signal(EMPTY + filling.x, filling.y ^ 1); /* the lap before the first has ended */
            NAME(fetch_step)(ARGUMENTS, scratch, id, tile, i, filling.x);
            ADVANCE(filling);
        }
    }
    await_all_copies();
}
#endif

FUNCTION void NAME(await_step)(PARAMETERS, local uchar *scratch, int tile, int i, int2 place)
{
#if PRODUCER_ITEMS
    const int slice = 0;
    await_signal(FULL + place.x, place.y);
    fence_proxies();
#else
    if (LOCAL_ID < FETCHERS)
        NAME(fetch_step)(ARGUMENTS, scratch, LOCAL_ID, tile, i, place.x);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

FUNCTION void NAME(sum_steps)(PARAMETERS, SUM sums[BLOCKS_M][WARP_N / 2], local uchar *scratch, int consumer,
                              int id, int tile, int2 *place)
{
    const int slice = 0;
#if IS_NORMALISED
    float moments[BLOCKS_M][8] = { { 0 } };
#endif
    CLEAR_SUMS()
    int last = 0;
#pragma unroll 1
    for (int i = 0; i < ITERATIONS; i++) {
        NAME(await_step)(ARGUMENTS, scratch, tile, i, *place);
        NAME(multiply)(sums, STAGE(place->x), id);
#if IS_NORMALISED
        NAME(measure)(moments, STAGE(place->x), id, (local uint *)(scratch + EXCHANGE_AT));
#endif
        await_warpgroup_products(1);
        arrive_if(EMPTY + last, i > 0 && id % 32 == 0);
        last = place->x;
        ADVANCE(*place);
    }
    if (CONSUMERS > 1)
        arrive_as_warp(TURN + 1 - consumer);
    await_warpgroup_products(0);
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)
        KEEP_IN_ORDER(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
    arrive_as_warp(EMPTY + last);
#if IS_NORMALISED
    meet_warp();
    NAME(post_moments)(moments, scratch, consumer, id);
    meet_warp();
#endif
}

FUNCTION void NAME(consume)(PARAMETERS, local uchar *scratch, int first, int consumer)
{
    const int slice = 0, id = MOD(LOCAL_ID - PRODUCER_ITEMS, ITEMS);
#pragma unroll 1
    for (int done = consumer; first + done * STRIDE < TILES; done += CONSUMERS) {
        const int tile = NAME(tile_at)(ARGUMENTS, first + done * STRIDE),
                  steps = MOD(done, 2 * BUFFERS) * MOD(ITERATIONS, 2 * BUFFERS);
        int2 place = (int2)(MOD(steps, BUFFERS), DIV(steps, BUFFERS) & 1);
        FLOATS ahead[EPILOGUE_BATCH][EPILOGUE_READS];
        PIECE owned[OWNED];
        SUM sums[BLOCKS_M][WARP_N / 2];
        if (CONSUMERS > 1)
            await_signal(TURN + consumer, (done / CONSUMERS & 1) ^ (consumer == 0));
        NAME(sum_steps)(ARGUMENTS, sums, scratch, consumer, id, tile, &place);
        FOR_OWNED (i, piece) {
            owned[i] = NAME(piece)(sums, piece);
#if IS_NORMALISED
            owned[i] *= NAME(scale_of)(ARGUMENTS, scratch, consumer * TILE_M + PIECE_ROW(id, piece));
#endif
        }
        NAME(finish_pieces)(ARGUMENTS, owned, ahead, slice, id, tile);
    }
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = 0, warpgroup = own_warpgroup();
    open_counted_signals(FULL, BUFFERS, FETCHERS + 1);
    open_counted_signals(EMPTY, BUFFERS, ITEMS / 32);
    open_counted_signals(TURN, 2, ITEMS / 32);
    barrier(CLK_LOCAL_MEM_FENCE);
#if PRODUCER_ITEMS
    if (warpgroup == 0) {
        give_registers(40);
        NAME(produce)(ARGUMENTS, scratch, tile);
    } else
#endif
    {
        take_registers(232);
        NAME(consume)(ARGUMENTS, scratch, tile, CONSUMERS > 1 ? warpgroup - 1 : 0);
    }
}
