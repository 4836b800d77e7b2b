/* Lets attention_halves.cl take floats. Each is split into two halves, as in mma_split.cl:
 *
 *     a b  =  a_high b_high + a_high b_low + a_low b_high,  up to 2^-22 of it
 *
 * A tile of high halves is followed by one of low halves. Floats arrive where their halves will lie, and each
 * row is scaled by a power of two that suits its largest. */

/* The work-items that share a row: as few as keep all busy, if each then has at most four chunks. */
#define ROW_ITEMS(rows, chunks)                                                                              \
    (ITEMS >= 8 * rows || chunks > 16  ? 8                                                                   \
     : ITEMS >= 4 * rows || chunks > 8 ? 4                                                                   \
     : ITEMS >= 2 * rows || chunks > 4 ? 2                                                                   \
                                       : 1)

/* The power of two at or below the largest of some work-items' numbers, and the factor that takes that to
 * 2^14. */
FUNCTION float2 NAME(scale)(float largest, int items, local uint *exchange)
{
    UNROLL
    for (int distance = 1; distance < items; distance *= 2)
        largest = fmax(largest, swap_lanes(largest, distance, exchange));
    const uint power = clamp(as_uint(largest), 15u << 23, 254u << 23) & 0x7f800000;
    return as_float2((uint2)(power, (268u << 23) - power));
}

/* Splits the `rows` rows of a tile in place, and gives each its power times `factor`. An infinity must not
 * decide the scale of the numbers beside it, if their results are `apart`. */
#define SPLIT_TILE(name, rows, chunks, factor, apart)                                                        \
    FUNCTION void NAME(name)(local uchar * tile, local float *powers, int id, local uint *exchange)          \
    {                                                                                                        \
        enum { items = ROW_ITEMS(rows, chunks), own = (chunks + items - 1) / items };                        \
        const int low = rows * ROW_CHUNKS(chunks) * 16;                                                      \
        UNROLL                                                                                               \
        for (int first = 0; first < rows; first += ITEMS / items) {                                          \
            const int row = first + DIV(id, items);                                                          \
            const bool has_row = first + ITEMS / items <= rows || row < rows;                                \
            float8 x[own];                                                                                   \
            float4 largest = 0;                                                                              \
            UNROLL                                                                                           \
            for (int i = 0; i < own; i++) {                                                                  \
                const int chunk = own * MOD(id, items) + i;                                                  \
                local const uchar *at = tile + CHUNK_AT(rows, row, chunk, chunks);                           \
                x[i] = 0;                                                                                    \
                if (has_row && (chunks % items == 0 || chunk < chunks))                                      \
                    x[i] = (float8)(*(local const float4 *)at, *(local const float4 *)(at + low));           \
                const float8 size = apart ? fma(x[i], 0, fabs(x[i])) : fabs(x[i]);                           \
                largest = fmax(largest, fmax(size.lo, size.hi));                                             \
            }                                                                                                \
            const float2 scale =                                                                             \
                NAME(scale)(fmax(fmax(largest.x, largest.y), fmax(largest.z, largest.w)), items, exchange);  \
            UNROLL                                                                                           \
            for (int i = 0; i < own; i++) {                                                                  \
                const int chunk = own * MOD(id, items) + i;                                                  \
                local uchar *at = tile + CHUNK_AT(rows, row, chunk, chunks);                                 \
                const uint8 halves = split_chunk(x[i] * scale.y);                                            \
                if (has_row && (chunks % items == 0 || chunk < chunks)) {                                    \
                    *(local uint4 *)at = halves.even;                                                        \
                    *(local uint4 *)(at + low) = halves.odd;                                                 \
                }                                                                                            \
            }                                                                                                \
            if (has_row && MOD(id, items) == 0)                                                              \
                powers[row] = scale.x * factor;                                                              \
        }                                                                                                    \
    }
SPLIT_TILE(split_queries, TILE_QUERIES, DEPTH_CHUNKS, 0x1p-14f, false)
SPLIT_TILE(split_keys, TILE_KEYS, DEPTH_CHUNKS, 0x1p-14f, false)
SPLIT_TILE(split_values, TILE_KEYS, COLUMN_CHUNKS, 1, true)

/* Multiplies each score by its key's power, and by its row's. */
FUNCTION void NAME(unscale)(float *scores, local const float *powers, float2 by_row, int id)
{
    UNROLL
    for (int j = 0; j < WARP_KEYS / 8; j++) {
        const float2 by_key = ((local const float2 *)(powers + SLICE(id) * WARP_KEYS))[4 * j + (id & 3)];
        UNROLL
        for (int i = 0; i < 4; i++)
            scores[4 * j + i] *= (i & 1 ? by_key.y : by_key.x) * (i & 2 ? by_row.y : by_row.x);
    }
}

/* The weights take over the powers of their values, and are then split as a tile's rows are. Gives the
 * factors that undo all scales, for the work-item's two rows. */
FUNCTION float2 NAME(split_weights)(uint weights[WARP_KEYS / 2], float *scores, local const float *powers,
                                    int id, local uint *exchange)
{
    float units[2];
    NAME(unscale)(scores, powers, 1, id);
    UNROLL
    for (int r = 0; r < 2; r++) {
        float largest = 0;
        UNROLL
        for (int j = r; j < WARP_KEYS / 4; j += 2)
            largest = fmax(largest, fmax(scores[2 * j], scores[2 * j + 1]));
        const float2 scale = NAME(scale)(largest, 4, exchange);
        units[r] = scale.x * 0x1p-28f;
        UNROLL
        for (int j = r; j < WARP_KEYS / 4; j += 2) {
            const uint2 halves = split_halves((float2)(scores[2 * j], scores[2 * j + 1]) * scale.y);
            weights[j] = halves.x;
            weights[WARP_KEYS / 4 + j] = halves.y;
        }
    }
    return (float2)(units[0], units[1]);
}

/* Tensor cores round towards zero, so each tile of keys is added to the others outside them. */
FUNCTION void NAME(mix_pieces)(float *sums, float *scores, local const uchar *values,
                               local const float *powers, int id, int tile, local uint *exchange)
{
    enum { AT_ONCE = COLUMN_CHUNKS > 12 ? 8 : COLUMN_CHUNKS };
    uint weights[WARP_KEYS / 2];
    const float2 units = NAME(split_weights)(weights, scores, powers, id, exchange);
    UNROLL
    for (int first = 0; first < COLUMN_CHUNKS; first += AT_ONCE) {
        const int chunks = first + AT_ONCE > COLUMN_CHUNKS ? COLUMN_CHUNKS - first : AT_ONCE;
        float part[4 * AT_ONCE];
        UNROLL
        for (int i = 0; i < 4 * AT_ONCE; i++)
            part[i] = WARPGROUPS ? as_float(tile >> 31) : 0;
        NAME(mix)(part, first, chunks, weights, values, id, exchange);
        EACH_SUM (i, chunks)
            sums[4 * first + i] = fma(part[i], i & 2 ? units.y : units.x, sums[4 * first + i]);
    }
}

#undef ROW_ITEMS
#undef SPLIT_TILE
