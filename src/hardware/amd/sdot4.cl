/* Sixteen products of bytes by one work-item. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    sums->ints = __builtin_amdgcn_sdot4(a.x, b.x, sums->ints, false);
    sums->ints = __builtin_amdgcn_sdot4(a.y, b.y, sums->ints, false);
    sums->ints = __builtin_amdgcn_sdot4(a.z, b.z, sums->ints, false);
    sums->ints = __builtin_amdgcn_sdot4(a.w, b.w, sums->ints, false);
}
