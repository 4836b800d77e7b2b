/* cl_intel_subgroup_matrix_multiply_accumulate, in sub-groups of 8 or 16. */
#undef UNIT_KERNEL
#define UNIT_KERNEL __attribute__((intel_reqd_sub_group_size(UNIT_LANES)))

/* One block read gives each lane its part of all eight rows. */
#ifdef cl_intel_subgroup_local_block_io
#undef load_a_fragment
FUNCTION UNIT_A_WHOLE load_a_fragment(local const uint4 *tile, int rows, int row, int chunk)
{
#if UNIT_LANES == 8
    return intel_sub_group_block_read8((local const uint *)(tile + A_PLACE(rows, row, chunk)));
#else
    return as_uint4(intel_sub_group_block_read_us8((local const ushort *)(tile + A_PLACE(rows, row, chunk))));
#endif
}
#endif
