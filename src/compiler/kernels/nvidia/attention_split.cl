/* The two products of attention_mma.cl, for floats. Each is split into two that the instruction takes whole:
 *
 *     a b  =  a_high b_high + a_high b_low + a_low b_high,  up to 2^-22 of it
 *
 * Tensor cores round towards zero, so the small products have sums of their own, and so has each tile of
 * keys. */
#define SLICE(id) DIV(id, TILE_QUERIES * 2)
#define WARP_ROW(id) (MOD((id) >> 5, TILE_QUERIES / 16) * 16)

/* Rows are padded, so that the work-items that read together meet in no bank. */
#define DEPTH_BYTES ((DEPTH_CHUNKS | 4) * 16)
#define COLUMN_BYTES ((COLUMN_CHUNKS + 1) * 16)
#define QUERY_AT(row, chunk) ((row)*DEPTH_BYTES + (chunk)*16)
#define KEY_AT QUERY_AT
#define VALUE_AT(row, chunk) ((row)*COLUMN_BYTES + (chunk)*16)

/* Four neighbours of a row of values go to four blocks. */
#define SUM_COLUMN(block, item, i) ((block) / 4 * 32 + 8 * (item) + 4 * (i) + (block) % 4)

/* The high pieces, and then the low ones. An infinity goes into the low one alone, and so meets no other low
 * one. */
FUNCTION float8 NAME(split)(float4 x)
{
    const float4 high =
        as_float4((as_uint4(fmin(fmax(x, -0x1.ffcp127f), 0x1.ffcp127f)) + 0x1000) & 0xffffe000);
    return (float8)(high, x - high);
}

FUNCTION void NAME(multiply)(float *large, float *small, float8 a, float2 b_high, float2 b_low,
                             local uint *exchange)
{
    multiply_add_tf32(small, a.hi, b_high, exchange);
    multiply_add_tf32(large, a.lo, b_high, exchange);
    multiply_add_tf32(small, a.lo, b_low, exchange);
}

/* The products of a warp's queries and its slice of the keys. */
FUNCTION void NAME(compare)(float *scores, local const uchar *queries, local const uchar *keys, int id,
                            int tile, local uint *exchange)
{
    float small[WARP_KEYS / 2];
    UNROLL
    for (int i = 0; i < WARP_KEYS / 2; i++)
        scores[i] = small[i] = 0;
    queries += QUERY_AT(WARP_ROW(id) + (id >> 2 & 7), id & 3);
    keys += KEY_AT(SLICE(id) * WARP_KEYS + (id >> 2 & 7), id & 3);
#pragma unroll 1
    for (int k = 0; k < DEPTH_CHUNKS; k += 4) {
        const float8 upper = NAME(split)(*(local const float4 *)(queries + QUERY_AT(0, k)));
        const float8 lower = NAME(split)(*(local const float4 *)(queries + QUERY_AT(8, k)));
        const float8 first =
            (float8)(upper.s0, lower.s0, upper.s1, lower.s1, upper.s4, lower.s4, upper.s5, lower.s5);
        const float8 second =
            (float8)(upper.s2, lower.s2, upper.s3, lower.s3, upper.s6, lower.s6, upper.s7, lower.s7);
        UNROLL
        for (int j = 0; j < WARP_KEYS / 8; j++) {
            const float8 b = NAME(split)(*(local const float4 *)(keys + KEY_AT(8 * j, k)));
            NAME(multiply)(scores + 4 * j, small + 4 * j, first, b.s01, b.s45, exchange);
            NAME(multiply)(scores + 4 * j, small + 4 * j, second, b.s23, b.s67, exchange);
        }
    }
    UNROLL
    for (int i = 0; i < WARP_KEYS / 2; i++)
        scores[i] += small[i];
}

/* Adds the slice's values, each times its weight. */
FUNCTION void NAME(mix)(float *sums, const float *scores, local const uchar *values, int id,
                        local uint *exchange)
{
    values += VALUE_AT(SLICE(id) * WARP_KEYS + 2 * (id & 3), id >> 2 & 7);
    UNROLL
    for (int block = 0; block < BLOCKS; block += 4) {
        float large[16] = { 0 }, small[16] = { 0 };
        UNROLL
        for (int j = 0; j < WARP_KEYS / 8; j++) {
            const float8 a =
                NAME(split)((float4)(scores[4 * j], scores[4 * j + 2], scores[4 * j + 1], scores[4 * j + 3]));
            const float8 even = NAME(split)(*(local const float4 *)(values + VALUE_AT(8 * j, 2 * block)));
            const float8 odd = NAME(split)(*(local const float4 *)(values + VALUE_AT(8 * j + 1, 2 * block)));
            NAME(multiply)(large, small, a, (float2)(even.s0, odd.s0), (float2)(even.s4, odd.s4), exchange);
            NAME(multiply)
            (large + 4, small + 4, a, (float2)(even.s1, odd.s1), (float2)(even.s5, odd.s5), exchange);
            NAME(multiply)
            (large + 8, small + 8, a, (float2)(even.s2, odd.s2), (float2)(even.s6, odd.s6), exchange);
            NAME(multiply)
            (large + 12, small + 12, a, (float2)(even.s3, odd.s3), (float2)(even.s7, odd.s7), exchange);
        }
        UNROLL
        for (int i = 0; i < 16; i++)
            sums[4 * block + i] += large[i] + small[i];
    }
}
