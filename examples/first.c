#include <stdio.h>
#include <texelrt.h>

int main(int argc, char **argv)
{
    static float image[3 * 224 * 224], scores[1000];
    tx_shape shape = { TX_FLOAT32, 4, { 1, 3, 224, 224 } };
    tx_device *device = NULL;
    tx_model *model = NULL;
    tx_session *session = NULL;
    tx_error err;
    int failed = tx_device_open(NULL, &device, &err) ||
                 tx_model_load_file(argc > 1 ? argv[1] : "model.onnx", &model, &err) ||
                 tx_session_create(device, model, NULL, &session, &err) ||
                 tx_session_set_input(session, NULL, &shape, image, sizeof image, &err) ||
                 tx_session_run(session, &err) ||
                 tx_session_get_output(session, NULL, scores, sizeof scores, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.text);
    else
        printf("class 0 scores %g\n", scores[0]);
    tx_session_destroy(session);
    tx_model_destroy(model);
    tx_device_close(device);
    return failed;
}
