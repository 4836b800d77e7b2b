/* The sums of a product of floats, each of which is split into two halves:
 *
 *     a b  =  a_high b_high + a_high b_low + a_low b_high,  up to 2^-22 of it
 *
 * The weights were split when they were packed, and split_weights.h describes their scales. A turn takes 32
 * floats of each row, scales them by a power of two that suits their largest, and splits them in registers.
 * So the range of floats is kept. Tensor cores round towards zero, so each turn's sums are added to the
 * others outside them. */
#define TURNS (TAPS * BLOCKS_M)

/* Gives the factors that undo the scales, for the work-item's two rows. `pieces` gets the high halves of two
 * instructions, and then their low ones. */
FUNCTION float2 NAME(split_rows)(uint pieces[16], local const uchar *stage, local const float *scales, int id,
                                 int turn, local uint *exchange)
{
    const int tap = turn / BLOCKS_M, chunk = (id & 3) * 2;
    const int first_row = (turn % BLOCKS_M * WARPS_M + WARP_ROW(id)) * 16 + (id >> 2 & 7) + tap * SPACING;
    local const float4 *own = (local const float4 *)scales + tap * 8 + chunk;
    const float8 by_depth = (float8)(own[0], own[1]);
    float units[2];
    UNROLL
    for (int r = 0; r < 2; r++) {
        float8 x =
            by_depth * (float8)(*(local const float4 *)(stage + CHUNK_AT(first_row, chunk) + r * 1024),
                                *(local const float4 *)(stage + CHUNK_AT(first_row, chunk + 1) + r * 1024));
        const float4 four = fmax(fabs(x.lo), fabs(x.hi));
        float largest = fmax(fmax(fmax(four.x, four.y), fmax(four.z, four.w)), 0x1p-112f);
        largest = fmax(largest, swap_lanes(largest, 1, exchange));
        largest = fmax(largest, swap_lanes(largest, 2, exchange));
        const uint power = min(as_uint(largest), 0x7f000000u) & 0x7f800000;
        x *= as_float((268u << 23) - power); /* to under 2^15 */
        units[r] = as_float(power) * 0x1p-28f;
        const uint2 split[4] = { split_halves(x.s01), split_halves(x.s23), split_halves(x.s45),
                                 split_halves(x.s67) };
        UNROLL
        for (int i = 0; i < 4; i++) {
            pieces[2 * i + r] = split[i].x;
            pieces[8 + 2 * i + r] = split[i].y;
        }
    }
    return (float2)(units[0], units[1]);
}

/* The small products come first, so that they are rounded while the sums are small. A row of weights has the
 * high halves of two instructions, and then their low ones. */
#define A_PART(product) ((product) < 2 ? 2 + (product) : (product) % 2)
#define B_PART(product) ((product) % 4)

FUNCTION void NAME(multiply)(float part[WARP_N / 2], uint pieces[16], local const uchar *stage, int id,
                             int turn, local uint *exchange)
{
    local const uchar *b_rows = stage + A_BYTES + (turn / BLOCKS_M * TILE_N + WARP_COLUMN(id) * WARP_N) * 128;
#if WARPGROUPS
    UNROLL
    for (int i = 0; i < 16; i++)
        keep_word_in_order(pieces[i]);
    begin_warpgroup_products();
    warpgroup_register_product(WARP_N, 0, part, vload4(A_PART(0), pieces), b_rows, B_PART(0), exchange);
    UNROLL
    for (int product = 1; product < 6; product++)
        warpgroup_register_product(WARP_N, 1, part, vload4(A_PART(product), pieces), b_rows, B_PART(product),
                                   exchange);
    commit_warpgroup_products();
    await_warpgroup_products(0);
    UNROLL
    for (int i = 0; i < WARP_N / 2; i++)
        keep_in_order(part[i]);
#else
    UNROLL
    for (int i = 0; i < WARP_N / 2; i++)
        part[i] = 0;
    UNROLL
    for (int j = 0; j < WARP_N / 16; j++) {
        uint4 b[4];
        UNROLL
        for (int k = 0; k < 4; k++)
            b[k] = load_matrices(
                b_rows + j * 16 * 128 + CHUNK_AT((id & 7) + (id >> 1 & 8), 2 * k + (id >> 3 & 1)), exchange);
        UNROLL
        for (int product = 0; product < 6; product++) {
            multiply_add(part + 8 * j, vload4(A_PART(product), pieces), b[B_PART(product)].lo, exchange);
            multiply_add(part + 8 * j + 4, vload4(A_PART(product), pieces), b[B_PART(product)].hi, exchange);
        }
    }
#endif
}

/* Starts the copies of a step, if there is one, once the group has met. */
FUNCTION void NAME(refill)(PARAMETERS, local uchar *scratch, int slice, int id, int tile, int i, int buffer)
{
    if (ITERATIONS > AHEAD && i < ITERATIONS) {
        FETCH_COLUMNS(buffer, i);
        FETCH_ROWS(buffer, i);
    }
    commit_copies();
}

/* If it is STAGGERED, a meeting is for the rows of the step after the one that the early warpgroup starts. */
FUNCTION void NAME(sum)(PARAMETERS, float sums[BLOCKS_M][WARP_N / 2], local uchar *scratch, int slice, int id,
                        int tile)
{
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);
#if STAGGERED
    const int late = is_late_warpgroup(LOCAL_ID);
#else
    const int late = 0;
#endif
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i++)
        sums[i / (WARP_N / 2)][i % (WARP_N / 2)] = 0;
#pragma unroll 1
    for (int i = 0; i <= late; i++) {
        await_copies(AHEAD - 1);
#if STAGGERED
        meet();
#else
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        NAME(refill)(ARGUMENTS, scratch, slice, id, tile, AHEAD + i, AHEAD + i);
    }
#pragma unroll 1
    for (int i = 0, reading = 0, filling = (AHEAD + 1 + late) % BUFFERS, lap = 0; i < ITERATIONS; i++) {
        UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            uint pieces[16];
            float part[WARP_N / 2];
            const float2 units =
                NAME(split_rows)(pieces, STAGE(reading), DEPTH_SCALES(reading), id, turn, exchange);
#if BULK
            if (turn == 0)
                await_signal(SIGNAL(reading), lap);
#endif
#if STAGGERED
            if (turn == 0 && !late) {
                await_copies(AHEAD - 1);
                meet();
            }
#endif
            NAME(multiply)(part, pieces, STAGE(reading), id, turn, exchange);
            if (turn + 1 == TURNS && ITERATIONS > 1) {
#if STAGGERED
                if (late && i + 1 < ITERATIONS) {
                    await_copies(AHEAD - 1);
                    meet();
                }
#else
                await_copies(AHEAD - 1);
                barrier(CLK_LOCAL_MEM_FENCE);
#endif
                NAME(refill)(ARGUMENTS, scratch, slice, id, tile, i + 1 + late + AHEAD, filling);
            }
            UNROLL
            for (int k = 0; k < WARP_N / 2; k++)
                sums[turn % BLOCKS_M][k] = fma(part[k], k & 2 ? units.y : units.x, sums[turn % BLOCKS_M][k]);
        }
        lap ^= reading + 1 == BUFFERS;
        reading = reading + 1 == BUFFERS ? 0 : reading + 1;
        filling = filling + 1 == BUFFERS ? 0 : filling + 1;
    }
#if BULK
    if (STAGGERED || ITERATIONS == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
    close_signals(SIGNAL(0), BUFFERS, id);
#endif
    local const float2 *by_column =
        (local const float2 *)(COLUMN_SCALES + WARP_COLUMN(id) * WARP_N) + (id & 3) * 2;
    UNROLL
    for (int i = 0; i < BLOCKS_M * WARP_N / 2; i += 2) {
        const int at = i % (WARP_N / 2);
        const float2 scale = by_column[at / 8 * 8 + at / 4 % 2];
        sums[i / (WARP_N / 2)][at] *= scale.x;
        sums[i / (WARP_N / 2)][at + 1] *= scale.y;
    }
}

#undef TURNS
#undef A_PART
#undef B_PART
