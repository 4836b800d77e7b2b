/* The watch of watch.cl, in standard OpenCL C. */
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
