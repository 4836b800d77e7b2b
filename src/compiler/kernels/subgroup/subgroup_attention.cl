/* Attention on the matrix instructions of sub-groups. GRID_N of them share a block of queries, and take turns
 * at the blocks of scores and of results. Scores pass through local memory, where a team of work-items takes
 * the softmax of each query. */
#define ITEMS (TILE_QUERIES / UNIT_M * GRID_N * UNIT_LANES)
#define TEAM (ITEMS / TILE_QUERIES)
#define OWN_CHUNKS (TILE_KEYS / 8 / TEAM)
#define COLUMNS (COLUMN_CHUNKS * 8)
#define OWN_N (COLUMNS / (GRID_N * UNIT_N))
#define SCORE_PITCH (TILE_KEYS + 4)
#define RESULT_PITCH (COLUMNS + 4)

FUNCTION void NAME(fetch_keys)(PARAMETERS, local uint4 *keys, local uint4 *values, int batch, int first_key)
{
    for (int i = LOCAL_ID; i < TILE_KEYS * DEPTH_CHUNKS; i += ITEMS) {
        const int key = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
        uint4 held;
        NAME(fetch_k)(ARGUMENTS, &held, batch, first_key + key, 0, chunk);
        keys[B_PLACE(TILE_KEYS, key, chunk)] = held;
    }
    /* Values are summed along the keys, so two neighbours are transposed into words. */
    for (int i = LOCAL_ID; i < TILE_KEYS / 2 * COLUMN_CHUNKS; i += ITEMS) {
        const int pair = MOD(i, TILE_KEYS / 2), chunk = DIV(i, TILE_KEYS / 2);
        uint4 even, odd;
        NAME(fetch_v)(ARGUMENTS, &even, batch, first_key + 2 * pair, 0, chunk);
        NAME(fetch_v)(ARGUMENTS, &odd, batch, first_key + 2 * pair + 1, 0, chunk);
        const uint4 low = (even & 0xffff) | odd << 16, high = even >> 16 | (odd & 0xffff0000);
        const uint words[8] = { low.x, high.x, low.y, high.y, low.z, high.z, low.w, high.w };
#pragma unroll
        for (int c = 0; c < 8; c++)
            ((local uint *)(values + B_PLACE(COLUMNS, chunk * 8 + c, pair >> 2)))[pair & 3] = words[c];
    }
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, row = MOD(id, TILE_QUERIES), member = DIV(id, TILE_QUERIES);
    const int own_row = DIV(id, UNIT_LANES * GRID_N) * UNIT_M,
              own_column = MOD(DIV(id, UNIT_LANES), GRID_N) * UNIT_N;
    const int batch = DIV(tile, QUERY_TILES), first_query = MOD(tile, QUERY_TILES) * TILE_QUERIES;
    local float *decays = (local float *)scratch, *parts = decays + TILE_QUERIES, *scores = parts + ITEMS;
    local uint4 *queries = (local uint4 *)(scores + TILE_QUERIES * SCORE_PITCH);
    local uint4 *keys = queries + TILE_CHUNKS(TILE_QUERIES, DEPTH_CHUNKS);
    local uint4 *values = keys + TILE_CHUNKS(TILE_KEYS, DEPTH_CHUNKS);
    local uint4 *powers = values + TILE_CHUNKS(COLUMNS, TILE_KEYS / 8);
    local uint4 *exchange = (local uint4 *)(scratch + EXCHANGE_AT);

    for (int i = id; i < TILE_QUERIES * DEPTH_CHUNKS; i += ITEMS) {
        uint4 held;
        NAME(fetch_q)(ARGUMENTS, &held, batch, first_query + DIV(i, DEPTH_CHUNKS), 0, MOD(i, DEPTH_CHUNKS));
        queries[A_PLACE(TILE_QUERIES, DIV(i, DEPTH_CHUNKS), MOD(i, DEPTH_CHUNKS))] = held;
    }
    float highest = -INFINITY, total = 0;
    unit_sums sums[OWN_N];
#pragma unroll
    for (int j = 0; j < OWN_N; j++)
        sums[j].whole = 0;

    int first_tile = HAS_SPANS ? KEY_TILES : 0, end_tile = HAS_SPANS ? 0 : KEY_TILES;
#if HAS_SPANS
#pragma unroll 1
    for (int query = first_query; query < min(first_query + TILE_QUERIES, QUERIES); query++) {
        first_tile = min(first_tile, NAME(first_key)(ARGUMENTS, batch, query) / TILE_KEYS);
        end_tile = max(end_tile, NAME(last_key)(ARGUMENTS, batch, query) / TILE_KEYS + 1);
    }
#endif
#pragma unroll 1
    for (int first_key = first_tile * TILE_KEYS; first_key < end_tile * TILE_KEYS; first_key += TILE_KEYS) {
        NAME(fetch_keys)(ARGUMENTS, keys, values, batch, first_key);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
        for (int first = 0; first < TILE_KEYS; first += GRID_N * UNIT_N) {
            unit_sums products = { (UNIT_SUMS_WHOLE)0 };
#pragma unroll 1
            for (int chunk = 0; chunk < DEPTH_CHUNKS; chunk += UNIT_CHUNKS)
                unit_multiply(&products, load_a_fragment(queries, TILE_QUERIES, own_row, chunk),
                              load_b_fragment(keys, TILE_KEYS, first + own_column, chunk), exchange);
#pragma unroll
            for (int e = 0; e < UNIT_SUMS; e++)
                scores[(own_row + UNIT_SUMS_ROW(UNIT_LANE, e)) * SCORE_PITCH + first + own_column +
                       UNIT_SUMS_COLUMN(UNIT_LANE, e)] = products.at[e];
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        float4 own[2 * OWN_CHUNKS], high = highest;
#pragma unroll
        for (int i = 0; i < 2 * OWN_CHUNKS; i++) {
            const int piece = 2 * OWN_CHUNKS * member + i;
            own[i] = NAME(score)(ARGUMENTS, batch, min(first_query + row, QUERIES - 1), first_key / 4 + piece,
                                 ((local const float4 *)(scores + row * SCORE_PITCH))[piece]);
            high = fmax(high, own[i]);
        }
        parts[id] = fmax(fmax(high.x, high.y), fmax(high.z, high.w));
        barrier(CLK_LOCAL_MEM_FENCE);
        float top = highest;
#pragma unroll
        for (int i = 0; i < TEAM; i++)
            top = fmax(top, parts[i * TILE_QUERIES + row]);
        const float shift = top == -INFINITY ? 0 : top; /* a row masked so far must not turn to NaN */
        const float decay = exp(highest - shift);
        float4 added = 0;
#pragma unroll
        for (int i = 0; i < OWN_CHUNKS; i++) {
            const float8 power = exp((float8)(own[2 * i], own[2 * i + 1]) - shift);
            uint4 held;
            hold_floats(&held, power);
            powers[A_PLACE(TILE_QUERIES, row, OWN_CHUNKS * member + i)] = held;
            added += power.lo + power.hi;
        }
        highest = top;
        total = total * decay + ((added.x + added.y) + (added.z + added.w));
        if (member == 0)
            decays[row] = decay;
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
        for (int e = 0; e < UNIT_SUMS; e++)
#pragma unroll
            for (int j = 0; j < OWN_N; j++)
                sums[j].at[e] *= decays[own_row + UNIT_SUMS_ROW(UNIT_LANE, e)];
#pragma unroll 1
        for (int chunk = 0; chunk < TILE_KEYS / 8; chunk += UNIT_CHUNKS) {
            const UNIT_A_WHOLE a = load_a_fragment(powers, TILE_QUERIES, own_row, chunk);
            UNIT_UNROLL
            for (int j = 0; j < OWN_N; j++)
                unit_multiply(sums + j, a,
                              load_b_fragment(values, COLUMNS, j * GRID_N * UNIT_N + own_column, chunk),
                              exchange);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    /* The results take the place of the scores and the tiles. */
    barrier(CLK_LOCAL_MEM_FENCE);
    parts[id] = total;
#pragma unroll
    for (int j = 0; j < OWN_N; j++)
#pragma unroll
        for (int e = 0; e < UNIT_SUMS; e++)
            scores[(own_row + UNIT_SUMS_ROW(UNIT_LANE, e)) * RESULT_PITCH + j * GRID_N * UNIT_N + own_column +
                   UNIT_SUMS_COLUMN(UNIT_LANE, e)] = sums[j].at[e];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (int first = 0; first < TILE_QUERIES * RESULT_CHUNKS; first += ITEMS) {
        const int wanted = DIV(first + id, RESULT_CHUNKS), chunk = MOD(first + id, RESULT_CHUNKS);
        const int query = min(wanted, TILE_QUERIES - 1);
        local const float4 *from = (local const float4 *)(scores + query * RESULT_PITCH) + 2 * chunk;
        float whole = 0;
#pragma unroll
        for (int i = 0; i < TEAM; i++)
            whole += parts[i * TILE_QUERIES + query];
        const float8 result =
            ZERO_MASKED_ROWS && !(whole > 0) ? (float8)0 : (float8)(from[0], from[1]) / whole;
        NAME(finish)
        (ARGUMENTS, batch, min(first_query + query, QUERIES - 1), chunk, result,
         wanted < TILE_QUERIES && first_query + query < QUERIES);
    }
}

#undef ITEMS
#undef TEAM
#undef OWN_CHUNKS
#undef COLUMNS
#undef OWN_N
#undef SCORE_PITCH
#undef RESULT_PITCH
