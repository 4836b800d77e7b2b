/* The helpers of wgmma.cl in standard OpenCL C. */
#define begin_warpgroup_products()
#define commit_warpgroup_products()
#define await_warpgroup_products(still_pending)

FUNCTION void warpgroup_multiply_add(float *sums, uint4 a, local const uchar *b, int b_row,
                                     local uint *exchange)
{
    const int row = b_row + get_local_id(0) % 16;
    for (int chunk = 0; chunk < 8; chunk += 2) {
        const uint4 columns = load_matrices_transposed(
            b + row * 128 + ((chunk + get_local_id(0) / 16 % 2) ^ row % 8) * 16, exchange);
        multiply_add(sums + 4 * chunk, a, columns.lo, exchange);
        multiply_add(sums + 4 * chunk + 4, a, columns.hi, exchange);
    }
}

FUNCTION void warpgroup_product(int columns, float *sums, local const uchar *a, int a_row,
                                local const uchar *b, int b_row, int k)
{
    const int id = get_local_id(0) % 128;
    for (int i = 0; i < columns / 2; i++) {
        const int row = a_row + wgmma_SUMS_ROW(id, i), column = b_row + wgmma_SUMS_COLUMN(id, i);
        for (int chunk = 2 * k; chunk < 2 * k + 2; chunk++) {
            const float8 product = vload_half8(row * 8 + (chunk ^ row % 8), (local const half *)a) *
                                   vload_half8(column * 8 + (chunk ^ column % 8), (local const half *)b);
            sums[i] += dot(product.lo + product.hi, (float4)1);
        }
    }
}
