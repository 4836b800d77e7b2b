/* The product of four warps, on sm_90a. Its instructions are hidden in comments. */
#define begin_warpgroup_products() __asm__ volatile("//@wgmma.fence.sync.aligned;\n" ::: "memory")
#define commit_warpgroup_products() __asm__ volatile("//@wgmma.commit_group.sync.aligned;\n" ::: "memory")
#define await_warpgroup_products(still_pending)                                                              \
    __asm__ volatile("//@wgmma.wait_group.sync.aligned %0;\n" ::"n"(still_pending) : "memory")

/* A warp cannot go far while its products run. So two warpgroups are staggered: they meet when the early one
 * is about to start its products and the late one has ended its own. One then has the tensor cores while the
 * other does the rest. */
FUNCTION int is_late_warpgroup(int id)
{
    int late; /* through a shuffle, so that the assembler knows a warp to agree on it */
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(late) : "r"(id >> 7));
    return late & 1;
}
#define meet() __asm__ volatile("bar.sync 0;" ::: "memory")

/* Rows of 128 bytes with swizzled chunks, in blocks of eight rows. */
FUNCTION ulong describe_tile(local const uchar *tile)
{
    return (SHARED_ADDRESS(tile) & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62;
}

#define SUM_ACCESS "+f"
#define SUMS_4(s, i)                                                                                         \
    SUM_ACCESS((s)[i]), SUM_ACCESS((s)[(i) + 1]), SUM_ACCESS((s)[(i) + 2]), SUM_ACCESS((s)[(i) + 3])
#define SUMS_16(s, i) SUMS_4(s, i), SUMS_4(s, (i) + 4), SUMS_4(s, (i) + 8), SUMS_4(s, (i) + 12)
#define SUMS_32(s, i) SUMS_16(s, i), SUMS_16(s, (i) + 16)
#define SUMS_64(s, i) SUMS_32(s, i), SUMS_32(s, (i) + 32)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define FIRST_30 TEN() TEN(1) TEN(2)
#define FIRST_60 FIRST_30 TEN(3) TEN(4) TEN(5)
#define FIRST_90 FIRST_60 TEN(6) TEN(7) TEN(8)

/* sums[64 x N] += a[64x16] b[N x 16], over four warps. `k` says which 16 of the tiles' 64 columns. The
 * swizzle follows the address, so a product may start at any row. */
#define WARPGROUP_PRODUCT(name, type, form, modes, N, operands, outputs)                                     \
    FUNCTION void name##_##N(type *sums, local const uchar *a, int a_row, local const uchar *b, int b_row,   \
                             int k)                                                                          \
    {                                                                                                        \
        __asm__ volatile("//@wgmma.mma_async.sync.aligned.m64n" #N form " " operands modes ";\n"             \
                         : outputs()                                                                         \
                         : "l"(describe_tile(a) + (8 * a_row + 2 * k)),                                      \
                           "l"(describe_tile(b) + (8 * b_row + 2 * k)));                                     \
    }
#define SUMS_OF_32() SUMS_16(sums, 0)
#define SUMS_OF_64() SUMS_32(sums, 0)
#define SUMS_OF_96() SUMS_32(sums, 0), SUMS_16(sums, 32)
#define SUMS_OF_128() SUMS_64(sums, 0)
#define SUMS_OF_192() SUMS_64(sums, 0), SUMS_32(sums, 64)
#define SUMS_OF_256() SUMS_64(sums, 0), SUMS_64(sums, 64)
#define WARPGROUP_PRODUCTS(name, type, form, modes)                                                          \
    WARPGROUP_PRODUCT(name, type, form, modes, 32, "{" TEN() "%10,%11,%12,%13,%14,%15},%16,%17", SUMS_OF_32) \
    WARPGROUP_PRODUCT(name, type, form, modes, 64, "{" FIRST_30 "%30,%31},%32,%33", SUMS_OF_64)              \
    WARPGROUP_PRODUCT(name, type, form, modes, 96,                                                           \
                      "{" FIRST_30 TEN(3) "%40,%41,%42,%43,%44,%45,%46,%47},%48,%49", SUMS_OF_96)            \
    WARPGROUP_PRODUCT(name, type, form, modes, 128, "{" FIRST_60 "%60,%61,%62,%63},%64,%65", SUMS_OF_128)    \
    WARPGROUP_PRODUCT(name, type, form, modes, 192, "{" FIRST_90 "%90,%91,%92,%93,%94,%95},%96,%97",         \
                      SUMS_OF_192)                                                                           \
    WARPGROUP_PRODUCT(name, type, form, modes, 256,                                                          \
                      "{" FIRST_90 TEN(9) TEN(10)                                                            \
                          TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127},%128,%129",                      \
                      SUMS_OF_256)
WARPGROUP_PRODUCTS(warpgroup_product, float, "k16.f32.f16.f16", ",1,1,1,0,0")
#define warpgroup_product(N, sums, a, a_row, b, b_row, k)                                                    \
    PASTE(warpgroup_product_, N)(sums, a, a_row, b, b_row, k)

/* The same with `a` in registers, as for multiply_add. Unless it ADDS, the old sums are dropped. */
#define REGISTER_PRODUCT(N, ADDS, operands, outputs)                                                         \
    FUNCTION void register_product_##ADDS##_##N(float *sums, uint4 a, local const uchar *b, int k)           \
    {                                                                                                        \
        __asm__ volatile("//@wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 " operands "," #ADDS     \
                         ",1,1,0;\n"                                                                         \
                         : outputs()                                                                         \
                         : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(describe_tile(b) + 2 * k));           \
    }
#define REGISTER_PRODUCTS(ADDS)                                                                              \
    REGISTER_PRODUCT(32, ADDS, "{" TEN() "%10,%11,%12,%13,%14,%15},{%16,%17,%18,%19},%20", SUMS_OF_32)       \
    REGISTER_PRODUCT(64, ADDS, "{" FIRST_30 "%30,%31},{%32,%33,%34,%35},%36", SUMS_OF_64)                    \
    REGISTER_PRODUCT(96, ADDS, "{" FIRST_30 TEN(3) "%40,%41,%42,%43,%44,%45,%46,%47},{%48,%49,%50,%51},%52", \
                     SUMS_OF_96)                                                                             \
    REGISTER_PRODUCT(128, ADDS, "{" FIRST_60 "%60,%61,%62,%63},{%64,%65,%66,%67},%68", SUMS_OF_128)          \
    REGISTER_PRODUCT(192, ADDS, "{" FIRST_90 "%90,%91,%92,%93,%94,%95},{%96,%97,%98,%99},%100", SUMS_OF_192)
REGISTER_PRODUCTS(1)
#undef SUM_ACCESS
#define SUM_ACCESS "=f"
REGISTER_PRODUCTS(0)
#undef SUM_ACCESS
#define SUM_ACCESS "+f"
#define warpgroup_register_product(N, ADDS, sums, a, b, k, exchange)                                         \
    PASTE(register_product_##ADDS##_, N)(sums, a, b, k)

/* sums[64 x columns] += a[64x16] b[16 x columns], where `a` is in registers as for multiply_add, and `b` is
 * 16 rows of a tile. `columns` is a constant, and a multiple of 16 up to 64. */
#define MULTIPLY_ADD(N, operands)                                                                            \
    if (columns == N)                                                                                        \
    __asm__ volatile("//@wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 " operands ",1,1,1,1;\n"     \
                     : OUTPUTS_OF_##N                                                                        \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(describe_tile(b) + 8 * b_row))
#define OUTPUTS_OF_16 SUMS_4(sums, 0), SUMS_4(sums, 4)
#define OUTPUTS_OF_32 SUMS_16(sums, 0)
#define OUTPUTS_OF_48 SUMS_16(sums, 0), SUMS_4(sums, 16), SUMS_4(sums, 20)
#define OUTPUTS_OF_64 SUMS_32(sums, 0)
FUNCTION void warpgroup_multiply_add(int columns, float *sums, uint4 a, local const uchar *b, int b_row,
                                     local uint *exchange)
{
    MULTIPLY_ADD(16, "{%0,%1,%2,%3,%4,%5,%6,%7},{%8,%9,%10,%11},%12");
    MULTIPLY_ADD(32, "{" TEN() "%10,%11,%12,%13,%14,%15},{%16,%17,%18,%19},%20");
    MULTIPLY_ADD(48, "{" TEN() TEN(1) "%20,%21,%22,%23},{%24,%25,%26,%27},%28");
    MULTIPLY_ADD(64, "{" FIRST_30 "%30,%31},{%32,%33,%34,%35},%36");
}
