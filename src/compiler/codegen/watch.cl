/* Watches values that are narrowed to halves. `watch` is a work-item's own, and starts at 0. */
#if HAS_PTX
/* It holds the largest magnitude so far, in two halves. */
FUNCTION float2 watched2(float2 x, uint *watch)
{
    __asm__("{ .reg .b32 size; abs.f16x2 size, %1; max.f16x2 %0, %0, size; }"
            : "+r"(*watch)
            : "r"(pack_halves(x)));
    return x;
}

#define watched1(x, watch) watched2((float2)(x), watch).s0
#define has_overflowed(watch) (((watch) + 0x04000400) & 0x80008000)
#else
FUNCTION float watched1(float x, uint *watch)
{
    *watch |= fabs(x) >= 65520.0f;
    return x;
}

FUNCTION float2 watched2(float2 x, uint *watch)
{
    const float low = watched1(x.s0, watch);
    return (float2)(low, watched1(x.s1, watch));
}

#define has_overflowed(watch) (watch)
#endif

FUNCTION float3 watched3(float3 x, uint *watch)
{
    const float2 low = watched2(x.s01, watch);
    return (float3)(low, watched1(x.s2, watch));
}

FUNCTION float4 watched4(float4 x, uint *watch)
{
    const float2 low = watched2(x.lo, watch);
    return (float4)(low, watched2(x.hi, watch));
}

FUNCTION float8 watched8(float8 x, uint *watch)
{
    const float4 low = watched4(x.lo, watch);
    return (float8)(low, watched4(x.hi, watch));
}

FUNCTION float16 watched16(float16 x, uint *watch)
{
    const float8 low = watched8(x.lo, watch);
    return (float16)(low, watched8(x.hi, watch));
}
