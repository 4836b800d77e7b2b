/* Profiles, and narrowing a device to one. */
#include "hardware/target.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static const tx_target cpu = { .is_cpu = true,
                               .compute_units = 6,
                               .max_group_size = 4096,
                               .local_bytes = 1 << 20,
                               .max_alloc_bytes = 1 << 30,
                               .max_argument_bytes = 4096,
                               .images = true,
                               .max_image_width = 8192,
                               .max_image_height = 65536,
                               .max_read_images = 16,
                               .max_written_images = 64,
                               .fp64 = true,
                               .ptx_local_bytes = 1 << 20 };

static tx_target profile(const char *name)
{
    tx_target target;
    assert_int_equal(tx_target_profile(name, &target, NULL), TX_OK);
    return target;
}

static tx_target restricted(tx_target device, const char *name)
{
    tx_target limits = profile(name);
    tx_target_restrict(&device, &limits);
    return device;
}

static void unknown_profile_is_named(void **state)
{
    (void)state;
    tx_target target;
    tx_error err;
    assert_int_equal(tx_target_profile("voodoo", &target, &err), TX_MISUSE);
    assert_non_null(strstr(err.text, "'voodoo'"));
    assert_non_null(strstr(err.text, "adreno"));
    assert_int_equal(tx_target_profile(NULL, &target, NULL), TX_MISUSE);
}

static void restricting_takes_the_lesser_of_both(void **state)
{
    (void)state;
    tx_target t = restricted(cpu, "adreno");
    assert_int_equal(t.vendor, TX_VENDOR_ADRENO);
    assert_false(t.is_cpu);
    assert_int_equal(t.compute_units, 6);
    assert_int_equal(t.max_group_size, 256);
    assert_int_equal(t.max_image_width, 8192);
    assert_int_equal(t.max_image_height, 16384);
    assert_int_equal(t.max_argument_bytes, 1024);
    assert_int_equal(t.max_read_images, 16);
    assert_int_equal(t.max_written_images, 8);
    assert_true(t.images && !t.fp16 && !t.fp64);

    t = restricted(profile("nvidia"), "minimal");
    assert_false(t.images || t.fp16 || t.fp64 || t.ptx || t.wgmma);
    assert_int_equal(t.max_group_size, 64);
    assert_int_equal(t.ptx_local_bytes, 32768);
}

static void ptx_needs_the_device_or_emulation(void **state)
{
    (void)state;
    tx_target t = restricted(cpu, "nvidia");
    assert_false(t.ptx || t.wgmma || t.emulate_ptx);
    assert_int_equal(t.ptx_local_bytes, t.local_bytes);

    t = restricted(cpu, "emulated-wgmma");
    assert_true(t.ptx && t.wgmma && t.emulate_ptx);
    assert_int_equal(t.compute_units, 132);
    assert_int_equal(t.ptx_local_bytes, 224000);

    t = restricted(profile("nvidia"), "nvidia-mma");
    assert_true(t.ptx && !t.wgmma && !t.emulate_ptx);
    tx_target_make_portable(&t);
    assert_false(t.ptx);
    assert_int_equal(t.ptx_local_bytes, 48 * 1024);
}

static void hash_covers_every_field(void **state)
{
    (void)state;
#define AT(field) offsetof(tx_target, field)
    const size_t fields[] = { AT(vendor),
                              AT(is_cpu),
                              AT(compute_units),
                              AT(max_group_size),
                              AT(local_bytes),
                              AT(max_alloc_bytes),
                              AT(max_argument_bytes),
                              AT(images),
                              AT(max_image_width),
                              AT(max_image_height),
                              AT(max_read_images),
                              AT(max_written_images),
                              AT(fp16),
                              AT(fp64),
                              AT(language),
                              AT(subgroups),
                              AT(uneven_groups),
                              AT(command_buffers),
                              AT(anonymous),
                              AT(ptx),
                              AT(wgmma),
                              AT(emulate_ptx),
                              AT(ptx_local_bytes) };
    for (size_t i = 0; i < TX_COUNT(fields); i++) {
        tx_target changed = cpu;
        ((uint8_t *)&changed)[fields[i]] ^= 1;
        assert_int_not_equal(tx_target_hash(&changed), tx_target_hash(&cpu));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_profile_is_named),
        cmocka_unit_test(restricting_takes_the_lesser_of_both),
        cmocka_unit_test(ptx_needs_the_device_or_emulation),
        cmocka_unit_test(hash_covers_every_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
