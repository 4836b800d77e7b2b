/* Scalar helpers for generated code. */

#if __OPENCL_C_VERSION__ >= 120
#define FUNCTION static inline __attribute__((always_inline))
#else
#define FUNCTION inline __attribute__((always_inline))
#endif
#define LOCAL_ID get_local_id(0)

/* PoCL miscompiles some barriers at which branches meet. So those first meet at an empty instruction, which
 * cannot be merged with another. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define join_branches() __asm__ volatile("")
#else
#define join_branches()
#endif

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

/* a - q * b without rounding the product, given the first 12 bits of each factor. A driver whose hardware
 * lacks fma emulates it slowly, or fails to link it. */
#define HEAD_BITS 0xfffff000u
#if HAS_DIALECT || defined(FP_FAST_FMAF)
#define REMAINDER(a, q, q_head, b, b_head) fma(-q, b, a)
#else
#define REMAINDER(a, q, q_head, b, b_head)                                                                   \
    (a - q_head * b_head - q_head * (b - b_head) - (q - q_head) * b_head - (q - q_head) * (b - b_head))
#endif

/* OpenCL lets a quotient be off by 2.5 units in the last place, which rounding would make a whole step. A
 * larger correction comes of an overflow or an underflow. */
FUNCTION float exact_quotient(float a, float b)
{
    const float rough = a / b;
    const float rough_head = as_float(as_uint(rough) & HEAD_BITS), b_head = as_float(as_uint(b) & HEAD_BITS);
    const float correction = REMAINDER(a, rough, rough_head, b, b_head) / b;
    return fabs(correction) < fabs(rough) * 0x1p-21f ? rough + correction : rough;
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

/* With the branches of ||, Mesa takes many minutes over some regions. */
#define EXTREMES(T)                                                                                          \
    FUNCTION T min_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return (a < b) | (a != a) ? a : b;                                                                   \
    }                                                                                                        \
    FUNCTION T max_##T(T a, T b)                                                                             \
    {                                                                                                        \
        return (a > b) | (a != a) ? a : b;                                                                   \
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

#if HAS_IMAGES
/* Gives zeros outside the image. */
constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

FUNCTION float pick_channel(float4 texel, int channel)
{
    float2 pair = channel & 2 ? texel.zw : texel.xy;
    return channel & 1 ? pair.y : pair.x;
}
#endif
