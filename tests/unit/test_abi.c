/* Programs that are already built rely on these numbers. A new field goes at the end of its struct. */
#include "../../include/texelrt.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AT(type, field, offset) assert_int_equal(offsetof(type, field), offset)
#define ENDS_WITH(type, field)                                                                               \
    assert_int_equal(offsetof(type, field) + sizeof((type){ 0 }.field), sizeof(type))

static void fields_keep_their_places(void **state)
{
    (void)state;
    if (sizeof(void *) != 8)
        skip();
    assert_true(sizeof(tx_shape) == 72 && sizeof(tx_error) == 512 && sizeof(tx_peaks) == 16);
    AT(tx_device_options, anonymous, 34);
    AT(tx_device_options, rewrite_context, 56);
    AT(tx_session_options, progress_context, 24);
    AT(tx_session_options, start, 40);
    AT(tx_emit_options, device, 32);
    AT(tx_custom_operator, scratch_bytes, 60);
    AT(tx_custom_call, work_items, 40);
    AT(tx_device_info, tensor_cores, 51);
    AT(tx_device_info, local_bytes, 72);
    AT(tx_port_info, dim_names, 88);
    AT(tx_model_info, data_checksum, 80);
    AT(tx_property, value_size, 16);
    AT(tx_node_info, on_host, 17);
    AT(tx_tensor_info, node_label, 16);
    AT(tx_session_stats, peak_live_bytes, 56);
    AT(tx_session_stats, precision, 72);
    AT(tx_launch_info, is_chained, 64);
}

/* An older caller's padding holds garbage, which a field added there would take for an option. */
static void options_end_without_padding(void **state)
{
    (void)state;
    ENDS_WITH(tx_device_options, rewrite_context);
    ENDS_WITH(tx_session_options, has_precision);
    ENDS_WITH(tx_compile_options, tune_seconds);
    ENDS_WITH(tx_emit_options, device);
    ENDS_WITH(tx_custom_operator, scratch_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_keep_their_places),
        cmocka_unit_test(options_end_without_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
