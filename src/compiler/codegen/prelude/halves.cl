#ifndef USES_HALVES
#define USES_HALVES
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define load_native(space, lanes, from) *(space const half##lanes *)(from)
#define vload_native(lanes, from) vload##lanes(0, from)
#define widen_native(x) (float)(x)
#define read_native read_imageh
#define write_native(image, at, texel) write_imageh(image, at, convert_half4_rte(texel))
#endif
