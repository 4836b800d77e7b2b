/* Narrows many floats to halves at once. */
#include "base/dtype.h"
#include "base/os/os.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

#ifdef __x86_64__
static bool has_f16c;

/* The system must also save the registers of AVX. Not every toolchain can link __builtin_cpu_supports. */
__attribute__((target("xsave"))) static void find_f16c(void)
{
    enum { NEEDED = bit_F16C | bit_AVX | bit_OSXSAVE, AVX_STATE = 6 };
    unsigned features = 0, unused;
    has_f16c = __get_cpuid(1, &unused, &unused, &features, &unused) && (features & NEEDED) == NEEDED &&
               (_xgetbv(0) & AVX_STATE) == AVX_STATE;
}

/* Returns how many it stored. */
__attribute__((target("f16c"))) static int64_t store_halves_by_four(char *out, const float *lanes,
                                                                    int64_t count)
{
    int64_t lane = 0;
    for (; lane + 4 <= count; lane += 4) {
        int64_t halves =
            _mm_cvtsi128_si64(_mm_cvtps_ph(_mm_loadu_ps(lanes + lane), _MM_FROUND_TO_NEAREST_INT));
        memcpy(out + lane * (int64_t)sizeof(uint16_t), &halves, sizeof halves);
    }
    return lane;
}
#endif

void tx_store_halves(void *restrict halves, const float *lanes, int64_t count)
{
    char *out = halves;
    int64_t lane = 0;
#ifdef __x86_64__
    static tx_once once = TX_ONCE_INIT;
    tx_call_once(&once, find_f16c);
    if (has_f16c)
        lane = store_halves_by_four(out, lanes, count);
#endif
    for (; lane < count; lane++) {
        uint16_t half = tx_half_from_float(lanes[lane]);
        memcpy(out + lane * (int64_t)sizeof half, &half, sizeof half);
    }
}
