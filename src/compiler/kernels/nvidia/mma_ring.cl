/* The first part of a product on tensor cores, by mma.sync or, with WARPGROUPS, by wgmma: its copies. The
 * sums of mma_halves.cl or, if it IS_SPLIT, of mma_split.cl follow, then mma_epilogue.cl, and
 * mma_tile.cl or, if it is PIPELINED, mma_pipeline.cl.
 *
 * A step along k is a row of 128 bytes, whose chunks are swizzled against bank conflicts. Steps are copied
 * AHEAD of their use into a ring of BUFFERS. The group's SLICES take turns at the steps, and SPLITS groups
 * share a tile. Both are added in a fixed order, so that a result does not depend on timing.
 *
 * PACKED weights lie as they do in the ring, and BULK copies may fetch them. A sliding product has TAPS tiles
 * of them for each of rows. */
#define ITEMS (32 * WARPS_M * WARPS_N)
#define FETCHERS (PIPELINED ? 128 : ITEMS)
#define ROWS_AT_ONCE (ITEMS / 8)
#define A_ROWS (TILE_M + (TAPS - 1) * SPACING)
#define A_BYTES ((A_ROWS + 7) / 8 * 1024)
#define STAGE_BYTES (A_BYTES + TAPS * TILE_N * 128)
#define CHUNK_AT(row, chunk) ((row)*128 + ((chunk) ^ ((row)&7)) * 16)
#define BLOCKS_M (TILE_M / WARPS_M / 16)        /* a warp's blocks of 16 rows lie WARPS_M blocks apart */
#define BLOCK_PIECES (WARP_N / 2 / PIECE_LANES) /* a piece is a chunk of one row of results */
#define PIECES (BLOCKS_M * BLOCK_PIECES)

/* Two bytes take the place of a half, so only the instructions and the type of the sums differ. */
#if IS_INTEGER
#define SUM int
#define KEEP_IN_ORDER keep_word_in_order
#define MULTIPLY_FRAGMENTS(sums, a, b, exchange) multiply_add_bytes(IS_UNSIGNED, sums, a, b, exchange)
#define MULTIPLY_TILES(N, sums, a, a_row, b, b_row, k)                                                       \
    warpgroup_byte_product(IS_UNSIGNED, N, sums, a, a_row, b, b_row, k)
#else
#define SUM float
#define KEEP_IN_ORDER keep_in_order
#define MULTIPLY_FRAGMENTS multiply_add
#define MULTIPLY_TILES warpgroup_product
#endif
#define JOIN(a, b) PASTE(a, b)

#define WARP_ROW(id) MOD((id) >> 5, WARPS_M)
#define WARP_COLUMN(id) DIV((id) >> 5, WARPS_M)
#define PIECE_ROW(id, piece)                                                                                 \
    ((DIV(piece, BLOCK_PIECES) * WARPS_M + WARP_ROW(id)) * 16 + ((piece)&1) * 8 + ((id) >> 2 & 7))
#define FIRST_N(tile) (MOD(DIV(tile, SPLITS), TILES_N) * TILE_N)
#define FIRST_M(tile) ((DIV(tile, SPLITS * TILES_N) - BATCH(tile) * TILES_M) * TILE_M)
#define BATCH(tile) (BATCHED ? DIV(tile, SPLITS * TILES_N * TILES_M) : 0)

/* These use `scratch`, `slice`, `id` and `tile`. */
#define STAGE(buffer) (align_tiles(scratch) + (slice * BUFFERS + (buffer)) * STAGE_BYTES)
#define SIGNAL(buffer) ((local ulong *)(scratch + SIGNALS_AT) + slice * BUFFERS + (buffer))
#define MOMENTS ((local float2 *)(scratch + SCALES_AT))
#define COLUMN_SCALES ((local float *)(scratch + SCALES_AT) + slice * (TILE_N + BUFFERS * TAPS * 32))
#define DEPTH_SCALES(buffer) (COLUMN_SCALES + TILE_N + (buffer)*TAPS * 32)
#define STEP(i) ((MOD(tile, SPLITS) * ITERATIONS + (i)) * SLICES + slice)
#define FETCH_ROWS(buffer, i)                                                                                \
    NAME(fetch_rows)(ARGUMENTS, STAGE(buffer), DEPTH_SCALES(buffer), id, BATCH(tile), FIRST_M(tile), STEP(i))
#define FETCH_COLUMNS(buffer, i)                                                                             \
    NAME(fetch_columns)(ARGUMENTS, STAGE(buffer), SIGNAL(buffer), id, BATCH(tile), FIRST_N(tile), STEP(i))

/* Steps past the end meet rows of zeros, so any weights will do for them. */
#define PACKED_ROWS ((COLUMN_CHUNKS * PIECE_LANES + 31) / 32 * 32)
#define PACKED_TURN(batch, step) (((size_t)(batch)*WEIGHT_STEPS + min(step, WEIGHT_STEPS - 1)) * TAPS)

/* Rows past the end are zeros and cost no read. Many groups reading one stand-in row would queue for it. */
FUNCTION void NAME(fetch_rows)(PARAMETERS, local uchar *stage, local float *scales, int id, int batch,
                               int first_m, int step)
{
#if IS_SPLIT
    if (id < 8 * TAPS)
        copy_chunk((local uchar *)(scales + 4 * id),
                   PARAMETER(WEIGHTS_PARAMETER) + (DEPTH_SCALES_AT + PACKED_TURN(batch, step) * 32 + 4 * id),
                   true);
#endif
    const int count = A_ROWS * (ACROSS_ROWS ? STEP_DEPTH / 8 : 8);
    UNROLL
    for (int place = 0; place < count; place += FETCHERS) {
        /* Where neighbouring rows are neighbours in memory, so are the work-items that gather them. */
        const int row = ACROSS_ROWS ? MOD(place + id, A_ROWS) : place / 8 + (id >> 3);
        const int chunk = ACROSS_ROWS ? DIV(place + id, A_ROWS) : id & 7;
        if (place + FETCHERS <= count || place + id < count) {
            local uchar *to = stage + CHUNK_AT(row, chunk);
            NAME(fetch_a)(ARGUMENTS, to, batch, first_m + row, step, chunk);
        }
    }
}

/* The instructions give a work-item two columns out of every eight. Shuffling each 32 rows of b makes those
 * into eight neighbours, which the epilogue takes as one vector straight from registers. Split weights are
 * shuffled in sixteens, into four neighbours, so that a store of floats fills whole sectors. */
FUNCTION void NAME(fetch_columns)(PARAMETERS, local uchar *stage, local ulong *signal, int id, int batch,
                                  int first_n, int step)
{
#if PACKED
    /* Columns past the end are dropped. */
    const int rows = PACKED_ROWS, bytes = (EVEN_N ? TILE_N : min(TILE_N, rows - first_n)) * 128;
    global const uchar *from = (global const uchar *)PARAMETER(WEIGHTS_PARAMETER) +
                               (PACKED_TURN(batch, step) * rows + first_n) * 128;
#if BULK
    expect_bytes(signal, TAPS * bytes, id);
    UNROLL
    for (int tap = 0; tap < TAPS; tap++)
#if PIPELINED
        copy_bulk_kept(stage + A_BYTES + tap * TILE_N * 128, from + tap * rows * 128, bytes, signal, id,
                       FETCHERS);
#else
        copy_bulk(stage + A_BYTES + tap * TILE_N * 128, from + tap * rows * 128, bytes, signal, id, FETCHERS);
#endif
#else
    UNROLL
    for (int i = 0; i < TILE_N / ROWS_AT_ONCE; i++) {
        const int at = (i * ITEMS + id) * 16;
        copy_chunk(stage + A_BYTES + at, from + at, at < bytes);
    }
#endif
#else
    UNROLL
    for (int i = 0; i < TILE_N / ROWS_AT_ONCE; i++) {
        const int row = i * ROWS_AT_ONCE + (id >> 3);
        const int n = first_n + (row & ~31) + (row & 6) * 4 + (row >> 2 & 6) + (row & 1);
        NAME(fetch_b)(ARGUMENTS, stage + A_BYTES + CHUNK_AT(row, id & 7), batch, n, step, id & 7);
    }
#endif
}

/* Starts the copies of a tile's first steps. In a persistent kernel, weights are fetched while the inputs are
 * being computed. */
FUNCTION void NAME(fill)(PARAMETERS, local uchar *scratch, int slice, int id, int tile, bool is_first)
{
#if BULK
    open_signals(SIGNAL(0), BUFFERS, id);
#endif
#if IS_SPLIT
    for (int i = 4 * id; i < TILE_N; i += 4 * ITEMS)
        copy_chunk((local uchar *)(COLUMN_SCALES + i),
                   PARAMETER(WEIGHTS_PARAMETER) +
                       (COLUMN_SCALES_AT + BATCH(tile) * PACKED_ROWS + FIRST_N(tile) + i),
                   FIRST_N(tile) + i < PACKED_ROWS);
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
