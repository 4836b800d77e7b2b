/* A product on tensor cores, by mma.sync or, with WARPGROUPS, by wgmma.
 *
 * A step is 64 along k: a row of 128 bytes, whose chunks are swizzled against bank conflicts. Steps are
 * copied AHEAD of their use into a ring of BUFFERS. The group's SLICES take turns at the steps, and SPLITS
 * groups share a tile. Both are added in a fixed order, so that a result does not depend on timing.
 *
 * If it IS_NORMALISED, the warps also add up each row and its squares, for the factor that its sums get.
 *
 * BULK weights are packed as they lie in the ring. A sliding product has TAPS tiles of them for each of rows.
 */
#define ITEMS (32 * WARPS_M * WARPS_N)
#define ROWS_AT_ONCE (ITEMS / 8)
#define A_ROWS (TILE_M + (TAPS - 1) * SPACING)
#define A_BYTES ((A_ROWS + 7) / 8 * 1024)
#define STAGE_BYTES (A_BYTES + TAPS * TILE_N * 128)
#define CHUNK_AT(row, chunk) ((row)*128 + ((chunk) ^ ((row)&7)) * 16)
#define BLOCKS_M (TILE_M / WARPS_M / 16) /* a warp's blocks of 16 rows lie WARPS_M blocks apart */
#define PIECES (BLOCKS_M * WARP_N / 16)  /* a piece is eight columns of one row */

#define WARP_ROW(id) MOD((id) >> 5, WARPS_M)
#define WARP_COLUMN(id) DIV((id) >> 5, WARPS_M)
#define PIECE_ROW(id, piece)                                                                                 \
    ((DIV(piece, WARP_N / 16) * WARPS_M + WARP_ROW(id)) * 16 + ((piece)&1) * 8 + ((id) >> 2 & 7))
#define FIRST_N(tile) (MOD(DIV(tile, SPLITS), TILES_N) * TILE_N)
#define FIRST_M(tile) ((DIV(tile, SPLITS * TILES_N) - BATCH(tile) * TILES_M) * TILE_M)
#define BATCH(tile) (BATCHED ? DIV(tile, SPLITS * TILES_N * TILES_M) : 0)

/* These use `scratch`, `slice`, `id` and `tile`. */
#define STAGE(buffer) (align_tiles(scratch) + (slice * BUFFERS + (buffer)) * STAGE_BYTES)
#define SIGNAL(buffer) ((local ulong *)(scratch + SIGNALS_AT) + slice * BUFFERS + (buffer))
#define MOMENTS ((local float2 *)(scratch + MOMENTS_AT))
#define STEP(i) ((MOD(tile, SPLITS) * ITERATIONS + (i)) * SLICES + slice)
#define FETCH_ROWS(buffer, i)                                                                                \
    NAME(fetch_rows)(ARGUMENTS, STAGE(buffer), id, BATCH(tile), FIRST_M(tile), STEP(i))
#define FETCH_COLUMNS(buffer, i)                                                                             \
    NAME(fetch_columns)(ARGUMENTS, STAGE(buffer), SIGNAL(buffer), id, BATCH(tile), FIRST_N(tile), STEP(i))

/* Rows past the end are zeros and cost no read. Many groups reading one stand-in row would queue for it. */
FUNCTION void NAME(fetch_rows)(PARAMETERS, local uchar *stage, int id, int batch, int first_m, int step)
{
    const int count = A_ROWS * (ACROSS_ROWS ? STEP_DEPTH / 8 : 8);
    UNROLL
    for (int place = 0; place < count; place += ITEMS) {
        /* Where neighbouring rows are neighbours in memory, so are the work-items that gather them. */
        const int row = ACROSS_ROWS ? MOD(place + id, A_ROWS) : place / 8 + (id >> 3);
        const int chunk = ACROSS_ROWS ? DIV(place + id, A_ROWS) : id & 7;
        if (place + ITEMS <= count || place + id < count) {
            local uchar *to = stage + CHUNK_AT(row, chunk);
            NAME(fetch_a)(ARGUMENTS, to, batch, first_m + row, step, chunk);
        }
    }
}

/* The instructions give a work-item two columns out of every eight. Shuffling each 32 rows of b makes those
 * into eight neighbours, which the epilogue takes as one vector straight from registers. */
FUNCTION void NAME(fetch_columns)(PARAMETERS, local uchar *stage, local ulong *signal, int id, int batch,
                                  int first_n, int step)
{
#if BULK
    /* Steps past the end meet rows of zeros, and columns past the end are dropped. */
    const int rows = (COLUMN_CHUNKS + 3) / 4 * 32,
              bytes = (EVEN_N ? TILE_N : min(TILE_N, rows - first_n)) * 128;
    global const half *from =
        PARAMETER(WEIGHTS_PARAMETER) +
        (((size_t)batch * WEIGHT_STEPS + min(step, WEIGHT_STEPS - 1)) * TAPS * rows + first_n) * 64;
    expect_bytes(signal, TAPS * bytes, id);
    UNROLL
    for (int tap = 0; tap < TAPS; tap++)
        copy_bulk(stage + A_BYTES + tap * TILE_N * 128, from + tap * rows * 64, bytes, signal, id, ITEMS);
#else
    UNROLL
    for (int i = 0; i < TILE_N / ROWS_AT_ONCE; i++) {
        const int row = i * ROWS_AT_ONCE + (id >> 3);
        const int n = first_n + (row & ~31) + (row & 6) * 4 + (row >> 2 & 6) + (row & 1);
        NAME(fetch_b)(ARGUMENTS, stage + A_BYTES + CHUNK_AT(row, id & 7), batch, n, step, id & 7);
    }
#endif
}

FUNCTION void NAME(multiply)(float sums[BLOCKS_M][WARP_N / 2], local const uchar *stage, int id,
                             local uint *exchange)
{
    local const uchar *b_rows = stage + A_BYTES + WARP_COLUMN(id) * WARP_N * 128;
#if WARPGROUPS
    local const uchar *a_rows = stage + (WARP_ROW(id) >> 2) * 64 * 128;
    begin_warpgroup_products();
    UNROLL
    for (int turn = 0; turn < TAPS * STEP_DEPTH / 16; turn++) {
        const int tap = turn / (STEP_DEPTH / 16), k = turn % (STEP_DEPTH / 16);
        UNROLL
        for (int i = 0; i < BLOCKS_M; i++)
            warpgroup_product(WARP_N, sums[i], a_rows, i * WARPS_M * 16 + tap * SPACING, b_rows, tap * TILE_N,
                              k);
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

#if IS_NORMALISED
/* Eight rows times themselves have their squares on the diagonal, and rows of ones below them give their
 * sums. The warps that share rows take turns along k. */
FUNCTION void NAME(measure)(float moments[BLOCKS_M][8], local const uchar *stage, int id,
                            local uint *exchange)
{
    const uint ones = 0x3c003c00;
    UNROLL
    for (int turn = 0; turn < BLOCKS_M * 4 / WARPS_N; turn++) {
        const int i = turn % BLOCKS_M, k = turn / BLOCKS_M * WARPS_N + WARP_COLUMN(id);
        const uint4 a = load_matrices(stage + (i * WARPS_M + WARP_ROW(id)) * 16 * 128 +
                                          CHUNK_AT(id & 15, 2 * k + (id >> 4 & 1)),
                                      exchange);
        multiply_add(moments[i], (uint4)(a.x, ones, a.z, ones), a.xz, exchange);
        multiply_add(moments[i] + 4, (uint4)(a.y, ones, a.w, ones), a.yw, exchange);
    }
}

FUNCTION void NAME(post_moments)(float moments[BLOCKS_M][8], local uchar *scratch, int slice, int id)
{
    const int row = id >> 2 & 7;
    local float2 *posted = MOMENTS + (slice * WARPS_N + WARP_COLUMN(id)) * TILE_M + WARP_ROW(id) * 16 + row;
    UNROLL
    for (int i = 0; i < 2 * BLOCKS_M; i++) {
        const float *own = moments[i / 2] + i % 2 * 4;
        if ((id & 3) == row >> 1)
            posted[i / 2 * WARPS_M * 16 + i % 2 * 8] =
                row & 1 ? (float2)(own[3], own[1]) : (float2)(own[2], own[0]);
    }
}

FUNCTION float NAME(scale_of)(PARAMETERS, local uchar *scratch, int row)
{
    float2 total = 0;
    UNROLL
    for (int i = 0; i < SLICES * WARPS_N; i++)
        total += MOMENTS[i * TILE_M + row];
    return NAME(row_scale)(ARGUMENTS, total.x, total.y);
}
#endif

FUNCTION float8 NAME(piece)(float sums[BLOCKS_M][WARP_N / 2], int piece)
{
    const float *s = &sums[piece / (WARP_N / 16)][piece % (WARP_N / 16) / 2 * 16 + piece % 2 * 2];
    return (float8)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]);
}

/* A piece's row and chunk, within range, and whether it has any. */
FUNCTION int3 NAME(locate)(PARAMETERS, int id, int tile, int piece)
{
    const int m = FIRST_M(tile) + PIECE_ROW(id, piece);
    const int chunk =
        DIV(FIRST_N(tile) + WARP_COLUMN(id) * WARP_N, 8) + MOD(piece >> 1, WARP_N / 32) * 4 + (id & 3);
    const int inside = EVEN_M ? m : min(m, ROWS - 1);
    const int line = SMALL_LINES ? SMALL_DIV(inside, WIDENED) : DIV(inside, WIDENED),
              across = inside - line * WIDENED;
    const int row = TAPS > 1 ? line * WIDTH + min(across, WIDTH - 1) : inside;
    const bool has_row = (EVEN_M ? true : m < ROWS) & (TAPS > 1 ? across < WIDTH : true);
    return (int3)(row, EVEN_N ? chunk : min(chunk, COLUMN_CHUNKS - 1),
                  has_row & (EVEN_N ? true : chunk < COLUMN_CHUNKS));
}

/* Starts the copies of a tile's first steps. In a persistent kernel, weights are fetched while the inputs are
 * being computed. */
FUNCTION void NAME(fill)(PARAMETERS, local uchar *scratch, int slice, int id, int tile, bool is_first)
{
#if BULK
    open_signals(SIGNAL(0), BUFFERS, id);
#endif
#pragma unroll 1
    for (int i = 0; WEIGHTS_FIRST && i < min(AHEAD, ITERATIONS); i++)
        FETCH_COLUMNS(i, i);
    if (is_first) {
        AWAIT_INPUTS();
    }
#pragma unroll 1
    for (int i = 0; i < AHEAD; i++) {
        if (i < ITERATIONS) {
            FETCH_ROWS(i, i);
            if (!WEIGHTS_FIRST)
                FETCH_COLUMNS(i, i);
        }
        commit_copies();
    }
#if BULK
    barrier(CLK_LOCAL_MEM_FENCE); /* all must see the signals before they wait for them */
#endif
}

FUNCTION void NAME(sum)(PARAMETERS, float sums[BLOCKS_M][WARP_N / 2], local uchar *scratch, int slice, int id,
                        int tile)
{
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);
#if IS_NORMALISED
    float moments[BLOCKS_M][8] = { { 0 } };
#endif
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++) {
        /* Zero. As a constant, it can make the assembler serialise the products of a whole persistent kernel.
         */
        sums[i / (WARP_N / 2)][i % (WARP_N / 2)] = as_float(tile >> 31);
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
    }
#pragma unroll 1
    for (int i = 0, reading = 0, filling = AHEAD % BUFFERS, lap = 0; i < ITERATIONS; i++) {
#if BULK
        await_signal(SIGNAL(reading), lap);
#endif
        await_copies(AHEAD - 1);
#if WARPGROUPS || BULK
        fence_proxies();
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
#if WARPGROUPS
        NAME(multiply)(sums, STAGE(reading), id, exchange);
#endif
        if (ITERATIONS > AHEAD && i + AHEAD < ITERATIONS) {
            FETCH_COLUMNS(filling, i + AHEAD);
            FETCH_ROWS(filling, i + AHEAD);
        }
        commit_copies();
#if IS_NORMALISED
        NAME(measure)(moments, STAGE(reading), id, exchange);
#endif
#if WARPGROUPS
        await_warpgroup_products(OVERLAP);
#else
        NAME(multiply)(sums, STAGE(reading), id, exchange);
#endif
        lap ^= reading + 1 == BUFFERS;
        reading = reading + 1 == BUFFERS ? 0 : reading + 1;
        filling = filling + 1 == BUFFERS ? 0 : filling + 1;
    }
#if IS_NORMALISED
    NAME(post_moments)(moments, scratch, slice, id);
#endif
#if BULK
    close_signals(SIGNAL(0), BUFFERS, id);
#endif
#if WARPGROUPS
    await_warpgroup_products(0);
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)
        keep_in_order(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
#endif
}

/* Once the slices are added, each owns every SLICES-th piece. */
#define OWNED ((PIECES + SLICES - 1) / SLICES)
#define FOR_SOME(i, piece, from, count)                                                                      \
    UNROLL for (int i = from, piece = (from)*SLICES + slice; i < (from) + (count) && i < OWNED;              \
                i++, piece += SLICES) if (PIECES % SLICES == 0 || piece < PIECES)
#define FOR_OWNED(i, piece) FOR_SOME (i, piece, 0, OWNED)

FUNCTION void NAME(add_slices)(float8 owned[OWNED], float sums[BLOCKS_M][WARP_N / 2], local uchar *scratch,
                               int slice, int id)
{
#if SLICES > 1
    local float4 *pieces = (local float4 *)scratch + id;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int piece = 0; piece < PIECES; piece++) {
        pieces[(slice * PIECES + piece) * 2 * ITEMS] = NAME(piece)(sums, piece).lo;
        pieces[(slice * PIECES + piece) * 2 * ITEMS + ITEMS] = NAME(piece)(sums, piece).hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWNED (i, piece) {
        UNROLL
        for (int s = 0; s < SLICES; s++)
            owned[i] += (float8)(pieces[(s * PIECES + piece) * 2 * ITEMS],
                                 pieces[((s * PIECES + piece) * 2 + 1) * ITEMS]);
    }
#else
    FOR_OWNED (i, piece)
        owned[i] = NAME(piece)(sums, piece);
#endif
}

#if SPLITS > 1
/* Every split posts its sums. The last to arrive adds them all and is told so; nobody waits. */
FUNCTION bool NAME(add_parts)(PARAMETERS, float8 owned[OWNED], local uint *earlier, int slice, int id,
                              int tile)
{
    const int split = MOD(tile, SPLITS), place = DIV(tile, SPLITS);
    global float4 *posted = (global float4 *)workspace + (size_t)place * SPLITS * PIECES * 2 * ITEMS + id;
    FOR_OWNED (i, piece) {
        posted[(split * PIECES + piece) * 2 * ITEMS] = owned[i].lo;
        posted[(split * PIECES + piece) * 2 * ITEMS + ITEMS] = owned[i].hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (LOCAL_ID == 0 && (*earlier = count_arrival(counters + place)) == SPLITS - 1)
        counters[place] = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*earlier != SPLITS - 1)
        return false;
    FOR_OWNED (i, piece) {
        owned[i] = 0;
        UNROLL
        for (int p = 0; p < SPLITS; p++)
            owned[i] += (float8)(load_shared_result(posted + (p * PIECES + piece) * 2 * ITEMS),
                                 load_shared_result(posted + ((p * PIECES + piece) * 2 + 1) * ITEMS));
    }
    return true;
}
#endif

/* The epilogue takes the pieces in batches, reads first. */
#define EPILOGUE_BATCH (OWNED < 4 ? OWNED : 4)

FUNCTION void NAME(read_epilogues)(PARAMETERS, float8 ahead[EPILOGUE_BATCH][EPILOGUE_READS], int slice,
                                   int id, int tile, int from)
{
    FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
        const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
        NAME(read_epilogue)(ARGUMENTS, ahead[i % EPILOGUE_BATCH], BATCH(tile), at.x, at.y);
    }
}

/* With a STRIDE, the group goes on to further tiles, and fetches each during the epilogue of the one before.
 */
FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = SLICES > 1 ? DIV(LOCAL_ID, ITEMS) : 0, id = MOD(LOCAL_ID, ITEMS);
    NAME(fill)(ARGUMENTS, scratch, slice, id, tile, true);
#pragma unroll 1
    do {
        /* In a persistent kernel, a register that some path leaves unset would stay live through every other
         * stage. */
        float8 ahead[EPILOGUE_BATCH][EPILOGUE_READS] = { { (float8)0 } }, owned[OWNED] = { (float8)0 };
        float sums[BLOCKS_M][WARP_N / 2];
        if (EARLY_EPILOGUE)
            NAME(read_epilogues)(ARGUMENTS, ahead, slice, id, tile, 0);
        NAME(sum)(ARGUMENTS, sums, scratch, slice, id, tile);
#if STRIDE || (IS_NORMALISED && SLICES == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if STRIDE
        if (tile + STRIDE < TILES)
            NAME(fill)(ARGUMENTS, scratch, slice, id, tile + STRIDE, false);
#endif
        NAME(add_slices)(owned, sums, scratch, slice, id);
#if IS_NORMALISED
        FOR_OWNED (i, piece)
            owned[i] *= NAME(scale_of)(ARGUMENTS, scratch, PIECE_ROW(id, piece));
#endif
#if SPLITS > 1
        if (!NAME(add_parts)(ARGUMENTS, owned, (local uint *)scratch, slice, id, tile))
            break;
#endif
        UNROLL
        for (int from = 0; from < OWNED; from += EPILOGUE_BATCH) {
            if (!EARLY_EPILOGUE || from > 0)
                NAME(read_epilogues)(ARGUMENTS, ahead, slice, id, tile, from);
            FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
                const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
                NAME(finish)(ARGUMENTS, BATCH(tile), at.x, at.y, owned[i], at.z, ahead[i % EPILOGUE_BATCH]);
            }
        }
    } while (STRIDE && (tile += STRIDE) < TILES);
#if SPLITS > 1 && !HAS_DIALECT
    /* Without this, PoCL 3.1 miscompiles the branches of the epilogue, and stores out of bounds. */
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#undef ITEMS
#undef ROWS_AT_ONCE
#undef A_ROWS
#undef A_BYTES
#undef STAGE_BYTES
#undef CHUNK_AT
#undef BLOCKS_M
#undef PIECES
#undef WARP_ROW
#undef WARP_COLUMN
#undef PIECE_ROW
#undef FIRST_N
#undef FIRST_M
#undef BATCH
#undef STAGE
#undef SIGNAL
#undef MOMENTS
#undef STEP
#undef FETCH_ROWS
#undef FETCH_COLUMNS
#undef OWNED
#undef FOR_SOME
#undef FOR_OWNED
#undef EPILOGUE_BATCH
