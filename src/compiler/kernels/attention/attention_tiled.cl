/* Attention in OpenCL 1.2. Eight work-items share two queries. For each tile of 32 keys, each of them scores
 * four keys, and then adds every eighth chunk of the result. */
#define ITEMS (TILE_QUERIES * 4)
#define DEPTH_PITCH (DEPTH_CHUNKS | 1)
#define COLUMN_PITCH (COLUMN_CHUNKS | 1)
#define SCORE_PITCH (TILE_KEYS / 4 | 1)
#define OWNED ((COLUMN_CHUNKS + 7) / 8)

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, pair = (id >> 3) * 2, member = id & 7;
    const int batch = DIV(tile, QUERY_TILES), first_query = MOD(tile, QUERY_TILES) * TILE_QUERIES;
    local float4 *queries = (local float4 *)scratch, *scores = queries + TILE_QUERIES * DEPTH_PITCH;
    local float4 *rows = scores + TILE_QUERIES * SCORE_PITCH; /* keys, then values */

    AWAIT_INPUTS();
    for (int i = id; i < TILE_QUERIES * DEPTH_CHUNKS; i += ITEMS) {
        const int row = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
        queries[row * DEPTH_PITCH + chunk] = NAME(load_q)(ARGUMENTS, batch, first_query + row, 0, chunk);
    }
    float highest[2], total[2] = { 0, 0 };
    highest[0] = highest[1] = -INFINITY; /* under Mesa, an initializer would become a buffer of constants */
    float4 sums[2][OWNED];
#pragma unroll
    for (int c = 0; c < OWNED; c++)
        sums[0][c] = sums[1][c] = 0;
#ifdef BLOCK_TURNS
    float past_highest[2] = { highest[0], highest[1] }, past_total[2] = { 0, 0 };
    float4 past_sums[2 * OWNED] = { (float4)0 };
#endif

    int first_tile = HAS_SPANS ? KEY_TILES : 0, end_tile = HAS_SPANS ? 0 : KEY_TILES;
#if HAS_SPANS
    for (int query = first_query; query < min(first_query + TILE_QUERIES, QUERIES); query++) {
        first_tile = min(first_tile, NAME(first_key)(ARGUMENTS, batch, query) / TILE_KEYS);
        end_tile = max(end_tile, NAME(last_key)(ARGUMENTS, batch, query) / TILE_KEYS + 1);
    }
#endif
    for (int first_key = first_tile * TILE_KEYS; first_key < end_tile * TILE_KEYS; first_key += TILE_KEYS) {
        /* Key 4m + j lies in row 8j + m, so that neighbours read neighbouring rows. */
        for (int i = id; i < TILE_KEYS * DEPTH_CHUNKS; i += ITEMS) {
            const int key = DIV(i, DEPTH_CHUNKS), chunk = MOD(i, DEPTH_CHUNKS);
            rows[((key & 3) * 8 + (key >> 2)) * DEPTH_PITCH + chunk] =
                NAME(load_k)(ARGUMENTS, batch, first_key + key, 0, chunk);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        float4 products[2] = { (float4)0, (float4)0 };
#pragma unroll 4
        for (int chunk = 0; chunk < DEPTH_CHUNKS; chunk++) {
            local const float4 *k = rows + member * DEPTH_PITCH + chunk;
            const float4 k0 = k[0], k1 = k[8 * DEPTH_PITCH], k2 = k[16 * DEPTH_PITCH],
                         k3 = k[24 * DEPTH_PITCH];
#pragma unroll
            for (int r = 0; r < 2; r++) {
                const float4 q = queries[(pair + r) * DEPTH_PITCH + chunk];
                products[r] += (float4)(dot(q, k0), dot(q, k1), dot(q, k2), dot(q, k3));
            }
        }
        float4 own[2];
#pragma unroll
        for (int r = 0; r < 2; r++) {
            own[r] = NAME(score)(ARGUMENTS, batch, min(first_query + pair + r, QUERIES - 1),
                                 first_key / 4 + member, products[r]);
            scores[(pair + r) * SCORE_PITCH + member] = own[r];
        }
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
        for (int r = 0; r < 2; r++) {
            float4 high = highest[r];
#pragma unroll
            for (int i = 0; i < TILE_KEYS / 4; i++)
                high = fmax(high, scores[(pair + r) * SCORE_PITCH + i]);
            const float top = fmax(fmax(high.x, high.y), fmax(high.z, high.w));
            const float shift = top == -INFINITY ? 0 : top; /* a row masked so far must not turn to NaN */
            const float decay = exp(highest[r] - shift);
            highest[r] = top;
            own[r] = exp(own[r] - shift);
            total[r] *= decay;
#pragma unroll
            for (int c = 0; c < OWNED; c++)
                sums[r][c] *= decay;
        }
        for (int i = id; i < TILE_KEYS * COLUMN_CHUNKS; i += ITEMS) {
            const int key = DIV(i, COLUMN_CHUNKS), chunk = MOD(i, COLUMN_CHUNKS);
            rows[key * COLUMN_PITCH + chunk] = NAME(load_v)(ARGUMENTS, batch, first_key + key, 0, chunk);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        scores[pair * SCORE_PITCH + member] = own[0];
        scores[(pair + 1) * SCORE_PITCH + member] = own[1];
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 2
        for (int i = 0; i < TILE_KEYS / 4; i++) {
            const float4 p0 = scores[pair * SCORE_PITCH + i], p1 = scores[(pair + 1) * SCORE_PITCH + i];
            total[0] += (p0.x + p0.y) + (p0.z + p0.w);
            total[1] += (p1.x + p1.y) + (p1.z + p1.w);
#pragma unroll
            for (int c = 0; c < OWNED; c++) {
                local const float4 *v = rows + 4 * i * COLUMN_PITCH + min(c * 8 + member, COLUMN_CHUNKS - 1);
                const float4 v0 = v[0], v1 = v[COLUMN_PITCH], v2 = v[2 * COLUMN_PITCH],
                             v3 = v[3 * COLUMN_PITCH];
                sums[0][c] = sums[0][c] + p0.x * v0 + p0.y * v1 + p0.z * v2 + p0.w * v3;
                sums[1][c] = sums[1][c] + p1.x * v0 + p1.y * v1 + p1.z * v2 + p1.w * v3;
            }
        }
#ifdef BLOCK_TURNS
        if (ENDS_BLOCK(DIV(first_key, TILE_KEYS), end_tile)) {
#pragma unroll
            for (int r = 0; r < 2; r++) {
                const float decay = exp(past_highest[r] - (highest[r] == -INFINITY ? 0 : highest[r]));
                past_highest[r] = highest[r];
                past_total[r] *= decay;
                CARRY(float, past_total[r], total[r]);
#pragma unroll
                for (int c = 0; c < OWNED; c++) {
                    past_sums[2 * c + r] *= decay;
                    CARRY(float4, past_sums[2 * c + r], sums[r][c]);
                }
            }
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#pragma unroll
    for (int i = 0; i < 2 * OWNED; i++) {
        const int r = i % 2, query = first_query + pair + r, chunk = i / 2 * 8 + member;
#ifdef BLOCK_TURNS
        total[r] = past_total[r];
        sums[r][i / 2] = past_sums[i];
#endif
        const float4 result = ZERO_MASKED_ROWS && !(total[r] > 0) ? (float4)0 : sums[r][i / 2] / total[r];
        NAME(finish)
        (ARGUMENTS, batch, min(query, QUERIES - 1), min(chunk, RESULT_CHUNKS - 1), result,
         query < QUERIES && chunk < RESULT_CHUNKS);
    }
}

#undef ITEMS
#undef DEPTH_PITCH
#undef COLUMN_PITCH
#undef SCORE_PITCH
#undef OWNED
