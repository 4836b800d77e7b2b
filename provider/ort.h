/* ONNX Runtime's C API, as far as the provider needs it. Its own headers are in none of its wheels. */
#ifndef PROVIDER_ORT_H
#define PROVIDER_ORT_H

#include "ort_entries.h"
#include "texelrt.h"

#ifdef _WIN32
typedef wchar_t ORTCHAR_T;
#else
typedef char ORTCHAR_T;
#endif

/* The oldest that can compile a graph, and the one whose structs the provider fills. */
enum { ORT_VERSION = 23 };

#define AS_CONSTANT(name, value) name = (value),
enum { ORT_CONSTANTS(AS_CONSTANT) };

typedef int OrtErrorCode, OrtLoggingLevel, OrtOpAttrType, ONNXTensorElementDataType, OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType, OrtDeviceMemoryType, OrtAllocatorType;

typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtStatus OrtStatus;
typedef struct OrtLogger OrtLogger;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtGraph OrtGraph;
typedef struct OrtNode OrtNode;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtValueInfo OrtValueInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtMemoryDevice OrtMemoryDevice;
typedef struct OrtSyncStream OrtSyncStream;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEp OrtEp;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtAllocator OrtAllocator;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;

typedef struct {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
} OrtNodeFusionOptions;

typedef void ort_function(void);

/* NOLINTBEGIN(bugprone-macro-parentheses): these paste declarations together */

/* Each entry lies at its place, and the others are NULL, with room for those of later versions. */
#define AS_PLACED(place, result, name, parameters)                                                           \
    struct {                                                                                                 \
        ort_function *before_##name[(place) + 1];                                                            \
        result(*name) parameters;                                                                            \
    };
#define IMPLEMENTED(name, ENTRIES)                                                                           \
    struct name {                                                                                            \
        union {                                                                                              \
            ort_function *all[64];                                                                           \
            uint32_t version;                                                                                \
            ENTRIES(AS_PLACED)                                                                               \
        };                                                                                                   \
    }
IMPLEMENTED(OrtEpFactory, ORT_FACTORY_ENTRIES);
IMPLEMENTED(OrtEp, ORT_EP_ENTRIES);
IMPLEMENTED(OrtNodeComputeInfo, ORT_COMPUTE_ENTRIES);
IMPLEMENTED(OrtAllocator, ORT_ALLOCATOR_ENTRIES);
IMPLEMENTED(OrtDataTransferImpl, ORT_TRANSFER_ENTRIES);

#define AS_MEMBER(place, result, name, parameters) result(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* Those of version 24 are NULL before it. */
extern struct ort_functions {
    ORT_BASE_ENTRIES(AS_MEMBER)
    ORT_API_ENTRIES(AS_MEMBER)
    ORT_EP_API_ENTRIES(AS_MEMBER)
    ORT_EP_API_24_ENTRIES(AS_MEMBER)
    ORT_EDITOR_ENTRIES(AS_MEMBER)
    bool is_version_23;
} ort;

#define PROVIDER_NAME "TexelrtExecutionProvider"

/* Fills `ort`. */
OrtStatus *ort_load(const OrtApiBase *base);

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        OrtStatus *failure_ = (call);                                                                        \
        if (failure_)                                                                                        \
            return failure_;                                                                                 \
    } while (0)

__attribute__((format(printf, 2, 3), returns_nonnull)) OrtStatus *ort_fail(OrtErrorCode code,
                                                                           const char *format, ...);
__attribute__((returns_nonnull)) OrtStatus *ort_fail_memory(void);

/* NULL for TX_OK. */
OrtStatus *ort_status_of(tx_status status, const tx_error *err);

/* Whether it is a success. It releases a failure. */
bool ort_succeeds(OrtStatus *status);

void ort_log(const OrtLogger *logger, OrtLoggingLevel level, const char *message);

#endif
