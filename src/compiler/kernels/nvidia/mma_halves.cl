/* The sums of a product of halves or of bytes. If it IS_NORMALISED, the warps also add up each row and its
 * squares, for the factor that its sums get. */
#if WARPGROUPS
FUNCTION void NAME(multiply)(SUM sums[BLOCKS_M][WARP_N / 2], local const uchar *stage, int id)
{
    local const uchar *a_rows = stage + (WARP_ROW(id) >> 2) * 64 * 128;
    local const uchar *b_rows = stage + A_BYTES + WARP_COLUMN(id) * WARP_N * 128;
    begin_warpgroup_products();
    UNROLL
    for (int turn = 0; turn < TAPS * STEP_DEPTH / 16; turn++) {
        const int tap = turn / (STEP_DEPTH / 16), k = turn % (STEP_DEPTH / 16);
        UNROLL
        for (int i = 0; i < BLOCKS_M; i++)
            MULTIPLY_TILES(WARP_N, sums[i], a_rows, i * WARPS_M * 16 + tap * SPACING, b_rows, tap * TILE_N,
                           k);
    }
    commit_warpgroup_products();
}
#else
/* The fragments of a come first, and then those of b. */
#define FRAGMENTS (BLOCKS_M + WARP_N / 16)

FUNCTION void NAME(multiply)(SUM sums[BLOCKS_M][WARP_N / 2], const uint4 held[FRAGMENTS],
                             local uint *exchange)
{
    const uint4 *b = held + BLOCKS_M;
    UNROLL
    for (int i = 0; i < BLOCKS_M; i++) {
        UNROLL
        for (int j = 0; j < WARP_N / 8; j++)
            MULTIPLY_FRAGMENTS(&sums[i][4 * j], held[i], j & 1 ? b[j / 2].hi : b[j / 2].lo, exchange);
    }
}

/* Loads the fragments of turn k, and multiplies those that were held while they are on their way. The last
 * ones of a step are held across the barrier, so that the tensor cores have work behind it at once. */
FUNCTION void NAME(take_turn)(SUM sums[BLOCKS_M][WARP_N / 2], uint4 held[FRAGMENTS], bool holds,
                              local const uchar *stage, int id, int k, local uint *exchange)
{
    local const uchar *a_rows = stage + WARP_ROW(id) * 16 * 128;
    local const uchar *b_rows = stage + A_BYTES + WARP_COLUMN(id) * WARP_N * 128;
    uint4 next[FRAGMENTS];
    UNROLL
    for (int i = 0; i < BLOCKS_M; i++)
        next[i] = load_matrices(a_rows + i * WARPS_M * 16 * 128 + CHUNK_AT(id & 15, 2 * k + (id >> 4 & 1)),
                                exchange);
    UNROLL
    for (int j = 0; j < WARP_N / 16; j++)
        next[BLOCKS_M + j] = load_matrices(
            b_rows + j * 16 * 128 + CHUNK_AT((id & 7) + (id >> 1 & 8), 2 * k + (id >> 3 & 1)), exchange);
    if (holds)
        NAME(multiply)(sums, held, exchange);
    UNROLL
    for (int i = 0; i < FRAGMENTS; i++)
        held[i] = next[i];
}
#endif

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

/* As a constant, zero can make the assembler serialise the products of a whole persistent kernel. */
#define CLEAR_SUMS()                                                                                         \
    UNROLL for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)                                                   \
    {                                                                                                        \
        sums[i / (WARP_N / 2)][i % (WARP_N / 2)] = JOIN(as_, SUM)(tile >> 31);                               \
        KEEP_IN_ORDER(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);                                             \
    }

FUNCTION void NAME(sum)(PARAMETERS, SUM sums[BLOCKS_M][WARP_N / 2], local uchar *scratch, int slice, int id,
                        int tile)
{
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);
#if IS_NORMALISED
    float moments[BLOCKS_M][8] = { { 0 } };
#endif
#if !WARPGROUPS
    uint4 held[FRAGMENTS] = { (uint4)0 };
#endif
    CLEAR_SUMS()
    /* If it is BRANCHLESS, a second loop has the steps that fetch nothing, and the first turn multiplies
     * zeros. The assembler can then spread a step's copies among its products. */
    int i = 0, reading = 0, filling = AHEAD % BUFFERS, lap = 0;
    UNROLL
    for (int loop = 0; loop <= BRANCHLESS; loop++) {
#pragma unroll 1
        for (; i < (loop < BRANCHLESS ? ITERATIONS - AHEAD : ITERATIONS); i++) {
#if BULK
            await_signal(SIGNAL(reading), lap);
#endif
            await_copies(AHEAD - 1);
#if WARPGROUPS || BULK
            fence_proxies();
#endif
            barrier(CLK_LOCAL_MEM_FENCE);
#if WARPGROUPS
            NAME(multiply)(sums, STAGE(reading), id);
#else
            NAME(take_turn)(sums, held, BRANCHLESS || i > 0, STAGE(reading), id, 0, exchange);
#endif
            if (BRANCHLESS ? loop == 0 : ITERATIONS > AHEAD && i + AHEAD < ITERATIONS) {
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
            UNROLL
            for (int k = 1; k < STEP_DEPTH / 16; k++)
                NAME(take_turn)(sums, held, true, STAGE(reading), id, k, exchange);
#endif
            lap ^= reading + 1 == BUFFERS;
            reading = reading + 1 == BUFFERS ? 0 : reading + 1;
            filling = filling + 1 == BUFFERS ? 0 : filling + 1;
        }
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
        KEEP_IN_ORDER(sums[i / (WARP_N / 2)][i % (WARP_N / 2)]);
#else
    NAME(multiply)(sums, held, exchange);
#endif
}
