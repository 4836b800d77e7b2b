/* Four lanes share a row of a, with the row eight below, or a column of b. Each has two terms of a product.
 */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int product = 0; product < 4; product++)
        for (int e = 0; e < 4; e++)
            for (int k = 0; k < 8; k++)
                sums->at[e] += POSTED_A(lane / 4 * 4 + k / 2, e / 2 * 8 + 2 * product + k % 2) *
                               POSTED_B((lane % 4 * 2 + e % 2) * 4 + k / 2, 2 * product + k % 2);
}
