
/* NVIDIA's asynchronous copies and matrix instructions. Each has a twin in plain OpenCL C, so that the
 * skeletons' indexing can be tested on any device. The twins swap values through `exchange`, 32 bytes for
 * each work-item, and must be reached by the whole group. */
#if HAS_PTX
#define UNROLL _Pragma("unroll")

FUNCTION void copy_chunk(local uchar *to, global const half *from, bool valid)
{
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SHARED_ADDRESS(to)), "l"(from),
                     "r"(valid ? 16 : 0));
}

FUNCTION void copy_chunk_cached(local uchar *to, global const half *from, bool valid)
{
    __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(SHARED_ADDRESS(to)), "l"(from),
                     "r"(valid ? 16 : 0));
}

#define commit_copies() __asm__ volatile("cp.async.commit_group;")
#define await_copies(still_pending)                                                                          \
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(still_pending) : "memory")

/* Four 8x8 matrices of halves. Work-items 8i to 8i+7 point at the rows of the i-th. */
FUNCTION uint4 load_matrices(local const uchar *row, local uint *exchange)
{
    uint a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(SHARED_ADDRESS(row)));
    return (uint4)(a, b, c, d);
}

FUNCTION uint4 load_matrices_transposed(local const uchar *row, local uint *exchange)
{
    uint a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(SHARED_ADDRESS(row)));
    return (uint4)(a, b, c, d);
}

/* sums[16x8] += a[16x16] b[16x8], over a warp. */
FUNCTION void multiply_add(float *sums, uint4 a, uint2 b, local uint *exchange)
{
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
                     "{%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

#define swap_lanes(x, bits, exchange) shuffle_xor(x, bits)

/* Orders a work-item's own accesses to local memory with those of bulk copies and warpgroup products. */
#define fence_proxies() __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory")

/* A signal tells when the bulk copies that name it have arrived. Work-item 0 opens the signals and starts the
 * copies. */
FUNCTION void open_signals(local ulong *signals, int count, int id)
{
    if (id == 0) {
        UNROLL
        for (int i = 0; i < count; i++)
            __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(SHARED_ADDRESS(signals + i))
                             : "memory");
        fence_proxies();
    }
}

FUNCTION void close_signals(local ulong *signals, int count, int id)
{
    UNROLL
    for (int i = 0; i < count; i++)
        __asm__ volatile(
            "{ .reg .pred p; setp.eq.s32 p, %1, 0; @p mbarrier.inval.shared::cta.b64 [%0]; }" ::"r"(
                SHARED_ADDRESS(signals + i)),
            "r"(id)
            : "memory");
}

FUNCTION void expect_bytes(local ulong *signal, int bytes, int id)
{
    __asm__ volatile(
        "{ .reg .pred p; setp.eq.s32 p, %2, 0; @p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1; }" ::
            "r"(SHARED_ADDRESS(signal)),
        "r"(bytes), "r"(id)
        : "memory");
}

/* Weights are the first to leave the L2 cache. Otherwise they drive out the code, which nothing can prefetch.
 */
FUNCTION void copy_bulk(local uchar *to, global const half *from, int bytes, local ulong *signal, int id,
                        int items)
{
    __asm__ volatile("{ .reg .pred p; .reg .b64 policy; setp.eq.s32 p, %4, 0; "
                     "createpolicy.fractional.L2::evict_first.b64 policy, 1.0; "
                     "@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
                     "[%0], [%1], %2, [%3], policy; }" ::"r"(SHARED_ADDRESS(to)),
                     "l"(from), "r"(bytes), "r"(SHARED_ADDRESS(signal)), "r"(id)
                     : "memory");
}

/* Each try sleeps until the signal comes or a time limit passes, so only a broken device reaches the bound,
 * and the launch then fails.
 */
FUNCTION void await_signal(local ulong *signal, int lap)
{
    uint has_come = 0;
#pragma unroll 1
    for (int tries = 0; !has_come && tries < 1 << 24; tries++)
        __asm__ volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
            : "=r"(has_come)
            : "r"(SHARED_ADDRESS(signal)), "r"(lap)
            : "memory");
    __asm__ volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p trap; }" ::"r"(has_come));
}

/* What another group wrote, past this unit's own cache. */
FUNCTION float4 load_shared_result(global const float4 *from)
{
    float a, b, c, d;
    __asm__ volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(a), "=f"(b), "=f"(c), "=f"(d)
                     : "l"(from));
    return (float4)(a, b, c, d);
}

#define begin_warpgroup_products() __asm__ volatile("//@wgmma.fence.sync.aligned;\n" ::: "memory")
#define commit_warpgroup_products() __asm__ volatile("//@wgmma.commit_group.sync.aligned;\n" ::: "memory")
#define await_warpgroup_products(still_pending)                                                              \
    __asm__ volatile("//@wgmma.wait_group.sync.aligned %0;\n" ::"n"(still_pending) : "memory")
#define keep_word_in_order(word) __asm__ volatile("" : "+r"(word)::"memory")
#define keep_in_order(sum) __asm__ volatile("" : "+f"(sum)::"memory")

/* Rows of 128 bytes with swizzled chunks, in blocks of eight rows. */
FUNCTION ulong describe_tile(local const uchar *tile)
{
    return (SHARED_ADDRESS(tile) & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62;
}

#define SUMS_4(s, i) "+f"((s)[i]), "+f"((s)[(i) + 1]), "+f"((s)[(i) + 2]), "+f"((s)[(i) + 3])
#define SUMS_16(s, i) SUMS_4(s, i), SUMS_4(s, (i) + 4), SUMS_4(s, (i) + 8), SUMS_4(s, (i) + 12)
#define SUMS_32(s, i) SUMS_16(s, i), SUMS_16(s, (i) + 16)
#define SUMS_64(s, i) SUMS_32(s, i), SUMS_32(s, (i) + 32)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define FIRST_30 TEN() TEN(1) TEN(2)
#define FIRST_60 FIRST_30 TEN(3) TEN(4) TEN(5)
#define FIRST_90 FIRST_60 TEN(6) TEN(7) TEN(8)

/* sums[64 x N] += a[64x16] b[N x 16], over four warps. `k` says which 16 of the tiles' 64 columns. The
 * swizzle follows the address, so a product may start at any row. */
#define WARPGROUP_PRODUCT(N, operands, outputs)                                                              \
    FUNCTION void warpgroup_product_##N(float *sums, local const uchar *a, int a_row, local const uchar *b,  \
                                        int b_row, int k)                                                    \
    {                                                                                                        \
        __asm__ volatile(                                                                                    \
            "//@wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 " operands ",1,1,1,0,0;\n"            \
            : outputs                                                                                        \
            : "l"(describe_tile(a) + (8 * a_row + 2 * k)), "l"(describe_tile(b) + (8 * b_row + 2 * k)));     \
    }
#define OUTPUTS_96 SUMS_32(sums, 0), SUMS_16(sums, 32)
#define OUTPUTS_192 SUMS_64(sums, 0), SUMS_32(sums, 64)
#define OUTPUTS_256 SUMS_64(sums, 0), SUMS_64(sums, 64)
WARPGROUP_PRODUCT(32, "{" TEN() "%10,%11,%12,%13,%14,%15},%16,%17", SUMS_16(sums, 0))
WARPGROUP_PRODUCT(64, "{" FIRST_30 "%30,%31},%32,%33", SUMS_32(sums, 0))
WARPGROUP_PRODUCT(96, "{" FIRST_30 TEN(3) "%40,%41,%42,%43,%44,%45,%46,%47},%48,%49", OUTPUTS_96)
WARPGROUP_PRODUCT(128, "{" FIRST_60 "%60,%61,%62,%63},%64,%65", SUMS_64(sums, 0))
WARPGROUP_PRODUCT(192, "{" FIRST_90 "%90,%91,%92,%93,%94,%95},%96,%97", OUTPUTS_192)
WARPGROUP_PRODUCT(256,
                  "{" FIRST_90 TEN(9) TEN(10) TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127},%128,%129",
                  OUTPUTS_256)
#define warpgroup_product(N, sums, a, a_row, b, b_row, k)                                                    \
    PASTE(warpgroup_product_, N)(sums, a, a_row, b, b_row, k)

/* sums[64x64] += a[64x16] b[16x64], where `a` is in registers as for multiply_add, and `b` is 16 rows of a
 * tile. */
FUNCTION void warpgroup_multiply_add(float *sums, uint4 a, local const uchar *b, int b_row,
                                     local uint *exchange)
{
    __asm__ volatile("//@wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" FIRST_30
                     "%30,%31},{%32,%33,%34,%35},%36,1,1,1,1;\n"
                     : SUMS_32(sums, 0)
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(describe_tile(b) + 8 * b_row));
}

/* Swizzled tiles repeat every 1024 bytes of the address. */
#define align_tiles(scratch) ((scratch) + (-SHARED_ADDRESS(scratch) & 1023))
#else
#define UNROLL
#define copy_chunk_cached copy_chunk
#define commit_copies()
#define await_copies(still_pending)
#define open_signals(signals, count, id)
#define close_signals(signals, count, id)
#define expect_bytes(signal, bytes, id)
#define await_signal(signal, lap)
#define load_shared_result(from) (*(volatile global const float4 *)(from))
#define fence_proxies()
#define begin_warpgroup_products()
#define commit_warpgroup_products()
#define await_warpgroup_products(still_pending)
#define keep_word_in_order(word)
#define keep_in_order(sum)
#define align_tiles(scratch) (scratch)

FUNCTION float2 unpack_halves(uint pair)
{
    return vload_half2(0, (half *)&pair);
}

FUNCTION uint pack_halves(float2 x)
{
    uint pair;
    vstore_half2_rte(x, 0, (half *)&pair);
    return pair;
}

FUNCTION void copy_chunk(local uchar *to, global const half *from, bool valid)
{
    *(local uint4 *)to = valid ? *(global const uint4 *)from : (uint4)0;
}

FUNCTION void copy_bulk(local uchar *to, global const half *from, int bytes, local ulong *signal, int id,
                        int items)
{
    for (int i = id; i < bytes / 16; i += items)
        ((local uint4 *)to)[i] = ((global const uint4 *)from)[i];
}

/* Posts this work-item's words, and returns those of its warp. */
FUNCTION local const uint *post(uint8 words, local uint *exchange)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore8(words, get_local_id(0), exchange);
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange + get_local_id(0) / 32 * 32 * 8;
}

FUNCTION uint4 load_matrices(local const uchar *row, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const uint *rows = post((uint8)(*(local const uint4 *)row, (uint4)0), exchange);
    rows += lane / 4 * 8 + lane % 4;
    return (uint4)(rows[0], rows[64], rows[128], rows[192]);
}

FUNCTION uint4 load_matrices_transposed(local const uchar *row, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const uint *rows = post((uint8)(*(local const uint4 *)row, (uint4)0), exchange);
    rows += lane % 4 * 16 + lane / 8;
    const uint shift = lane / 4 % 2 * 16;
    const uint4 even = (uint4)(rows[0], rows[64], rows[128], rows[192]) >> shift;
    const uint4 odd = (uint4)(rows[8], rows[72], rows[136], rows[200]) >> shift;
    return (even & 0xffff) | odd << 16;
}

FUNCTION void multiply_add(float *sums, uint4 a, uint2 b, local uint *exchange)
{
    const int lane = get_local_id(0) % 32;
    local const uint *posted = post((uint8)(a, b, (uint2)0), exchange);
    for (int i = 0; i < 4; i++)
        for (int pair = 0; pair < 8; pair++) {
            const int column = lane % 4 * 2 + i % 2;
            sums[i] += dot(unpack_halves(posted[(lane / 4 * 4 + pair % 4) * 8 + pair / 4 * 2 + i / 2]),
                           unpack_halves(posted[(column * 4 + pair % 4) * 8 + 4 + pair / 4]));
        }
}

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

FUNCTION float swap_lanes(float x, int bits, local uint *exchange)
{
    return as_float(post((uint8)as_uint(x), exchange)[(get_local_id(0) % 32 ^ bits) * 8]);
}

FUNCTION void warpgroup_product(int columns, float *sums, local const uchar *a, int a_row,
                                local const uchar *b, int b_row, int k)
{
    const int id = get_local_id(0) % 128;
    for (int i = 0; i < columns / 2; i++) {
        const int row = a_row + id / 32 * 16 + id % 32 / 4 + i / 2 % 2 * 8,
                  column = b_row + i / 4 * 8 + id % 4 * 2 + i % 2;
        for (int chunk = 2 * k; chunk < 2 * k + 2; chunk++) {
            const float8 product = vload_half8(row * 8 + (chunk ^ row % 8), (local const half *)a) *
                                   vload_half8(column * 8 + (chunk ^ column % 8), (local const half *)b);
            sums[i] += dot(product.lo + product.hi, (float4)1);
        }
    }
}
#endif

FUNCTION void store_chunk(local uchar *to, float8 x)
{
    *(local uint4 *)to =
        (uint4)(pack_halves(x.s01), pack_halves(x.s23), pack_halves(x.s45), pack_halves(x.s67));
}
