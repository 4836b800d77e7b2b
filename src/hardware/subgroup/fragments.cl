/* Moves the operands of a sub-group's matrix instruction from local memory to registers, by the maps of its
 * row. A tile is `rows` rows of chunks, each of eight halves or sixteen bytes along k. */
#define UNIT_KERNEL
#define UNIT_LANE MOD(LOCAL_ID, UNIT_LANES)
#define UNIT_CHUNKS (UNIT_K / 8)

/* Where a chunk lies. Lanes that read rows find them side by side, and the gap keeps the chunks of one row in
 * different banks. Lanes that read along k find each instruction's block whole. */
#define TILE_CHUNKS(rows, chunks) (((rows) + 2) * (chunks))
#define B_PLACE(rows, row, chunk) (((rows) + 2) * (chunk) + (row))
#if UNIT_A_ALONG_K
#define A_PLACE(rows, row, chunk) (((rows) + 2) * ((chunk) & ~1) + 2 * (row) + ((chunk)&1))
#else
#define A_PLACE B_PLACE
#endif

/* A run is as many elements as lie together both in a lane and in memory. */
typedef union {
    UNIT_A_WHOLE whole;
    UNIT_A_RUN runs[sizeof(UNIT_A_WHOLE) / sizeof(UNIT_A_RUN)];
} a_fragment;

typedef union {
    UNIT_B_WHOLE whole;
    UNIT_B_RUN runs[sizeof(UNIT_B_WHOLE) / sizeof(UNIT_B_RUN)];
} b_fragment;

typedef union {
    UNIT_SUMS_WHOLE whole;
    float at[UNIT_SUMS];
    UNIT_INTS_WHOLE ints;
    int int_at[UNIT_SUMS];
} unit_sums;

#define load_a_fragment load_a_by_map
FUNCTION UNIT_A_WHOLE load_a_by_map(local const uint4 *tile, int rows, int row, int chunk)
{
    a_fragment a;
#pragma unroll
    for (int e = 0; e < sizeof a / 2; e += sizeof a.runs[0] / 2) {
        const int k = UNIT_A_COLUMN(UNIT_LANE, e);
        local const uint4 *at = tile + A_PLACE(rows, row + UNIT_A_ROW(UNIT_LANE, e), chunk + (k >> 3));
        a.runs[2 * e / sizeof a.runs[0]] = *(local const UNIT_A_RUN *)((local const ushort *)at + (k & 7));
    }
    return a.whole;
}

FUNCTION UNIT_B_WHOLE load_b_fragment(local const uint4 *tile, int rows, int row, int chunk)
{
    b_fragment b;
#pragma unroll
    for (int e = 0; e < sizeof b / 2; e += sizeof b.runs[0] / 2) {
        const int k = UNIT_B_ROW(UNIT_LANE, e);
        local const uint4 *at = tile + B_PLACE(rows, row + UNIT_B_COLUMN(UNIT_LANE, e), chunk + (k >> 3));
        b.runs[2 * e / sizeof b.runs[0]] = *(local const UNIT_B_RUN *)((local const ushort *)at + (k & 7));
    }
    return b.whole;
}

/* A chunk on its way to a tile. */
FUNCTION void hold_copy(uint4 *to, global const void *from, bool valid)
{
    *to = valid ? *(global const uint4 *)from : (uint4)0;
}

FUNCTION void hold_floats(uint4 *to, float8 x)
{
    vstorea_half8_rte(x, 0, (half *)to);
}

#define UNIT_UNROLL _Pragma("unroll")
