/* A product of signed bytes. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
#if UNIT_LANES == 8
    sums->ints = intel_sub_group_i8_i8_matrix_mad_k32(as_int8(a), as_int8(b), sums->ints);
#else
    sums->ints = intel_sub_group_i8_i8_matrix_mad_k32(as_short8(a), as_int8(b), sums->ints);
#endif
}
