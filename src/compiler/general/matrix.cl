/* A product in square tiles, with the records of direct.cl. A group is SIDE by SIDE work-items, each of which
 * sums four rows by four columns. In a step, each fetches one term of four rows and of four columns. */
#define TILE (SIDE * ROWS)
#define STEPS_IN_A_BLOCK 32

GENERAL_KERNEL(SIDE *SIDE) matrix(PRODUCT_ARGUMENTS)
{
    global const uint *words = (global const uint *)(table + table_offset);
    const uint8 counts = RECORD(0), limits = RECORD(2);
    const uint height = counts.s0, width = counts.s1, depth = counts.s2, steps = counts.s7,
               splits = limits.s4;
    const uint m_axes = 4, n_axes = m_axes + counts.s3, k_axes = n_axes + counts.s4,
               batch_axes = k_axes + counts.s5;
    const uint x = get_local_id(0) % SIDE, y = get_local_id(0) / SIDE;
    const uint tiles_n = (width + TILE - 1) / TILE, tiles_m = (height + TILE - 1) / TILE;
    const uint group = (uint)get_global_id(0) / (SIDE * SIDE), tile = group / splits, split = group % splits;
    const uint first_n = tile % tiles_n * TILE, first_m = tile / tiles_n % tiles_m * TILE;
    const uint8 start = RECORD(1) + locate(words, batch_axes, counts.s6, tile / tiles_n / tiles_m);

    uint4 from_a[ROWS];
    uint from_b[ROWS], to_row[ROWS];
    EACH_ROW
    {
        const uint8 own = start + locate(words, m_axes, counts.s3, min(first_m + y * ROWS + row, height - 1));
        from_a[row] = own.lo;
        to_row[row] = own.s5 + split * limits.s5;
        from_b[row] =
            start.s4 + locate(words, n_axes, counts.s4, min(first_n + y * ROWS + row, width - 1)).s4;
    }

    local float4 tile_a[SIDE][SIDE + 1], tile_b[SIDE][SIDE + 1];
    float4 parts[ROWS], totals[ROWS];
    EACH_ROW parts[row] = totals[row] = 0;
    for (uint step = 0;; step++) {
        /* These loads are in flight while the step before them is summed. */
        const uint term = (split * steps + step) * SIDE + x;
        float a[ROWS] = { 0 }, b[ROWS] = { 0 };
        if (step < steps && term < depth) {
            const uint8 point = locate(words, k_axes, counts.s5, term);
            EACH_ROW
            {
                const uint4 own = from_a[row] + point.lo;
                a[row] = is_inside(own, limits.lo) ? TENSOR(float, 0)[own.x] : as_float(limits.s0);
                b[row] = TENSOR(float, 2)[from_b[row] + point.s4];
            }
        }
        if (step > 0) {
#pragma unroll
            for (int k = 0; k < SIDE; k++) {
                const float4 rows = tile_a[k][y], columns = tile_b[k][x];
                parts[0] += rows.x * columns;
                parts[1] += rows.y * columns;
                parts[2] += rows.z * columns;
                parts[3] += rows.w * columns;
            }
            if (step % STEPS_IN_A_BLOCK == 0)
                EACH_ROW totals[row] = carried(totals[row], &parts[row]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step == steps)
            break;
        tile_a[x][y] = (float4)(a[0], a[1], a[2], a[3]);
        tile_b[x][y] = (float4)(b[0], b[1], b[2], b[3]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    const uint8 how = RECORD(3);
    uint8 ends[LANES];
#pragma unroll
    EACH_LANE ends[lane] = locate(words, n_axes, counts.s4, min(first_n + x * ROWS + lane, width - 1));
    const uint first_row = first_m + y * ROWS;
    EACH_ROW if (first_row + row < height)
    {
        floats bias, residual;
#pragma unroll
        EACH_LANE
        {
            bias.at[lane] = how.HAS_BIAS ? TENSOR(float, 3)[from_a[row].w + ends[lane].s3] : -0.0f;
            residual.at[lane] = how.HAS_RESIDUAL ? TENSOR(float, 4)[to_row[row] + ends[lane].s5] : -0.0f;
        }
        const floats results = { finish(how, totals[row] + parts[row], bias.all, residual.all) };
#pragma unroll
        EACH_LANE if (first_n + x * ROWS + lane < width) TENSOR(float, 1)[to_row[row] + ends[lane].s5] =
            results.at[lane];
    }
}
