#ifndef USES_BYTES
#define USES_BYTES
/* Words of four bytes, and the sum of their products. Weights are signed. The last form is for a CPU that
 * stands in. */
#define join_bytes(a, b, c, d) as_uint((uchar4)((uchar)(a), (uchar)(b), (uchar)(c), (uchar)(d)))
#if HAS_ARM_DOT && !HAS_UNSIGNED_DATA
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define dot_bytes(data, weights, sum) (arm_dot(as_char4(data), as_char4(weights)) + (sum))
#elif HAS_QUALCOMM_DOT && HAS_UNSIGNED_DATA
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
#define dot_bytes(data, weights, sum) qcom_dot8_acc(weights, data, sum)
#elif HAS_KHRONOS_DOT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed) && HAS_UNSIGNED_DATA
#define dot_bytes(data, weights, sum) (dot_4x8packed_su_int(weights, data) + (sum))
#elif HAS_KHRONOS_DOT && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define dot_bytes(data, weights, sum) (dot_4x8packed_ss_int(data, weights) + (sum))
#else
FUNCTION int dot_bytes(uint data, uint weights, int sum)
{
    const int4 wide = HAS_UNSIGNED_DATA ? convert_int4(as_uchar4(data)) : convert_int4(as_char4(data));
    const int4 terms = wide * convert_int4(as_char4(weights));
    return terms.s0 + terms.s1 + terms.s2 + terms.s3 + sum;
}
#endif
#endif
