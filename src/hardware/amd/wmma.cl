/* The products of a wave of 32 on RDNA3, whose lanes hold whole rows, and on RDNA4. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
#ifdef __GFX11__
    sums->whole = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), sums->whole);
#else
    sums->whole = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), sums->whole);
#endif
}
