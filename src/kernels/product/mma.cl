/* A product on tensor cores, by mma.sync or, with WARPGROUPS, by wgmma.
 *
 * A step is 64 along k: a row of 128 bytes, whose chunks are swizzled against bank conflicts. Steps are
 * copied AHEAD of their use into a ring of BUFFERS. The group's SLICES take turns at the steps, and PARTS
 * groups share a tile. Both are added in a fixed order, so that a result does not depend on timing. */
#define ITEMS (32 * WARPS_M * WARPS_N)
#define ROWS_AT_ONCE (ITEMS / 8)
#define STAGE_BYTES ((TILE_M + TILE_N) * 128)
#define CHUNK_AT(row, chunk) ((row)*128 + ((chunk) ^ ((row)&7)) * 16)
#define BLOCKS_M (TILE_M / WARPS_M / 16) /* a warp's blocks of 16 rows lie WARPS_M blocks apart */
#define PIECES (BLOCKS_M * WARP_N / 16)  /* a piece is eight columns of one row */

#define WARP_ROW(id) MOD((id) >> 5, WARPS_M)
#define WARP_COLUMN(id) DIV((id) >> 5, WARPS_M)

/* Rows past the end are zeros and cost no read. Many groups reading one stand-in row would queue for it. */
FUNCTION void NAME(fetch_rows)(PARAMETERS, local uchar *stage, int id, int batch, int first_m, int step)
{
    UNROLL
    for (int i = 0; i < TILE_M / ROWS_AT_ONCE; i++) {
        /* Where neighbouring rows are neighbours in memory, so are the work-items that gather them. */
        const int place = i * ITEMS + id;
        const int row = ACROSS_ROWS ? MOD(place, TILE_M) : place >> 3,
                  chunk = ACROSS_ROWS ? DIV(place, TILE_M) : id & 7;
        if (!ACROSS_ROWS || STEP_DEPTH == 64 || chunk < STEP_DEPTH / 8)
            NAME(fetch_a)(ARGUMENTS, stage + CHUNK_AT(row, chunk), batch, first_m + row, step, chunk);
    }
}

FUNCTION void NAME(fetch_columns)(PARAMETERS, local uchar *stage, int id, int batch, int first_n, int step)
{
    UNROLL
    for (int i = 0; i < TILE_N / ROWS_AT_ONCE; i++) {
        /* The instructions give a work-item two columns out of every eight. Shuffling each 32 rows of b makes
         * those into eight neighbours, which the tail takes as one vector straight from registers. */
        const int row = i * ROWS_AT_ONCE + (id >> 3);
        const int n = first_n + (row & ~31) + (row & 6) * 4 + (row >> 2 & 6) + (row & 1);
        NAME(fetch_b)
        (ARGUMENTS, stage + TILE_M * 128 + CHUNK_AT(row, id & 7), batch, n, step, id & 7);
    }
}

FUNCTION void NAME(multiply)(float sums[BLOCKS_M][WARP_N / 2], local const uchar *stage, int id,
                             local uint *exchange)
{
    local const uchar *b_rows = stage + (TILE_M + WARP_COLUMN(id) * WARP_N) * 128;
#if WARPGROUPS
    begin_warpgroup_products();
    UNROLL
    for (int k = 0; k < STEP_DEPTH / 16; k++) {
        UNROLL
        for (int i = 0; i < BLOCKS_M; i++)
            warpgroup_product(WARP_N, sums[i], stage + (i * WARPS_M * 16 + (WARP_ROW(id) >> 2) * 64) * 128,
                              b_rows, k);
    }
    commit_warpgroup_products();
#else
    local const uchar *a_rows = stage + WARP_ROW(id) * 16 * 128;
    UNROLL
    for (int k = 0; k < STEP_DEPTH / 16; k++) {
        uint4 a[BLOCKS_M], b[WARP_N / 16];
        UNROLL
        for (int i = 0; i < BLOCKS_M; i++)
            a[i] = load_matrices(a_rows + i * WARPS_M * 16 * 128 + CHUNK_AT(id & 15, 2 * k + (id >> 4 & 1)),
                                 exchange);
        UNROLL
        for (int j = 0; j < WARP_N / 16; j++)
            b[j] = load_matrices(
                b_rows + j * 16 * 128 + CHUNK_AT((id & 7) + (id >> 1 & 8), 2 * k + (id >> 3 & 1)), exchange);
        UNROLL
        for (int i = 0; i < BLOCKS_M; i++) {
            UNROLL
            for (int j = 0; j < WARP_N / 8; j++)
                multiply_add(&sums[i][4 * j], a[i], j & 1 ? b[j / 2].hi : b[j / 2].lo, exchange);
        }
    }
#endif
}

FUNCTION float8 NAME(piece)(float sums[BLOCKS_M][WARP_N / 2], int piece)
{
    const float *s = &sums[piece / (WARP_N / 16)][piece % (WARP_N / 16) / 2 * 16 + piece % 2 * 2];
    return (float8)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]);
}

/* A piece's row and chunk, within range, and whether it has any. */
FUNCTION int3 NAME(locate)(PARAMETERS, int id, int first_m, int first_n, int piece)
{
    const int m =
        first_m + (DIV(piece, WARP_N / 16) * WARPS_M + WARP_ROW(id)) * 16 + (piece & 1) * 8 + (id >> 2 & 7);
    const int chunk =
        DIV(first_n + WARP_COLUMN(id) * WARP_N, 8) + MOD(piece >> 1, WARP_N / 32) * 4 + (id & 3);
    return (int3)(EVEN_M ? m : min(m, ROWS - 1), EVEN_N ? chunk : min(chunk, COLUMN_CHUNKS - 1),
                  (EVEN_M ? true : m < ROWS) & (EVEN_N ? true : chunk < COLUMN_CHUNKS));
}

/* Once the slices are added, each owns every SLICES-th piece. The tail takes them in batches, reads first. */
#define OWNED ((PIECES + SLICES - 1) / SLICES)
#define TAIL_BATCH (OWNED < 4 ? OWNED : 4)
#define FOR_SOME(i, piece, from, count)                                                                      \
    UNROLL for (int i = from, piece = (from)*SLICES + slice; i < (from) + (count) && i < OWNED;              \
                i++, piece += SLICES) if (PIECES % SLICES == 0 || piece < PIECES)
#define FOR_OWNED(i, piece) FOR_SOME(i, piece, 0, OWNED)
#define READ_TAILS(from)                                                                                     \
    FOR_SOME(i, piece, from, TAIL_BATCH)                                                                     \
    {                                                                                                        \
        const int3 at = NAME(locate)(ARGUMENTS, id, first_m, first_n, piece);                                \
        NAME(read_tail)(ARGUMENTS, ahead[i % TAIL_BATCH], batch, at.x, at.y);                                \
    }

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = SLICES > 1 ? DIV(LOCAL_ID, ITEMS) : 0, id = MOD(LOCAL_ID, ITEMS);
    const int part = MOD(tile, PARTS), place = DIV(tile, PARTS), batch = DIV(place, TILES_N * TILES_M);
    const int first_n = MOD(place, TILES_N) * TILE_N, first_m = MOD(DIV(place, TILES_N), TILES_M) * TILE_M;
    const int first_step = part * ITERATIONS * SLICES + slice;
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);
    local uchar *ring = (WARPGROUPS ? align_tiles(scratch) : scratch) + slice * BUFFERS * STAGE_BYTES;

    /* In a chain, weights are fetched while the inputs are still being computed. */
#pragma unroll 1
    for (int i = 0; WEIGHTS_FIRST && i < min(AHEAD, ITERATIONS); i++)
        NAME(fetch_columns)(ARGUMENTS, ring + i * STAGE_BYTES, id, batch, first_n, first_step + i * SLICES);
    AWAIT_INPUTS();
#pragma unroll 1
    for (int i = 0; i < AHEAD; i++) {
        if (i < ITERATIONS) {
            NAME(fetch_rows)(ARGUMENTS, ring + i * STAGE_BYTES, id, batch, first_m, first_step + i * SLICES);
            if (!WEIGHTS_FIRST)
                NAME(fetch_columns)
            (ARGUMENTS, ring + i * STAGE_BYTES, id, batch, first_n, first_step + i * SLICES);
        }
        commit_copies();
    }
    /* In a chain, a register that some path leaves unset would stay live through every other stage. */
    float8 ahead[TAIL_BATCH][TAIL_READS] = { { (float8)0 } };
    const bool tail_is_early = EARLY_TAIL && OWNED == TAIL_BATCH;
    if (tail_is_early)
        READ_TAILS(0)
    float sums[BLOCKS_M][WARP_N / 2];
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++) {
        sums[i / (WARP_N / 2)][i % (WARP_N / 2)] = 0;
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
    }

#pragma unroll 1
    for (int i = 0, reading = 0, filling = AHEAD % BUFFERS; i < ITERATIONS; i++) {
        await_copies(AHEAD - 1);
#if WARPGROUPS
        publish_to_warpgroups();
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
#if WARPGROUPS
        NAME(multiply)(sums, ring + reading * STAGE_BYTES, id, exchange);
#endif
        if (ITERATIONS > AHEAD && i + AHEAD < ITERATIONS) {
            const int step = first_step + (i + AHEAD) * SLICES;
            NAME(fetch_rows)(ARGUMENTS, ring + filling * STAGE_BYTES, id, batch, first_m, step);
            NAME(fetch_columns)(ARGUMENTS, ring + filling * STAGE_BYTES, id, batch, first_n, step);
        }
        commit_copies();
#if WARPGROUPS
        await_warpgroup_products(OVERLAP);
#else
        NAME(multiply)(sums, ring + reading * STAGE_BYTES, id, exchange);
#endif
        reading = reading + 1 == BUFFERS ? 0 : reading + 1;
        filling = filling + 1 == BUFFERS ? 0 : filling + 1;
    }
#if WARPGROUPS
    await_warpgroup_products(0);
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
#endif

    float8 owned[OWNED] = { (float8)0 };
#if SLICES > 1
    local float4 *pieces = (local float4 *)scratch + id;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int piece = 0; piece < PIECES; piece++) {
        pieces[(slice * PIECES + piece) * 2 * ITEMS] = NAME(piece)(sums, piece).lo;
        pieces[(slice * PIECES + piece) * 2 * ITEMS + ITEMS] = NAME(piece)(sums, piece).hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWNED(i, piece)
    {
        owned[i] = 0;
        UNROLL
        for (int s = 0; s < SLICES; s++)
            owned[i] += (float8)(pieces[(s * PIECES + piece) * 2 * ITEMS],
                                 pieces[((s * PIECES + piece) * 2 + 1) * ITEMS]);
    }
#else
    FOR_OWNED(i, piece)
    owned[i] = NAME(piece)(sums, piece);
#endif

#if PARTS > 1
    /* Every part posts its sums. The last to arrive adds them all, and nobody waits. */
    global float4 *posted = (global float4 *)workspace + (size_t)place * PARTS * PIECES * 2 * ITEMS + id;
    FOR_OWNED(i, piece)
    {
        posted[(part * PIECES + piece) * 2 * ITEMS] = owned[i].lo;
        posted[(part * PIECES + piece) * 2 * ITEMS + ITEMS] = owned[i].hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (LOCAL_ID == 0) {
        fence_device();
        const uint earlier = atomic_inc(counters + place);
        fence_device();
        if (earlier == PARTS - 1)
            counters[place] = 0;
        *(local uint *)scratch = earlier;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*(local uint *)scratch != PARTS - 1)
        return;
    FOR_OWNED(i, piece)
    {
        owned[i] = 0;
        UNROLL
        for (int p = 0; p < PARTS; p++)
            owned[i] += (float8)(load_shared_result(posted + (p * PIECES + piece) * 2 * ITEMS),
                                 load_shared_result(posted + ((p * PIECES + piece) * 2 + 1) * ITEMS));
    }
#endif
    UNROLL
    for (int from = 0; from < OWNED; from += TAIL_BATCH) {
        if (!tail_is_early)
            READ_TAILS(from)
        FOR_SOME(i, piece, from, TAIL_BATCH)
        {
            const int3 at = NAME(locate)(ARGUMENTS, id, first_m, first_n, piece);
            NAME(finish)(ARGUMENTS, batch, at.x, at.y, owned[i], at.z, ahead[i % TAIL_BATCH]);
        }
    }
}

#undef ITEMS
#undef ROWS_AT_ONCE
#undef STAGE_BYTES
#undef CHUNK_AT
#undef BLOCKS_M
#undef PIECES
#undef WARP_ROW
#undef WARP_COLUMN
#undef TAIL_BATCH
#undef FOR_SOME
#undef READ_TAILS
#undef OWNED
#undef FOR_OWNED
