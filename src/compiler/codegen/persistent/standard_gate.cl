/* What gate.cl needs, in standard OpenCL C. */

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
