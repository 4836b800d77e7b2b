/* The last part of a product on tensor cores: joins the sums of a tile, and runs its epilogue. */
#if PIECE_LANES == 8
#define PIECE float8
#define PUT_PIECE(to, x) ((to)[0] = (x).lo, (to)[ITEMS] = (x).hi)
#define GET_PIECE(load, from) (float8)(load(from), load((from) + ITEMS))
#else
#define PIECE float4
#define PUT_PIECE(to, x) (*(to) = (x))
#define GET_PIECE(load, from) load(from)
#endif
#define PIECE_AT(number) ((number) * (PIECE_LANES / 4) * ITEMS)

FUNCTION PIECE NAME(piece)(float sums[BLOCKS_M][WARP_N / 2], int piece)
{
    const float *s = &sums[piece / BLOCK_PIECES][piece % BLOCK_PIECES / 2 * 2 * PIECE_LANES + piece % 2 * 2];
#if PIECE_LANES == 8
    return (float8)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]);
#else
    return (float4)(s[0], s[1], s[4], s[5]);
#endif
}

/* A piece's row and chunk, within range, and whether it has any. */
FUNCTION int3 NAME(locate)(PARAMETERS, int id, int tile, int piece)
{
    const int m = FIRST_M(tile) + PIECE_ROW(id, piece);
    const int chunk = DIV(FIRST_N(tile) + WARP_COLUMN(id) * WARP_N, PIECE_LANES) +
                      MOD(piece >> 1, BLOCK_PIECES / 2) * 4 + (id & 3);
    const int inside = EVEN_M ? m : min(m, ROWS - 1);
    const int line = SMALL_LINES ? SMALL_DIV(inside, WIDENED) : DIV(inside, WIDENED),
              across = inside - line * WIDENED;
    const int row = TAPS > 1 ? line * WIDTH + min(across, WIDTH - 1) : inside;
    const bool has_row = (EVEN_M ? true : m < ROWS) & (TAPS > 1 ? across < WIDTH : true);
    return (int3)(row, EVEN_N ? chunk : min(chunk, COLUMN_CHUNKS - 1),
                  has_row & (EVEN_N ? true : chunk < COLUMN_CHUNKS));
}

/* Once the slices are added, each owns every SLICES-th piece. */
#define OWNED ((PIECES + SLICES - 1) / SLICES)
#define FOR_SOME(i, piece, from, count)                                                                      \
    UNROLL for (int i = from, piece = (from)*SLICES + slice; i < (from) + (count) && i < OWNED;              \
                i++, piece += SLICES) if (PIECES % SLICES == 0 || piece < PIECES)
#define FOR_OWNED(i, piece) FOR_SOME (i, piece, 0, OWNED)

FUNCTION void NAME(add_slices)(PIECE owned[OWNED], float sums[BLOCKS_M][WARP_N / 2], local uchar *scratch,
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

/* The epilogue takes the pieces in batches, reads first. */
#define EPILOGUE_BATCH (OWNED * PIECE_LANES < 32 ? OWNED : 32 / PIECE_LANES)

FUNCTION void NAME(read_epilogues)(PARAMETERS, PIECE ahead[EPILOGUE_BATCH][EPILOGUE_READS], int slice, int id,
                                   int tile, int from)
{
    FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
        const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
        NAME(read_epilogue)(ARGUMENTS, ahead[i % EPILOGUE_BATCH], BATCH(tile), at.x, at.y);
    }
}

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
        PIECE ahead[EPILOGUE_BATCH][EPILOGUE_READS] = { { (PIECE)0 } }, owned[OWNED] = { (PIECE)0 };
        float sums[BLOCKS_M][WARP_N / 2];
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
        UNROLL
        for (int from = 0; from < OWNED; from += EPILOGUE_BATCH) {
            if (!EARLY_EPILOGUE || from > 0)
                NAME(read_epilogues)(ARGUMENTS, ahead, slice, id, tile, from);
            FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
                const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
                NAME(finish)(ARGUMENTS, BATCH(tile), at.x, at.y, owned[i], at.z, ahead[i % EPILOGUE_BATCH]);
            }
        }
    } while (STRIDE && (tile += STRIDE) < TILES);
#if SPLITS > 1 && !HAS_DIALECT
    /* Without this, PoCL 3.1 miscompiles the branches of the epilogue, and stores out of bounds. */
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#undef ITEMS
#undef ROWS_AT_ONCE
#undef A_ROWS
#undef A_BYTES
#undef STAGE_BYTES
#undef CHUNK_AT
#undef BLOCKS_M
#undef BLOCK_PIECES
#undef PIECES
#undef PIECE
#undef PUT_PIECE
#undef GET_PIECE
#undef PIECE_AT
#undef WARP_ROW
#undef WARP_COLUMN
#undef PIECE_ROW
#undef FIRST_N
#undef FIRST_M
#undef BATCH
#undef STAGE
#undef SIGNAL
#undef MOMENTS
#undef STEP
#undef COLUMN_SCALES
#undef DEPTH_SCALES
#undef PACKED_ROWS
#undef PACKED_TURN
#undef FETCH_ROWS
#undef FETCH_COLUMNS
#undef OWNED
#undef FOR_SOME
#undef FOR_OWNED
#undef EPILOGUE_BATCH
