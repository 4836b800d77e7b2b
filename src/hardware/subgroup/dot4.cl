/* Sixteen products of bytes by one work-item. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    sums->ints += dot_4x8packed_ss_int(a.x, b.x);
    sums->ints += dot_4x8packed_ss_int(a.y, b.y);
    sums->ints += dot_4x8packed_ss_int(a.z, b.z);
    sums->ints += dot_4x8packed_ss_int(a.w, b.w);
}
