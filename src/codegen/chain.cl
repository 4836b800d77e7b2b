/* A chain runs many stages in one launch. Groups draw tickets in order; a ticket is a share of one stage's
 * tiles, and waits until all tickets of earlier stages are done. So a group waits only for tickets that
 * running groups hold, however few are resident. codegen/chain.h describes the state and the table. */
#if HAS_PTX
FUNCTION uint acquire(global uint *from)
{
    uint value;
    __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

#define end_stage()
#define release_one(to) __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(to) : "memory")
#define warm_line(address) __asm__ volatile("prefetch.global.L2 [%0];" ::"l"(address))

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
#define warm_line(address)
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
            gate->state[STATE_EXPIRED] = 1;
        }
        gate->next = atomic_inc(gate->tickets);
        if (gate->stamp)
            gate->state[gate->stamp] = nanoseconds();
    }
    gate->is_open = true;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

#define BUFFER(i) , global uchar *buffer##i
#define PICK(i) address = word >> WORD_BITS == i ? (ulong)buffer##i : address;
#define EACH_BUFFER(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)

FUNCTION void run_stage(uint body, local const ulong *words, chain_gate *gate, int tile,
                        local uchar *scratch);

kernel __attribute__((reqd_work_group_size(CHAIN_ITEMS, 1, 1))) void
CHAIN(global uint *state, uint word_count EACH_BUFFER(BUFFER))
{
    local uint4 scratch[CHAIN_SCRATCH];
    local ulong table[TABLE_WORDS];
    local uint drawn[2];
    CHAIN_PREAMBLE
    const uint id = get_local_id(0);
    chain_gate gate = { state, state + STATE_TICKETS + id };
    if (id == 0)
        gate.next = atomic_inc(gate.tickets);
    for (uint i = id; i < word_count; i += CHAIN_ITEMS) {
        const ulong word = ((global const ulong *)(state + STATE_TABLE))[i];
        ulong address = 0;
        EACH_BUFFER(PICK)
        table[i] = address + (word & ((1ul << WORD_BITS) - 1));
    }
    if (id == 0)
        drawn[0] = gate.next;
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint total = table[0];
    local const ulong *stage = table + 1;
    /* The shift gives 0. It keeps this address in a register, where it would be worked out at each use. */
    local uchar *base = (local uchar *)(scratch + (uniform_value(total) >> 31));
    uint first = 0, number = 0, turn = 0, ticket;
    while ((ticket = uniform_value(drawn[turn])) < total) {
        for (; ticket >= (uint)stage[STAGE_END]; stage += (uint)(stage[STAGE_END] >> 32), number++)
            first = stage[STAGE_END];
        const uint end = stage[STAGE_END], tiles = stage[STAGE_TILES], body = stage[STAGE_TILES] >> 32;
        const uint lines = stage[STAGE_WARM_LINES];
#pragma unroll 1
        for (uint i = (ticket - first) * CHAIN_ITEMS + id; i < lines; i += (end - first) * CHAIN_ITEMS)
            warm_line(stage[STAGE_WARM] + (ulong)i * LINE_BYTES);
        gate.needed = first;
        gate.stamp = ticket == first ? STATE_STAMPS + number : 0;
        gate.is_open = false;
        turn ^= 1;
#pragma unroll 1
        for (uint tile = ticket - first; tile < tiles; tile += end - first) {
            /* The sum is `id`. Were that plain to see, all stages' indices would be computed before the
             * first. */
            gate.id = (id + (tile >> 31)) % CHAIN_ITEMS;
            run_stage(body, stage + STAGE_ARGUMENTS, &gate, tile, base);
            if (id == 0)
                drawn[turn] = gate.next;
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        }
        if (id == CHAIN_ITEMS - 1 && end < total)
            release_one(state + STATE_DONE);
        if (id == 0 && end == total)
            state[STATE_STAMPS + number + 1] = nanoseconds();
    }
    /* Each group draws one ticket too many, after its last wait. The last stage signals nothing. */
    if (id == 0 && ticket == total + get_num_groups(0) - 1)
        state[STATE_TICKETS] = state[STATE_DONE] = 0;
}
