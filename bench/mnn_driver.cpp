// One MNN OpenCL session behind C functions, for peer_mnn.py. All but mnn_version return NULL or a problem.
#include <MNN/Interpreter.hpp>
#include <cstring>

static MNN::Interpreter *interpreter;
static MNN::Session *session;
static MNN::Tensor *output;

// A host tensor in the order of the ONNX file.
static MNN::Tensor::DimensionType host_order(const MNN::Tensor *tensor)
{
    return tensor->getDimensionType() == MNN::Tensor::TENSORFLOW ? MNN::Tensor::TENSORFLOW
                                                                 : MNN::Tensor::CAFFE;
}

extern "C" const char *mnn_version()
{
    return MNN::getVersion();
}

extern "C" const char *mnn_open(const char *path, int images)
{
    interpreter = MNN::Interpreter::createFromFile(path);
    if (!interpreter)
        return "MNN cannot read the converted model";
    interpreter->setSessionMode(MNN::Interpreter::Session_Release);

    static MNN::BackendConfig backend;
    backend.precision = MNN::BackendConfig::Precision_High;
    MNN::ScheduleConfig config;
    config.type = MNN_FORWARD_OPENCL;
    config.mode = MNN_GPU_TUNING_WIDE | (images ? MNN_GPU_MEMORY_IMAGE : MNN_GPU_MEMORY_BUFFER);
    config.backendConfig = &backend;
    session = interpreter->createSession(config);
    if (!session)
        return "MNN cannot create a session";

    int backends[2] = { MNN_FORWARD_CPU, MNN_FORWARD_CPU };
    interpreter->getSessionInfo(session, MNN::Interpreter::BACKENDS, backends);
    if (backends[0] != MNN_FORWARD_OPENCL)
        return "MNN fell back to its CPU back end: it needs a GPU, and a build with OpenCL";
    output = interpreter->getSessionOutput(session, "output");
    return output ? nullptr : "the converted model has no tensor named 'output'";
}

extern "C" const char *mnn_set_input(const char *name, const void *data, size_t size)
{
    MNN::Tensor *input = interpreter->getSessionInput(session, name);
    if (!input)
        return "the converted model lacks an input";
    MNN::Tensor host(input, host_order(input));
    if (size != static_cast<size_t>(host.size()))
        return "an input of the converted model has another size";
    std::memcpy(host.host<void>(), data, size);
    return input->copyFromHostTensor(&host) ? nullptr : "MNN cannot copy an input";
}

extern "C" const char *mnn_run()
{
    if (interpreter->runSession(session) != MNN::NO_ERROR)
        return "MNN cannot run the model";
    output->wait(MNN::Tensor::MAP_TENSOR_READ, true);
    return nullptr;
}

extern "C" const char *mnn_get_output(void *data, size_t size)
{
    MNN::Tensor host(output, host_order(output));
    if (size != static_cast<size_t>(host.size()))
        return "the output of the converted model has another size";
    if (!output->copyToHostTensor(&host))
        return "MNN cannot copy the output";
    std::memcpy(data, host.host<void>(), size);
    return nullptr;
}
