/* The warpgroup_product of wgmma.cl for signed bytes. `k` says which 32 of the tiles' 128 columns. */
#undef SUM_ACCESS
#define SUM_ACCESS "+r"
WARPGROUP_PRODUCTS(warpgroup_byte_product, int, "k32.s32.s8.s8", ",1")
#define warpgroup_byte_product(N, sums, a, a_row, b, b_row, k)                                               \
    PASTE(warpgroup_byte_product_, N)(sums, a, a_row, b, b_row, k)
