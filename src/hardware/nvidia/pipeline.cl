/* A pipelined kernel specialises its warps: the first warpgroup is a producer that fills a ring of buffers,
 * and the others are consumers. They tell each other by signals which buffers are full and which are empty.
 */
#define PRODUCER_ITEMS 128

/* Both count a work-item's registers. The directive lets the assembler know how many there are at the start.
 */
#define give_registers(kept)                                                                                 \
    __asm__ volatile("//@directive .minnctapersm 1;\n//@setmaxnreg.dec.sync.aligned.u32 %0;\n" ::"n"(kept))
#define take_registers(count) __asm__ volatile("//@setmaxnreg.inc.sync.aligned.u32 %0;\n" ::"n"(count))

/* Through a shuffle, so that the assembler knows a warp to agree on it. */
FUNCTION int own_warpgroup(void)
{
    int number;
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(number) : "r"((int)LOCAL_ID >> 7));
    return number;
}

/* Each lap of such a signal ends with so many arrivals. The group must meet before it uses them. */
FUNCTION void open_counted_signals(local ulong *signals, int count, int arrivals)
{
    if (LOCAL_ID < count)
        __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;" ::"r"(
                             SHARED_ADDRESS(signals + LOCAL_ID)),
                         "r"(arrivals)
                         : "memory");
}

FUNCTION void arrive_if(local ulong *signal, bool arrives)
{
    __asm__ volatile(
        "{ .reg .pred p; setp.ne.s32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
            SHARED_ADDRESS(signal)),
        "r"((int)arrives)
        : "memory");
}

#define arrive_as_warp(signal) arrive_if(signal, LOCAL_ID % 32 == 0)
#define await_all_copies() __asm__ volatile("cp.async.wait_all;" ::: "memory")
#define meet_warp() __asm__ volatile("bar.warp.sync -1;" ::: "memory")

/* The work-item arrives once the copies that it has started are done. */
FUNCTION void arrive_after_copies(local ulong *signal)
{
    __asm__ volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(SHARED_ADDRESS(signal))
                     : "memory");
}

/* As copy_bulk, for what many groups will read. */
FUNCTION void copy_bulk_kept(local uchar *to, global const void *from, int bytes, local ulong *signal, int id,
                             int items)
{
    __asm__ volatile(
        "{ .reg .pred p; setp.eq.s32 p, %4, 0; "
        "@p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]; }" ::"r"(
            SHARED_ADDRESS(to)),
        "l"(from), "r"(bytes), "r"(SHARED_ADDRESS(signal)), "r"(id)
        : "memory");
}
