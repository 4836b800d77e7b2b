/* Each quarter of the wave has eight terms, and computes four rows. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int e = 0; e < 4; e++)
        for (int k = 0; k < 32; k++)
            sums->int_at[e] += POSTED_BYTE_A(k / 8 * 16 + lane / 16 * 4 + e, k % 8) *
                               POSTED_BYTE_B(k / 8 * 16 + lane % 16, k % 8);
}
