/* The helper of tf32.cl in standard OpenCL C. */
FUNCTION void multiply_add_tf32(float *sums, float4 a, float2 b, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const uint *posted = post(as_uint8((float8)(a, b, b)) & 0xffffe000, exchange);
    for (int i = 0; i < 4; i++) {
        const int row = tf32_SUMS_ROW(lane, i), column = tf32_SUMS_COLUMN(lane, i);
        for (int k = 0; k < 8; k++)
            sums[i] += as_float(posted[tf32_A_LANE(row, k) * 8 + tf32_A_ELEMENT(row, k)]) *
                       as_float(posted[tf32_B_LANE(k, column) * 8 + 4 + tf32_B_ELEMENT(k, column)]);
    }
}
