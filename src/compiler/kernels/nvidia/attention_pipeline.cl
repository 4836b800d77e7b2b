/* Attention with specialised warps. A group stays on its compute unit. Its producer fetches the queries of
 * one tile after another into two buffers, and their keys and values by turns into a ring. Each consumer has
 * 64 queries. The values lag one tile behind the keys, so that it starts both products together, and has its
 * softmax during the others'. */
#define CONSUMERS (TILE_QUERIES / 64)
#define SLOT_BYTES (KEY_PIECE_BYTES > VALUE_PIECE_BYTES ? KEY_PIECE_BYTES : VALUE_PIECE_BYTES)
#define QUERIES_IN(buffer) (align_tiles(scratch) + (buffer)*QUERY_PIECE_BYTES)
#define SLOT(buffer) (QUERIES_IN(QUERY_BUFFERS) + (buffer)*SLOT_BYTES)
#define FULL ((local ulong *)(scratch + POWERS_AT))
#define QUERIES_FULL (FULL + BUFFERS)
#define EMPTY (QUERIES_FULL + QUERY_BUFFERS)
#define QUERIES_EMPTY (EMPTY + BUFFERS)
#define TURN (QUERIES_EMPTY + QUERY_BUFFERS)

/* Tiles come from longest to shortest, so every other round goes backwards over the groups. */
FUNCTION int NAME(tile_at)(PARAMETERS, int group, int round)
{
    return round * STRIDE + (round & 1 ? STRIDE - 1 - group : group);
}

FUNCTION void NAME(fetch_queries)(PARAMETERS, local uchar *scratch, int buffer, int tile)
{
    const int id = LOCAL_ID, batch = BATCH(tile);
    FETCH_TILE(QUERY, fetch_q, QUERIES_IN(buffer), FIRST_QUERY(tile), TILE_QUERIES, DEPTH_CHUNKS)
}

FUNCTION void NAME(fetch_slot)(PARAMETERS, local uchar *scratch, int buffer, int tile, int key_tile,
                               bool has_values)
{
    const int id = LOCAL_ID, batch = BATCH(tile);
    if (has_values) {
        FETCH_TILE(VALUE, fetch_v, SLOT(buffer), key_tile * TILE_KEYS, TILE_KEYS, COLUMN_CHUNKS)
    } else {
        FETCH_TILE(KEY, fetch_k, SLOT(buffer), key_tile * TILE_KEYS, TILE_KEYS, DEPTH_CHUNKS)
    }
}

#if PRODUCER_ITEMS
/* In the order in which they are used: keys 0, keys 1, values 0, keys 2, values 1... */
FUNCTION void NAME(produce)(PARAMETERS, local uchar *scratch, int group)
{
    int2 place = 0, query_place = 0;
#pragma unroll 1
    for (int round = 0, tile = group; tile < TILES; tile = NAME(tile_at)(ARGUMENTS, group, ++round)) {
        const int4 span = NAME(span)(ARGUMENTS, tile, 0);
        AWAIT_EMPTY(QUERIES_EMPTY, query_place);
        NAME(fetch_queries)(ARGUMENTS, scratch, query_place.x, tile);
#if COPIES_QUERIES
        arrive_after_copies(QUERIES_FULL + query_place.x);
#else
        fence_proxies();
        arrive_if(QUERIES_FULL + query_place.x, true);
#endif
        ADVANCE(query_place, QUERY_BUFFERS);
#pragma unroll 1
        for (int i = 2 * span.x; i < 2 * span.y + 2; i++) {
            if (i == 2 * span.x + 1 || i == 2 * span.y)
                continue;
            AWAIT_EMPTY(EMPTY, place);
            NAME(fetch_slot)(ARGUMENTS, scratch, place.x, tile, (i >> 1) - (i & 1), i & 1);
            arrive_after_copies(FULL + place.x);
            ADVANCE(place, BUFFERS);
        }
    }
    await_all_copies();
}
#endif

/* Gives the buffer, and moves on. */
FUNCTION int NAME(await_slot)(PARAMETERS, local uchar *scratch, int2 *place, int tile, int key_tile,
                              bool has_values)
{
    const int buffer = place->x;
#if PRODUCER_ITEMS
    AWAIT_FULL(FULL, *place);
#else
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ID < FETCHERS)
        NAME(fetch_slot)(ARGUMENTS, scratch, buffer, tile, key_tile, has_values);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    ADVANCE(*place, BUFFERS);
    return buffer;
}

/* Two neighbours swap, so that each has four columns of a block: the even one of the first of two blocks. */
FUNCTION void NAME(finish_rows)(PARAMETERS, const float *sums, const float totals[2], int id, int tile,
                                local uint *exchange)
{
    UNROLL
    for (int r = 0; r < 2; r++) {
        float total = totals[r] + swap_lanes(totals[r], 1, exchange);
        total += swap_lanes(total, 2, exchange);
        const int query = FIRST_QUERY(tile) + WARP_ROW(id) + (id >> 2 & 7) + 8 * r;
        const float factor = 1 / total;
        UNROLL
        for (int block = 0; block < COLUMN_CHUNKS; block += 2) {
            const float *own = sums + 4 * block + 2 * r;
            const float2 first = (float2)(own[0], own[1]), second = (float2)(own[4], own[5]),
                         given = id & 1 ? first : second;
            const float2 taken = (float2)(swap_lanes(given.x, 1, exchange), swap_lanes(given.y, 1, exchange));
            const float4 result = (id & 1 ? (float4)(taken, second) : (float4)(first, taken)) * factor;
            const int chunk = 2 * (block + (id & 1)) + (id >> 1 & 1);
            NAME(finish)
            (ARGUMENTS, BATCH(tile), min(query, QUERIES - 1), min(chunk, RESULT_CHUNKS - 1),
             ZERO_MASKED_ROWS && !(total > 0) ? (float4)0 : result, query < QUERIES && chunk < RESULT_CHUNKS);
        }
    }
}

FUNCTION void NAME(consume)(PARAMETERS, local uchar *scratch, int group, int consumer)
{
    const int id = MOD(LOCAL_ID - PRODUCER_ITEMS, ITEMS);
    local uint *exchange = (local uint *)(scratch + EXCHANGE_AT);
    int2 place = 0, query_place = 0;
    int turns = 0;
#pragma unroll 1
    for (int round = 0, tile = group; tile < TILES; tile = NAME(tile_at)(ARGUMENTS, group, ++round)) {
        const int4 span = NAME(span)(ARGUMENTS, tile, exchange);
        local const uchar *queries = QUERIES_IN(query_place.x);
        float highest[2] = { -INFINITY, -INFINITY }, total[2] = { 0, 0 }, sums[4 * COLUMN_CHUNKS],
              scores[WARP_KEYS / 2];
        uint weights[WARP_KEYS / 4];
        UNROLL
        for (int i = 0; i < WARP_KEYS / 2; i++)
            scores[i] = as_float(tile >> 31);
#if PRODUCER_ITEMS
        AWAIT_FULL(QUERIES_FULL, query_place);
#else
        if (LOCAL_ID < FETCHERS)
            NAME(fetch_queries)(ARGUMENTS, scratch, query_place.x, tile);
#endif
        int keys = NAME(await_slot)(ARGUMENTS, scratch, &place, tile, span.x, false), values;
        fence_proxies();
        AWAIT_TURN(TURN, consumer, turns++);
        NAME(compare)(scores, queries, SLOT(keys), id, tile, exchange);
        PASS_TURN(TURN, consumer);
        await_warpgroup_products(0);
        KEEP_IN_ORDER(scores, WARP_KEYS / 2);
        UNROLL
        for (int i = 0; i < 4 * COLUMN_CHUNKS; i++)
            sums[i] = as_float(tile >> 31);
#pragma unroll 1
        for (int key_tile = span.x;;) {
            arrive_as_warp(EMPTY + keys);
            arrive_if(QUERIES_EMPTY + query_place.x, key_tile + 1 == span.y && id % 32 == 0);
            NAME(weigh)(ARGUMENTS, scores, sums, highest, total, id, tile, span, key_tile, exchange);
            NAME(narrow)(weights, scores);
            if (++key_tile == span.y)
                break;
            keys = NAME(await_slot)(ARGUMENTS, scratch, &place, tile, key_tile, false);
            values = NAME(await_slot)(ARGUMENTS, scratch, &place, tile, key_tile - 1, true);
            fence_proxies();
            AWAIT_TURN(TURN, consumer, turns++);
            NAME(keep)(sums, COLUMN_CHUNKS, weights);
            NAME(compare)(scores, queries, SLOT(keys), id, tile, exchange);
            NAME(start_mix)(sums, 0, COLUMN_CHUNKS, weights, SLOT(values), id, exchange);
            PASS_TURN(TURN, consumer);
            await_warpgroup_products(0);
            KEEP_IN_ORDER(scores, WARP_KEYS / 2);
            KEEP_IN_ORDER(sums, 4 * COLUMN_CHUNKS);
            arrive_as_warp(EMPTY + values);
        }
        ADVANCE(query_place, QUERY_BUFFERS);
        values = NAME(await_slot)(ARGUMENTS, scratch, &place, tile, span.y - 1, true);
        fence_proxies();
        NAME(mix)(sums, 0, COLUMN_CHUNKS, weights, SLOT(values), id, exchange);
        arrive_as_warp(EMPTY + values);
        NAME(finish_rows)(ARGUMENTS, sums, total, id, tile, exchange);
    }
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int warpgroup = own_warpgroup();
    open_counted_signals(FULL, BUFFERS + QUERY_BUFFERS, FETCHERS);
    open_counted_signals(EMPTY, BUFFERS + QUERY_BUFFERS, ITEMS / 32);
    open_counted_signals(TURN, CONSUMERS, 4);
    barrier(CLK_LOCAL_MEM_FENCE);
#if PRODUCER_ITEMS
    if (warpgroup == 0) {
        give_registers(CONSUMERS > 2 ? 32 : 56);
        NAME(produce)(ARGUMENTS, scratch, tile);
    } else
#endif
    {
        take_registers(CONSUMERS > 2 ? 160 : 224);
        NAME(consume)(ARGUMENTS, scratch, tile, warpgroup - 1);
    }
}
