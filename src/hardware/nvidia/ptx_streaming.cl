#ifndef HAS_STREAMING
#define HAS_STREAMING
/* A store that the cache gives up first, so that a large output does not drive out the code and the weights.
 */
FUNCTION void store_streamed(global float *to, float4 x)
{
    __asm__ volatile("st.global.cs.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(x.x), "f"(x.y), "f"(x.z),
                     "f"(x.w));
}
#endif
