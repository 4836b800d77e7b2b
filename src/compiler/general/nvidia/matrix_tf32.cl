/* The sums of matrix.cl on tensor cores. Each float is split into two that the instruction takes whole:
 *
 *     a b  =  a_high b_high + a_high b_low + a_low b_high,  up to 2^-22 of it
 *
 * Each of four warps has a quarter of the tile. A step is 32 terms, which are copied during the step before:
 * in chunks of four where the last two words of the limits say so for a and for b, and else one by one. */
#define CHUNK_AT(row, chunk) ((row)*8 + ((chunk) ^ ((row)&1) * 4))
#define RESULT_PITCH (TILE + 8)

/* The high pieces, and then the low ones. An infinity goes into the low one alone, and so meets no other low
 * one. */
FUNCTION float8 split_floats(float4 x)
{
    const float4 high =
        as_float4((as_uint4(fmin(fmax(x, -0x1.ffcp127f), 0x1.ffcp127f)) + 0x1000) & 0xffffe000);
    return (float8)(high, x - high);
}

FUNCTION void multiply_pieces(float *sums, float8 a, float4 b, local uint *exchange)
{
    multiply_add_tf32(sums, a.hi, b.lo, exchange);
    multiply_add_tf32(sums, a.lo, b.hi, exchange);
    multiply_add_tf32(sums, a.lo, b.lo, exchange);
}

/* Over 16 terms. Both point at the work-item's chunk of its first row. */
FUNCTION void multiply_chunks(floats parts[2][4], local const float4 *rows, local const float4 *columns,
                              local uint *exchange)
{
    float8 first[2], second[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        const float8 upper = split_floats(rows[16 * i * 8]), lower = split_floats(rows[(16 * i + 8) * 8]);
        first[i] = (float8)(upper.s0, lower.s0, upper.s1, lower.s1, upper.s4, lower.s4, upper.s5, lower.s5);
        second[i] = (float8)(upper.s2, lower.s2, upper.s3, lower.s3, upper.s6, lower.s6, upper.s7, lower.s7);
    }
    UNROLL
    for (int j = 0; j < 4; j++) {
        const float8 b = split_floats(columns[8 * j * 8]);
        UNROLL
        for (int i = 0; i < 4; i++)
            multiply_pieces(parts[i % 2][j].at, i < 2 ? first[i % 2] : second[i % 2],
                            i < 2 ? b.s0145 : b.s2367, exchange);
    }
}

FUNCTION void fetch_terms(local float4 *to, int term, global const float *from, bool is_whole, bool is_read,
                          float fill)
{
    if (is_whole && term == 0)
        copy_chunk_cached((local uchar *)to, from, is_read);
    else if (!is_whole && is_read)
        copy_float((local float *)to + term, from);
    else if (!is_whole)
        ((local float *)to)[term] = fill;
}

GENERAL_KERNEL(128) matrix(PRODUCT_ARGUMENTS)
{
    global const uint *words = (global const uint *)(table + table_offset);
    const uint id = get_local_id(0), group = (uint)get_global_id(0) / 128;
    const place p = place_of(words, group);
    const uint8 limits = RECORD(2);
    uint4 from_a[ROWS] = { 0 };
    uint from_b[ROWS] = { 0 };
    LOCATE_EACH(from_a, locate_row(&p, id / 8 + 16 * row).lo)
    LOCATE_EACH(from_b, p.start.s4 + locate_column(&p, id / 8 + 16 * row).s4)
    local float4 stages[2][2 * TILE * 8];
#if HAS_DIALECT
    local uint *exchange = 0;
#else
    local uint exchange[128 * 8];
#endif
    /* Groups turn their warps, so that those with nothing to do are not all on one scheduler. */
    const uint warp = (id / 32 + group) % 4, first_row = warp / 2 * 32, first_column = warp % 2 * 32;
    const bool has_work =
        !HAS_DIALECT || (p.first_m + first_row < p.HEIGHT && p.first_n + first_column < p.WIDTH);
    floats parts[2][4];
    float4 totals[2][4];
    UNROLL
    for (int i = 0; i < 8; i++)
        parts[i / 4][i % 4].all = totals[i / 4][i % 4] = 0;
#pragma unroll 1
    for (uint step = 0; step <= p.STEPS; step++) {
        await_copies(0);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
        for (int i = 0; step < p.STEPS && i < (limits.s6 & limits.s7 ? 1 : 4); i++) {
            const uint term = (p.first_step + step) * 32 + id % 8 * 4 + i;
            const bool has_term = term < p.DEPTH;
            const uint8 point = locate_term(&p, term);
            local float4 *to = stages[step % 2] + CHUNK_AT(id / 8, id % 8);
            EACH_ROW
            {
                const uint4 own = from_a[row] + point.lo;
                fetch_terms(to + 16 * row * 8, i, TENSOR(float, 0) + own.x, limits.s6,
                            has_term & is_inside(own, limits.lo), has_term ? as_float(limits.s0) : 0);
                fetch_terms(to + (TILE + 16 * row) * 8, i, TENSOR(float, 2) + (from_b[row] + point.s4),
                            limits.s7, has_term, 0);
            }
        }
        commit_copies();
        if (step == 0 || !has_work)
            continue;
#pragma unroll 1
        for (int chunk = 0; chunk < 8; chunk += 4) {
            local const float4 *own = stages[1 - step % 2] + CHUNK_AT(id / 4 % 8, chunk + id % 4);
            multiply_chunks(parts, own + first_row * 8, own + (TILE + first_column) * 8, exchange);
        }
        /* Tensor cores round towards zero, so they get no long sum. */
        UNROLL
        for (int i = 0; i < 8; i++)
            totals[i / 4][i % 4] = carried(totals[i / 4][i % 4], &parts[i / 4][i % 4].all);
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    local float *results = (local float *)stages;
    UNROLL
    for (int i = 0; i < 8; i++) {
        const float4 sums = totals[i / 4][i % 4] + parts[i / 4][i % 4].all;
        local float *to = results + (first_row + i / 4 * 16 + id / 4 % 8) * RESULT_PITCH + first_column +
                          i % 4 * 8 + id % 4 * 2;
        *(local float2 *)to = sums.lo;
        *(local float2 *)(to + 8 * RESULT_PITCH) = sums.hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    uint8 ends[LANES] = { 0 };
    LOCATE_EACH(ends, locate_column(&p, id % SIDE + row * SIDE))
#pragma unroll 1
    for (uint row = id / SIDE; row < TILE && p.first_m + row < p.HEIGHT; row += 128 / SIDE) {
        local const float *own = results + row * RESULT_PITCH + id % SIDE;
        FINISH_ROW(row, id % SIDE, (float4)(own[0], own[SIDE], own[2 * SIDE], own[3 * SIDE]));
    }
}
