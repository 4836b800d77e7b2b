/* What attention on tensor cores does beside its products: copies, the span of keys, and the online softmax.
 */

/* Of a chunk that is fetched, which is half of one that is multiplied if it holds floats. */
#define FETCHED_AT(kind, row, chunk)                                                                         \
    (kind##_AT(row, DIV(chunk, PIECES)) + MOD(chunk, PIECES) * kind##_PIECE_BYTES)

/* Rows past the end are zeros. Where the group covers whole rows, its addresses plainly differ by constants.
 */
#define FETCH_TILE(kind, fetch, to, first, rows, count)                                                      \
    UNROLL for (int place = 0; place < rows * count; place += ITEMS)                                         \
    {                                                                                                        \
        const int row = ITEMS % (count) ? DIV(place + id, count) : place / (count) + DIV(id, count);         \
        const int chunk = MOD(ITEMS % (count) ? place + id : id, count);                                     \
        if (place + ITEMS <= rows * count || row < rows)                                                     \
            NAME(fetch)(ARGUMENTS, to + FETCHED_AT(kind, row, chunk), batch, first + row, 0, chunk);         \
    }

/* Under a causal mask the last queries take longest, so those of all batches start first. */
#define BATCH(tile) (HAS_SPANS ? MOD(tile, BATCHES) : DIV(tile, QUERY_TILES))
#define FIRST_QUERY(tile)                                                                                    \
    ((HAS_SPANS ? QUERY_TILES - 1 - DIV(tile, BATCHES) : MOD(tile, QUERY_TILES)) * TILE_QUERIES)

/* The tiles of keys that some query sees, from x up to y, and those that no mask touches, from z up to w. */
FUNCTION int4 NAME(span)(PARAMETERS, int tile, local uint *exchange)
{
#if HAS_SPANS
    float4 most = -INFINITY;
    UNROLL
    for (int row = 0; row < TILE_QUERIES; row += 32) {
        const int query = min(FIRST_QUERY(tile) + row + (int)LOCAL_ID % min(TILE_QUERIES, 32), QUERIES - 1);
        const int first = NAME(first_key)(ARGUMENTS, BATCH(tile), query),
                  last = NAME(last_key)(ARGUMENTS, BATCH(tile), query);
        const int plain_end = NAME(is_solid)(ARGUMENTS, BATCH(tile), query) ? DIV(last + 1, TILE_KEYS) : 0;
        most = fmax(most, convert_float4((int4)(-DIV(first, TILE_KEYS), DIV(last, TILE_KEYS) + 1,
                                                DIV(first + TILE_KEYS - 1, TILE_KEYS), -plain_end)));
    }
    UNROLL
    for (int distance = 1; distance < 32; distance *= 2)
        most = fmax(most,
                    (float4)(swap_lanes(most.x, distance, exchange), swap_lanes(most.y, distance, exchange),
                             swap_lanes(most.z, distance, exchange), swap_lanes(most.w, distance, exchange)));
    return convert_int4(most) * (int4)(-1, 1, 1, -1);
#else
    return (int4)(0, KEY_TILES, 0, 0);
#endif
}

/* A work-item has rows r = 0 and 1, eight apart, and two keys out of every eight. */
#define APPLY_SCORE(score)                                                                                   \
    UNROLL for (int i = 0; i < WARP_KEYS / 4; i++)                                                           \
    {                                                                                                        \
        const float2 pair = NAME(score)(ARGUMENTS, BATCH(tile), min(query + i % 2 * 8, QUERIES - 1),         \
                                        chunk + i / 2 * 4, (float2)(scores[2 * i], scores[2 * i + 1]));      \
        scores[2 * i] = pair.x;                                                                              \
        scores[2 * i + 1] = pair.y;                                                                          \
    }

/* Turns the products with a tile of keys into weights, and takes what was summed before to each row's new
 * maximum. */
FUNCTION void NAME(weigh)(PARAMETERS, float *scores, float *sums, float highest[2], float total[2], int id,
                          int tile, int4 span, int key_tile, local uint *exchange)
{
    const int query = FIRST_QUERY(tile) + WARP_ROW(id) + (id >> 2 & 7);
    const int chunk = (key_tile * SLICES + SLICE(id)) * (WARP_KEYS / 2) + (id & 3);
#if HAS_SPANS
    if (key_tile >= span.z && key_tile < span.w) {
        APPLY_SCORE(plain_score)
    } else
#endif
    {
        APPLY_SCORE(score)
    }
    UNROLL
    for (int r = 0; r < 2; r++) {
        float top = highest[r];
        UNROLL
        for (int j = 0; j < WARP_KEYS / 8; j++)
            top = fmax(top, fmax(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]));
        top = fmax(top, swap_lanes(top, 1, exchange));
        top = fmax(top, swap_lanes(top, 2, exchange));
        const float shift = top == -INFINITY ? 0 : top; /* a row masked so far must not turn to NaN */
        const float decay = exp_of_score(highest[r] - shift);
        highest[r] = top;
        total[r] *= decay;
        UNROLL
        for (int j = 0; j < WARP_KEYS / 4; j++) {
            float *s = scores + j / 2 * 4 + 2 * r + j % 2;
            *s = exp_of_score(*s - shift);
            total[r] += *s;
        }
        UNROLL
        for (int c = 0; c < 2 * COLUMN_CHUNKS; c++)
            sums[c / 2 * 4 + 2 * r + c % 2] *= decay;
    }
}
