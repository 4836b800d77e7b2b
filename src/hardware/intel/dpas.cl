/* A product of halves. */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
#if UNIT_LANES == 8
    sums->whole = intel_sub_group_f16_f16_matrix_mad_k16(as_int8(a), as_int8(b), sums->whole);
#else
    sums->whole = intel_sub_group_f16_f16_matrix_mad_k16(as_short8(a), as_int8(b), sums->whole);
#endif
}
