/* Attention for very few queries, as when decoding. A group has the queries of HEADS that share their keys. A
 * TEAM of work-items shares a key, with a chunk of it for each member. Each team keeps a running softmax of
 * its own keys, and these are joined at the end. SPLITS groups take turns at the tiles of a long cache, and
 * are joined in the same way. */
#define TEAMS (ITEMS / TEAM)
#define OWN (TILE_KEYS / TEAMS)
#define PITCH (TEAM + 1)
#define FOR_HEADS(h) _Pragma("unroll") for (int h = 0; h < HEADS; h++)

/* The batch and the query of a head. Heads that all have the same keys are queries of one batch. */
#define HEAD(h) batch + (QUERY_TILES == 1 ? (h) : 0), query + (QUERY_TILES == 1 ? 0 : (h))

/* A row that is masked so far must not turn to NaN. */
#define SHIFT(highest) ((highest) == -INFINITY ? 0 : (highest))

/* A state is the highest score, and the total of the powers. Team h gets head h, in its first place. */
FUNCTION void NAME(join_teams)(float2 state[HEADS], float4 sum[HEADS], local uchar *scratch, int id)
{
    const int team = DIV(id, TEAM), member = MOD(id, TEAM);
    local float4 *sums = (local float4 *)scratch;
    local float2 *states = (local float2 *)(scratch + STATES_AT);
    FOR_HEADS (h) {
        sums[h * ITEMS + id] = sum[h];
        if (member == 0)
            states[h * TEAMS + team] = state[h];
    }
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team < HEADS) {
        state[0] = (float2)(-INFINITY, 0);
        sum[0] = 0;
#pragma unroll
        for (int t = 0; t < TEAMS; t++)
            state[0].x = fmax(state[0].x, states[team * TEAMS + t].x);
#pragma unroll
        for (int t = 0; t < TEAMS; t++) {
            const float decay = exp(states[team * TEAMS + t].x - SHIFT(state[0].x));
            state[0].y += decay * states[team * TEAMS + t].y;
            sum[0] += decay * sums[team * ITEMS + t * TEAM + member];
        }
    }
}

#if SPLITS > 1
/* Every split posts its result. The last to arrive deals them all out to its teams, and is told so. Nobody
 * waits. */
FUNCTION bool NAME(gather_splits)(PARAMETERS, float2 state[HEADS], float4 sum[HEADS], local uint *earlier,
                                  int id, int place, int split)
{
    global float4 *posted = (global float4 *)workspace + (size_t)place * SPLITS * HEADS * TEAM * 2;
    if (id < HEADS * TEAM) {
        posted[(split * HEADS * TEAM + id) * 2] = sum[0];
        posted[(split * HEADS * TEAM + id) * 2 + 1] = state[0].xyxy;
    }
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (id == 0 && (*earlier = count_arrival(counters + place)) == SPLITS - 1)
        counters[place] = 0;
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const bool is_last = *earlier == SPLITS - 1;
    FOR_HEADS (h) {
        state[h] = (float2)(-INFINITY, 0);
        sum[h] = 0;
    }
#pragma unroll
    for (int first = 0; first < SPLITS; first += TEAMS) {
        const int s = first + DIV(id, TEAM);
        if (!is_last || s >= SPLITS)
            continue;
        FOR_HEADS (h) {
            global const float4 *from = posted + ((s * HEADS + h) * TEAM + MOD(id, TEAM)) * 2;
            const float4 more = load_shared_result(from), other = load_shared_result(from + 1);
            const float top = fmax(state[h].x, other.x);
            const float2 decay = exp((float2)(state[h].x, other.x) - SHIFT(top));
            state[h] = (float2)(top, decay.x * state[h].y + decay.y * other.y);
            sum[h] = decay.x * sum[h] + decay.y * more;
        }
    }
    return is_last;
}
#endif

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = LOCAL_ID, team = DIV(id, TEAM), member = MOD(id, TEAM);
    const int place = DIV(tile, SPLITS), split = MOD(tile, SPLITS);
    const int batch = DIV(place * HEADS, QUERY_TILES), query = MOD(place * HEADS, QUERY_TILES);
    const int depth = min(member, DEPTH_CHUNKS - 1), column = min(member, COLUMN_CHUNKS - 1);
    const int turns = DIV(KEY_TILES - split + SPLITS - 1, SPLITS);
    local float *partials = (local float *)scratch;
    local float *scores = (local float *)(scratch + STATES_AT) + 2 * HEADS * TEAMS;

    AWAIT_INPUTS();
    float4 q[HEADS], sum[HEADS];
    float2 state[HEADS];
#ifdef BLOCK_TURNS
    float4 past_sum[HEADS];
    float2 past[HEADS];
#endif
    FOR_HEADS (h) {
        q[h] = NAME(load_q)(ARGUMENTS, HEAD(h), 0, depth);
        sum[h] = 0;
        state[h] = (float2)(-INFINITY, 0);
#ifdef BLOCK_TURNS
        past_sum[h] = sum[h];
        past[h] = state[h];
#endif
    }
#pragma unroll 1
    for (int turn = 0; turn < turns; turn++) {
        const int first_key = (turn * SPLITS + split) * TILE_KEYS;
        float4 k[OWN], v[OWN];
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            k[i] = NAME(load_k)(ARGUMENTS, batch, first_key + i * TEAMS + team, 0, depth);
            v[i] = NAME(load_v)(ARGUMENTS, batch, first_key + i * TEAMS + team, 0, column);
        }
        FOR_HEADS (h) {
#pragma unroll
            for (int i = 0; i < OWN; i++)
                partials[(h * TILE_KEYS + i * TEAMS + team) * PITCH + member] = dot(q[h], k[i]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
        for (int first = 0; first < HEADS * TILE_KEYS; first += 2 * ITEMS) {
            const int pair = first + 2 * id;
            if (pair < HEADS * TILE_KEYS) {
                float2 products = 0;
#pragma unroll
                for (int chunk = 0; chunk < DEPTH_CHUNKS; chunk++)
                    products +=
                        (float2)(partials[pair * PITCH + chunk], partials[(pair + 1) * PITCH + chunk]);
                products = NAME(score)(ARGUMENTS, HEAD(DIV(pair, TILE_KEYS)),
                                       DIV(first_key + MOD(pair, TILE_KEYS), 2), products);
                scores[pair] = products.x;
                scores[pair + 1] = products.y;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        FOR_HEADS (h) {
            local const float *own = scores + h * TILE_KEYS + team;
            float top = state[h].x;
#pragma unroll
            for (int i = 0; i < OWN; i++)
                top = fmax(top, own[i * TEAMS]);
            const float shift = SHIFT(top), decay = exp(state[h].x - shift);
            state[h] = (float2)(top, state[h].y * decay);
            sum[h] *= decay;
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                const float power = exp(own[i * TEAMS] - shift);
                state[h].y += power;
                sum[h] += power * v[i];
            }
#ifdef BLOCK_TURNS
            if (ENDS_BLOCK(turn, turns)) {
                const float past_decay = exp(past[h].x - shift);
                past[h] = (float2)(top, past[h].y * past_decay);
                past_sum[h] *= past_decay;
                CARRY(float, past[h].y, state[h].y);
                CARRY(float4, past_sum[h], sum[h]);
            }
#endif
        }
    }
#ifdef BLOCK_TURNS
    FOR_HEADS (h) {
        state[h] = past[h];
        sum[h] = past_sum[h];
    }
#endif
    NAME(join_teams)(state, sum, scratch, id);
    bool is_whole = true;
#if SPLITS > 1
    is_whole = NAME(gather_splits)(ARGUMENTS, state, sum, (local uint *)(scores + HEADS * TILE_KEYS), id,
                                   place, split);
    NAME(join_teams)(state, sum, scratch, id);
#endif
    if (is_whole && team < HEADS && member < RESULT_CHUNKS) {
        const float4 result = ZERO_MASKED_ROWS && !(state[0].y > 0) ? (float4)0 : sum[0] / state[0].y;
        NAME(finish)(ARGUMENTS, HEAD(team), member, result, true);
    }
}

#undef TEAMS
#undef OWN
#undef PITCH
#undef FOR_HEADS
#undef HEAD
#undef SHIFT
