/* A product on the matrix instructions of sub-groups. They form a grid of GRID_M by GRID_N, which covers the
 * tile OWN_M by OWN_N times. The group's SLICES take turns at the steps along k, each with tiles of its own.
 */
#define ITEMS (GRID_M * GRID_N * UNIT_LANES)
#define BAND (GRID_M * UNIT_M) /* the rows that the grid covers at once */
#define OWN_M (TILE_M / BAND)
#define OWN_N (TILE_N / (GRID_N * UNIT_N))
#define ROWS_AT_ONCE (ITEMS / STEP_CHUNKS)
#define LOADS_A (TILE_M / ROWS_AT_ONCE)
#define LOADS_B (TILE_N / ROWS_AT_ONCE)
#define PITCH (TILE_N + 4)
#define BAND_CHUNKS (BAND * TILE_N / 8)
#if IS_INTEGER
#define MULTIPLY unit_multiply_bytes
#define RESULT(lanes) int##lanes
#define SUM_AT int_at
#else
#define MULTIPLY unit_multiply
#define RESULT(lanes) float##lanes
#define SUM_AT at
#endif

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = DIV(LOCAL_ID, ITEMS), id = MOD(LOCAL_ID, ITEMS);
    const int own_row = DIV(id, UNIT_LANES * GRID_N) * UNIT_M,
              own_column = MOD(DIV(id, UNIT_LANES), GRID_N) * UNIT_N;
    const int load_row = DIV(id, STEP_CHUNKS), load_chunk = MOD(id, STEP_CHUNKS);
    const int first_n = MOD(tile, TILES_N) * TILE_N, first_m = MOD(DIV(tile, TILES_N), TILES_M) * TILE_M;
    const int batch = DIV(tile, TILES_N * TILES_M);
    local uint4 *tile_a = (local uint4 *)scratch +
                          slice * (TILE_CHUNKS(TILE_M, STEP_CHUNKS) + TILE_CHUNKS(TILE_N, STEP_CHUNKS));
    local uint4 *tile_b = tile_a + TILE_CHUNKS(TILE_M, STEP_CHUNKS),
                *exchange = (local uint4 *)(scratch + EXCHANGE_AT);

    unit_sums sums[OWN_M * OWN_N];
#pragma unroll
    for (int i = 0; i < OWN_M * OWN_N; i++)
        sums[i].whole = 0;
    uint4 next_a[LOADS_A] = { (uint4)0 }, next_b[LOADS_B] = { (uint4)0 };
#pragma unroll 1
    for (int iteration = 0;; iteration++) {
        /* These loads are in flight while the step before them is summed. */
        if (iteration < ITERATIONS) {
            const int step = iteration * SLICES + slice;
#pragma unroll
            for (int i = 0; i < LOADS_A; i++) {
                const int m = first_m + i * ROWS_AT_ONCE + load_row;
                NAME(fetch_a)(ARGUMENTS, next_a + i, batch, min(m, ROWS - 1), step, load_chunk);
            }
#pragma unroll
            for (int i = 0; i < LOADS_B; i++) {
                const int n = first_n + i * ROWS_AT_ONCE + load_row;
                NAME(fetch_b)(ARGUMENTS, next_b + i, batch, min(n, COLUMN_CHUNKS * 8 - 1), step, load_chunk);
            }
        }
#pragma unroll 1
        for (int chunk = 0; chunk < (iteration ? STEP_CHUNKS : 0); chunk += UNIT_CHUNKS) {
            UNIT_B_WHOLE b[OWN_N];
#pragma unroll
            for (int j = 0; j < OWN_N; j++)
                b[j] = load_b_fragment(tile_b, TILE_N, j * GRID_N * UNIT_N + own_column, chunk);
            UNIT_UNROLL
            for (int i = 0; i < OWN_M; i++) {
                const UNIT_A_WHOLE a = load_a_fragment(tile_a, TILE_M, i * BAND + own_row, chunk);
                UNIT_UNROLL
                for (int j = 0; j < OWN_N; j++)
                    MULTIPLY(sums + i * OWN_N + j, a, b[j], exchange);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (iteration == ITERATIONS)
            break;
#pragma unroll
        for (int i = 0; i < LOADS_A; i++)
            tile_a[A_PLACE(TILE_M, i * ROWS_AT_ONCE + load_row, load_chunk)] = next_a[i];
#pragma unroll
        for (int i = 0; i < LOADS_B; i++)
            tile_b[B_PLACE(TILE_N, i * ROWS_AT_ONCE + load_row, load_chunk)] = next_b[i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    /* Each band passes through local memory, where the slices meet and neighbours get neighbouring chunks. */
    local RESULT() *results = (local RESULT() *)scratch;
#pragma unroll 1
    for (int band = 0; band < OWN_M; band++) {
#pragma unroll
        for (int i = 0; i < OWN_M; i++)
            if (i == band) {
#pragma unroll
                for (int j = 0; j < OWN_N; j++)
#pragma unroll
                    for (int e = 0; e < UNIT_SUMS; e++)
                        results[(slice * BAND + own_row + UNIT_SUMS_ROW(UNIT_LANE, e)) * PITCH +
                                j * GRID_N * UNIT_N + own_column + UNIT_SUMS_COLUMN(UNIT_LANE, e)] =
                            sums[i * OWN_N + j].SUM_AT[e];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
        for (int first = 0; first < BAND_CHUNKS; first += ITEMS * SLICES) {
            const int wanted = first + LOCAL_ID, piece = min(wanted, BAND_CHUNKS - 1);
            const int row = DIV(piece, TILE_N / 8), column = MOD(piece, TILE_N / 8) * 8;
            RESULT(8) sum = 0;
#pragma unroll
            for (int s = 0; s < SLICES; s++) {
                local const RESULT(4) *from =
                    (local const RESULT(4) *)(results + (s * BAND + row) * PITCH + column);
                sum += (RESULT(8))(from[0], from[1]);
            }
            const int m = first_m + band * BAND + row, chunk = DIV(first_n + column, 8);
            NAME(finish)
            (ARGUMENTS, batch, min(m, ROWS - 1), min(chunk, COLUMN_CHUNKS - 1), sum,
             wanted < BAND_CHUNKS && m < ROWS && chunk < COLUMN_CHUNKS);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

#undef ITEMS
#undef BAND
#undef OWN_M
#undef OWN_N
#undef ROWS_AT_ONCE
#undef LOADS_A
#undef LOADS_B
#undef PITCH
#undef BAND_CHUNKS
#undef MULTIPLY
#undef RESULT
#undef SUM_AT
