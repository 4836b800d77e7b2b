/* Runs a model on texelrt through ONNX Runtime's C API. The model takes one float32 [1, 3, 224, 224].
 *
 *     cc in_onnxruntime.c -lonnxruntime -o in_onnxruntime
 *     ./in_onnxruntime /usr/local/lib/libtexelrt_provider.so model.onnx */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char provider[] = "TexelrtExecutionProvider";
static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status) {
        fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

/* The first of the provider's devices is the best. */
static void choose_provider(OrtEnv *env, OrtSessionOptions *options)
{
    const char *keys[] = { "precision" }, *values[] = { "f32" };
    const OrtEpDevice *const *devices;
    size_t count;
    check(ort->GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ort->EpDevice_EpName(devices[i]), provider) == 0) {
            check(
                ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys, values, 1));
            return;
        }
    }
    check(ort->CreateStatus(ORT_FAIL, "texelrt has no device"));
}

static float run(OrtSession *session)
{
    static float image[3 * 224 * 224];
    const int64_t dims[] = { 1, 3, 224, 224 };
    OrtAllocator *allocator;
    OrtValue *input, *output = NULL;
    char *input_name, *output_name;
    float *scores;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
    check(ort->CreateTensorWithDataAsOrtValue(allocator->Info(allocator), image, sizeof image, dims, 4,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check(ort->Run(session, NULL, (const char *const *)&input_name, (const OrtValue *const *)&input, 1,
                   (const char *const *)&output_name, 1, &output));
    check(ort->GetTensorMutableData(output, (void **)&scores));
    float first = scores[0];
    ort->ReleaseValue(input);
    ort->ReleaseValue(output);
    allocator->Free(allocator, input_name);
    allocator->Free(allocator, output_name);
    return first;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: in_onnxruntime PROVIDER MODEL\n", stderr);
        return 2;
    }
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
    check(ort->RegisterExecutionProviderLibrary(env, provider, argv[1]));
    check(ort->CreateSessionOptions(&options));
    check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1")); /* optional */
    choose_provider(env, options);
    check(ort->CreateSession(env, argv[2], options, &session));
    printf("class 0 scores %g\n", run(session));
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    check(ort->UnregisterExecutionProviderLibrary(env, provider));
    ort->ReleaseEnv(env);
    return 0;
}
