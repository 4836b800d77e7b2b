/* The two products of attention_mma.cl. With WARPGROUPS, four warps share each read of keys and values.
 * Floats come as the two PIECES of attention_split.cl, and their small products are first. */
#define ITEMS (TILE_QUERIES * 2 * SLICES)
#define PRODUCTS (2 * PIECES - 1)
#define A_PIECE(product) (PIECES > 1 && (product) == 0)
#define B_PIECE(product) ((product) == 1)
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

#define QUERY_PIECE_BYTES (TILE_QUERIES * DEPTH_BYTES)
#define KEY_PIECE_BYTES (TILE_KEYS * DEPTH_BYTES)
#define VALUE_PIECE_BYTES (TILE_KEYS * COLUMN_BYTES)
#define KEEP_IN_ORDER(array, count) UNROLL for (int i = 0; i < (count); i++) keep_in_order((array)[i])

/* A loop is unrolled before it is known what an argument will be, so its bound must be a constant. */
#define EACH_SUM(i, chunks) UNROLL for (int i = 0; i < 4 * COLUMN_CHUNKS; i++) if (i < 4 * (chunks))
#define KEEP_SOME_IN_ORDER(sums, chunks)                                                                     \
    EACH_SUM (i, chunks)                                                                                     \
    keep_in_order((sums)[i])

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
    for (int turn = 0; turn < PRODUCTS * DEPTH_CHUNKS / 2; turn++) {
        const int product = turn / (DEPTH_CHUNKS / 2), k = turn % (DEPTH_CHUNKS / 2);
        warpgroup_product(
            WARP_KEYS, scores, queries,
            A_PIECE(product) * QUERY_PIECE_BYTES / 128 + k / 4 * TILE_QUERIES + (WARP_ROW(id) & ~63), keys,
            B_PIECE(product) * KEY_PIECE_BYTES / 128 + k / 4 * TILE_KEYS + SLICE(id) * WARP_KEYS, k % 4);
    }
    commit_warpgroup_products();
#if !STAGGERED
    await_warpgroup_products(0);
    KEEP_IN_ORDER(scores, WARP_KEYS / 2);
#endif
#else
    UNROLL
    for (int turn = 0; turn < PRODUCTS * DEPTH_CHUNKS; turn += 2) {
        const int product = turn / DEPTH_CHUNKS, k = turn % DEPTH_CHUNKS;
        const uint4 q = load_matrices(queries + A_PIECE(product) * QUERY_PIECE_BYTES +
                                          QUERY_AT(WARP_ROW(id) + (id & 15), k + (id >> 4 & 1)),
                                      exchange);
        UNROLL
        for (int j = 0; j < WARP_KEYS / 16; j++) {
            const int key = SLICE(id) * WARP_KEYS + j * 16 + (id & 7) + (id >> 1 & 8);
            const uint4 b = load_matrices(
                keys + B_PIECE(product) * KEY_PIECE_BYTES + KEY_AT(key, k + (id >> 3 & 1)), exchange);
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
FUNCTION void NAME(keep)(float *sums, int chunks, uint *weights)
{
    UNROLL
    for (int j = 0; j < PIECES * WARP_KEYS / 4; j++)
        keep_word_in_order(weights[j]);
    KEEP_SOME_IN_ORDER(sums, chunks);
}

FUNCTION void NAME(start_mix)(float *sums, int first, int chunks, const uint *weights,
                              local const uchar *values, int id, local uint *exchange)
{
    begin_warpgroup_products();
    UNROLL
    for (int turn = 0; turn < PRODUCTS * WARP_KEYS / 16; turn++) {
        const int product = turn / (WARP_KEYS / 16), j = turn % (WARP_KEYS / 16);
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c += 8)
            if (c < chunks)
                warpgroup_multiply_add((c + 8 > chunks ? chunks - c : 8) * 8, sums + 4 * c,
                                       vload4(A_PIECE(product) * WARP_KEYS / 16 + j, weights), values,
                                       B_PIECE(product) * VALUE_PIECE_BYTES / 128 +
                                           (first + c) / 8 * TILE_KEYS + SLICE(id) * WARP_KEYS + j * 16,
                                       exchange);
    }
    commit_warpgroup_products();
}
#endif

/* Adds some chunks of the slice's values, each times its weight. */
FUNCTION void NAME(mix)(float *sums, int first, int chunks, uint *weights, local const uchar *values, int id,
                        local uint *exchange)
{
#if WARPGROUPS
    NAME(keep)(sums, chunks, weights);
    NAME(start_mix)(sums, first, chunks, weights, values, id, exchange);
    await_warpgroup_products(0);
    KEEP_SOME_IN_ORDER(sums, chunks);
#else
    UNROLL
    for (int turn = 0; turn < PRODUCTS * WARP_KEYS / 16; turn++) {
        const int product = turn / (WARP_KEYS / 16), j = turn % (WARP_KEYS / 16);
        const uint *own = weights + A_PIECE(product) * WARP_KEYS / 4 + 4 * j;
        const uint4 a = (uint4)(own[0], own[1], own[2], own[3]);
        const int key = SLICE(id) * WARP_KEYS + j * 16;
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c += 2)
            if (c < chunks) {
                const uint4 b =
                    load_matrices_transposed(values + B_PIECE(product) * VALUE_PIECE_BYTES +
                                                 VALUE_AT(key + (id & 15), first + c + (id >> 4 & 1)),
                                             exchange);
                multiply_add(sums + 4 * c, a, b.lo, exchange);
                multiply_add(sums + 4 * c + 4, a, b.hi, exchange);
            }
    }
#endif
}
