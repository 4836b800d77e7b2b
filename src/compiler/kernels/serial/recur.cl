/* A recurrence. In each phase the group first multiplies the state by the weights, eight units of a gate and
 * one of the depth's SLICES to a work-item, and then updates the state, a unit to a work-item. Both lie in
 * the workspace, so that any number of units fits.
 */
FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = get_local_id(0), direction = DIV(tile, BATCHES), batch = MOD(tile, BATCHES);
    global float *state = workspace + (size_t)tile * FLOATS, *sums = state + 3 * 8 * CHUNKS;

    for (int unit = id; unit < UNITS; unit += GROUP) {
        const float4 first = NAME(initial)(ARGUMENTS, direction, batch, unit);
        state[unit] = first.x;
        state[UNITS + unit] = first.y;
        state[2 * UNITS + unit] = first.z;
    }
    for (int turn = 0; turn < STEPS * PHASES; turn++) {
        const int step = DIV(turn, PHASES), phase = MOD(turn, PHASES);
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int i = id; i < SLICES * GATES * CHUNKS; i += GROUP) {
            const int chunk = MOD(i, CHUNKS), gate = MOD(DIV(i, CHUNKS), GATES);
            float8 sum = 0;
#ifdef BLOCK_TURNS
            float8 part = 0;
            for (int first = DIV(i, GATES * CHUNKS); first < UNITS; first += BLOCK_TURNS * SLICES) {
#pragma unroll 16
                for (int depth = first; depth < min(first + BLOCK_TURNS * SLICES, UNITS); depth += SLICES)
                    part += NAME(weights)(ARGUMENTS, direction, phase, gate, depth, chunk) * state[depth];
                CARRY(float8, sum, part);
            }
#else
#pragma unroll 16
            for (int depth = DIV(i, GATES * CHUNKS); depth < UNITS; depth += SLICES)
                sum += NAME(weights)(ARGUMENTS, direction, phase, gate, depth, chunk) * state[depth];
#endif
            ((global float4 *)sums)[2 * i] = sum.lo;
            ((global float4 *)sums)[2 * i + 1] = sum.hi;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int unit = id; unit < UNITS; unit += GROUP) {
            float4 own = 0;
            for (int slice = 0; slice < SLICES; slice++) {
                global const float *part = sums + slice * GATES * 8 * CHUNKS + unit;
                own += (float4)(part[0], GATES > 1 ? part[8 * CHUNKS] : 0,
                                GATES > 2 ? part[2 * 8 * CHUNKS] : 0, GATES > 3 ? part[3 * 8 * CHUNKS] : 0);
            }
            const float4 old = (float4)(state[unit], state[UNITS + unit], state[2 * UNITS + unit], 0);
            float inputs[INPUTS];
            NAME(read_inputs)(ARGUMENTS, direction, batch, step, unit, phase, inputs);
            const float4 next = NAME(next)(ARGUMENTS, direction, batch, step, unit, phase, inputs, own, old);
            state[unit] = next.x;
            state[UNITS + unit] = next.y;
            state[2 * UNITS + unit] = next.z;
            if (phase == PHASES - 1)
                NAME(finish)(ARGUMENTS, direction, batch, step, unit, phase, next);
        }
    }
}
