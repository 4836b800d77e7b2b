/* Attention on tensor cores, after the products of attention_halves.cl or attention_split.cl. Each warp takes
 * 16 queries through all tiles of keys, which are copied ahead into a ring of BUFFERS and shared out among
 * SLICES. The scores stay in registers, where they are laid out as the second product needs them. A result
 * has BLOCKS of eight columns.
 *
 * If its two warpgroups are STAGGERED, the values lag one tile behind the keys, so that both products run
 * together. If it HAS_SPANS, it takes only the tiles that its queries can see. */
#define ITEMS (TILE_QUERIES * 2 * SLICES)
#define COLUMN_PITCH ((BLOCKS | 1) * 16)
#define STAGE_BYTES (TILE_KEYS * (DEPTH_BYTES + COLUMN_BYTES))

/* Rows past the end are zeros. */
FUNCTION void NAME(fetch)(PARAMETERS, local uchar *stage, int batch, int key_tile, bool is_first)
{
    const int id = LOCAL_ID, first_key = key_tile * TILE_KEYS;
    const int first_value = STAGGERED ? (is_first ? KEY_TILES : key_tile - 1) * TILE_KEYS : first_key;
    UNROLL
    for (int place = 0; place < TILE_KEYS * DEPTH_CHUNKS; place += ITEMS) {
        const int key = DIV(place + id, DEPTH_CHUNKS), chunk = MOD(place + id, DEPTH_CHUNKS);
        if (place + ITEMS <= TILE_KEYS * DEPTH_CHUNKS || key < TILE_KEYS)
            NAME(fetch_k)(ARGUMENTS, stage + KEY_AT(key, chunk), batch, first_key + key, 0, chunk);
    }
    stage += TILE_KEYS * DEPTH_BYTES;
    UNROLL
    for (int place = 0; place < TILE_KEYS * COLUMN_CHUNKS; place += ITEMS) {
        const int key = DIV(place + id, COLUMN_CHUNKS), chunk = MOD(place + id, COLUMN_CHUNKS);
        if (place + ITEMS <= TILE_KEYS * COLUMN_CHUNKS || key < TILE_KEYS)
            NAME(fetch_v)(ARGUMENTS, stage + VALUE_AT(key, chunk), batch, first_value + key, 0, chunk);
    }
}

/* The first tile of keys, and how many there are. */
FUNCTION int2 NAME(span)(PARAMETERS, int batch, int first_query, local uint *exchange)
{
#if HAS_SPANS
    float first = KEY_TILES, last = 0;
    UNROLL
    for (int row = 0; row < TILE_QUERIES; row += 32) {
        const int query = min(first_query + row + (int)LOCAL_ID % min(TILE_QUERIES, 32), QUERIES - 1);
        first = fmin(first, (float)(NAME(first_key)(ARGUMENTS, batch, query) / TILE_KEYS));
        last = fmax(last, (float)(NAME(last_key)(ARGUMENTS, batch, query) / TILE_KEYS));
    }
    UNROLL
    for (int distance = 1; distance < 32; distance *= 2) {
        first = fmin(first, swap_lanes(first, distance, exchange));
        last = fmax(last, swap_lanes(last, distance, exchange));
    }
    return convert_int2((float2)(first, last + 1 - first));
#else
    return (int2)(0, KEY_TILES);
#endif
}

/* Turns one row's products into weights, and gives the factor that takes what was summed before to the row's
 * new maximum. A work-item has rows r = 0 and 1, eight apart, and two keys out of every eight. */
FUNCTION float NAME(weigh)(PARAMETERS, float *scores, float *highest, float *total, int r, int batch,
                           int query, int first_chunk, local uint *exchange)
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
    return decay;
}

FUNCTION float8 NAME(join)(local const uchar *first_row, int chunk)
{
    float2 statistics[SLICES];
    float top = -INFINITY, total = 0;
    float8 sum = 0;
    UNROLL
    for (int s = 0; s < SLICES; s++) {
        statistics[s] = ((local const float2 *)(first_row + s * TILE_QUERIES * 2 * COLUMN_PITCH))[4 * BLOCKS];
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

#define AWAIT_STAGE(still_pending)                                                                           \
    do {                                                                                                     \
        await_copies(still_pending);                                                                         \
        fence_proxies();                                                                                     \
        meet();                                                                                              \
    } while (false)
#define REFILL()                                                                                             \
    if (KEY_TILES + STAGGERED > BUFFERS - STAGGERED && turn + ahead < turns)                                 \
        NAME(fetch)                                                                                          \
    (ARGUMENTS, ring + MOD(turn + ahead, BUFFERS) * STAGE_BYTES, batch, span.x + turn + ahead, false);       \
    commit_copies()

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, slice = SLICE(id), own_row = WARP_ROW(id) + (id >> 2 & 7);
    /* Under a causal mask the last queries take longest, so those of all batches start first. */
    const int batch = HAS_SPANS ? MOD(tile, BATCHES) : DIV(tile, QUERY_TILES);
    const int first_query =
        (HAS_SPANS ? QUERY_TILES - 1 - DIV(tile, BATCHES) : MOD(tile, QUERY_TILES)) * TILE_QUERIES;
    local uchar *queries = align_tiles(scratch), *ring = queries + TILE_QUERIES * DEPTH_BYTES;
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);

    AWAIT_INPUTS();
    for (int i = id; i < TILE_QUERIES * DEPTH_CHUNKS; i += ITEMS) {
        const int row = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
        NAME(fetch_q)
        (ARGUMENTS, queries + QUERY_AT(row, chunk), batch, first_query + row, 0, chunk);
    }
    const int2 span = NAME(span)(ARGUMENTS, batch, first_query, exchange);
    const int turns = span.y + STAGGERED;
#if STAGGERED
    const int late = is_late_warpgroup(id), ahead = BUFFERS - 1 + late;
#else
    const int ahead = BUFFERS;
#endif
    /* Every turn commits a group of copies, so the wait can be a constant. */
#pragma unroll 1
    for (int i = 0; i < ahead; i++) {
        if (i < turns)
            NAME(fetch)(ARGUMENTS, ring + i * STAGE_BYTES, batch, span.x + i, i == 0);
        commit_copies();
    }
    float highest[2] = { -INFINITY, -INFINITY }, total[2] = { 0, 0 }, sums[4 * BLOCKS] = { 0 };
#ifdef BLOCK_TURNS
    float past_highest[2] = { -INFINITY, -INFINITY }, past_total[2] = { 0, 0 }, past_sums[4 * BLOCKS] = { 0 };
#endif
#if STAGGERED
    uint weights[WARP_KEYS / 4];
    UNROLL
    for (int i = 0; i < WARP_KEYS / 4; i++)
        weights[i] = tile >> 31;
    if (late)
        AWAIT_STAGE(BUFFERS - 1);
#endif

#pragma unroll 1
    for (int turn = 0; turn < turns; turn++) {
        local uchar *keys = ring + MOD(turn, BUFFERS) * STAGE_BYTES, *values = keys + TILE_KEYS * DEPTH_BYTES;
        float scores[WARP_KEYS / 2], decay[2];
#if STAGGERED
        if (!late)
            AWAIT_STAGE(BUFFERS - 2);
        NAME(keep)(sums, weights);
        NAME(compare)(scores, queries, keys, id, tile, exchange);
        NAME(start_mix)(sums, weights, values, id, exchange);
        await_warpgroup_products(0);
        KEEP_IN_ORDER(scores, WARP_KEYS / 2);
        KEEP_IN_ORDER(sums, 4 * BLOCKS);
        if (turn + 1 == turns)
            break;
        if (late)
            AWAIT_STAGE(BUFFERS - 2);
        REFILL();
#else
        await_copies(BUFFERS - 1);
#if WARPGROUPS
        fence_proxies();
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
        NAME(compare)(scores, queries, keys, id, tile, exchange);
#endif
        UNROLL
        for (int r = 0; r < 2; r++)
            decay[r] = NAME(weigh)(ARGUMENTS, scores, &highest[r], &total[r], r, batch,
                                   min(first_query + own_row + 8 * r, QUERIES - 1),
                                   ((span.x + turn) * SLICES + slice) * (WARP_KEYS / 2) + (id & 3), exchange);
        UNROLL
        for (int i = 0; i < 4 * BLOCKS; i++)
            sums[i] *= decay[i / 2 % 2];
#if STAGGERED
        NAME(narrow)(weights, scores);
#else
        NAME(mix)(sums, scores, values, id, exchange);
#endif
#ifdef BLOCK_TURNS
        if (ENDS_BLOCK(turn, turns)) {
            UNROLL
            for (int r = 0; r < 2; r++) {
                const float decay = exp_float(past_highest[r] - (highest[r] == -INFINITY ? 0 : highest[r]));
                past_highest[r] = highest[r];
                past_total[r] *= decay;
                CARRY(float, past_total[r], total[r]);
                UNROLL
                for (int c = 0; c < 2 * BLOCKS; c++) {
                    const int at = c / 2 * 4 + 2 * r + c % 2;
                    past_sums[at] *= decay;
                    CARRY(float, past_sums[at], sums[at]);
                }
            }
        }
#endif
#if !STAGGERED
        barrier(CLK_LOCAL_MEM_FENCE);
        REFILL();
#endif
    }
#if STAGGERED
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
#ifdef BLOCK_TURNS
    total[0] = past_total[0];
    total[1] = past_total[1];
    UNROLL
    for (int i = 0; i < 4 * BLOCKS; i++)
        sums[i] = past_sums[i];
#endif

    /* The slices' results meet in local memory, and reach the epilogue as vectors. A row ends with its
     * statistics. */
    UNROLL
    for (int r = 0; r < 2; r++) {
        total[r] += swap_lanes(total[r], 1, exchange);
        total[r] += swap_lanes(total[r], 2, exchange);
        local float *row =
            (local float *)(scratch + (slice * TILE_QUERIES + own_row + 8 * r) * 2 * COLUMN_PITCH);
        UNROLL
        for (int c = 0; c < 2 * BLOCKS; c++)
            row[SUM_COLUMN(c / 2, id & 3, c % 2)] = sums[c / 2 * 4 + 2 * r + c % 2];
        ((local float2 *)row)[4 * BLOCKS + (id & 3)] = (float2)(highest[r], total[r]);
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
#undef AWAIT_STAGE
#undef REFILL
#undef SLICE
#undef WARP_ROW
#undef SUM_COLUMN
#undef ROW_CHUNKS
#undef CHUNK_AT
#undef DEPTH_BYTES
#undef COLUMN_BYTES
#undef QUERY_AT
#undef KEY_AT
#undef VALUE_AT
#undef KEEP_IN_ORDER
#undef COLUMN_PITCH
#undef STAGE_BYTES
