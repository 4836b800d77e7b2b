/* The gate at which a stage of a persistent kernel waits for those before it, and the persistent kernel's
 * other helpers. */
typedef struct {
    global uint *state;
    global uint
        *tickets; /* plus the local id: were it one address, the assembler would wait to share the result */
    uint needed, stamp; /* tickets to wait for; where to note the time, if anywhere */
    uint next;          /* work-item 0 has the group's next ticket */
    uint id;
    bool is_open;
} stage_gate;

/* A bit of STATE_LEFT, so that a sound launch ends without reading anything more. */
#define HAS_FAULT (1u << 31)

FUNCTION void report_in_stage(global uint *state, uint site, uint fault)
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
FUNCTION void pass_gate(stage_gate *gate)
{
    if (gate->id == 0 && !gate->is_open) {
        uint spins = 0;
#pragma unroll 1
        while (gate->needed && spins < PERSISTENT_SPINS && acquire(gate->state + STATE_DONE) < gate->needed)
            spins++;
        if (gate->needed &&
            spins == PERSISTENT_SPINS) { /* lets every wait pass; the host runs it all again */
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
