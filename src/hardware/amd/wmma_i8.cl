/* Two products of signed bytes, of 16 terms each. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
#ifdef __GFX11__
#define MULTIPLY(a, b)                                                                                       \
    __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(a), true, as_int4(b), sums->ints, false)
#else
#define MULTIPLY(a, b)                                                                                       \
    __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(a), true, as_int2(b), sums->ints, false)
#endif
    sums->ints = MULTIPLY(a.lo, b.lo);
    sums->ints = MULTIPLY(a.hi, b.hi);
#undef MULTIPLY
}
