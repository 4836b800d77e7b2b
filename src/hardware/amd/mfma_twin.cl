/* Each quarter of the wave has four terms, and computes four rows. */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int e = 0; e < 4; e++)
        for (int k = 0; k < 16; k++)
            sums->at[e] +=
                POSTED_A(k / 4 * 16 + lane / 16 * 4 + e, k % 4) * POSTED_B(k / 4 * 16 + lane % 16, k % 4);
}
