/* Each sub-group multiplies a block of a by one of b, twice, as the skeletons would. */
#define ROWS (ITEMS / UNIT_LANES * UNIT_M)
#define COLUMNS (ITEMS / UNIT_LANES * UNIT_N)

kernel UNIT_KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void unit_trial(global float *data)
{
    local uint4 a[TILE_CHUNKS(ROWS, UNIT_CHUNKS)], b[TILE_CHUNKS(COLUMNS, UNIT_CHUNKS)], exchange[4 * ITEMS];
    for (int i = LOCAL_ID; i < (ROWS + COLUMNS) * UNIT_CHUNKS; i += ITEMS) {
        const int row = i / UNIT_CHUNKS, chunk = i % UNIT_CHUNKS;
        uint4 held;
        hold_floats(&held, vload8(i, data));
        if (row < ROWS)
            a[A_PLACE(ROWS, row, chunk)] = held;
        else
            b[B_PLACE(COLUMNS, row - ROWS, chunk)] = held;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int block = LOCAL_ID / UNIT_LANES;
    unit_sums sums = { (UNIT_SUMS_WHOLE)0 };
    for (int turn = 0; turn < 2; turn++)
        unit_multiply(&sums, load_a_fragment(a, ROWS, block * UNIT_M, 0),
                      load_b_fragment(b, COLUMNS, block * UNIT_N, 0), exchange);
    global float *results = data + (ROWS + COLUMNS) * UNIT_K + block * UNIT_M * UNIT_N;
    for (int e = 0; e < UNIT_SUMS; e++)
        results[UNIT_SUMS_ROW(UNIT_LANE, e) * UNIT_N + UNIT_SUMS_COLUMN(UNIT_LANE, e)] = sums.at[e];
}
