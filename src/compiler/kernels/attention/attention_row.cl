/* Attention for very few queries, as when decoding: a group has one query. A TEAM of work-items shares a key,
 * with a chunk of it for each member. Each team keeps a running softmax of its own keys, and these are joined
 * at the end. */
#define TEAMS (ITEMS / TEAM)
#define OWN (TILE_KEYS / TEAMS)
#define PITCH (TEAM + 1)

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, team = DIV(id, TEAM), member = MOD(id, TEAM);
    const int batch = DIV(tile, QUERY_TILES), query = MOD(tile, QUERY_TILES);
    const int depth = min(member, DEPTH_CHUNKS - 1), column = min(member, COLUMN_CHUNKS - 1);
    local float4 *team_sums = (local float4 *)scratch;
    local float2 *team_states = (local float2 *)(team_sums + ITEMS);
    local float *scores = (local float *)(team_states + TEAMS), *partials = scores + TILE_KEYS;

    AWAIT_INPUTS();
    const float4 q = NAME(load_q)(ARGUMENTS, batch, query, 0, depth);
    float4 sum = 0;
    float highest = -INFINITY, total = 0;
#ifdef BLOCK_TURNS
    float4 past_sum = 0;
    float past_highest = -INFINITY, past_total = 0;
#endif
#pragma unroll 1
    for (int first_key = 0; first_key < KEY_TILES * TILE_KEYS; first_key += TILE_KEYS) {
        float4 k[OWN], v[OWN];
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            k[i] = NAME(load_k)(ARGUMENTS, batch, first_key + i * TEAMS + team, 0, depth);
            v[i] = NAME(load_v)(ARGUMENTS, batch, first_key + i * TEAMS + team, 0, column);
        }
#pragma unroll
        for (int i = 0; i < OWN; i++)
            partials[(i * TEAMS + team) * PITCH + member] = dot(q, k[i]);
        barrier(CLK_LOCAL_MEM_FENCE);

        if (id < TILE_KEYS / 2) {
            float2 products = 0;
#pragma unroll
            for (int chunk = 0; chunk < DEPTH_CHUNKS; chunk++)
                products +=
                    (float2)(partials[2 * id * PITCH + chunk], partials[(2 * id + 1) * PITCH + chunk]);
            products = NAME(score)(ARGUMENTS, batch, query, first_key / 2 + id, products);
            scores[2 * id] = products.x;
            scores[2 * id + 1] = products.y;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        float top = highest;
#pragma unroll
        for (int i = 0; i < OWN; i++)
            top = fmax(top, scores[i * TEAMS + team]);
        const float shift = top == -INFINITY ? 0 : top; /* a row masked so far must not turn to NaN */
        const float decay = exp(highest - shift);
        highest = top;
        total *= decay;
        sum *= decay;
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const float power = exp(scores[i * TEAMS + team] - shift);
            total += power;
            sum += power * v[i];
        }
#ifdef BLOCK_TURNS
        if (ENDS_BLOCK(DIV(first_key, TILE_KEYS), KEY_TILES)) {
            const float past_decay = exp(past_highest - shift);
            past_highest = highest;
            past_total *= past_decay;
            past_sum *= past_decay;
            CARRY(float, past_total, total);
            CARRY(float4, past_sum, sum);
        }
#endif
    }
#ifdef BLOCK_TURNS
    total = past_total;
    sum = past_sum;
#endif
    team_sums[id] = sum;
    if (member == 0)
        team_states[team] = (float2)(highest, total);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (id < RESULT_CHUNKS) {
#pragma unroll
        for (int t = 1; t < TEAMS; t++)
            highest = fmax(highest, team_states[t].x);
        const float shift = highest == -INFINITY ? 0 : highest;
        total = 0;
        sum = 0;
#pragma unroll
        for (int t = 0; t < TEAMS; t++) {
            const float decay = exp(team_states[t].x - shift);
            total += decay * team_states[t].y;
            sum += decay * team_sums[t * TEAM + id];
        }
        NAME(finish)
        (ARGUMENTS, batch, query, id, ZERO_MASKED_ROWS && !(total > 0) ? (float4)0 : sum / total, true);
    }
}

#undef TEAMS
#undef OWN
#undef PITCH
