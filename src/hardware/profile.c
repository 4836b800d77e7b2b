/* The named profiles. */
#include "hardware/profile.h"

#include "base/integer.h"
#include "hardware/amd/amd.h"
#include "hardware/arm/arm.h"
#include "hardware/intel/intel.h"
#include "hardware/nvidia/nvidia.h"

#include <string.h>

/* Each holds the limits of the lesser devices of its family, and the features of its recent ones. */
static const tx_profile standard[] = {
    { "adreno", &tx_adreno,
      .limits = { TX_PROFILE_LIMITS(2, 256, 32, 256), TX_PROFILE_MODERN(200),
                  .byte_dots = TX_DOTS_KHRONOS } },
    { "intel", &tx_intel,
      .limits = { TX_PROFILE_LIMITS(24, 256, 64, 1024), TX_PROFILE_MODERN(300),
                  .byte_dots = TX_DOTS_KHRONOS } },
    { "amd", &tx_amd,
      .limits = { TX_PROFILE_LIMITS(32, 256, 32, 2048), TX_PROFILE_MODERN(200), .fp64 = true } },
    { "minimal", &tx_other_gpu, .limits = { TX_PROFILE_LIMITS(1, 64, 32, 128), .language = 120 } },
    { 0 },
};

static tx_target target_of(const tx_profile *profile)
{
    tx_target target = profile->limits;
    tx_target_set_architecture(&target, profile->architecture);
    if (profile->dialect)
        target.dialect = profile->dialect;
    if (profile->lacks_hidden)
        tx_target_drop_hidden(&target);
    if (profile->persistent.groups) {
        target.persistent.groups = profile->persistent.groups;
        target.persistent.spins = profile->persistent.spins;
    }
    if (profile->lacks_persistent)
        target.persistent = (tx_persistent_rules){ 0 };
    return target;
}

tx_status tx_target_profile(const char *name, tx_target *out, tx_error *err)
{
    static const tx_profile *const tables[] = { standard, tx_arm_profiles, tx_intel_profiles, tx_amd_profiles,
                                                tx_nvidia_profiles };
    for (size_t i = 0; name && i < TX_COUNT(tables); i++)
        for (const tx_profile *profile = tables[i]; profile->name; profile++)
            if (strcmp(name, profile->name) == 0) {
                *out = target_of(profile);
                return TX_OK;
            }
    return tx_fail(
        err, TX_MISUSE,
        "unknown target '%s': choose adreno, mali, mali-mmul, intel, intel-xmx, intel-xe2, amd, "
        "amd-rdna2, amd-rdna3, amd-rdna4, amd-cdna, nvidia, nvidia-turing, nvidia-ampere or minimal",
        name ? name : "");
}
