/* Compiles only if the provider's declarations agree with ONNX Runtime's own headers. */
#include "../../provider/ort_entries.h"

#include <onnxruntime_c_api.h>
#include <stddef.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these paste types together */
#define CHECK(table, first, place, result, name, parameters)                                                 \
    _Static_assert(offsetof(table, name) == ((first) + (place)) * sizeof(void *), "the place of " #name);    \
    _Static_assert(_Generic(((table *)0)->name, result(*) parameters : 1, default : 0), "the type "          \
                                                                                        "of " #name);
/* NOLINTEND(bugprone-macro-parentheses) */

#define IN_BASE(...) CHECK(OrtApiBase, 0, __VA_ARGS__)
#define IN_API(...) CHECK(OrtApi, 0, __VA_ARGS__)
#define IN_EP_API(...) CHECK(OrtEpApi, 0, __VA_ARGS__)
#define IN_EDITOR(...) CHECK(OrtModelEditorApi, 0, __VA_ARGS__)
#define IN_FACTORY(...) CHECK(OrtEpFactory, 1, __VA_ARGS__)
#define IN_EP(...) CHECK(OrtEp, 1, __VA_ARGS__)
#define IN_COMPUTE(...) CHECK(OrtNodeComputeInfo, 1, __VA_ARGS__)
#define IN_ALLOCATOR(...) CHECK(OrtAllocator, 1, __VA_ARGS__)
#define IN_TRANSFER(...) CHECK(OrtDataTransferImpl, 1, __VA_ARGS__)
#define HAS_VALUE(name, value) _Static_assert((name) == (value), "the value of " #name);

ORT_BASE_ENTRIES(IN_BASE)
ORT_API_ENTRIES(IN_API)
ORT_EP_API_ENTRIES(IN_EP_API)
ORT_EP_API_24_ENTRIES(IN_EP_API)
ORT_EDITOR_ENTRIES(IN_EDITOR)
ORT_FACTORY_ENTRIES(IN_FACTORY)
ORT_EP_ENTRIES(IN_EP)
ORT_COMPUTE_ENTRIES(IN_COMPUTE)
ORT_ALLOCATOR_ENTRIES(IN_ALLOCATOR)
ORT_TRANSFER_ENTRIES(IN_TRANSFER)
ORT_CONSTANTS(HAS_VALUE)

_Static_assert(sizeof(OrtErrorCode) == sizeof(int), "enumerations pass as int");
_Static_assert(offsetof(OrtNodeFusionOptions, drop_constant_initializers) == sizeof(uint32_t),
               "the fusion options");
