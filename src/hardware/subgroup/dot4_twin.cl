/* No lane needs another. */
FUNCTION void unit_multiply_bytes(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    for (int k = 0; k < 16; k++)
        sums->ints += ((char *)&a)[k] * ((char *)&b)[k];
}
