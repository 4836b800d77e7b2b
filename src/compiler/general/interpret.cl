/* Runs the bytecode that compiler/general/bytecode.h describes, on a vector of LANES points for each
 * work-item. Lanes past the end of their axis compute garbage, and touch no memory. Addresses wrap at 32
 * bits. */
#define JOIN(a, b) PASTE(a, b)
#define FLOATS JOIN(float, LANES)
#define LONGS JOIN(long, LANES)
#define ULONGS JOIN(ulong, LANES)
#define AS(type) JOIN(as_##type, LANES)
#define CONVERT(type) JOIN(convert_##type, LANES)
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

typedef union {
    FLOATS all;
    float at[LANES];
} floats;

typedef union {
    LONGS all;
    long at[LANES];
} longs;

#define BUFFER(i) , global uchar *heap##i, ulong offset##i
#define TENSOR(type, i) ((global type *)(heap##i + offset##i))
#define GENERAL_KERNEL(items) kernel __attribute__((reqd_work_group_size(items, 1, 1))) void
#define TABLE_AND_STATUS global const uchar *table, ulong table_offset, global uint *status, ulong site

FUNCTION FLOATS larger(FLOATS a, FLOATS b)
{
    return select(b, a, (a > b) | (a != a));
}

/* Moves a partial sum into the total, and leaves in it what was rounded away. */
FUNCTION FLOATS carried(FLOATS total, FLOATS *part)
{
    const FLOATS sum = total + *part;
    *part = select((FLOATS)0, *part - (sum - total), isfinite(sum));
    return sum;
}

/* The first `count` of the floats that lie `step` apart, and zeros. */
FUNCTION FLOATS gather(global const float *from, uint at, uint step, int count)
{
    floats x;
    if (LANES > 4 && step == 1 && count == LANES)
        return JOIN(vload, LANES)(0, from + at);
    if (step == 0)
        return count > 0 ? from[at] : 0;
#pragma unroll
    EACH_LANE x.at[lane] = lane < count ? from[at + lane * step] : 0;
    return x.all;
}

FUNCTION void scatter(global float *to, uint at, uint step, int count, FLOATS values)
{
    const floats x = { values };
    if (LANES > 4 && step == 1 && count == LANES) {
        JOIN(vstore, LANES)(values, 0, to + at);
        return;
    }
#pragma unroll
    EACH_LANE if (lane < count) to[at + lane * step] = x.at[lane];
}

FUNCTION long load_integer(global const uchar *from, uint at, uint element)
{
    switch (element) {
    case OP_BOOL:
        return from[at] != 0;
    case OP_UCHAR:
        return from[at];
    case OP_CHAR:
        return (char)from[at];
    case OP_USHORT:
        return ((global const ushort *)from)[at];
    case OP_SHORT:
        return ((global const short *)from)[at];
    case OP_UINT:
        return ((global const uint *)from)[at];
    case OP_INT:
        return ((global const int *)from)[at];
    default:
        return ((global const long *)from)[at];
    }
}

FUNCTION float load_float(global const uchar *from, uint at, uint element)
{
    if (element == OP_FLOAT)
        return ((global const float *)from)[at];
    return element == OP_HALF ? vload_half(at, (global const half *)from)
                              : widen_bfloat(((global const ushort *)from)[at]);
}

FUNCTION void store_integer(global uchar *to, uint at, uint element, long x)
{
    if (element <= OP_CHAR)
        to[at] = x;
    else if (element <= OP_SHORT)
        ((global ushort *)to)[at] = x;
    else if (element <= OP_INT)
        ((global uint *)to)[at] = x;
    else
        ((global long *)to)[at] = x;
}

FUNCTION void store_float(global uchar *to, uint at, uint element, float x)
{
    if (element == OP_FLOAT)
        ((global float *)to)[at] = x;
    else if (element == OP_HALF)
        vstore_half_rte(x, at, (global half *)to);
    else
        ((global ushort *)to)[at] = narrow_bfloat(x);
}

/* A GPU has no vector arithmetic, so a long function of four lanes would be four copies of it, which take
 * long to build. This returns the vector of `function`, which is of x.s0 and z.s0, from one copy. */
#define RETURN_IN_TURNS(function)                                                                            \
    _Pragma("unroll 1") EACH_LANE x = (float4)(x.s123, function), z = z.s1230;                               \
    return x

FUNCTION FLOATS common_float(uint code, FLOATS x, FLOATS z)
{
    switch (code) {
    case OP_F_ADD:
        return x + z;
    case OP_F_SUB:
        return x - z;
    case OP_F_MUL:
        return x * z;
    case OP_F_MIN:
        return select(z, x, (x < z) | (x != x));
    case OP_F_MAX:
        return larger(x, z);
    case OP_F_NEG:
        return -x;
    case OP_F_ABS:
        return fabs(x);
    case OP_F_EXP:
        return exp(x);
    case OP_F_SIGMOID:
        return 1 / (1 + exp(-x));
#if LANES == 4
    case OP_F_DIV:
        RETURN_IN_TURNS(exact_quotient(x.s0, z.s0));
    case OP_F_SQRT:
        RETURN_IN_TURNS(sqrt(x.s0));
    case OP_F_TANH:
        RETURN_IN_TURNS(tanh(x.s0));
    case OP_F_GELU:
        RETURN_IN_TURNS(x.s0 / 2 * (1 + erf(x.s0 * M_SQRT1_2_F)));
#else
    case OP_F_DIV: { /* as exact_quotient */
        const FLOATS rough = x / z;
        const FLOATS rough_head = AS(float)(AS(uint)(rough) & HEAD_BITS),
                     z_head = AS(float)(AS(uint)(z) & HEAD_BITS);
        const FLOATS correction = REMAINDER(x, rough, rough_head, z, z_head) / z;
        return select(rough, rough + correction, fabs(correction) < fabs(rough) * 0x1p-21f);
    }
    case OP_F_SQRT:
        return sqrt(x);
    case OP_F_TANH:
        return tanh(x);
    case OP_F_GELU:
        return x / 2 * (1 + erf(x * M_SQRT1_2_F));
#endif
    default:
        return x;
    }
}

FUNCTION float rare_float(uint code, float x, float z)
{
    float y = 0, sine = 0, cosine = 0;
    if (code >= OP_SIN && code <= OP_TAN) /* which share the long reduction of their argument */
        sine = sincos(x, &cosine);
    switch (code) {
        RARE_CASES
    }
    return y;
}

/* `bits` are those of the type to convert to, and negative if that is signed. */
FUNCTION long rare_test(uint code, float x, int bits)
{
    if (code == OP_TO_ULONG)
        return convert_ulong_sat(x);
    const long highest = LONG_MAX >> (bits < 0 ? 64 + bits : 63 - bits);
    return x != x ? 0 : clamp(convert_long_sat(x), bits < 0 ? ~highest : 0, highest);
}

/* Oclgrind 21.10 gets a negated comparison of vectors wrong, and the maximum of a vector and a scalar. */
#define AS_TRUTH(mask) select((LONGS)0, (LONGS)1, mask)

FUNCTION LONGS common_integer(uint code, LONGS x, LONGS z)
{
    const ULONGS u = AS(ulong)(x), v = AS(ulong)(z);
    switch (code) {
    case OP_ADD:
        return AS(long)(u + v);
    case OP_SUB:
        return AS(long)(u - v);
    case OP_MUL:
        return AS(long)(u * v);
    case OP_MIN:
        return min(x, z);
    case OP_MAX:
        return max(x, z);
    case OP_ABS:
        return AS(long)(abs(x));
    case OP_AND:
        return x & z;
    case OP_OR:
        return x | z;
    case OP_XOR:
        return x ^ z;
    case OP_EQUAL:
        return AS_TRUTH(x == z);
    case OP_LESS:
        return AS_TRUTH(x < z);
    case OP_LESS_EQUAL:
        return AS_TRUTH(x <= z);
    case OP_SHIFT_LEFT:
        return AS(long)(u << v);
    case OP_SHIFT_RIGHT:
        return x >> z;
    case OP_SHIFT_UNSIGNED:
        return AS(long)(u >> v);
    case OP_WRAP:
        return AS(long)(u << v) >> z;
    case OP_WRAP_UNSIGNED:
        return AS(long)(u << v >> v);
    case OP_SET_HIGH:
        return AS(long)((u & 0xffffffff) | v << 32);
    case OP_SMALL_DIV:
    case OP_SMALL_MOD: {
        const ULONGS quotient =
            CONVERT(ulong)(CONVERT(uint)(u) / max(CONVERT(uint)(v), (JOIN(uint, LANES))1));
        return AS(long)(code == OP_SMALL_DIV ? quotient : u - quotient * v);
    }
    default:
        return x;
    }
}

/* One division serves all six kinds, which keeps the kernel short. */
FUNCTION long rare_integer(uint code, long x, long z)
{
    if (code == OP_POWER)
        return pow_long(x, z);
    if (z == 0)
        return 0;
    const bool is_signed = code < OP_DIV_UNSIGNED, is_negative = is_signed && (x ^ z) < 0;
    const ulong size = (is_signed ? abs(x) : (ulong)x) / (is_signed ? abs(z) : (ulong)z);
    ulong quotient = is_negative ? 0 - size : size;
    if ((code == OP_FLOOR_DIV || code == OP_MOD) && is_negative && quotient * z != (ulong)x)
        quotient--;
    return code == OP_DIV || code == OP_FLOOR_DIV || code == OP_DIV_UNSIGNED ? quotient : x - quotient * z;
}

#define EACH_TENSOR(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define PICK(i) tensor = number == i ? TENSOR(uchar, i) : tensor;

GENERAL_KERNEL(ITEMS) interpret(TABLE_AND_STATUS EACH_TENSOR(BUFFER))
{
    global const uint *word = (global const uint *)(table + table_offset);
    uint item = get_global_id(0), index[AXES];
    if (item >= word[0])
        return;
    const uint places = word[1];
#pragma unroll 1
    for (uint place = 0; place < places; place++) {
        const uint steps = place ? word[2 + place] : (word[2] + LANES - 1) / LANES, rest = item / steps;
        index[place] = (item - rest * steps) * (place ? 1 : LANES);
        item = rest;
    }
    const int count = min(word[2] - index[0], (uint)LANES);
    floats f[REGISTERS];
    longs n[REGISTERS];
    for (word += 2 + places;;) {
        const uint first = word[0], code = first & 255, to = first >> 8 & 255, a = first >> 16 & 255,
                   b = first >> 24;
        const int immediate = word[1];
        word += 2;
        if (code < OP_MOVE) {
            const floats x = { a < NONE ? f[a].all : (FLOATS)as_float(immediate) };
            const floats z = { b < NONE ? f[b].all : (FLOATS)as_float(immediate) };
            if (code < OP_F_SELECT) {
                f[to].all = common_float(code, x.all, z.all);
            } else if (code == OP_F_SELECT) {
                f[to].all = select(z.all, x.all, -CONVERT(int)(n[immediate].all));
            } else if (code == OP_F_CARRIED_SUM) {
                FLOATS part = z.all + x.all;
                f[to].all = carried(f[to].all, &part);
                f[b].all = part;
            } else if (code >= OP_F_EQUAL && code < OP_TO_BITS) {
                n[to].all = -CONVERT(long)(code == OP_F_EQUAL        ? x.all == z.all
                                           : code == OP_F_LESS       ? x.all < z.all
                                           : code == OP_F_LESS_EQUAL ? x.all <= z.all
                                                                     : x.all != x.all);
            } else if (code == OP_TO_BITS) {
                n[to].all = CONVERT(long)(AS(uint)(x.all));
            } else {
#pragma unroll 1
                EACH_LANE
                {
                    const float y = a < NONE ? f[a].at[lane] : as_float(immediate);
                    if (code < OP_F_EQUAL)
                        f[to].at[lane] = rare_float(code, y, b < NONE ? f[b].at[lane] : as_float(immediate));
                    else
                        n[to].at[lane] = rare_test(code, y, immediate);
                }
            }
        } else if (code < OP_LOAD) {
            const LONGS x = a < NONE ? n[a].all : (LONGS)immediate,
                        z = b < NONE ? n[b].all : (LONGS)immediate;
            if (code == OP_SELECT) {
                n[to].all = select(z, x, -n[immediate].all);
            } else if (code < OP_DIV) {
                n[to].all = common_integer(code, x, z);
            } else if (code == OP_FROM_BITS) {
                f[to].all = AS(float)(CONVERT(uint)(x));
            } else if (code == OP_FROM_LONG) {
                f[to].all = CONVERT(float)(x);
            } else {
#pragma unroll 1
                EACH_LANE
                {
                    const long y = a < NONE ? n[a].at[lane] : immediate;
                    if (code == OP_FROM_ULONG)
                        f[to].at[lane] = (ulong)y;
                    else
                        n[to].at[lane] = rare_integer(code, y, b < NONE ? n[b].at[lane] : immediate);
                }
            }
        } else if (code <= OP_STORE) {
            const uint number = immediate & 255, element = immediate >> 8 & 255, step = word[1];
            uint start = word[0];
            word += 2;
#pragma unroll 1
            for (uint terms = immediate >> 16; terms; terms--, word += 2)
                start += index[word[0]] * word[1];
            global uchar *tensor = 0;
            EACH_TENSOR(PICK)
            if (element == OP_FLOAT && a == NONE && b == NONE) {
                if (code == OP_LOAD)
                    f[to].all = gather((global float *)tensor, start, step, count);
                else
                    scatter((global float *)tensor, start, step, count, f[to].all);
                continue;
            }
#pragma unroll 1
            EACH_LANE
            {
                const bool is_valid = lane < count && (b == NONE || n[b].at[lane]);
                const uint at = start + lane * step + (a == NONE ? 0 : (uint)n[a].at[lane]);
                if (code == OP_LOAD && element < OP_BOOL)
                    f[to].at[lane] = is_valid ? load_float(tensor, at, element) : 0;
                else if (code == OP_LOAD)
                    n[to].at[lane] = is_valid ? load_integer(tensor, at, element) : 0;
                else if (is_valid && element < OP_BOOL)
                    store_float(tensor, at, element, f[to].at[lane]);
                else if (is_valid)
                    store_integer(tensor, at, element, n[to].at[lane]);
            }
        } else if (code == OP_INDEX) {
            longs x;
#pragma unroll
            EACH_LANE x.at[lane] = index[a] + (a ? 0 : lane);
            n[to].all = x.all;
        } else if (code == OP_LOOP) {
            index[a] = 0;
            word += 1 + (immediate > 0 ? 0 : word[0]);
        } else if (code == OP_REPEAT) {
            word += 1 - (int)(++index[a] < (uint)immediate ? word[0] : 0);
        } else if (code == OP_RAISE) {
#pragma unroll 1
            for (int lane = 0; lane < count; lane++)
                if (n[a].at[lane])
                    report_fault(status, site, n[a].at[lane]);
        } else {
            return;
        }
    }
}
