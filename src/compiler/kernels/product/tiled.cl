/* A tiled product in OpenCL 1.2. A work-item sums OWN_M rows by OWN_N columns. The group's SLICES take turns
 * at the steps along k, each with tiles of its own, and are added in order at the end. */
#define ITEMS_M (TILE_M / OWN_M)
#define ITEMS_N (TILE_N / OWN_N)
#define ITEMS (ITEMS_M * ITEMS_N)
#define PITCH (STEP_CHUNKS + 1) /* odd, so that neighbouring rows start in different banks */
#define ROWS_AT_ONCE (ITEMS / STEP_CHUNKS)
#define LOADS_A (TILE_M / ROWS_AT_ONCE)
#define LOADS_B (TILE_N / ROWS_AT_ONCE)

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = DIV(LOCAL_ID, ITEMS), id = MOD(LOCAL_ID, ITEMS);
    const int item_m = DIV(id, ITEMS_N), item_n = MOD(id, ITEMS_N);
    const int load_row = DIV(id, STEP_CHUNKS), load_chunk = MOD(id, STEP_CHUNKS);
    const int first_n = MOD(tile, TILES_N) * TILE_N, first_m = MOD(DIV(tile, TILES_N), TILES_M) * TILE_M;
    const int batch = DIV(tile, TILES_N * TILES_M);
    local float4 *tile_a = (local float4 *)scratch + slice * (TILE_M + TILE_N) * PITCH;
    local float4 *tile_b = tile_a + TILE_M * PITCH;

    float sums[OWN_M][OWN_N] = { { 0 } };
#ifdef BLOCK_TURNS
    float totals[OWN_M * OWN_N] = { 0 };
#endif
    float4 next_a[LOADS_A] = { (float4)0 }, next_b[LOADS_B] = { (float4)0 };
    AWAIT_INPUTS();
    for (int iteration = 0;; iteration++) {
        /* These loads are in flight while the step before them is summed. */
        if (iteration < ITERATIONS) {
            const int step = iteration * SLICES + slice;
#pragma unroll
            for (int i = 0; i < LOADS_A; i++) {
                const int m = first_m + i * ROWS_AT_ONCE + load_row;
                next_a[i] = NAME(load_a)(ARGUMENTS, batch, min(m, ROWS - 1), step, load_chunk);
            }
#pragma unroll
            for (int i = 0; i < LOADS_B; i++) {
                /* Rows are shuffled, so that neighbours read neighbouring rows yet each owns runs of four
                 * columns. */
                const int row = i * ROWS_AT_ONCE + load_row, own = DIV(row, ITEMS_N);
                const int n = first_n + (DIV(own, 4) * ITEMS_N + MOD(row, ITEMS_N)) * 4 + MOD(own, 4);
                next_b[i] = NAME(load_b)(ARGUMENTS, batch, min(n, COLUMN_CHUNKS * 4 - 1), step, load_chunk);
            }
        }
        if (iteration > 0) {
#pragma unroll
            for (int chunk = 0; chunk < STEP_CHUNKS; chunk++) {
                float4 b[OWN_N];
#pragma unroll
                for (int j = 0; j < OWN_N; j++)
                    b[j] = tile_b[(j * ITEMS_N + item_n) * PITCH + chunk];
#pragma unroll
                for (int i = 0; i < OWN_M; i++) {
                    const float4 a = tile_a[(i * ITEMS_M + item_m) * PITCH + chunk];
#pragma unroll
                    for (int j = 0; j < OWN_N; j++) {
                        sums[i][j] += a.x * b[j].x;
                        sums[i][j] += a.y * b[j].y;
                        sums[i][j] += a.z * b[j].z;
                        sums[i][j] += a.w * b[j].w;
                    }
                }
            }
        }
#ifdef BLOCK_TURNS
        if (ENDS_BLOCK(iteration, ITERATIONS + 1)) {
#pragma unroll
            for (int i = 0; i < OWN_M * OWN_N; i++)
                CARRY(float, totals[i], sums[i / OWN_N][i % OWN_N]);
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        if (iteration == ITERATIONS)
            break;
#pragma unroll
        for (int i = 0; i < LOADS_A; i++)
            tile_a[(i * ROWS_AT_ONCE + load_row) * PITCH + load_chunk] = next_a[i];
#pragma unroll
        for (int i = 0; i < LOADS_B; i++)
            tile_b[(i * ROWS_AT_ONCE + load_row) * PITCH + load_chunk] = next_b[i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    /* A piece is four columns of one row. */
#define PIECES (OWN_M * OWN_N / 4)
#define PIECE(p) (float4)(SUM(p, 0), SUM(p, 1), SUM(p, 2), SUM(p, 3))
#ifdef BLOCK_TURNS
#define SUM(p, lane) totals[(p)*4 + (lane)]
#else
#define SUM(p, lane) sums[(p) / (OWN_N / 4)][(p) % (OWN_N / 4) * 4 + (lane)]
#endif
#if SLICES > 1
    local float4 *pieces = (local float4 *)scratch + id;
#pragma unroll
    for (int p = 0; p < PIECES; p++)
        pieces[(slice * PIECES + p) * ITEMS] = PIECE(p);
    barrier(CLK_LOCAL_MEM_FENCE);
    /* All slices take the same number of turns: in a persistent kernel, PoCL lets every work-item follow the
     * first. */
    for (int turn = 0; turn < PIECES; turn += SLICES) {
        const int p = min(turn + slice, PIECES - 1);
        const bool is_own = turn + slice < PIECES;
        float4 piece = 0;
#pragma unroll
        for (int s = 0; s < SLICES; s++)
            piece += pieces[(s * PIECES + p) * ITEMS];
#else
#pragma unroll
    for (int p = 0; p < PIECES; p++) {
        const float4 piece = PIECE(p);
        const bool is_own = true;
#endif
        const int m = first_m + DIV(p, OWN_N / 4) * ITEMS_M + item_m;
        const int chunk = first_n / 4 + MOD(p, OWN_N / 4) * ITEMS_N + item_n;
        NAME(finish)
        (ARGUMENTS, batch, min(m, ROWS - 1), min(chunk, COLUMN_CHUNKS - 1), piece,
         is_own && m < ROWS && chunk < COLUMN_CHUNKS);
    }
}

#undef ITEMS_M
#undef ITEMS_N
#undef ITEMS
#undef PITCH
#undef ROWS_AT_ONCE
#undef LOADS_A
#undef LOADS_B
#undef PIECES
#undef PIECE
#undef SUM
