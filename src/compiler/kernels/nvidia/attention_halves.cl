/* The two products of attention_mma.cl, for halves. With WARPGROUPS, four warps share each read
 * of keys and values. */
#define SLICE(id) DIV(id, TILE_QUERIES * 2)
#define WARP_ROW(id) (MOD((id) >> 5, TILE_QUERIES / 16) * 16)

#if WARPGROUPS
/* A tile lies in swizzled panels of 64 columns. */
#define ROW_CHUNKS(chunks) ((chunks + 7) / 8 * 8)
#define CHUNK_AT(rows, row, chunk, chunks)                                                                   \
    (((chunks > 8 ? (chunk) >> 3 : 0) * rows + (row)) * 128 + (((chunk) ^ (row)) & 7) * 16)
#else
/* Copies are twice as fast into aligned rows. Rows of other lengths are padded against bank conflicts, not
 * swizzled. */
#define ROW_CHUNKS(chunks) (chunks % 4 ? chunks + 1 : chunks)
#define CHUNK_AT(rows, row, chunk, chunks)                                                                   \
    (((row)*ROW_CHUNKS(chunks) + ((chunk) ^ (chunks % 4 ? 0 : chunks % 8 ? (row) >> 1 & 3 : (row)&7))) * 16)
#endif
#define DEPTH_BYTES (ROW_CHUNKS(DEPTH_CHUNKS) * 16)
#define COLUMN_BYTES (ROW_CHUNKS(COLUMN_CHUNKS) * 16)
#define QUERY_AT(row, chunk) CHUNK_AT(TILE_QUERIES, row, chunk, DEPTH_CHUNKS)
#define KEY_AT(row, chunk) CHUNK_AT(TILE_KEYS, row, chunk, DEPTH_CHUNKS)
#define VALUE_AT(row, chunk) CHUNK_AT(TILE_KEYS, row, chunk, COLUMN_CHUNKS)

/* Of a pair of a work-item's sums, within a block of eight. */
#define SUM_COLUMN(block, item, i) (8 * (block) + 2 * (item) + (i))
#define KEEP_IN_ORDER(array, count) UNROLL for (int i = 0; i < (count); i++) keep_in_order((array)[i])

/* The products of a warp's queries and its slice of the keys. */
FUNCTION void NAME(compare)(float *scores, local const uchar *queries, local const uchar *keys, int id,
                            int tile, local uint *exchange)
{
    UNROLL
    for (int i = 0; i < WARP_KEYS / 2; i++)
        scores[i] = WARPGROUPS ? as_float(tile >> 31) : 0; /* as in mma_halves.cl */
#if WARPGROUPS
    KEEP_IN_ORDER(scores, WARP_KEYS / 2);
    begin_warpgroup_products();
    UNROLL
    for (int k = 0; k < DEPTH_CHUNKS / 2; k++)
        warpgroup_product(WARP_KEYS, scores, queries, k / 4 * TILE_QUERIES + (WARP_ROW(id) & ~63), keys,
                          k / 4 * TILE_KEYS + SLICE(id) * WARP_KEYS, k % 4);
    commit_warpgroup_products();
#if !STAGGERED
    await_warpgroup_products(0);
    KEEP_IN_ORDER(scores, WARP_KEYS / 2);
#endif
#else
    UNROLL
    for (int k = 0; k < DEPTH_CHUNKS; k += 2) {
        const uint4 q =
            load_matrices(queries + QUERY_AT(WARP_ROW(id) + (id & 15), k + (id >> 4 & 1)), exchange);
        UNROLL
        for (int j = 0; j < WARP_KEYS / 16; j++) {
            const int key = SLICE(id) * WARP_KEYS + j * 16 + (id & 7) + (id >> 1 & 8);
            const uint4 b = load_matrices(keys + KEY_AT(key, k + (id >> 3 & 1)), exchange);
            multiply_add(scores + 8 * j, q, b.lo, exchange);
            multiply_add(scores + 8 * j + 4, q, b.hi, exchange);
        }
    }
#endif
}

FUNCTION void NAME(narrow)(uint weights[WARP_KEYS / 4], const float *scores)
{
    UNROLL
    for (int j = 0; j < WARP_KEYS / 4; j++)
        weights[j] = pack_halves((float2)(scores[2 * j], scores[2 * j + 1]));
}

#if WARPGROUPS
FUNCTION void NAME(keep)(float *sums, uint weights[WARP_KEYS / 4])
{
    UNROLL
    for (int j = 0; j < WARP_KEYS / 4; j++)
        keep_word_in_order(weights[j]);
    KEEP_IN_ORDER(sums, 4 * COLUMN_CHUNKS);
}

FUNCTION void NAME(start_mix)(float *sums, const uint weights[WARP_KEYS / 4], local const uchar *values,
                              int id, local uint *exchange)
{
    begin_warpgroup_products();
    UNROLL
    for (int j = 0; j < WARP_KEYS / 16; j++) {
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c += 8)
            warpgroup_multiply_add(min(COLUMN_CHUNKS - c, 8) * 8, sums + 4 * c, vload4(j, weights), values,
                                   c / 8 * TILE_KEYS + SLICE(id) * WARP_KEYS + j * 16, exchange);
    }
    commit_warpgroup_products();
}
#endif

/* Adds the slice's values, each times its weight. */
FUNCTION void NAME(mix)(float *sums, const float *scores, local const uchar *values, int id,
                        local uint *exchange)
{
    uint weights[WARP_KEYS / 4];
    NAME(narrow)(weights, scores);
#if WARPGROUPS
    NAME(keep)(sums, weights);
    NAME(start_mix)(sums, weights, values, id, exchange);
    await_warpgroup_products(0);
    KEEP_IN_ORDER(sums, 4 * COLUMN_CHUNKS);
#else
    UNROLL
    for (int j = 0; j < WARP_KEYS / 16; j++) {
        const uint4 a = (uint4)(weights[4 * j], weights[4 * j + 1], weights[4 * j + 2], weights[4 * j + 3]);
        const int key = SLICE(id) * WARP_KEYS + j * 16;
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c += 2) {
            const uint4 b =
                load_matrices_transposed(values + VALUE_AT(key + (id & 15), c + (id >> 4 & 1)), exchange);
            multiply_add(sums + 4 * c, a, b.lo, exchange);
            multiply_add(sums + 4 * c + 4, a, b.hi, exchange);
        }
    }
#endif
}
