/* The sums of matrix.cl in standard OpenCL C. A group is SIDE by SIDE work-items, each of which sums four
 * rows by four columns. In a step, each fetches one term of four rows and of four columns. */
#define STEPS_IN_A_BLOCK 32

GENERAL_KERNEL(SIDE *SIDE) matrix(PRODUCT_ARGUMENTS)
{
    global const uint *words = (global const uint *)(table + table_offset);
    const place p = place_of(words, (uint)get_global_id(0) / (SIDE * SIDE));
    const uint4 limits = RECORD(2).lo;
    const uint x = get_local_id(0) % SIDE, y = get_local_id(0) / SIDE;
    uint4 from_a[ROWS] = { 0 };
    uint from_b[ROWS] = { 0 };
    LOCATE_EACH(from_a, locate_row(&p, y * ROWS + row).lo)
    LOCATE_EACH(from_b, p.start.s4 + locate_column(&p, y + row * SIDE).s4)

    local float4 tile_a[SIDE][SIDE + 1], tile_b[SIDE][SIDE + 1];
    float4 parts[ROWS], totals[ROWS];
    EACH_ROW parts[row] = totals[row] = 0;
    for (uint step = 0;; step++) {
        /* These loads are in flight while the step before them is summed. */
        const uint term = (p.first_step + step) * SIDE + x;
        float a[ROWS] = { 0 }, b[ROWS] = { 0 };
        if (step < p.STEPS && term < p.DEPTH) {
            const uint8 point = locate_term(&p, term);
            EACH_ROW
            {
                const uint4 own = from_a[row] + point.lo;
                a[row] = is_inside(own, limits) ? TENSOR(float, 0)[own.x] : as_float(limits.s0);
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
        if (step == p.STEPS)
            break;
        tile_a[x][y] = (float4)(a[0], a[1], a[2], a[3]);
        tile_b[x][y] = (float4)(b[0], b[1], b[2], b[3]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    uint8 ends[LANES] = { 0 };
    LOCATE_EACH(ends, locate_column(&p, x + row * SIDE))
    EACH_ROW parts[row] += totals[row];
#pragma unroll 1
    for (uint row = y * ROWS; row < (y + 1) * ROWS && p.first_m + row < p.HEIGHT; row++) {
        FINISH_ROW(row, x, parts[0]);
        MOVE_UP(parts);
    }
}
