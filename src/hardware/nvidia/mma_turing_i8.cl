/* Eight products of 8x8x16 signed bytes: four for the upper rows, and four for the lower. */
FUNCTION void multiply_sixteen_bytes(int *sums, uint a, uint b)
{
    __asm__ volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                     : "+r"(sums[0]), "+r"(sums[1])
                     : "r"(a), "r"(b));
}

FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    multiply_sixteen_bytes(sums->int_at, a.s0, b.s0);
    multiply_sixteen_bytes(sums->int_at + 2, a.s4, b.s0);
    multiply_sixteen_bytes(sums->int_at, a.s1, b.s1);
    multiply_sixteen_bytes(sums->int_at + 2, a.s5, b.s1);
    multiply_sixteen_bytes(sums->int_at, a.s2, b.s2);
    multiply_sixteen_bytes(sums->int_at + 2, a.s6, b.s2);
    multiply_sixteen_bytes(sums->int_at, a.s3, b.s3);
    multiply_sixteen_bytes(sums->int_at + 2, a.s7, b.s3);
}
