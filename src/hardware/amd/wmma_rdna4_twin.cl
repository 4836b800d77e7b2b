/* The halves of the wave take turns at four terms each, and compute eight rows each. */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int e = 0; e < 8; e++)
        for (int k = 0; k < 16; k++) {
            const int first = k / 4 % 2 * 16, element = k / 8 * 4 + k % 4;
            sums->at[e] +=
                POSTED_A(first + lane / 16 * 8 + e, element) * POSTED_B(first + lane % 16, element);
        }
}
