/* In a call, sixteen lanes hold each of three 4x4 matrices in row-major order. Arm has published no
 * specification, so that is as the comments of its Compute Library describe it. */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    local const half *posted = post_fragments(a, b, exchange);
    const int row = UNIT_LANE / 4, column = UNIT_LANE % 4;
    for (int call = 0; call < 4; call++)
        for (int k = 0; k < 4; k++)
            sums->whole += POSTED_A(4 * row + k, call) * POSTED_B(4 * k + column, call);
}
