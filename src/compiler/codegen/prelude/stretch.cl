#ifndef HAS_STRETCH
#define HAS_STRETCH
/* Stores up to eight floats at any address, in as few aligned accesses as it allows. Each access costs the
 * cache as much as a whole sector does. */
FUNCTION void store_stretch(global float *to, float8 x, long count)
{
    if (count < 8) {
        const float each[] = { x.s0, x.s1, x.s2, x.s3, x.s4, x.s5, x.s6 };
#pragma unroll
        for (int i = 0; i < 7; i++)
            if (i < count)
                to[i] = each[i];
        return;
    }
    const bool is_odd = (size_t)to & 4;
    if (is_odd) {
        to[0] = x.s0;
        to[7] = x.s7;
    } else {
        *(global float2 *)(to + 6) = x.s67;
    }
    to += is_odd;
    const float2 first = is_odd ? x.s12 : x.s01, second = is_odd ? x.s34 : x.s23,
                 third = is_odd ? x.s56 : x.s45;
    const bool is_late = (size_t)to & 8;
    *(global float2 *)(to + (is_late ? 0 : 4)) = is_late ? first : third;
    *(global float4 *)(to + (is_late ? 2 : 0)) = is_late ? (float4)(second, third) : (float4)(first, second);
}
#endif
