/* A sum, a maximum or a sum of products, for ROWS vectors of results. A team of work-items may share them.
 *
 * A record is eight words. The first six are a point: the address in a, three bounds that must lie below
 * their limits for a to be read, the address in b, and that of the result. The last bound may be the address
 * of a bias. An axis's record has what one step along it adds to each, then its extent, and then its number
 * of blocks. */
#define RECORD(number) vload8(number, words)
#define EXTENT s6
#define BLOCKS s7

/* What an index adds to a point, over the `count` axes from record `first` on. */
FUNCTION uint8 locate(global const uint *words, uint first, uint count, uint index)
{
    uint8 point = 0;
#pragma unroll 1
    for (uint i = first; i + 1 < first + count; i++) {
        const uint8 axis = RECORD(i);
        const uint rest = index / axis.EXTENT;
        point += axis * (index - rest * axis.EXTENT);
        index = rest;
    }
    return point + RECORD(first + count - 1) * index;
}

FUNCTION bool is_inside(uint4 point, uint4 limits)
{
    return (point.y < limits.y) & (point.z < limits.z) & (point.w < limits.w);
}

/* The epilogue of finish.h. Its record has the five numbers, the flags, and then whether there is a bias and
 * a residual. Where there is none, -0 is added. */
#define FLAGS s5
#define HAS_BIAS s6
#define HAS_RESIDUAL s7
#define PRODUCT_TENSORS BUFFER(0) BUFFER(1) BUFFER(2) BUFFER(3) BUFFER(4)
#define PRODUCT_ARGUMENTS TABLE_AND_STATUS PRODUCT_TENSORS

FUNCTION FLOATS finish(uint8 how, FLOATS sum, FLOATS bias, FLOATS residual)
{
    const FLOATS scale = as_float(how.s0), slope = as_float(how.s1), offset = as_float(how.s2);
    const FLOATS t =
        (how.FLAGS & FINISH_DIVIDES ? common_float(OP_F_DIV, sum, scale) : sum * scale) + bias + residual;
    if (how.FLAGS & FINISH_GELU)
        return common_float(OP_F_GELU, t, t);
    if (how.FLAGS & FINISH_CLEARS_NAN)
        return select(t, (FLOATS)0, t != t);
    const FLOATS u = how.FLAGS & FINISH_SIGMOID ? common_float(OP_F_SIGMOID, t, t)
                                                : larger(t * slope + offset, (FLOATS)as_float(how.s3));
    const FLOATS clamped = select(u, (FLOATS)as_float(how.s4), u > as_float(how.s4));
    return how.FLAGS & FINISH_GATED ? t * clamped : clamped;
}

/* Finishes and stores the sums of `count` points that lie `step` apart. */
#define FINISH(sums, point, step, count)                                                                     \
    scatter(TENSOR(float, 1), (point).s5, (step).s5, count,                                                  \
            finish(how, sums, how.HAS_BIAS ? gather(TENSOR(float, 3), (point).s3, (step).s3, count) : -0.0f, \
                   how.HAS_RESIDUAL ? gather(TENSOR(float, 4), (point).s5, (step).s5, count) : -0.0f))

/* A loop that is not unrolled keeps the kernel short. It takes the first row, and the others move up. */
#define MOVE_UP(rows) _Pragma("unroll") for (int next = 1; next < ROWS; next++)(rows)[next - 1] = (rows)[next]
#define EACH_ROW _Pragma("unroll") for (int row = 0; row < ROWS; row++)
#define TERMS_IN_A_BLOCK 256

GENERAL_KERNEL(ITEMS) direct(PRODUCT_ARGUMENTS)
{
    global const uint *words = (global const uint *)(table + table_offset);
    const uint8 counts = RECORD(0), limits = RECORD(2), along = RECORD(4), down = RECORD(5), last = RECORD(6);
    const bool is_maximum = counts.s1, has_b = counts.s2;
    const uint team = HAS_TEAMS ? counts.s3 : 1, within_run = HAS_TEAMS ? counts.s4 : 1;
    const uint member = get_global_id(0) & (team - 1), block = (uint)get_global_id(0) / team;
    const uint line = block / along.BLOCKS, first_lane = (block - line * along.BLOCKS) * LANES;
    const uint rest = line / down.BLOCKS, first_row = (line - rest * down.BLOCKS) * ROWS;
    const bool is_active = block < counts.s0;
    const int lanes = min(along.EXTENT - first_lane, (uint)LANES),
              rows = min(down.EXTENT - first_row, (uint)ROWS);
    const uint8 start = RECORD(1) + along * first_lane + down * first_row + locate(words, 7, counts.s5, rest);

    FLOATS parts[ROWS], totals[ROWS];
    EACH_ROW parts[row] = is_maximum ? -INFINITY : 0, totals[row] = 0;
    uint terms = 0;
#pragma unroll 1
    for (uint run = member / within_run; is_active && run < counts.s7; run += team / within_run) {
        uint term = member & (within_run - 1);
        uint8 point = start + locate(words, 7 + counts.s5, counts.s6, run) + last * term;
        for (; term < last.EXTENT; term += within_run, point += last * within_run) {
            const FLOATS b = has_b ? gather(TENSOR(float, 2), point.s4, along.s4, lanes) : 1;
            EACH_ROW if (row < rows)
            {
                const uint4 own = point.lo + down.lo * row;
                const FLOATS a = is_inside(own, limits.lo) ? gather(TENSOR(float, 0), own.x, along.s0, lanes)
                                                           : (FLOATS)as_float(limits.s0);
                parts[row] = is_maximum ? larger(a, parts[row]) : parts[row] + a * b;
            }
            if (++terms % TERMS_IN_A_BLOCK == 0 && !is_maximum)
                EACH_ROW totals[row] = carried(totals[row], &parts[row]);
        }
    }
    EACH_ROW parts[row] += totals[row];
#if HAS_TEAMS
    local FLOATS shared[ROWS][ITEMS];
    const uint id = get_local_id(0);
#pragma unroll 1
    for (uint distance = team / 2; distance; distance /= 2) {
        if (member >= distance && member < 2 * distance)
            EACH_ROW shared[row][id] = parts[row];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance)
            EACH_ROW parts[row] = is_maximum ? larger(shared[row][id + distance], parts[row])
                                             : parts[row] + shared[row][id + distance];
    }
#endif
    const uint8 how = RECORD(3);
#pragma unroll 1
    for (int row = 0; is_active && member == 0 && row < rows; row++) {
        const uint8 own = start + down * row;
        FINISH(parts[0], own, along, lanes);
        MOVE_UP(parts);
    }
}
