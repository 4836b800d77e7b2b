/* The helpers of wgmma.cl in standard OpenCL C. */
#define begin_warpgroup_products()
#define commit_warpgroup_products()
#define await_warpgroup_products(still_pending)

/* A barrier must be the same one for all, so a whole group is early or late. */
#define is_late_warpgroup(id) ((int)get_group_id(0) & 1)
#define meet() barrier(CLK_LOCAL_MEM_FENCE)

FUNCTION void warpgroup_multiply_add(int columns, float *sums, uint4 a, local const uchar *b, int b_row,
                                     local uint *exchange)
{
    const int row = b_row + get_local_id(0) % 16;
    for (int chunk = 0; chunk < columns / 8; chunk += 2) {
        const uint4 pair = load_matrices_transposed(
            b + row * 128 + ((chunk + get_local_id(0) / 16 % 2) ^ row % 8) * 16, exchange);
        multiply_add(sums + 4 * chunk, a, pair.lo, exchange);
        multiply_add(sums + 4 * chunk + 4, a, pair.hi, exchange);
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

FUNCTION void warpgroup_register_product(int columns, bool adds, float *sums, uint4 a, local const uchar *b,
                                         int k, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const uint *posted = post((uint8)(a, a), exchange);
    for (int i = 0; i < columns / 2; i++) {
        const int row = wgmma_SUMS_ROW(lane, i), column = wgmma_SUMS_COLUMN(lane, i);
        sums[i] = adds ? sums[i] : 0;
        for (int depth = 0; depth < 16; depth += 2)
            sums[i] += dot(unpack_halves(posted[mma_A_LANE(row, depth) * 8 + mma_A_ELEMENT(row, depth) / 2]),
                           vload_half2(column * 32 + ((2 * k + depth / 8) ^ column % 8) * 4 + depth % 8 / 2,
                                       (local const half *)b));
    }
}
