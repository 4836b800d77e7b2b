/* A large product with specialised warps. A group stays on its compute unit, and its producer fetches the
 * steps of one tile after another without a pause. The consumers share each tile, or else ALTERNATE: then
 * one's epilogue runs during the other's sums.
 *
 * If it IS_SPLIT, the producer also splits each row in place, as mma_split.cl does in registers. */
#define CONSUMERS (ALTERNATE && PRODUCER_ITEMS ? 2 : 1)
#define LANDED SIGNAL(0)
#define FULL SIGNAL(IS_SPLIT ? BUFFERS : 0)
#define EMPTY SIGNAL(2 * BUFFERS)
#define TURN SIGNAL(3 * BUFFERS)
#define UNITS(buffer) ((local float *)(scratch + UNITS_AT) + (buffer)*TILE_M)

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
    arrive_after_copies(LANDED + buffer);
}

#if IS_SPLIT
/* The halves get the order in which the weights were packed: chunk c has pair c of each eight floats. */
FUNCTION void NAME(split_row)(local uchar *scratch, int row, int buffer)
{
    const int slice = 0;
    local uchar *stage = STAGE(buffer);
    float4 x[8], sizes = 0x1p-112f;
    UNROLL
    for (int c = 0; c < 8; c++) {
        x[c] = *(local const float4 *)(stage + CHUNK_AT(row, c)) *
               ((local const float4 *)DEPTH_SCALES(buffer))[c];
        sizes = fmax(sizes, fabs(x[c]));
    }
    const uint power =
        min(as_uint(fmax(fmax(sizes.x, sizes.y), fmax(sizes.z, sizes.w))), 0x7f000000u) & 0x7f800000;
    UNITS(buffer)[row] = as_float(power) * 0x1p-28f;
    UNROLL
    for (int c = 0; c < 4; c++) {
        const float4 *own = x + c / 2;
        const float8 pairs = c % 2 ? (float8)(own[0].hi, own[2].hi, own[4].hi, own[6].hi)
                                   : (float8)(own[0].lo, own[2].lo, own[4].lo, own[6].lo);
        const uint8 halves = split_chunk(pairs * as_float((268u << 23) - power));
        *(local uint4 *)(stage + CHUNK_AT(row, c)) = halves.even;
        *(local uint4 *)(stage + CHUNK_AT(row, c + 4)) = halves.odd;
    }
}
#endif

#if PRODUCER_ITEMS
FUNCTION void NAME(produce)(PARAMETERS, local uchar *scratch, int first)
{
    const int slice = 0, id = LOCAL_ID;
    int2 filling = 0;
#if IS_SPLIT
    int2 splitting = 0;
    int lead = 0;
#define SPLIT_NEXT()                                                                                         \
    do {                                                                                                     \
        AWAIT_FULL(LANDED, splitting);                                                                       \
        NAME(split_row)(scratch, id, splitting.x);                                                           \
        fence_proxies();                                                                                     \
        arrive_if(FULL + splitting.x, true);                                                                 \
        ADVANCE(splitting, BUFFERS);                                                                         \
    } while (false)
#endif
#pragma unroll 1
    for (int number = first; number < TILES; number += STRIDE) {
        const int tile = NAME(tile_at)(ARGUMENTS, number);
#pragma unroll 1
        for (int i = 0; i < ITERATIONS; i++) {
#if IS_SPLIT
            if (lead == AHEAD)
                SPLIT_NEXT();
            else
                lead++;
#endif
            AWAIT_EMPTY(EMPTY, filling);
            NAME(fetch_step)(ARGUMENTS, scratch, id, tile, i, filling.x);
            ADVANCE(filling, BUFFERS);
        }
    }
#if IS_SPLIT
#pragma unroll 1
    for (; lead > 0; lead--)
        SPLIT_NEXT();
#undef SPLIT_NEXT
#endif
    await_all_copies();
}
#endif

FUNCTION void NAME(await_step)(PARAMETERS, local uchar *scratch, int tile, int i, int2 place)
{
#if PRODUCER_ITEMS
    const int slice = 0;
    AWAIT_FULL(FULL, place);
    if (!IS_SPLIT)
        fence_proxies();
#else
    if (LOCAL_ID < FETCHERS)
        NAME(fetch_step)(ARGUMENTS, scratch, LOCAL_ID, tile, i, place.x);
    barrier(CLK_LOCAL_MEM_FENCE);
#if IS_SPLIT
    if (LOCAL_ID < FETCHERS)
        NAME(split_row)(scratch, LOCAL_ID, place.x);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
#endif
}

#if IS_SPLIT
FUNCTION void NAME(sum_steps)(PARAMETERS, float sums[1][WARP_N / 2], local uchar *scratch, int consumer,
                              int id, int tile, int2 *place)
{
    const int slice = 0;
    float part[WARP_N / 2];
    UNROLL
    for (int k = 0; k < WARP_N / 2; k++) {
        sums[0][k] = 0;
        part[k] = as_float(tile >> 31);
    }
#pragma unroll 1
    for (int i = 0; i < ITERATIONS; i++) {
        NAME(await_step)(ARGUMENTS, scratch, tile, i, *place);
        local const uchar *a_rows = STAGE(place->x) + (id >> 7) * 64 * 128,
                          *b_rows = STAGE(place->x) + A_BYTES;
        const float2 units = (float2)(UNITS(place->x)[PIECE_ROW(id, 0)], UNITS(place->x)[PIECE_ROW(id, 1)]);
        UNROLL
        for (int k = 0; k < WARP_N / 2; k++)
            keep_in_order(part[k]);
        begin_warpgroup_products();
        UNROLL
        for (int product = 0; product < 6; product++)
            warpgroup_product(WARP_N, product > 0, part, a_rows, 0, A_PART(product), b_rows, 0,
                              B_PART(product));
        commit_warpgroup_products();
        await_warpgroup_products(0);
        UNROLL
        for (int k = 0; k < WARP_N / 2; k++)
            keep_in_order(part[k]);
        arrive_as_warp(EMPTY + place->x);
        ADVANCE(*place, BUFFERS);
        UNROLL
        for (int k = 0; k < WARP_N / 2; k++)
            sums[0][k] = fma(part[k], k & 2 ? units.y : units.x, sums[0][k]);
    }
}
#else
FUNCTION void NAME(sum_steps)(PARAMETERS, float sums[BLOCKS_M][WARP_N / 2], local uchar *scratch,
                              int consumer, int id, int tile, int2 *place)
{
    const int slice = 0;
#if IS_NORMALISED
    float moments[BLOCKS_M][8] = { { 0 } };
#endif
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++) {
        sums[i / (WARP_N / 2)][i % (WARP_N / 2)] = as_float(tile >> 31);
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
    }
    int last = 0;
#pragma unroll 1
    for (int i = 0; i < ITERATIONS; i++) {
        NAME(await_step)(ARGUMENTS, scratch, tile, i, *place);
        NAME(multiply)(sums, STAGE(place->x), id, 0);
#if IS_NORMALISED
        NAME(measure)(moments, STAGE(place->x), id, (local uint *)(scratch + EXCHANGE_AT));
#endif
        await_warpgroup_products(1);
        arrive_if(EMPTY + last, i > 0 && id % 32 == 0);
        last = place->x;
        ADVANCE(*place, BUFFERS);
    }
    if (CONSUMERS > 1)
        PASS_TURN(TURN, consumer);
    await_warpgroup_products(0);
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
    arrive_as_warp(EMPTY + last);
#if IS_NORMALISED
    meet_warp();
    NAME(post_moments)(moments, scratch, consumer, id);
    meet_warp();
#endif
}
#endif

FUNCTION void NAME(consume)(PARAMETERS, local uchar *scratch, int first, int consumer)
{
    const int slice = 0, id = MOD(LOCAL_ID - PRODUCER_ITEMS, ITEMS);
#pragma unroll 1
    for (int done = consumer; first + done * STRIDE < TILES; done += CONSUMERS) {
        const int tile = NAME(tile_at)(ARGUMENTS, first + done * STRIDE),
                  steps = MOD(done, 2 * BUFFERS) * MOD(ITERATIONS, 2 * BUFFERS);
        int2 place = (int2)(MOD(steps, BUFFERS), DIV(steps, BUFFERS) & 1);
        PIECE ahead[EPILOGUE_BATCH][EPILOGUE_READS], owned[OWNED];
        float sums[BLOCKS_M][WARP_N / 2];
        if (CONSUMERS > 1)
            AWAIT_TURN(TURN, consumer, done / CONSUMERS);
        NAME(sum_steps)(ARGUMENTS, sums, scratch, consumer, id, tile, &place);
        FOR_OWNED (i, piece) {
            owned[i] = NAME(piece)(sums, piece);
#if IS_SPLIT
            owned[i] *=
                ((global const float4 *)(PARAMETER(WEIGHTS_PARAMETER) +
                                         (COLUMN_SCALES_AT +
                                          BATCH(tile) *
                                              PACKED_ROWS)))[NAME(locate)(ARGUMENTS, id, tile, piece).y];
#elif IS_NORMALISED
            owned[i] *= NAME(scale_of)(ARGUMENTS, scratch, consumer * TILE_M + PIECE_ROW(id, piece));
#endif
        }
        NAME(finish_pieces)(ARGUMENTS, owned, ahead, slice, id, tile);
    }
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = 0, warpgroup = own_warpgroup();
    open_counted_signals(LANDED, BUFFERS, FETCHERS + 1);
    open_counted_signals(SIGNAL(BUFFERS), BUFFERS, FETCHERS);
    open_counted_signals(EMPTY, BUFFERS, ITEMS / 32);
    open_counted_signals(TURN, 2, ITEMS / 32);
    barrier(CLK_LOCAL_MEM_FENCE);
#if PRODUCER_ITEMS
    if (warpgroup == 0) {
        give_registers(PRODUCER_REGISTERS);
        NAME(produce)(ARGUMENTS, scratch, tile);
    } else
#endif
    {
        take_registers(252 - PRODUCER_REGISTERS / 2);
        NAME(consume)(ARGUMENTS, scratch, tile, CONSUMERS > 1 ? warpgroup - 1 : 0);
    }
}
