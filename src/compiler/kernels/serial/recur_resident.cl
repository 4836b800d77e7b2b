/* A recurrence whose weights stay in registers. A job is ROWS of the batch in one direction, and SETS of
 * groups share out the jobs. The units are cut into PARTS, one for each of a set's MEMBERS. A work-item has
 * one of the depth's SLICES for all gates of a unit.
 *
 * After each phase the members post their states to each other, each in one word with the number of its turn.
 * Two copies take turns, which suffices since nobody gets ahead by more than one. Members wait only for those
 * that have answered a roll call, and so are running. If those are fewer than the parts, they share them out
 * and read the weights anew each time. */
#define OWN_UNITS (GROUP / SLICES)
#define ROW_FLOATS (SLICES * DEPTHS)
#define DEPTH_OF(slice, i) (((i) / 4 * SLICES + (slice)) * 4 + (i) % 4)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

#if PARTS > 1
/* Gives the group's rank, and how many are present; a rank beyond those if it is late. The low half of the
 * roll counts arrivals. Whoever loses patience closes it, by copying that count to the high half. */
FUNCTION uint2 NAME(call_roll)(global uint *roll)
{
    const uint before = atomic_inc(roll);
    uint seen = before + 1;
#pragma unroll 1
    for (uint spins = 0; seen < MEMBERS; spins++)
        seen = spins < ROLL_SPINS ? atomic_or(roll, 0) : atomic_cmpxchg(roll, seen, seen * 0x10001);
    return (uint2)(before & 0xffff, seen >> 16 ? seen >> 16 : seen);
}

FUNCTION void NAME(collect)(PARAMETERS, local float *states, volatile global const ulong *posts, uint turn)
{
    enum { OWN = (ROWS * UNITS + GROUP - 1) / GROUP };
    ulong words[OWN];
    bool has_all = false;
#pragma unroll 1
    for (uint spins = watch[1] ? 1 : HAS_DIALECT ? 1u << 23 : UINT_MAX; spins && !has_all; spins--) {
        has_all = true;
        EACH (i, OWN)
            words[i] = posts[min(i * GROUP + (int)LOCAL_ID, ROWS * UNITS - 1)];
        EACH (i, OWN)
            has_all &= words[i] >> 32 == turn;
    }
    if (!has_all)
        watch[1] = FAULT_EXPIRED;
    EACH (i, OWN) {
        const int at = i * GROUP + LOCAL_ID;
        if (at < ROWS * UNITS)
            states[DIV(at, UNITS) * ROW_FLOATS + MOD(at, UNITS)] = as_float((uint)words[i]);
    }
}
#endif

FUNCTION void NAME(multiply)(local float4 *partials, local const float *states, const float *weights,
                             int slice)
{
#pragma unroll 1
    for (int row = 0; row < ROWS; row++) {
        float sums[4] = { 0 };
        EACH (chunk, DEPTHS / 4) {
            const float4 x = *(local const float4 *)(states + row * ROW_FLOATS + DEPTH_OF(slice, 4 * chunk));
            EACH (gate, GATES) {
                const float *w = weights + gate * DEPTHS + 4 * chunk;
                sums[gate] = sums[gate] + w[0] * x.x + w[1] * x.y + w[2] * x.z + w[3] * x.w;
            }
        }
        partials[row * GROUP + LOCAL_ID] = (float4)(sums[0], sums[1], sums[2], sums[3]);
    }
}

FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    /* A work-item whose slice is below ROWS also updates its unit in that row. */
    const int id = LOCAL_ID, slice = DIV(id, OWN_UNITS), set = DIV(tile, MEMBERS);
    local float4 *partials = (local float4 *)scratch;
    local float *states = (local float *)(partials + ROWS * GROUP);
    for (int i = id; i < ROWS * ROW_FLOATS; i += GROUP)
        states[i] = 0;
#if PARTS > 1
    global uint *roll = counters + (size_t)set * SET_WORDS;
    volatile global ulong *posts = (volatile global ulong *)(roll + ROLL_WORDS);
    global float4 *kept = (global float4 *)workspace + (size_t)set * PARTS * GROUP + id;
    local uint2 *attendance = (local uint2 *)(states + ROWS * ROW_FLOATS);
    if (id == 0)
        *attendance = NAME(call_roll)(roll);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int rank = attendance->x, present = attendance->y;
    uint turn = 0;
#else
    const int rank = 0, present = 1;
#endif
    const bool is_resident = MEMBERS == PARTS && present == PARTS;
    float weights[PHASES][GATES * DEPTHS];
    float4 state = 0;

#pragma unroll 1
    for (int job = rank < present ? set : JOBS; job < JOBS; job += SETS) {
        const int blocks = DIV(BATCHES + ROWS - 1, ROWS), direction = DIV(job, blocks),
                  first_row = MOD(job, blocks) * ROWS;
        const int batch = min(first_row + slice, BATCHES - 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = id; i < ROWS * UNITS; i += GROUP)
            states[DIV(i, UNITS) * ROW_FLOATS + MOD(i, UNITS)] =
                NAME(initial)(ARGUMENTS, direction, min(first_row + DIV(i, UNITS), BATCHES - 1),
                              MOD(i, UNITS))
                    .x;
#pragma unroll 1
        for (int step = 0; step < STEPS; step++)
            EACH (phase, PHASES) {
                const bool is_first = step == 0 && phase == 0,
                           is_last = step == STEPS - 1 && phase == PHASES - 1;
#pragma unroll 1
                for (int part = rank; part < PARTS; part += present) {
                    const int own_unit = part * OWN_UNITS + MOD(id, OWN_UNITS),
                              unit = min(own_unit, UNITS - 1);
                    const bool updates = slice < ROWS && own_unit < UNITS;
                    if (step == 0 || !is_resident)
                        EACH (i, GATES * DEPTHS) {
                            const int depth = DEPTH_OF(slice, i % DEPTHS);
                            const float weight = NAME(weights)(ARGUMENTS, direction, phase, i / DEPTHS,
                                                               min(depth, UNITS - 1), unit);
                            weights[phase][i] = ROW_FLOATS == UNITS || depth < UNITS ? weight : 0;
                        }
                    float inputs[INPUTS] = { 0 };
                    if (updates)
                        NAME(read_inputs)(ARGUMENTS, direction, batch, step, unit, phase, inputs);
                    if (updates && is_first)
                        state = NAME(initial)(ARGUMENTS, direction, batch, unit);
#if PARTS > 1
                    if (updates && !is_first && !is_resident)
                        state = kept[part * GROUP];
                    if (!is_first && part == rank)
                        NAME(collect)(ARGUMENTS, states, posts + turn % 2 * ROWS * UNITS, turn);
#endif
                    barrier(CLK_LOCAL_MEM_FENCE);
                    NAME(multiply)(partials, states, weights[phase], slice);
                    barrier(CLK_LOCAL_MEM_FENCE);
                    if (updates) {
                        float4 sums = 0;
#pragma unroll 16
                        for (int other = 0; other < SLICES; other++)
                            sums += partials[slice * GROUP + other * OWN_UNITS + MOD(id, OWN_UNITS)];
                        state =
                            NAME(next)(ARGUMENTS, direction, batch, step, unit, phase, inputs, sums, state);
#if PARTS > 1
                        if (!is_last)
                            posts[((turn + 1) % 2 * ROWS + slice) * UNITS + unit] =
                                upsample(turn + 1, as_uint(state.x));
                        if (!is_resident)
                            kept[part * GROUP] = state;
#else
                        states[slice * ROW_FLOATS + unit] = state.x;
#endif
                        if (phase == PHASES - 1 && first_row + slice < BATCHES)
                            NAME(finish)(ARGUMENTS, direction, batch, step, unit, phase, state);
                    }
#if PARTS > 1
                    barrier(CLK_LOCAL_MEM_FENCE); /* so that nobody waits for what its own group has yet to
                                                     post */
#endif
                }
#if PARTS > 1
                turn += !is_last;
#endif
            }
    }

#if PARTS > 1
    /* The last to leave clears the counters. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (id == 0)
        attendance->x = count_arrival(roll + 1);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (int i = attendance->x == MEMBERS - 1 ? id : SET_WORDS; i < SET_WORDS; i += GROUP)
        roll[i] = 0;
#endif
}

#undef OWN_UNITS
#undef ROW_FLOATS
#undef DEPTH_OF
#undef EACH
