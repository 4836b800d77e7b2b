/* Watches values that are narrowed to halves. `watch` is a work-item's own, and starts at 0. */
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
