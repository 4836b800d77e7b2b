/* Reports faults to the run's status word, which base/fault.h describes. Each work-item gathers its own in
 * `uint watch[2]`: what it has narrowed to halves, and a fault that it has raised. */
#define fault_of(watch) (watch[1] ? watch[1] : has_overflowed(watch[0]) ? FAULT_OVERFLOW : 0)

FUNCTION void report_fault(global uint *status, uint site, uint fault)
{
#if HAS_PTX
    /* The word may be in host memory, where an atomic from each work-item would take seconds. */
    if (!status[0])
        *(global uint2 *)status = (uint2)(site, fault);
#else
    if (!atomic_cmpxchg(status, 0, site))
        status[1] = fault;
#endif
}
