/* sums[16x8] += a[16x8] b[8x8], over a warp. It ignores the last 13 bits of each operand. */
FUNCTION void multiply_add_tf32(float *sums, float4 a, float2 b, local uint *exchange)
{
    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
                     "{%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                     : "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)), "r"(as_uint(a.w)),
                       "r"(as_uint(b.x)), "r"(as_uint(b.y)));
}
