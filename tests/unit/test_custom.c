/* The graph builder and custom operators, through the public API, against plain loops. */
#include "texelrt.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { C = 6, H = 3, W = 5, PLANE = H * W, ELEMENTS = C * PLANE };
static const tx_shape picture = { TX_FLOAT32, 4, { 1, C, H, W } };
static tx_device *device;
static tx_error err;

#define OK(call) assert_string_equal((call) == TX_OK ? "" : err.text, "")

static void expect_failure(tx_status got, tx_status want, const char *words)
{
    assert_int_equal(got, want);
    if (!strstr(err.text, words))
        fail_msg("'%s' lacks '%s'", err.text, words);
}

static float wave(int i, int seed)
{
    return sinf((float)(i * 7 + seed * 13));
}

static void add_constant(tx_builder *builder, const char *name, tx_shape shape, int seed)
{
    float values[ELEMENTS];
    size_t bytes;
    OK(tx_shape_bytes(&shape, &bytes, &err));
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = wave(i, seed);
    tx_builder_constant(builder, name, &shape, values, bytes);
}

static tx_model *finish(tx_builder *builder)
{
    tx_model *model;
    tx_builder_output(builder, "y");
    OK(tx_builder_finish(builder, &model, &err));
    return model;
}

/* x is level(i, 0). */
static tx_status feed_and_run(tx_session *session, const tx_shape *shape, float *y)
{
    float x[2 * ELEMENTS];
    size_t bytes;
    tx_shape result;
    for (int i = 0; i < 2 * ELEMENTS; i++)
        x[i] = wave(i, 0);
    OK(tx_shape_bytes(shape, &bytes, &err));
    OK(tx_session_set_input(session, NULL, shape, x, bytes, &err));
    tx_status status = tx_session_profile(session, &err);
    if (status == TX_OK) {
        OK(tx_session_output_shape(session, NULL, &result, &err));
        OK(tx_shape_bytes(&result, &bytes, &err));
        OK(tx_session_get_output(session, NULL, y, bytes, &err));
    }
    return status;
}

/* Destroys the model. */
static tx_status run_once(tx_model *model, float *y)
{
    tx_session *session;
    tx_status status = tx_session_create(device, model, NULL, &session, &err);
    if (status == TX_OK)
        status = feed_and_run(session, &picture, y);
    tx_session_destroy(session);
    tx_model_destroy(model);
    return status;
}

static tx_builder *start(void)
{
    tx_builder *builder = tx_builder_create(21);
    tx_builder_input(builder, "x", &(tx_shape){ TX_FLOAT32, 4, { -1, C, H, W } });
    return builder;
}

/* ---- The builder ---- */

static void builds_out_of_order_with_packed_constants(void **state)
{
    (void)state;
    const int8_t codes[W] = { -8, 7, -1, 0, 3 };
    tx_builder *builder = start();
    tx_builder_node(builder, "Clip", "sum , ,most", "y");
    tx_builder_node(builder, "Add", "leaky, steps", "sum");
    tx_builder_node(builder, "LeakyRelu", "x", "leaky");
    tx_builder_floats(builder, "alpha", &(float){ 0.25F }, 1);
    tx_builder_node(builder, "Cast", "codes", "steps");
    tx_builder_ints(builder, "to", &(int64_t){ TX_FLOAT32 }, 1);
    tx_builder_constant(builder, "codes", &(tx_shape){ TX_INT4, 1, { W } }, codes, sizeof codes);
    tx_builder_constant(builder, "most", &(tx_shape){ .type = TX_FLOAT32 }, &(float){ 7.5F }, sizeof(float));
    float y[ELEMENTS] = { 0 };
    OK(run_once(finish(builder), y));
    for (int i = 0; i < ELEMENTS; i++)
        assert_float_equal(y[i], fminf(fmaxf(wave(i, 0), wave(i, 0) / 4) + (float)codes[i % W], 7.5F), 1e-6);
}

static void expect_refusal(tx_builder *builder, tx_status status, const char *words)
{
    tx_model *model;
    tx_builder_output(builder, "y");
    expect_failure(tx_builder_finish(builder, &model, &err), status, words);
    assert_null(model);
}

static void the_builder_reports_its_first_failure(void **state)
{
    (void)state;
    expect_refusal(NULL, TX_NO_MEMORY, "memory");
    expect_refusal(tx_builder_create(0), TX_MISUSE, "opset");
    expect_refusal(start(), TX_MALFORMED, "output 'y' is not defined");
    tx_builder *builder = start();
    tx_builder_text(builder, "mode", "edge");
    tx_builder_node(builder, NULL, "x", "y");
    expect_refusal(builder, TX_MISUSE, "'mode' comes before any node");
    builder = start();
    tx_builder_constant(builder, "y", &picture, "", 1);
    expect_refusal(builder, TX_MISUSE, "360 bytes, not 1");
    builder = start();
    tx_builder_input(builder, "y", &(tx_shape){ .type = TX_FLOAT32, .rank = TX_MAX_RANK + 1 });
    expect_refusal(builder, TX_MISUSE, "tensor 'y'");
    builder = start();
    tx_builder_node(builder, "Relu", "y", "y");
    expect_refusal(builder, TX_MALFORMED, "cycle");
}

/* ---- test.Mirror: out0[n, c, y, x] = in0[n, c, y, W - 1 - x] * gain + in1[0, c, y, x] ---- */

static tx_status mirror_shape(void *context, tx_custom_call *call, tx_error *reason)
{
    const int64_t *dims = call->inputs[0].dims;
    if (call->input_count != 2) {
        snprintf(reason->text, sizeof reason->text, "it takes two pictures");
        return TX_MALFORMED;
    }
    call->outputs[0] = call->inputs[0];
    call->attributes[0] = isnan(call->attributes[0]) ? 3 : call->attributes[0];
    call->work_items = context ? dims[0] * ((dims[1] + 3) / 4) * dims[2] * dims[3] : 0;
    return TX_OK;
}

static const char *const gain[] = { "gain", NULL };
static char by_texel;
static const char image_source[] =
    "int2 at = (int2)(item % (2 * in0_dim3), item / (2 * in0_dim3));\n"
    "int2 from = (int2)(at.x + in0_dim3 - 1 - 2 * (at.x % in0_dim3), at.y);\n"
    "write_imagef(out0, at, read_imagef(in0, nearest, from) * gain + read_imagef(in1, nearest, at));";
static const tx_custom_operator mirrors[] = {
    { .source = "out0[item] = in0[item + in0_dim3 - 1 - 2 * (item % in0_dim3)] * gain + in1[item % 90];" },
    { .source = "int from = item + (in0_dim3 - 1 - 2 * (item / in0_dim1 % in0_dim3)) * in0_dim1;\n"
                "vstore_half_rte(vload_half(from, in0) * gain + vload_half(item, in1), item, out0);",
      .precision = TX_PRECISION_F16,
      .layout = TX_CUSTOM_CHANNELS_LAST },
    { .source = image_source, .layout = TX_CUSTOM_IMAGE, .shape_context = &by_texel },
    { .source = image_source,
      .precision = TX_PRECISION_F16,
      .layout = TX_CUSTOM_IMAGE,
      .shape_context = &by_texel },
};

static tx_status define_mirror(tx_model *model, tx_custom_operator op)
{
    op.size = sizeof op;
    op.op_type = "test.Mirror";
    op.shape = mirror_shape;
    op.attributes = gain;
    return tx_model_define_operator(model, &op, &err);
}

/* A convolution, the operator twice, and an epilogue. `kernels` has a bit for each of `mirrors`. */
static tx_model *make_network(unsigned kernels)
{
    tx_builder *builder = start();
    add_constant(builder, "w", (tx_shape){ TX_FLOAT32, 4, { C, C, 1, 1 } }, 1);
    add_constant(builder, "offsets", picture, 2);
    tx_builder_node(builder, "Conv", "x, w", "mixed");
    tx_builder_node(builder, "test.Mirror", "mixed, offsets", "once");
    tx_builder_floats(builder, "gain", &(float){ 0.5F }, 1);
    tx_builder_node(builder, "test.Mirror", "once, offsets", "twice");
    tx_builder_node(builder, "Sub", "twice, mixed", "y");
    tx_model *model = finish(builder);
    for (unsigned i = 0; i < 4; i++)
        if (kernels >> i & 1)
            OK(define_mirror(model, mirrors[i]));
    return model;
}

static void check_network(const float *y, int count, double tolerance)
{
    for (int i = 0; i < count; i++) {
        float mixed = 0;
        for (int c = 0; c < C; c++)
            mixed +=
                wave(i / ELEMENTS * ELEMENTS + c * PLANE + i % PLANE, 0) * wave(i / PLANE % C * C + c, 1);
        int own = i % ELEMENTS;
        float twice = (mixed * 0.5F + wave(own + W - 1 - 2 * (i % W), 2)) * 3 + wave(own, 2);
        assert_true(fabsf(y[i] - (twice - mixed)) <= tolerance);
    }
}

static void the_planner_chooses_a_kernel_and_converts_around_it(void **state)
{
    (void)state;
    static const struct {
        unsigned kernels;
        tx_precision precision;
        tx_storage storage;
        const char *chosen;
    } cases[] = {
        { 15, TX_PRECISION_F32, TX_STORAGE_BUFFER, "custom f32 row-major" },
        { 15, TX_PRECISION_F16, TX_STORAGE_BUFFER, "custom f16 channels-last" },
        { 15, TX_PRECISION_F16, TX_STORAGE_IMAGE, "custom f16 image" },
        { 1, TX_PRECISION_F16, TX_STORAGE_IMAGE, "custom f32 row-major" },
        { 6, TX_PRECISION_F32, TX_STORAGE_BUFFER, "custom f32 image" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tx_model *model = make_network(cases[i].kernels);
        tx_session_options options = { .size = sizeof options,
                                       .precision = cases[i].precision,
                                       .storage = cases[i].storage };
        tx_session *session;
        float y[ELEMENTS] = { 0 };
        OK(tx_session_create(device, model, &options, &session, &err));
        OK(feed_and_run(session, &picture, y));
        check_network(y, ELEMENTS, cases[i].precision == TX_PRECISION_F16 ? 2e-2 : 1e-5);
        int uses = 0;
        for (size_t k = 0; tx_session_launch(session, k); k++)
            uses += strcmp(tx_session_launch(session, k)->schedule, cases[i].chosen) == 0;
        assert_int_equal(uses, 2);
        tx_session_destroy(session);
        tx_model_destroy(model);
    }
}

static void sizes_may_change_and_tuning_leaves_it_alone(void **state)
{
    (void)state;
    tx_model *model = make_network(1);
    tx_session *session;
    float y[2 * ELEMENTS] = { 0 };
    OK(tx_session_create(device, model, NULL, &session, &err));
    OK(feed_and_run(session, &picture, y));
    OK(tx_session_tune(session, 0.01, &err));
    OK(feed_and_run(session, &(tx_shape){ TX_FLOAT32, 4, { 2, C, H, W } }, y));
    check_network(y, 2 * ELEMENTS, 1e-5);
    tx_session_destroy(session);
    tx_model_destroy(model);
}

/* A group for each plane. */
static tx_status extremes_shape(void *context, tx_custom_call *call, tx_error *reason)
{
    (void)context, (void)reason;
    call->outputs[0] = (tx_shape){ TX_FLOAT32, 1, { C } };
    call->outputs[1] = (tx_shape){ TX_INT32, 1, { C } };
    call->work_items = ELEMENTS;
    return TX_OK;
}

static void groups_share_scratch_and_an_output_may_go_unused(void **state)
{
    (void)state;
    tx_builder *builder = start();
    tx_builder_node(builder, "test.Largest", "x", "unused, place");
    tx_builder_node(builder, "Cast", "place", "y");
    tx_builder_ints(builder, "to", &(int64_t){ TX_FLOAT32 }, 1);
    tx_model *model = finish(builder);
    tx_custom_operator op = { .size = sizeof op,
                              .op_type = "test.Largest",
                              .shape = extremes_shape,
                              .source =
                                  "local float *all = (local float *)scratch;\n"
                                  "all[item % 15] = in0[item];\n"
                                  "barrier(CLK_LOCAL_MEM_FENCE);\n"
                                  "int beaten = 0;\n"
                                  "for (int i = 0; i < 15; i++) beaten |= all[i] > in0[item];\n"
                                  "if (!beaten) { out0[item / 15] = in0[item]; out1[item / 15] = item; }",
                              .group_size = PLANE,
                              .scratch_bytes = PLANE * sizeof(float) };
    OK(tx_model_define_operator(model, &op, &err));
    float y[ELEMENTS] = { 0 };
    OK(run_once(model, y));
    for (int i = 0; i < ELEMENTS; i++)
        assert_true((int)y[i / PLANE] / PLANE == i / PLANE && wave((int)y[i / PLANE], 0) >= wave(i, 0));
}

static void mistakes_are_named(void **state)
{
    (void)state;
    float y[ELEMENTS];
    expect_failure(run_once(make_network(0), y), TX_UNSUPPORTED, "test.Mirror");
    const struct {
        tx_custom_operator op;
        tx_status status;
        const char *words;
    } cases[] = { { { .source = "out0[item] = misspelt;" }, TX_DEVICE, "misspelt" },
                  { { .source = "", .group_size = 7 }, TX_MISUSE, "do not fill their groups" },
                  { { .source = "", .scratch_bytes = 1 << 30 }, TX_UNSUPPORTED, "fits this device" } };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tx_model *model = make_network(0);
        OK(define_mirror(model, cases[i].op));
        expect_failure(run_once(model, y), cases[i].status, cases[i].words);
    }

    tx_builder *builder = start();
    tx_builder_node(builder, "test.Mirror", "x", "y");
    tx_model *model = finish(builder);
    expect_failure(define_mirror(model, (tx_custom_operator){ 0 }), TX_MISUSE, "NULL");
    tx_custom_operator op = { .size = sizeof op, .op_type = "Relu", .shape = mirror_shape, .source = "" };
    expect_failure(tx_model_define_operator(model, &op, &err), TX_MISUSE, "has it already");
    OK(define_mirror(model, mirrors[0]));
    expect_failure(run_once(model, y), TX_MALFORMED, "(test.Mirror): it takes two pictures");
}

static void a_definition_replaces_an_operator_outside_the_standard(void **state)
{
    (void)state;
    const char *const names[] = { "Affine", "com.microsoft.Gelu" };
    for (size_t k = 0; k < sizeof names / sizeof *names; k++) {
        tx_builder *builder = start();
        tx_builder_node(builder, names[k], "x, x", "y");
        tx_builder_floats(builder, "gain", &(float){ 0.5F }, 1);
        tx_model *model = finish(builder);
        tx_custom_operator op = { .size = sizeof op,
                                  .op_type = names[k],
                                  .shape = mirror_shape,
                                  .attributes = gain,
                                  .source = "out0[item] = in0[item] * gain + in1[item];" };
        float y[ELEMENTS] = { 0 };
        OK(tx_model_define_operator(model, &op, &err));
        OK(run_once(model, y));
        for (int i = 0; i < ELEMENTS; i++)
            assert_float_equal(y[i], 1.5F * wave(i, 0), 1e-6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_out_of_order_with_packed_constants),
        cmocka_unit_test(the_builder_reports_its_first_failure),
        cmocka_unit_test(the_planner_chooses_a_kernel_and_converts_around_it),
        cmocka_unit_test(sizes_may_change_and_tuning_leaves_it_alone),
        cmocka_unit_test(groups_share_scratch_and_an_output_may_go_unused),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_definition_replaces_an_operator_outside_the_standard),
    };
    tx_device_options options = { .size = sizeof options, .no_cache = true };
    if (tx_device_open(&options, &device, &err) != TX_OK) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tx_device_close(device);
    return failures;
}
