/* A product of 32 signed bytes by a wave of 64. Before CDNA3 it takes two instructions. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
#if defined(__gfx908__) || defined(__gfx90a__)
    sums->ints = __builtin_amdgcn_mfma_i32_16x16x16i8(a.x, b.x, sums->ints, 0, 0, 0);
    sums->ints = __builtin_amdgcn_mfma_i32_16x16x16i8(a.y, b.y, sums->ints, 0, 0, 0);
#else
    sums->ints = __builtin_amdgcn_mfma_i32_16x16x32_i8(as_long(a), as_long(b), sums->ints, 0, 0, 0);
#endif
}
