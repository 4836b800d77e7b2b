// Compiles max(x * x - 2, 0) from C++, and prints its values and its number of launches.
#define CL_TARGET_OPENCL_VERSION 120
#include <texelrt_opencl.h>

#include <iostream>
#include <vector>

int main()
{
    std::vector<float> x{ -3, 1, 2, 4 }, y(x.size());
    const float two = 2;
    const tx_shape shape{ TX_FLOAT32, 1, { 4 } }, scalar{ TX_FLOAT32, 0, {} };
    tx_builder *builder = tx_builder_create(17);
    tx_builder_input(builder, "x", &shape);
    tx_builder_constant(builder, "two", &scalar, &two, sizeof two);
    tx_builder_node(builder, "Mul", "x, x", "square");
    tx_builder_node(builder, "Sub", "square, two", "less");
    tx_builder_node(builder, "Relu", "less", "y");
    tx_builder_output(builder, "y");

    tx_model *model = nullptr;
    tx_device *device = nullptr;
    tx_session *session = nullptr;
    tx_error err;
    if (tx_builder_finish(builder, &model, &err) || tx_device_open(nullptr, &device, &err) ||
        tx_session_create(device, model, nullptr, &session, &err) ||
        tx_session_set_input(session, "x", &shape, x.data(), x.size() * sizeof(float), &err) ||
        tx_session_run(session, &err) ||
        tx_session_get_output(session, "y", y.data(), y.size() * sizeof(float), &err)) {
        std::cerr << err.text << '\n';
        return 1;
    }
    for (float value : y)
        std::cout << value << ' ';
    std::cout << "in " << tx_session_get_stats(session)->launches << '\n';
    tx_session_destroy(session);
    tx_model_destroy(model);
    tx_device_close(device);
}
