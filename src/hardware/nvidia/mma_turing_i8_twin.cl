/* Four lanes share a row of a or a column of b. Each has four terms of a product, and two of its sums. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int product = 0; product < 4; product++)
        for (int e = 0; e < 4; e++)
            for (int k = 0; k < 16; k++)
                sums->int_at[e] += POSTED_BYTE_A(lane / 4 * 4 + k / 4, e / 2 * 16 + 4 * product + k % 4) *
                                   POSTED_BYTE_B((lane % 4 * 2 + e % 2) * 4 + k / 4, 4 * product + k % 4);
}
