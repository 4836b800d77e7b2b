#ifndef USES_DOUBLES
#define USES_DOUBLES
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
EXTREMES(double)
ACTIVATIONS(double, DOUBLE_LITERAL)
#endif
