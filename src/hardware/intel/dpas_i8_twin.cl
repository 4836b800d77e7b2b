/* Each lane has a column of b and of the sums. A row of a is spread over the lanes, lowest k first. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    const int share = 32 / UNIT_LANES;
    for (int row = 0; row < 8; row++)
        for (int k = 0; k < 32; k++)
            sums->int_at[row] += POSTED_BYTE_A(k / share, row * share + k % share) * POSTED_BYTE_B(lane, k);
}
