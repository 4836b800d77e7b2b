/* The gate at which a stage of a chain waits for those before it, and the chain's other helpers. */
#if HAS_PTX
FUNCTION uint acquire(global uint *from)
{
    uint value;
    __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

#define end_stage()
#define release_one(to) __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(to) : "memory")
#define warm(address, bytes)                                                                                 \
    __asm__ volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes))

/* Shows the assembler that a warp branches as one, which its warpgroup products need. */
FUNCTION uint uniform_value(uint x)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
    return x;
}
#else
/* PoCL miscompiles a barrier at which branches of several stages meet. So the branches of each stage first
 * meet at an empty instruction, which cannot be merged with another. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define end_stage() __asm__ volatile("")
#else
#define end_stage()
#endif
#define acquire(from) atomic_or(from, 0)
#define release_one(to) atomic_inc(to)
#define warm(address, bytes)
#define nanoseconds() 0
#define uniform_value(x) (x)
#endif

typedef struct {
    global uint *state;
    global uint
        *tickets; /* plus the local id: were it one address, the assembler would wait to share the result */
    uint needed, stamp; /* tickets to wait for; where to note the time, if anywhere */
    uint next;          /* work-item 0 has the group's next ticket */
    uint id;
    bool is_open;
} chain_gate;

/* A bit of STATE_LEFT, so that a sound launch ends without reading anything more. */
#define HAS_FAULT (1u << 31)

FUNCTION void report_in_chain(global uint *state, uint site, uint fault)
{
    if (!atomic_cmpxchg(state + STATE_STATUS, 0, site)) {
        atomic_xchg(state + STATE_STATUS + 1, fault);
        atomic_or(state + STATE_LEFT, HAS_FAULT);
    }
}

FUNCTION void pass_fault_on(global uint *state, global uint *status)
{
    const uint site = atomic_xchg(state + STATE_STATUS, 0), fault = atomic_xchg(state + STATE_STATUS + 1, 0);
    if (atomic_xchg(state + STATE_EXPIRED, 0))
        status[0] = UINT_MAX, status[1] = FAULT_EXPIRED;
    else
        report_fault(status, site, fault);
}

/* The next ticket is drawn as work starts. Drawn sooner, it could be of the same stage while other groups
 * idle. */
FUNCTION void pass_gate(chain_gate *gate)
{
    if (gate->id == 0 && !gate->is_open) {
        uint spins = 0;
#pragma unroll 1
        while (gate->needed && spins < CHAIN_SPINS && acquire(gate->state + STATE_DONE) < gate->needed)
            spins++;
        if (gate->needed && spins == CHAIN_SPINS) { /* lets every wait pass; the host runs it all again */
            atomic_or(gate->state + STATE_DONE, 1u << 31);
            atomic_xchg(gate->state + STATE_EXPIRED, 1);
            atomic_or(gate->state + STATE_LEFT, HAS_FAULT);
        }
        gate->next = atomic_inc(gate->tickets);
        if (gate->stamp)
            gate->state[gate->stamp] = nanoseconds();
    }
    gate->is_open = true;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

#if PASTES_STAGES
/* The compiler spends much longer on a kernel than on the same code in functions, but a call would make the
 * assembler serialise warpgroup products. So each stage is a function, whose PTX the host pastes into the
 * chain's. Values cross in named registers. */
#define TAKE(name, to) __asm__ volatile("//@mov.b32 %0, " #name ";\n" : "=r"(to))
#define TAKE_LONG(name, to) __asm__ volatile("//@mov.b64 %0, " #name ";\n" : "=l"(to))
#define DECLARE_STAGE(name)                                                                                  \
    static __attribute__((noinline)) void name##_stage(void)                                                 \
    {                                                                                                        \
        exit_while_hidden();                                                                                 \
        chain_gate gate;                                                                                     \
        uint words, tile, scratch, is_open;                                                                  \
        TAKE_LONG(its_state, gate.state);                                                                    \
        TAKE_LONG(its_tickets, gate.tickets);                                                                \
        TAKE(its_needed, gate.needed);                                                                       \
        TAKE(its_stamp, gate.stamp);                                                                         \
        TAKE(its_next, gate.next);                                                                           \
        TAKE(its_id, gate.id);                                                                               \
        TAKE(its_is_open, is_open);                                                                          \
        TAKE(its_words, words);                                                                              \
        TAKE(its_tile, tile);                                                                                \
        TAKE(its_scratch, scratch);                                                                          \
        gate.id %= CHAIN_ITEMS;                                                                              \
        gate.is_open = is_open;                                                                              \
        name((local const ulong *)(size_t)words, &gate, tile, (local uchar *)(size_t)scratch);               \
        __asm__ volatile("//@mov.b32 its_next, %0; mov.b32 its_is_open, %1;\n" ::"r"(gate.next),             \
                         "r"((uint)gate.is_open));                                                           \
    }
#define CALL_STAGE(name, words, gate, tile, scratch)                                                         \
    {                                                                                                        \
        uint is_open = (gate)->is_open;                                                                      \
        __asm__ volatile(                                                                                    \
            "//@{ .reg .b64 its_state, its_tickets;\n"                                                       \
            "//@.reg .b32 its_next, its_is_open, its_needed, its_stamp, its_id, its_words, its_tile, "       \
            "its_scratch;\n"                                                                                 \
            "//@mov.b32 its_next, %0; mov.b32 its_is_open, %1; mov.b64 its_state, %2; mov.b64 its_tickets, " \
            "%3;\n"                                                                                          \
            "//@mov.b32 its_needed, %4; mov.b32 its_stamp, %5; mov.b32 its_id, %6; mov.b32 its_words, %7;\n" \
            "//@mov.b32 its_tile, %8; mov.b32 its_scratch, %9;\n"                                            \
            "//@paste " #name "_stage;\n"                                                                    \
            "//@mov.b32 %0, its_next; mov.b32 %1, its_is_open; }\n"                                          \
            : "+r"((gate)->next), "+r"(is_open)                                                              \
            : "l"((gate)->state), "l"((gate)->tickets), "r"((gate)->needed), "r"((gate)->stamp),             \
              "r"((gate)->id), "r"(SHARED_ADDRESS(words)), "r"(tile), "r"(SHARED_ADDRESS(scratch))           \
            : "memory");                                                                                     \
        (gate)->is_open = is_open;                                                                           \
    }
#else
#define DECLARE_STAGE(name)
#define CALL_STAGE(name, words, gate, tile, scratch) name(words, gate, tile, scratch)
#endif
