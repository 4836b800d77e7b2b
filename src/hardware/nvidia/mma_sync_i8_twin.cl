/* Four lanes share a row of a, with the row eight below, or a column of b. Each has four terms in each half
 * of the depth. */
FUNCTION void multiply_add_bytes(bool is_unsigned, int *sums, uint4 a, uint2 b, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const char *posted = (local const char *)post((uint8)(a, b, (uint2)0), exchange);
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 32; k++)
            sums[i] += (posted[(lane / 4 * 4 + k / 4 % 4) * 32 + (k / 16 * 2 + i / 2) * 4 + k % 4] &
                        (is_unsigned ? 0xff : -1)) *
                       posted[((lane % 4 * 2 + i % 2) * 4 + k / 4 % 4) * 32 + 16 + k / 16 * 4 + k % 4];
}
