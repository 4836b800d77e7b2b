/* Each half of the wave has eight terms of each product, and computes eight rows. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int lane = UNIT_LANE;
    for (int e = 0; e < 8; e++)
        for (int k = 0; k < 32; k++) {
            const int first = k / 8 % 2 * 16, byte = k / 16 * 8 + k % 8;
            sums->int_at[e] +=
                POSTED_BYTE_A(first + lane / 16 * 8 + e, byte) * POSTED_BYTE_B(first + lane % 16, byte);
        }
}
