/* sums[16x8] += a[16x32] b[32x8] in bytes, over a warp. Those of `b` are signed. load_matrices gives its
 * operands too. */
#define MULTIPLY_BYTES(a_type)                                                                               \
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32." a_type ".s8.s32 {%0, %1, %2, %3}, "            \
                     "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                         \
                     : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                            \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
FUNCTION void multiply_add_bytes(bool is_unsigned, int *sums, uint4 a, uint2 b, local uint *exchange)
{
    if (is_unsigned)
        MULTIPLY_BYTES("u8");
    else
        MULTIPLY_BYTES("s8");
}
