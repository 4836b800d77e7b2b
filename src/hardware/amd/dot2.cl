/* Two products of halves added to a float, four times, by one work-item. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    sums->whole = __builtin_amdgcn_fdot2(as_half2(a.x), as_half2(b.x), sums->whole, false);
    sums->whole = __builtin_amdgcn_fdot2(as_half2(a.y), as_half2(b.y), sums->whole, false);
    sums->whole = __builtin_amdgcn_fdot2(as_half2(a.z), as_half2(b.z), sums->whole, false);
    sums->whole = __builtin_amdgcn_fdot2(as_half2(a.w), as_half2(b.w), sums->whole, false);
}
