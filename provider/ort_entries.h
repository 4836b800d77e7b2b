/* The entries of ONNX Runtime's C API that the provider uses: the place of each in its table, its result, its
 * name and its parameters. Tables only grow at their ends. tests/provider/check_entries.c holds these against
 * ONNX Runtime's own headers. */
#ifndef PROVIDER_ORT_ENTRIES_H
#define PROVIDER_ORT_ENTRIES_H

/* clang-format off */

/* ---- What the provider calls ---- */

#define ORT_BASE_ENTRIES(X) \
    X(0, const OrtApi *, GetApi, (uint32_t)) \
    X(1, const char *, GetVersionString, (void))

#define ORT_API_ENTRIES(X) \
    X(0, OrtStatus *, CreateStatus, (OrtErrorCode, const char *)) \
    X(51, OrtStatus *, GetTensorMutableData, (OrtValue *, void **)) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, (const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **)) \
    X(60, OrtStatus *, GetTensorElementType, (const OrtTensorTypeAndShapeInfo *, ONNXTensorElementDataType *)) \
    X(61, OrtStatus *, GetDimensionsCount, (const OrtTensorTypeAndShapeInfo *, size_t *)) \
    X(62, OrtStatus *, GetDimensions, (const OrtTensorTypeAndShapeInfo *, int64_t *, size_t)) \
    X(63, OrtStatus *, GetSymbolicDimensions, (const OrtTensorTypeAndShapeInfo *, const char **, size_t)) \
    X(65, OrtStatus *, GetTensorTypeAndShape, (const OrtValue *, OrtTensorTypeAndShapeInfo **)) \
    X(76, OrtStatus *, AllocatorFree, (OrtAllocator *, void *)) \
    X(78, OrtStatus *, GetAllocatorWithDefaultOptions, (OrtAllocator **)) \
    X(90, OrtStatus *, KernelContext_GetInput, (const OrtKernelContext *, size_t, const OrtValue **)) \
    X(91, OrtStatus *, KernelContext_GetOutput, (OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **)) \
    X(93, void, ReleaseStatus, (OrtStatus *)) \
    X(96, void, ReleaseValue, (OrtValue *)) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (OrtTensorTypeAndShapeInfo *)) \
    X(113, OrtStatus *, ModelMetadataGetGraphName, (const OrtModelMetadata *, OrtAllocator *, char **)) \
    X(118, void, ReleaseModelMetadata, (OrtModelMetadata *)) \
    X(211, OrtStatus *, CreateOpAttr, (const char *, const void *, int, OrtOpAttrType, OrtOpAttr **)) \
    X(212, void, ReleaseOpAttr, (OrtOpAttr *)) \
    X(247, OrtStatus *, Logger_LogMessage, (const OrtLogger *, OrtLoggingLevel, const char *, const ORTCHAR_T *, int, const char *)) \
    X(272, OrtStatus *, ReadOpAttr, (const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *)) \
    X(289, OrtStatus *, GetValueInfoName, (const OrtValueInfo *, const char **)) \
    X(290, OrtStatus *, GetValueInfoTypeInfo, (const OrtValueInfo *, const OrtTypeInfo **)) \
    X(291, const OrtModelEditorApi *, GetModelEditorApi, (void)) \
    X(295, void, CreateKeyValuePairs, (OrtKeyValuePairs **)) \
    X(296, void, AddKeyValuePair, (OrtKeyValuePairs *, const char *, const char *)) \
    X(297, const char *, GetKeyValue, (const OrtKeyValuePairs *, const char *)) \
    X(298, void, GetKeyValuePairs, (const OrtKeyValuePairs *, const char *const **, const char *const **, size_t *)) \
    X(300, void, ReleaseKeyValuePairs, (OrtKeyValuePairs *)) \
    X(307, OrtHardwareDeviceType, HardwareDevice_Type, (const OrtHardwareDevice *)) \
    X(308, uint32_t, HardwareDevice_VendorId, (const OrtHardwareDevice *)) \
    X(317, const OrtEpApi *, GetEpApi, (void)) \
    X(318, OrtStatus *, GetTensorSizeInBytes, (const OrtValue *, size_t *)) \
    X(320, OrtStatus *, CreateMemoryInfo_V2, (const char *, OrtMemoryInfoDeviceType, uint32_t, int32_t, OrtDeviceMemoryType, size_t, OrtAllocatorType, OrtMemoryInfo **)) \
    X(326, OrtStatus *, ValueInfo_GetInitializerValue, (const OrtValueInfo *, const OrtValue **)) \
    X(330, OrtStatus *, ValueInfo_IsGraphOutput, (const OrtValueInfo *, bool *)) \
    X(331, OrtStatus *, ValueInfo_IsConstantInitializer, (const OrtValueInfo *, bool *)) \
    X(332, OrtStatus *, ValueInfo_IsFromOuterScope, (const OrtValueInfo *, bool *)) \
    X(333, OrtStatus *, Graph_GetName, (const OrtGraph *, const char **)) \
    X(334, OrtStatus *, Graph_GetModelPath, (const OrtGraph *, const ORTCHAR_T **)) \
    X(336, OrtStatus *, Graph_GetNumOperatorSets, (const OrtGraph *, size_t *)) \
    X(337, OrtStatus *, Graph_GetOperatorSets, (const OrtGraph *, const char **, int64_t *, size_t)) \
    X(338, OrtStatus *, Graph_GetNumInputs, (const OrtGraph *, size_t *)) \
    X(339, OrtStatus *, Graph_GetInputs, (const OrtGraph *, const OrtValueInfo **, size_t)) \
    X(340, OrtStatus *, Graph_GetNumOutputs, (const OrtGraph *, size_t *)) \
    X(341, OrtStatus *, Graph_GetOutputs, (const OrtGraph *, const OrtValueInfo **, size_t)) \
    X(342, OrtStatus *, Graph_GetNumInitializers, (const OrtGraph *, size_t *)) \
    X(343, OrtStatus *, Graph_GetInitializers, (const OrtGraph *, const OrtValueInfo **, size_t)) \
    X(344, OrtStatus *, Graph_GetNumNodes, (const OrtGraph *, size_t *)) \
    X(345, OrtStatus *, Graph_GetNodes, (const OrtGraph *, const OrtNode **, size_t)) \
    X(346, OrtStatus *, Graph_GetParentNode, (const OrtGraph *, const OrtNode **)) \
    X(349, OrtStatus *, Node_GetName, (const OrtNode *, const char **)) \
    X(350, OrtStatus *, Node_GetOperatorType, (const OrtNode *, const char **)) \
    X(351, OrtStatus *, Node_GetDomain, (const OrtNode *, const char **)) \
    X(353, OrtStatus *, Node_GetNumInputs, (const OrtNode *, size_t *)) \
    X(354, OrtStatus *, Node_GetInputs, (const OrtNode *, const OrtValueInfo **, size_t)) \
    X(355, OrtStatus *, Node_GetNumOutputs, (const OrtNode *, size_t *)) \
    X(356, OrtStatus *, Node_GetOutputs, (const OrtNode *, const OrtValueInfo **, size_t)) \
    X(357, OrtStatus *, Node_GetNumImplicitInputs, (const OrtNode *, size_t *)) \
    X(358, OrtStatus *, Node_GetImplicitInputs, (const OrtNode *, const OrtValueInfo **, size_t)) \
    X(359, OrtStatus *, Node_GetNumAttributes, (const OrtNode *, size_t *)) \
    X(360, OrtStatus *, Node_GetAttributes, (const OrtNode *, const OrtOpAttr **, size_t)) \
    X(362, OrtStatus *, OpAttr_GetTensorAttributeAsOrtValue, (const OrtOpAttr *, OrtValue **)) \
    X(363, OrtStatus *, OpAttr_GetType, (const OrtOpAttr *, OrtOpAttrType *)) \
    X(364, OrtStatus *, OpAttr_GetName, (const OrtOpAttr *, const char **)) \
    X(365, OrtStatus *, Node_GetNumSubgraphs, (const OrtNode *, size_t *)) \
    X(366, OrtStatus *, Node_GetSubgraphs, (const OrtNode *, const OrtGraph **, size_t, const char **)) \
    X(368, OrtStatus *, Node_GetEpName, (const OrtNode *, const char **)) \
    X(378, OrtStatus *, GetTensorData, (const OrtValue *, const void **)) \
    X(379, OrtStatus *, GetSessionOptionsConfigEntries, (const OrtSessionOptions *, OrtKeyValuePairs **)) \
    X(387, OrtStatus *, Graph_GetModelMetadata, (const OrtGraph *, OrtModelMetadata **))

#define ORT_EP_API_ENTRIES(X) \
    X(0, OrtStatus *, CreateEpDevice, (OrtEpFactory *, const OrtHardwareDevice *, const OrtKeyValuePairs *, const OrtKeyValuePairs *, OrtEpDevice **)) \
    X(2, OrtStatus *, EpGraphSupportInfo_AddNodesToFuse, (OrtEpGraphSupportInfo *, const OrtNode *const *, size_t, const OrtNodeFusionOptions *)) \
    X(5, OrtStatus *, EpDevice_AddAllocatorInfo, (OrtEpDevice *, const OrtMemoryInfo *)) \
    X(9, OrtMemoryInfoDeviceType, MemoryDevice_GetDeviceType, (const OrtMemoryDevice *)) \
    X(11, uint32_t, MemoryDevice_GetVendorId, (const OrtMemoryDevice *))

#define ORT_EP_API_24_ENTRIES(X) \
    X(16, OrtStatus *, CreateHardwareDevice, (OrtHardwareDeviceType, uint32_t, uint32_t, const char *, const OrtKeyValuePairs *, OrtHardwareDevice **)) \
    X(17, void, ReleaseHardwareDevice, (OrtHardwareDevice *))

#define ORT_EDITOR_ENTRIES(X) \
    X(6, OrtStatus *, CreateNode, (const char *, const char *, const char *, const char *const *, size_t, const char *const *, size_t, OrtOpAttr **, size_t, OrtNode **))

/* ---- What it implements. These tables follow a number for the version. ---- */

#define ORT_FACTORY_ENTRIES(X) \
    X(0, const char *, GetName, (const OrtEpFactory *)) \
    X(1, const char *, GetVendor, (const OrtEpFactory *)) \
    X(2, OrtStatus *, GetSupportedDevices, (OrtEpFactory *, const OrtHardwareDevice *const *, size_t, OrtEpDevice **, size_t, size_t *)) \
    X(3, OrtStatus *, CreateEp, (OrtEpFactory *, const OrtHardwareDevice *const *, const OrtKeyValuePairs *const *, size_t, const OrtSessionOptions *, const OrtLogger *, OrtEp **)) \
    X(4, void, ReleaseEp, (OrtEpFactory *, OrtEp *)) \
    X(5, uint32_t, GetVendorId, (const OrtEpFactory *)) \
    X(6, const char *, GetVersion, (const OrtEpFactory *)) \
    X(8, OrtStatus *, CreateAllocator, (OrtEpFactory *, const OrtMemoryInfo *, const OrtKeyValuePairs *, OrtAllocator **)) \
    X(9, void, ReleaseAllocator, (OrtEpFactory *, OrtAllocator *)) \
    X(10, OrtStatus *, CreateDataTransfer, (OrtEpFactory *, OrtDataTransferImpl **)) \
    X(11, bool, IsStreamAware, (const OrtEpFactory *))

#define ORT_EP_ENTRIES(X) \
    X(0, const char *, GetName, (const OrtEp *)) \
    X(1, OrtStatus *, GetCapability, (OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *)) \
    X(2, OrtStatus *, Compile, (OrtEp *, const OrtGraph **, const OrtNode **, size_t, OrtNodeComputeInfo **, OrtNode **)) \
    X(3, void, ReleaseNodeComputeInfos, (OrtEp *, OrtNodeComputeInfo **, size_t)) \
    X(9, OrtStatus *, CreateAllocator, (OrtEp *, const OrtMemoryInfo *, OrtAllocator **))

#define ORT_COMPUTE_ENTRIES(X) \
    X(0, OrtStatus *, CreateState, (OrtNodeComputeInfo *, OrtNodeComputeContext *, void **)) \
    X(1, OrtStatus *, Compute, (OrtNodeComputeInfo *, void *, OrtKernelContext *)) \
    X(2, void, ReleaseState, (OrtNodeComputeInfo *, void *))

#define ORT_ALLOCATOR_ENTRIES(X) \
    X(0, void *, Alloc, (OrtAllocator *, size_t)) \
    X(1, void, Free, (OrtAllocator *, void *)) \
    X(2, const OrtMemoryInfo *, Info, (const OrtAllocator *))

#define ORT_TRANSFER_ENTRIES(X) \
    X(0, void, Release, (OrtDataTransferImpl *)) \
    X(1, bool, CanCopy, (const OrtDataTransferImpl *, const OrtMemoryDevice *, const OrtMemoryDevice *)) \
    X(2, OrtStatus *, CopyTensors, (OrtDataTransferImpl *, const OrtValue **, OrtValue **, OrtSyncStream **, size_t))

/* ---- Constants ---- */

#define ORT_CONSTANTS(X) \
    X(ORT_FAIL, 1) \
    X(ORT_INVALID_ARGUMENT, 2) \
    X(ORT_INVALID_GRAPH, 10) \
    X(ORT_EP_FAIL, 11) \
    X(ORT_LOGGING_LEVEL_INFO, 1) \
    X(ORT_LOGGING_LEVEL_WARNING, 2) \
    X(ORT_OP_ATTR_INT, 1) \
    X(ORT_OP_ATTR_INTS, 2) \
    X(ORT_OP_ATTR_FLOAT, 3) \
    X(ORT_OP_ATTR_FLOATS, 4) \
    X(ORT_OP_ATTR_STRING, 5) \
    X(ORT_OP_ATTR_STRINGS, 6) \
    X(ORT_OP_ATTR_GRAPH, 7) \
    X(ORT_OP_ATTR_TENSOR, 8) \
    X(OrtHardwareDeviceType_CPU, 0) \
    X(OrtHardwareDeviceType_GPU, 1) \
    X(OrtMemoryInfoDeviceType_CPU, 0) \
    X(OrtMemoryInfoDeviceType_GPU, 1) \
    X(OrtDeviceMemoryType_DEFAULT, 0) \
    X(OrtDeviceAllocator, 0)

/* clang-format on */

#endif
