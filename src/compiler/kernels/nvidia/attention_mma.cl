/* Attention on tensor cores. Each warp takes 16 queries through all tiles of keys, which are copied ahead
 * into a ring of BUFFERS and shared out among SLICES. The scores stay in registers, where they are laid out
 * as the second product needs them. With WARPGROUPS, for heads of 64, four warps share each read of keys and
 * values. */
#define ITEMS (TILE_QUERIES * 2 * SLICES)
#define COLUMN_PITCH ((COLUMN_CHUNKS | 1) * 16)
#define STAGE_BYTES (TILE_KEYS * (ROW_CHUNKS(DEPTH_CHUNKS) + ROW_CHUNKS(COLUMN_CHUNKS)) * 16)

/* Copies are twice as fast into aligned rows. Rows of other lengths are padded against bank conflicts, not
 * swizzled. */
#define ROW_CHUNKS(chunks) (chunks % 4 ? chunks + 1 : chunks)
#define CHUNK_AT(row, chunk, chunks)                                                                         \
    (((row)*ROW_CHUNKS(chunks) + ((chunk) ^ (chunks % 4 ? 0 : chunks % 8 ? (row) >> 1 & 3 : (row)&7))) * 16)
#define DEPTH_AT(row, chunk) CHUNK_AT(row, chunk, DEPTH_CHUNKS)
#define COLUMN_AT(row, chunk) CHUNK_AT(row, chunk, COLUMN_CHUNKS)

FUNCTION void NAME(fetch)(PARAMETERS, local uchar *stage, int batch, int key_tile)
{
    const int id = LOCAL_ID, first_key = key_tile * TILE_KEYS;
    for (int i = id; i < TILE_KEYS * DEPTH_CHUNKS; i += ITEMS) {
        const int key = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
        NAME(fetch_k)(ARGUMENTS, stage + DEPTH_AT(key, chunk), batch, first_key + key, 0, chunk);
    }
    stage += DEPTH_AT(TILE_KEYS, 0);
    for (int i = id; i < TILE_KEYS * COLUMN_CHUNKS; i += ITEMS) {
        const int key = DIV(i, COLUMN_CHUNKS), chunk = MOD(i, COLUMN_CHUNKS);
        NAME(fetch_v)(ARGUMENTS, stage + COLUMN_AT(key, chunk), batch, first_key + key, 0, chunk);
    }
}

/* Turns one row's products into weights, and scales what was summed before to the row's new maximum. A
 * work-item has rows r = 0 and 1, eight apart, and two keys out of every eight. */
FUNCTION void NAME(weigh)(PARAMETERS, float *scores, float *sums, float *highest, float *total, int r,
                          int batch, int query, int first_chunk, local uint *exchange)
{
    float top = *highest;
    UNROLL
    for (int j = 0; j < WARP_KEYS / 8; j++) {
        float *s = scores + 4 * j + 2 * r;
        const float2 pair = NAME(score)(ARGUMENTS, batch, query, first_chunk + 4 * j, (float2)(s[0], s[1]));
        s[0] = pair.x;
        s[1] = pair.y;
        top = fmax(top, fmax(pair.x, pair.y));
    }
    top = fmax(top, swap_lanes(top, 1, exchange));
    top = fmax(top, swap_lanes(top, 2, exchange));
    const float shift = top == -INFINITY ? 0 : top; /* a row masked so far must not turn to NaN */
    const float decay = exp_float(*highest - shift);
    *highest = top;
    *total *= decay;
    UNROLL
    for (int j = 0; j < WARP_KEYS / 4; j++) {
        float *s = scores + j / 2 * 4 + 2 * r + j % 2;
        *s = exp_float(*s - shift);
        *total += *s;
    }
    UNROLL
    for (int c = 0; c < 2 * COLUMN_CHUNKS; c++)
        sums[c / 2 * 4 + 2 * r + c % 2] *= decay;
}

#define SLICE(id) DIV(id, TILE_QUERIES * 2)
#define WARP_ROW(id) (MOD((id) >> 5, TILE_QUERIES / 16) * 16)
#define KEEP_IN_ORDER(array, count) UNROLL for (int i = 0; i < (count); i++) keep_in_order((array)[i])

/* The products of a warp's queries and its slice of the keys. */
FUNCTION void NAME(compare)(float *scores, local const uchar *queries, local const uchar *keys, int id,
                            int tile, local uint *exchange)
{
    UNROLL
    for (int i = 0; i < WARP_KEYS / 2; i++)
        scores[i] = WARPGROUPS ? as_float(tile >> 31) : 0; /* as in mma.cl */
#if WARPGROUPS
    KEEP_IN_ORDER(scores, WARP_KEYS / 2);
    begin_warpgroup_products();
    UNROLL
    for (int k = 0; k < 4; k++)
        warpgroup_product(WARP_KEYS, scores, queries, WARP_ROW(id) & ~63, keys, SLICE(id) * WARP_KEYS, k);
    commit_warpgroup_products();
    await_warpgroup_products(0);
    KEEP_IN_ORDER(scores, WARP_KEYS / 2);
#else
    UNROLL
    for (int k = 0; k < DEPTH_CHUNKS; k += 2) {
        const uint4 q =
            load_matrices(queries + DEPTH_AT(WARP_ROW(id) + (id & 15), k + (id >> 4 & 1)), exchange);
        UNROLL
        for (int j = 0; j < WARP_KEYS / 16; j++) {
            const int key = SLICE(id) * WARP_KEYS + j * 16 + (id & 7) + (id >> 1 & 8);
            const uint4 b = load_matrices(keys + DEPTH_AT(key, k + (id >> 3 & 1)), exchange);
            multiply_add(scores + 8 * j, q, b.lo, exchange);
            multiply_add(scores + 8 * j + 4, q, b.hi, exchange);
        }
    }
#endif
}

/* Adds the slice's values, each times its weight. */
FUNCTION void NAME(mix)(float *sums, const float *scores, local const uchar *values, int id,
                        local uint *exchange)
{
    uint weights[WARP_KEYS / 4];
    UNROLL
    for (int j = 0; j < WARP_KEYS / 4; j++)
        weights[j] = pack_halves((float2)(scores[2 * j], scores[2 * j + 1]));
#if WARPGROUPS
    UNROLL
    for (int j = 0; j < WARP_KEYS / 4; j++)
        keep_word_in_order(weights[j]);
    KEEP_IN_ORDER(sums, 4 * COLUMN_CHUNKS);
    begin_warpgroup_products();
#endif
    UNROLL
    for (int j = 0; j < WARP_KEYS / 16; j++) {
        const uint4 a = (uint4)(weights[4 * j], weights[4 * j + 1], weights[4 * j + 2], weights[4 * j + 3]);
        const int key = SLICE(id) * WARP_KEYS + j * 16;
#if WARPGROUPS
        warpgroup_multiply_add(sums, a, values, key, exchange);
#else
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c += 2) {
            const uint4 b =
                load_matrices_transposed(values + COLUMN_AT(key + (id & 15), c + (id >> 4 & 1)), exchange);
            multiply_add(sums + 4 * c, a, b.lo, exchange);
            multiply_add(sums + 4 * c + 4, a, b.hi, exchange);
        }
#endif
    }
#if WARPGROUPS
    commit_warpgroup_products();
    await_warpgroup_products(0);
    KEEP_IN_ORDER(sums, 4 * COLUMN_CHUNKS);
#endif
}

FUNCTION float8 NAME(join)(local const uchar *first_row, int chunk)
{
    float2 statistics[SLICES];
    float top = -INFINITY, total = 0;
    float8 sum = 0;
    UNROLL
    for (int s = 0; s < SLICES; s++) {
        statistics[s] =
            ((local const float2 *)(first_row + s * TILE_QUERIES * 2 * COLUMN_PITCH))[4 * COLUMN_CHUNKS];
        top = fmax(top, statistics[s].x);
    }
    UNROLL
    for (int s = 0; s < SLICES; s++) {
        local const float4 *part =
            (local const float4 *)(first_row + s * TILE_QUERIES * 2 * COLUMN_PITCH) + 2 * chunk;
        const float weight = SLICES > 1 ? exp_float(statistics[s].x - (top == -INFINITY ? 0 : top)) : 1;
        total += statistics[s].y * weight;
        sum += (float8)(part[0], part[1]) * weight;
    }
    return ZERO_MASKED_ROWS && !(total > 0) ? (float8)0 : sum * (1 / total);
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, slice = SLICE(id), own_row = WARP_ROW(id) + (id >> 2 & 7);
    const int batch = DIV(tile, QUERY_TILES), first_query = MOD(tile, QUERY_TILES) * TILE_QUERIES;
    local uchar *queries = align_tiles(scratch), *ring = queries + DEPTH_AT(TILE_QUERIES, 0);
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);

    AWAIT_INPUTS();
    for (int i = id; i < TILE_QUERIES * DEPTH_CHUNKS; i += ITEMS) {
        const int row = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
        NAME(fetch_q)
        (ARGUMENTS, queries + DEPTH_AT(row, chunk), batch, first_query + row, 0, chunk);
    }
    /* Every turn commits a group of copies, so the wait can be a constant. */
#pragma unroll 1
    for (int i = 0; i < BUFFERS; i++) {
        if (i < KEY_TILES)
            NAME(fetch)(ARGUMENTS, ring + i * STAGE_BYTES, batch, i);
        commit_copies();
    }
    float highest[2] = { -INFINITY, -INFINITY }, total[2] = { 0, 0 }, sums[4 * COLUMN_CHUNKS] = { 0 };
#ifdef BLOCK_TURNS
    float past_highest[2] = { -INFINITY, -INFINITY }, past_total[2] = { 0, 0 },
          past_sums[4 * COLUMN_CHUNKS] = { 0 };
#endif

#pragma unroll 1
    for (int key_tile = 0; key_tile < KEY_TILES; key_tile++) {
        await_copies(BUFFERS - 1);
#if WARPGROUPS
        fence_proxies();
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        local uchar *keys = ring + MOD(key_tile, BUFFERS) * STAGE_BYTES,
                    *values = keys + DEPTH_AT(TILE_KEYS, 0);
        float scores[WARP_KEYS / 2];
        NAME(compare)(scores, queries, keys, id, tile, exchange);
        UNROLL
        for (int r = 0; r < 2; r++)
            NAME(weigh)
        (ARGUMENTS, scores, sums, &highest[r], &total[r], r, batch,
         min(first_query + own_row + 8 * r, QUERIES - 1),
         (key_tile * SLICES + slice) * (WARP_KEYS / 2) + (id & 3), exchange);
        NAME(mix)(sums, scores, values, id, exchange);
#ifdef BLOCK_TURNS
        if (ENDS_BLOCK(key_tile, KEY_TILES)) {
            UNROLL
            for (int r = 0; r < 2; r++) {
                const float decay = exp_float(past_highest[r] - (highest[r] == -INFINITY ? 0 : highest[r]));
                past_highest[r] = highest[r];
                past_total[r] *= decay;
                CARRY(float, past_total[r], total[r]);
                UNROLL
                for (int c = 0; c < 2 * COLUMN_CHUNKS; c++) {
                    const int at = c / 2 * 4 + 2 * r + c % 2;
                    past_sums[at] *= decay;
                    CARRY(float, past_sums[at], sums[at]);
                }
            }
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        if (KEY_TILES > BUFFERS && key_tile + BUFFERS < KEY_TILES)
            NAME(fetch)(ARGUMENTS, keys, batch, key_tile + BUFFERS);
        commit_copies();
    }
#ifdef BLOCK_TURNS
    total[0] = past_total[0];
    total[1] = past_total[1];
    UNROLL
    for (int i = 0; i < 4 * COLUMN_CHUNKS; i++)
        sums[i] = past_sums[i];
#endif

    /* The slices' results meet in local memory, and reach the epilogue as vectors. A row ends with its
     * statistics. */
    UNROLL
    for (int r = 0; r < 2; r++) {
        total[r] += swap_lanes(total[r], 1, exchange);
        total[r] += swap_lanes(total[r], 2, exchange);
        local float2 *row =
            (local float2 *)(scratch + (slice * TILE_QUERIES + own_row + 8 * r) * 2 * COLUMN_PITCH) +
            (id & 3);
        UNROLL
        for (int c = 0; c < COLUMN_CHUNKS; c++)
            row[4 * c] = (float2)(sums[4 * c + 2 * r], sums[4 * c + 2 * r + 1]);
        row[4 * COLUMN_CHUNKS] = (float2)(highest[r], total[r]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = id; i < TILE_QUERIES * RESULT_CHUNKS; i += ITEMS) {
        const int row = DIV(i, RESULT_CHUNKS), chunk = MOD(i, RESULT_CHUNKS), query = first_query + row;
        NAME(finish)
        (ARGUMENTS, batch, min(query, QUERIES - 1), chunk,
         NAME(join)(scratch + row * 2 * COLUMN_PITCH, chunk), query < QUERIES);
    }
}

#undef ITEMS
#undef SLICE
#undef WARP_ROW
#undef KEEP_IN_ORDER
#undef ROW_CHUNKS
#undef CHUNK_AT
#undef DEPTH_AT
#undef COLUMN_AT
#undef COLUMN_PITCH
#undef STAGE_BYTES
