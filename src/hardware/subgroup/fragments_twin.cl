/* What the twins of the sub-group instructions share. A twin follows its maker's specification and not the
 * row's maps, so that it tests them. The whole group must reach it, with 64 bytes of `exchange` for each
 * work-item. */
#undef UNIT_UNROLL
#define UNIT_UNROLL

/* Posts this work-item's fragments, and returns those of its sub-group. */
FUNCTION local const half *post_fragments(UNIT_A_WHOLE a, UNIT_B_WHOLE b, local uint4 *exchange)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    *(local UNIT_A_WHOLE *)(exchange + 4 * LOCAL_ID) = a;
    *(local UNIT_B_WHOLE *)(exchange + 4 * LOCAL_ID + 2) = b;
    barrier(CLK_LOCAL_MEM_FENCE);
    return (local const half *)(exchange + 4 * (LOCAL_ID - UNIT_LANE));
}

#define POSTED_A(lane, element) vload_half(32 * (lane) + (element), posted)
#define POSTED_B(lane, element) vload_half(32 * (lane) + 16 + (element), posted)
#define POSTED_BYTE_A(lane, byte) ((local const char *)posted)[64 * (lane) + (byte)]
#define POSTED_BYTE_B(lane, byte) POSTED_BYTE_A(lane, 32 + (byte))
