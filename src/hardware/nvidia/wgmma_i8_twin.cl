/* The helper of wgmma_i8.cl in standard OpenCL C. */
FUNCTION void warpgroup_byte_product(bool is_unsigned, int columns, int *sums, local const uchar *a,
                                     int a_row, local const uchar *b, int b_row, int k)
{
    const int id = get_local_id(0) % 128;
    for (int i = 0; i < columns / 2; i++) {
        const int row = a_row + wgmma_SUMS_ROW(id, i), column = b_row + wgmma_SUMS_COLUMN(id, i);
        for (int chunk = 2 * k; chunk < 2 * k + 2; chunk++) {
            const int16 terms =
                (convert_int16(vload16(row * 8 + (chunk ^ row % 8), (local const char *)a)) &
                 (is_unsigned ? 0xff : -1)) *
                convert_int16(vload16(column * 8 + (chunk ^ column % 8), (local const char *)b));
            const int4 sum = terms.s0123 + terms.s4567 + terms.s89ab + terms.scdef;
            sums[i] += sum.x + sum.y + sum.z + sum.w;
        }
    }
}
