/* The product of a wave of 64 on CDNA. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    sums->whole = __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(a), as_half4(b), sums->whole, 0, 0, 0);
}
