/* cl_arm_matrix_multiply, four times over. Each call takes one of every lane's four neighbouring terms. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_arm_matrix_multiply : enable
FUNCTION void unit_multiply(unit_sums *sums, UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    const half4 x = as_half4(a), y = as_half4(b);
    sums->whole = arm_matrix_multiply(x.s0, y.s0, sums->whole);
    sums->whole = arm_matrix_multiply(x.s1, y.s1, sums->whole);
    sums->whole = arm_matrix_multiply(x.s2, y.s2, sums->whole);
    sums->whole = arm_matrix_multiply(x.s3, y.s3, sums->whole);
}
