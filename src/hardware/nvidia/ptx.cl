/* The helpers of standard.cl and a few more, in PTX. */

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

/* What another group wrote, past this unit's own cache. */
FUNCTION float4 load_shared_result(global const float4 *from)
{
    float a, b, c, d;
    __asm__ volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(a), "=f"(b), "=f"(c), "=f"(d)
                     : "l"(from));
    return (float4)(a, b, c, d);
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

FUNCTION uint and_or(uint bits, uint mask, uint more)
{
    __asm__("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(more));
    return bits;
}

/* The word may be in host memory, where an atomic from each work-item would take seconds. */
FUNCTION void report_fault(global uint *status, uint site, uint fault)
{
    if (!status[0])
        *(global uint2 *)status = (uint2)(site, fault);
}
