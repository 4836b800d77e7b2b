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

/* A head's state is passed by value, since Mesa keeps in memory an array whose address is taken. It is the
 * weighted sum of the values, the highest score and the total of the powers. */
#define STATE(sum, highest, total) (float8)(sum, highest, total, 0, 0)

FUNCTION void NAME(leave_state)(local uchar *scratch, int id, int head, float8 state)
{
    ((local float4 *)scratch)[head * ITEMS + id] = state.lo;
    if (MOD(id, TEAM) == 0)
        ((local float2 *)(scratch + STATES_AT))[head * TEAMS + DIV(id, TEAM)] = state.s45;
}

/* Team h gets the whole of what the teams have left of head h. */
FUNCTION float8 NAME(join_teams)(local uchar *scratch, int id)
{
    const int head = DIV(id, TEAM);
    local const float4 *sums = (local float4 *)scratch + MOD(id, TEAM);
    local const float2 *states = (local float2 *)(scratch + STATES_AT);
    float highest = -INFINITY, total = 0;
    float4 sum = 0;
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (head < HEADS) {
#pragma unroll
        for (int t = 0; t < TEAMS; t++)
            highest = fmax(highest, states[head * TEAMS + t].x);
#pragma unroll
        for (int t = 0; t < TEAMS; t++) {
            const float decay = exp(states[head * TEAMS + t].x - SHIFT(highest));
            total += decay * states[head * TEAMS + t].y;
            sum += decay * sums[head * ITEMS + t * TEAM];
        }
    }
    return STATE(sum, highest, total);
}

#if SPLITS > 1
/* Every split posts its states. The last to arrive deals them all out to its teams, and is told so. Nobody
 * waits. */
FUNCTION bool NAME(gather_splits)(PARAMETERS, float8 own, local uchar *scratch, int id, int place, int split)
{
    global float4 *posted = (global float4 *)workspace + (size_t)place * SPLITS * HEADS * TEAM * 2;
    local uint *earlier = (local uint *)(scratch + STATES_AT) + HEADS * (2 * TEAMS + TILE_KEYS);
    if (id < HEADS * TEAM) {
        posted[(split * HEADS * TEAM + id) * 2] = own.lo;
        posted[(split * HEADS * TEAM + id) * 2 + 1] = own.hi;
    }
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (id == 0 && (*earlier = count_arrival(counters + place)) == SPLITS - 1)
        counters[place] = 0;
    join_branches();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const bool is_last = *earlier == SPLITS - 1;
    float8 states[HEADS];
    FOR_HEADS (h)
        states[h] = STATE((float4)0, -INFINITY, 0);
#pragma unroll
    for (int first = 0; first < SPLITS; first += TEAMS) {
        const int s = first + DIV(id, TEAM);
        if (!is_last || s >= SPLITS)
            continue;
        FOR_HEADS (h) {
            global const float4 *from = posted + ((s * HEADS + h) * TEAM + MOD(id, TEAM)) * 2;
            const float4 sum = load_shared_result(from), rest = load_shared_result(from + 1);
            const float top = fmax(states[h].s4, rest.x);
            const float2 decay = exp((float2)(states[h].s4, rest.x) - SHIFT(top));
            states[h] =
                STATE(decay.x * states[h].lo + decay.y * sum, top, decay.x * states[h].s5 + decay.y * rest.y);
        }
    }
    FOR_HEADS (h)
        NAME(leave_state)(scratch, id, h, states[h]);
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
    float highest[HEADS], total[HEADS];
#ifdef BLOCK_TURNS
    float4 past_sum[HEADS];
    float past_highest[HEADS], past_total[HEADS];
#endif
    FOR_HEADS (h) {
        q[h] = NAME(load_q)(ARGUMENTS, HEAD(h), 0, depth);
        sum[h] = 0;
        highest[h] = -INFINITY;
        total[h] = 0;
#ifdef BLOCK_TURNS
        past_sum[h] = sum[h];
        past_highest[h] = highest[h];
        past_total[h] = 0;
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
            float top = highest[h];
#pragma unroll
            for (int i = 0; i < OWN; i++)
                top = fmax(top, own[i * TEAMS]);
            const float shift = SHIFT(top), decay = exp(highest[h] - shift);
            highest[h] = top;
            total[h] *= decay;
            sum[h] *= decay;
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                const float power = exp(own[i * TEAMS] - shift);
                total[h] += power;
                sum[h] += power * v[i];
            }
#ifdef BLOCK_TURNS
            if (ENDS_BLOCK(turn, turns)) {
                const float past_decay = exp(past_highest[h] - shift);
                past_highest[h] = top;
                past_total[h] *= past_decay;
                past_sum[h] *= past_decay;
                CARRY(float, past_total[h], total[h]);
                CARRY(float4, past_sum[h], sum[h]);
            }
#endif
        }
    }
    FOR_HEADS (h) {
#ifdef BLOCK_TURNS
        total[h] = past_total[h];
        sum[h] = past_sum[h];
#endif
        NAME(leave_state)(scratch, id, h, STATE(sum[h], highest[h], total[h]));
    }
    float8 whole = NAME(join_teams)(scratch, id);
    bool is_last = true;
#if SPLITS > 1
    is_last = NAME(gather_splits)(ARGUMENTS, whole, scratch, id, place, split);
    whole = NAME(join_teams)(scratch, id);
#endif
    if (is_last && team < HEADS && member < RESULT_CHUNKS) {
        const float4 result = ZERO_MASKED_ROWS && !(whole.s5 > 0) ? (float4)0 : whole.lo / whole.s5;
        NAME(finish)(ARGUMENTS, HEAD(team), member, result, true);
    }
}

#undef TEAMS
#undef OWN
#undef PITCH
#undef FOR_HEADS
#undef HEAD
#undef SHIFT
#undef STATE
