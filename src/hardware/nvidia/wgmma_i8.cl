/* The warpgroup_product of wgmma.cl for bytes. Those of `b` are signed, and so are those of `a` unless it
 * IS_UNSIGNED. `k` says which 32 of the tiles' 128 columns. */
#undef SUM_ACCESS
#define SUM_ACCESS "+r"
WARPGROUP_PRODUCTS(signed_product, int, "k32.s32.s8.s8", ",1")
WARPGROUP_PRODUCTS(unsigned_product, int, "k32.s32.u8.s8", ",1")
#define warpgroup_byte_product(IS_UNSIGNED, N, sums, a, a_row, b, b_row, k)                                  \
    (IS_UNSIGNED ? PASTE(unsigned_product_, N)(sums, a, a_row, b, b_row, k)                                  \
                 : PASTE(signed_product_, N)(sums, a, a_row, b, b_row, k))
