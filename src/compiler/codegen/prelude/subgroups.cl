#ifndef USES_SUBGROUPS
#define USES_SUBGROUPS
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
/* Reductions over a whole group, of which every work-item gets the result. They suppose nothing of the size
 * of a sub-group, and touch local memory only if there are several. */
#define GROUP_REDUCTION(name, WITHIN, COMBINE)                                                               \
    FUNCTION float group_reduce_##name(float x, local float *parts)                                          \
    {                                                                                                        \
        x = WITHIN;                                                                                          \
        if (get_num_sub_groups() == 1)                                                                       \
            return x;                                                                                        \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                        \
        if (get_sub_group_local_id() == 0)                                                                   \
            parts[get_sub_group_id()] = x;                                                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                        \
        x = parts[0];                                                                                        \
        for (uint i = 1; i < get_num_sub_groups(); i++)                                                      \
            x = COMBINE;                                                                                     \
        return x;                                                                                            \
    }
GROUP_REDUCTION(add, sub_group_reduce_add(x), x + parts[i])
GROUP_REDUCTION(min, sub_group_any(isnan(x)) ? NAN : sub_group_reduce_min(x), min_float(x, parts[i]))
GROUP_REDUCTION(max, sub_group_any(isnan(x)) ? NAN : sub_group_reduce_max(x), max_float(x, parts[i]))
#endif
