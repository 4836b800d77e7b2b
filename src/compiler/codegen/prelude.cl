/* Scalar helpers for generated code. */

#if __OPENCL_C_VERSION__ >= 120
#define FUNCTION static inline __attribute__((always_inline))
#else
#define FUNCTION inline __attribute__((always_inline))
#endif
#define LOCAL_ID get_local_id(0)

/* The kernel parameter whose number a macro gives. */
#define PASTE(a, b) a##b
#define PARAMETER(number) PASTE(a, number)

/* For operands known not to be negative, which divide faster. */
#define DIV(a, b) (int)((uint)(a) / (uint)(b))
#define MOD(a, b) (int)((uint)(a) % (uint)(b))

/* The same for a dividend below 2^20 and a divisor that is no constant. GPUs have no integer divider. Half a
 * step more keeps the quotient further from whole numbers than the roundings can move it. */
#define SMALL_DIV(a, b) (int)(((float)(a) + 0.5f) * (1.0f / (float)(b)))
#define SMALL_MOD(a, b) ((a)-SMALL_DIV(a, b) * (b))
#define SHL(a, b) ((a) << (b))
#define SHR(a, b) ((a) >> (b))

/* Division that cannot trap: by zero it gives 0, and by -1 it wraps. */
#define SIGNED_DIVISION(T)                                                                                   \
    FUNCTION T div_##T(T a, T b)                                                                             \
    {                                                                                                        \
        T quotient = a / (b == 0 || b == -1 ? 1 : b);                                                        \
        return b == 0 ? 0 : b == -1 ? (T)(0 - (u##T)a) : quotient;                                           \
    }                                                                                                        \
    FUNCTION T rem_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return a % (b == 0 || b == -1 ? 1 : b);                                                              \
    }                                                                                                        \
    FUNCTION T floor_div_##T(T a, T b)                                                                       \
    {                                                                                                        \
        return div_##T(a, b) - (rem_##T(a, b) != 0 && (a ^ b) < 0);                                          \
    }                                                                                                        \
    FUNCTION T mod_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return rem_##T(a, b) + (rem_##T(a, b) != 0 && (a ^ b) < 0 ? b : 0);                                  \
    }
SIGNED_DIVISION(int)
SIGNED_DIVISION(long)

FUNCTION ulong div_ulong(ulong a, ulong b)
{
    return b ? a / max(b, 1ul) : 0;
}

FUNCTION ulong rem_ulong(ulong a, ulong b)
{
    return a % max(b, 1ul);
}

/* OpenCL lets a quotient be off by 2.5 units in the last place, which rounding would make a whole step. */
FUNCTION float exact_quotient(float a, float b)
{
    const float rough = a / b, correction = fma(-rough, b, a) / b;
    return correction != 0 && isfinite(correction) ? rough + correction : rough;
}

FUNCTION long pow_long(long base, long exponent)
{
    if (exponent < 0)
        return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    ulong power = 1;
    for (ulong square = base; exponent; exponent >>= 1, square *= square)
        power *= exponent & 1 ? square : 1;
    return power;
}

#define EXTREMES(T)                                                                                          \
    FUNCTION T min_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return a < b || a != a ? a : b;                                                                      \
    }                                                                                                        \
    FUNCTION T max_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return a > b || a != a ? a : b;                                                                      \
    }

#define ACTIVATIONS(T, LITERAL)                                                                              \
    FUNCTION T exp_##T(T x)                                                                                  \
    {                                                                                                        \
        return exp(x);                                                                                       \
    }                                                                                                        \
    FUNCTION T sigmoid_##T(T x)                                                                              \
    {                                                                                                        \
        return 1 / (1 + exp(-x));                                                                            \
    }                                                                                                        \
    FUNCTION T gelu_##T(T x)                                                                                 \
    {                                                                                                        \
        return x / 2 * (1 + erf(x * LITERAL(0.70710678118654752)));                                          \
    }                                                                                                        \
    FUNCTION T gelu_tanh_##T(T x)                                                                            \
    {                                                                                                        \
        return x * sigmoid_##T(x * (LITERAL(1.5957691216057308) + LITERAL(0.071354816272600252) * x * x));   \
    }
#define FLOAT_LITERAL(digits) digits##f
#define DOUBLE_LITERAL(digits) digits

#if APPROXIMATE
/* The special-function unit's errors are no larger than the rounding of a half. */
FUNCTION float exp_float(float x)
{
    float y;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * M_LOG2E_F));
    return y;
}

FUNCTION float sigmoid_float(float x)
{
    float y;
    __asm__("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1 + exp_float(-x)));
    return y;
}

FUNCTION float gate_by_tanh(float x, float argument)
{
    float y;
    __asm__("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(argument));
    return fma(0.5f * x, y, 0.5f * x);
}

/* A minimax fit of atanh(erf(x / sqrt 2)), which puts GELU within 3e-5 of its value. */
FUNCTION float gelu_float(float x)
{
    float square = fmin(x * x, 49.0f);
    return gate_by_tanh(x, x * (0.79750788f + square * (0.037005646f - 0.00035151679f * square)));
}

FUNCTION float gelu_tanh_float(float x)
{
    return gate_by_tanh(x, x * (0.79788456f + 0.035677408f * x * x));
}
#else
ACTIVATIONS(float, FLOAT_LITERAL)
#endif

FUNCTION float widen_bfloat(ushort bits)
{
    return as_float((uint)bits << 16);
}

FUNCTION ushort narrow_bfloat(float x)
{
    uint bits = as_uint(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FUNCTION float round_bfloat(float x)
{
    return widen_bfloat(narrow_bfloat(x));
}

FUNCTION float round_half(float x)
{
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}

#define load_half1(from) vload_half(0, from)
#define load_half1_if(valid, from) (valid ? load_half1(from) : 0)
#define store_half1(to, value) vstore_half_rte(value, 0, to)

#if HAS_PTX
/* Instructions of sm_90a are hidden in comments until the program has been retargeted. Until then a kernel
 * exits at once, which spares the assembler its work; uncovering turns that exit into a comment. */
#define exit_while_hidden() __asm__ volatile("//@/*\nexit; //*/\n")
#define SHARED_ADDRESS(pointer) ((uint)(size_t)(pointer))

FUNCTION float min_float(float a, float b)
{
    __asm__("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

FUNCTION float max_float(float a, float b)
{
    __asm__("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

FUNCTION uint nanoseconds(void)
{
    uint now;
    __asm__ volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now));
    return now;
}

/* Publishes what the group has written, and takes in what those before it did. */
FUNCTION uint count_arrival(global uint *counter)
{
    uint earlier;
    __asm__ volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(counter)
                     : "memory");
    return earlier;
}

FUNCTION float shuffle_xor(float x, int bits)
{
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(bits));
    return x;
}

FUNCTION float2 unpack_halves(uint pair)
{
    float low, high;
    __asm__("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
            : "=f"(low), "=f"(high)
            : "r"(pair));
    return (float2)(low, high);
}

FUNCTION uint pack_halves(float2 x)
{
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(x.x), "f"(x.y));
    return pair;
}

/* Whole words, so that each of these is one access. A guard covers the load alone, so that it needs no
 * branch. */
FUNCTION float2 load_half2_if(bool valid, global const half *from)
{
    return unpack_halves(valid ? *(global const uint *)from : 0);
}

FUNCTION float4 load_half4_if(bool valid, global const half *from)
{
    uint2 pairs = valid ? *(global const uint2 *)from : (uint2)0;
    return (float4)(unpack_halves(pairs.x), unpack_halves(pairs.y));
}

FUNCTION float8 load_half8_if(bool valid, global const half *from)
{
    uint4 pairs = valid ? *(global const uint4 *)from : (uint4)0;
    return (float8)(unpack_halves(pairs.x), unpack_halves(pairs.y), unpack_halves(pairs.z),
                    unpack_halves(pairs.w));
}

#define load_half2(from) load_half2_if(true, from)
#define load_half4(from) load_half4_if(true, from)
#define load_half8(from) load_half8_if(true, from)

FUNCTION void store_half2(global half *to, float2 x)
{
    *(global uint *)to = pack_halves(x);
}

FUNCTION void store_half4(global half *to, float4 x)
{
    *(global uint2 *)to = (uint2)(pack_halves(x.s01), pack_halves(x.s23));
}

FUNCTION void store_half8(global half *to, float8 x)
{
    *(global uint4 *)to =
        (uint4)(pack_halves(x.s01), pack_halves(x.s23), pack_halves(x.s45), pack_halves(x.s67));
}
#else
EXTREMES(float)
#define count_arrival(counter) atomic_inc(counter)
#define load_half2(from) vloada_half2(0, from)
#define load_half4(from) vloada_half4(0, from)
#define load_half8(from) vloada_half8(0, from)
#define load_half2_if(valid, from) (valid ? load_half2(from) : (float2)0)
#define load_half4_if(valid, from) (valid ? load_half4(from) : (float4)0)
#define load_half8_if(valid, from) (valid ? load_half8(from) : (float8)0)
#define store_half2(to, value) vstorea_half2_rte(value, 0, to)
#define store_half4(to, value) vstorea_half4_rte(value, 0, to)
#define store_half8(to, value) vstorea_half8_rte(value, 0, to)
#endif

#if HAS_IMAGES
/* Gives zeros outside the image. */
constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

FUNCTION float pick_channel(float4 texel, int channel)
{
    float2 pair = channel & 2 ? texel.zw : texel.xy;
    return channel & 1 ? pair.y : pair.x;
}
#endif
