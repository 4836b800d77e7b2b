/* A product on tensor cores whose warps all do the same work: sums a tile, joins its parts, and finishes it.
 */
FUNCTION void NAME(add_slices)(PIECE owned[OWNED], SUM sums[BLOCKS_M][WARP_N / 2], local uchar *scratch,
                               int slice, int id)
{
#if SLICES > 1
    local float4 *pieces = (local float4 *)scratch + id;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int piece = 0; piece < PIECES; piece++)
        PUT_PIECE(pieces + PIECE_AT(slice * PIECES + piece), NAME(piece)(sums, piece));
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWNED (i, piece) {
        UNROLL
        for (int s = 0; s < SLICES; s++)
            owned[i] += GET_PIECE(*, pieces + PIECE_AT(s * PIECES + piece));
    }
#else
    FOR_OWNED (i, piece)
        owned[i] = NAME(piece)(sums, piece);
#endif
}

#if SPLITS > 1
/* Every split posts its sums. The last to arrive adds them all and is told so; nobody waits. */
FUNCTION bool NAME(add_parts)(PARAMETERS, PIECE owned[OWNED], local uint *earlier, int slice, int id,
                              int tile)
{
    const int split = MOD(tile, SPLITS), place = DIV(tile, SPLITS);
    global float4 *posted = (global float4 *)workspace + PIECE_AT((size_t)place * SPLITS * PIECES) + id;
    FOR_OWNED (i, piece)
        PUT_PIECE(posted + PIECE_AT(split * PIECES + piece), owned[i]);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (LOCAL_ID == 0 && (*earlier = count_arrival(counters + place)) == SPLITS - 1)
        counters[place] = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*earlier != SPLITS - 1)
        return false;
    FOR_OWNED (i, piece) {
        owned[i] = 0;
        UNROLL
        for (int p = 0; p < SPLITS; p++)
            owned[i] += GET_PIECE(load_shared_result, posted + PIECE_AT(p * PIECES + piece));
    }
    return true;
}
#endif

/* With a STRIDE, the group goes on to further tiles, and fetches each during the epilogue of the one before.
 */
FUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)
{
    const int slice = SLICES > 1 ? DIV(LOCAL_ID, ITEMS) : 0, id = MOD(LOCAL_ID, ITEMS);
    NAME(fill)(ARGUMENTS, scratch, slice, id, tile, true);
#pragma unroll 1
    do {
        /* In a persistent kernel, a register that some path leaves unset would stay live through every other
         * stage. */
        FLOATS ahead[EPILOGUE_BATCH][EPILOGUE_READS] = { { (FLOATS)0 } };
        PIECE owned[OWNED] = { (PIECE)0 };
        SUM sums[BLOCKS_M][WARP_N / 2];
        if (EARLY_EPILOGUE)
            NAME(read_epilogues)(ARGUMENTS, ahead, slice, id, tile, 0);
        NAME(sum)(ARGUMENTS, sums, scratch, slice, id, tile);
#if STRIDE || (IS_NORMALISED && SLICES == 1)
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if STRIDE
        if (tile + STRIDE < TILES)
            NAME(fill)(ARGUMENTS, scratch, slice, id, tile + STRIDE, false);
#endif
        NAME(add_slices)(owned, sums, scratch, slice, id);
#if IS_NORMALISED
        FOR_OWNED (i, piece)
            owned[i] *= NAME(scale_of)(ARGUMENTS, scratch, PIECE_ROW(id, piece));
#endif
#if SPLITS > 1
        if (!NAME(add_parts)(ARGUMENTS, owned, (local uint *)scratch, slice, id, tile))
            break;
#endif
        NAME(finish_pieces)(ARGUMENTS, owned, ahead, slice, id, tile);
    } while (STRIDE && (tile += STRIDE) < TILES);
#if SPLITS > 1 && !HAS_DIALECT
    /* Without this, PoCL 3.1 miscompiles the branches of the epilogue, and stores out of bounds. */
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}
