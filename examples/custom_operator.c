/* Gives a model an operator that the library lacks: a running maximum along each row, with a floor. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <texelrt.h>

static tx_error err;

static void check(tx_status status)
{
    if (status != TX_OK) {
        fprintf(stderr, "%s\n", err.text);
        exit(1);
    }
}

static tx_status running_max_shape(void *context, tx_custom_call *call, tx_error *reason)
{
    (void)context;
    if (call->input_count != 1 || call->inputs[0].type != TX_FLOAT32 || call->inputs[0].rank != 2) {
        snprintf(reason->text, sizeof reason->text, "it takes one matrix of floats");
        return TX_MALFORMED;
    }
    if (isnan(call->attributes[0]))
        call->attributes[0] = -INFINITY;
    call->outputs[0] = call->inputs[0];
    call->work_items = call->inputs[0].dims[0]; /* one for each row */
    return TX_OK;
}

static const tx_custom_operator running_max = {
    .size = sizeof running_max,
    .op_type = "example.RunningMax",
    .shape = running_max_shape,
    .attributes = (const char *const[]){ "least", NULL },
    .source = "float best = least;\n"
              "for (int i = item * in0_dim1; i < (item + 1) * in0_dim1; i++)\n"
              "    out0[i] = best = fmax(best, in0[i]);",
};

int main(void)
{
    float x[2][4] = { { 1, -5, 3, 7 }, { -4, 0, -6, 5 } }, y[2][4];
    tx_shape shape = { TX_FLOAT32, 2, { 2, 4 } };
    tx_builder *builder = tx_builder_create(17);
    tx_builder_input(builder, "x", &shape);
    tx_builder_node(builder, "Abs", "x", "size");
    tx_builder_node(builder, "example.RunningMax", "size", "y");
    tx_builder_floats(builder, "least", &(float){ 2 }, 1);
    tx_builder_output(builder, "y");

    tx_model *model;
    tx_device *device;
    tx_session *session;
    check(tx_builder_finish(builder, &model, &err)); /* or tx_model_load_file */
    check(tx_model_define_operator(model, &running_max, &err));
    check(tx_device_open(NULL, &device, &err));
    check(tx_session_create(device, model, NULL, &session, &err));
    check(tx_session_set_input(session, "x", &shape, x, sizeof x, &err));
    check(tx_session_run(session, &err));
    check(tx_session_get_output(session, "y", y, sizeof y, &err));
    for (int row = 0; row < 2; row++)
        printf("%g %g %g %g\n", y[row][0], y[row][1], y[row][2], y[row][3]);

    tx_session_destroy(session);
    tx_model_destroy(model);
    tx_device_close(device);
    return 0;
}
