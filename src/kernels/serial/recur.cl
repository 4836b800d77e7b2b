/* A recurrence. In each phase the group first multiplies the state by the weights, a sum to a work-item, and
 * then updates the state, a unit to a work-item. Both lie in the workspace, so that any number of units fits.
 */
FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int id = get_local_id(0), direction = DIV(tile, BATCHES), batch = MOD(tile, BATCHES);
    global float *state = workspace + (size_t)tile * (8 * UNITS), *sums = state + 4 * UNITS;

    for (int unit = id; unit < UNITS; unit += GROUP) {
        const float4 first = NAME(initial)(ARGUMENTS, direction, batch, unit);
        state[unit] = first.x;
        state[UNITS + unit] = first.y;
        state[2 * UNITS + unit] = first.z;
    }
    for (int turn = 0; turn < STEPS * PHASES; turn++) {
        const int step = DIV(turn, PHASES), phase = MOD(turn, PHASES);
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int i = id; i < GATES * UNITS; i += GROUP) {
            float sum = 0;
#pragma unroll 16
            for (int depth = 0; depth < UNITS; depth++)
                sum += NAME(weight)(ARGUMENTS, direction, MOD(i, UNITS), phase, DIV(i, UNITS), depth) *
                       state[depth];
            sums[i] = sum;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int unit = id; unit < UNITS; unit += GROUP) {
            const float4 own =
                (float4)(sums[unit], GATES > 1 ? sums[UNITS + unit] : 0,
                         GATES > 2 ? sums[2 * UNITS + unit] : 0, GATES > 3 ? sums[3 * UNITS + unit] : 0);
            const float4 old = (float4)(state[unit], state[UNITS + unit], state[2 * UNITS + unit], 0);
            const float4 next = NAME(next)(ARGUMENTS, direction, batch, step, unit, phase, own, old);
            state[unit] = next.x;
            state[UNITS + unit] = next.y;
            state[2 * UNITS + unit] = next.z;
            if (phase == PHASES - 1)
                NAME(finish)(ARGUMENTS, direction, batch, step, unit, phase, next);
        }
    }
}
