/* Each half of the wave has all of a and b, and computes every other row. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int e = 0; e < 8; e++)
        for (int k = 0; k < 32; k++)
            sums->int_at[e] += POSTED_BYTE_A((lane & 16) + 2 * e + lane / 16, k) * POSTED_BYTE_B(lane, k);
}
