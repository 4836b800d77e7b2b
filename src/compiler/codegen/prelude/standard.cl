/* The helpers that a dialect may replace, in standard OpenCL C. */
EXTREMES(float)
#define count_arrival(counter) atomic_inc(counter)
#define load_shared_result(from) (*(volatile global const float4 *)(from))
#define load_half2(from) vloada_half2(0, from)
#define load_half4(from) vloada_half4(0, from)
#define load_half8(from) vloada_half8(0, from)
#define load_half2_if(valid, from) (valid ? load_half2(from) : (float2)0)
#define load_half4_if(valid, from) (valid ? load_half4(from) : (float4)0)
#define load_half8_if(valid, from) (valid ? load_half8(from) : (float8)0)
#define store_half2(to, value) vstorea_half2_rte(value, 0, to)
#define store_half4(to, value) vstorea_half4_rte(value, 0, to)
#define store_half8(to, value) vstorea_half8_rte(value, 0, to)
#define and_or(bits, mask, more) (((bits) & (mask)) | (more))

FUNCTION void report_fault(global uint *status, uint site, uint fault)
{
    if (!atomic_cmpxchg(status, 0, site))
        status[1] = fault;
}
