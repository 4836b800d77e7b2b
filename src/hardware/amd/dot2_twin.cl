/* No lane needs another. */
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    for (int k = 0; k < 8; k++)
        sums->whole += vload_half(k, (half *)&a) * vload_half(k, (half *)&b);
}
