/* Four products of 16x8x8. The order of terms is free, so a lane gives each a pair from the same chunk. */
FUNCTION void multiply_eight_terms(unit_sums *sums, uint upper, uint lower, uint b)
{
    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                     "{%0, %1, %2, %3};"
                     : "+f"(sums->at[0]), "+f"(sums->at[1]), "+f"(sums->at[2]), "+f"(sums->at[3])
                     : "r"(upper), "r"(lower), "r"(b));
}

FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    multiply_eight_terms(sums, a.s0, a.s4, b.s0);
    multiply_eight_terms(sums, a.s1, a.s5, b.s1);
    multiply_eight_terms(sums, a.s2, a.s6, b.s2);
    multiply_eight_terms(sums, a.s3, a.s7, b.s3);
}
