/* The epilogue of a product on tensor cores, which takes its sums in pieces. */
#define PIECE JOIN(SUM, PIECE_LANES)
#define FLOATS JOIN(float, PIECE_LANES)
#if PIECE_LANES == 8
#define PUT_PIECE(to, x) ((to)[0] = as_float4((x).lo), (to)[ITEMS] = as_float4((x).hi))
#define GET_PIECE(load, from) JOIN(as_, PIECE)((float8)(load(from), load((from) + ITEMS)))
#else
#define PUT_PIECE(to, x) (*(to) = (x))
#define GET_PIECE(load, from) load(from)
#endif
#define PIECE_AT(number) ((number) * (PIECE_LANES / 4) * ITEMS)

FUNCTION PIECE NAME(piece)(SUM sums[BLOCKS_M][WARP_N / 2], int piece)
{
    const SUM *s = &sums[piece / BLOCK_PIECES][piece % BLOCK_PIECES / 2 * 2 * PIECE_LANES + piece % 2 * 2];
#if PIECE_LANES == 8
    return (PIECE)(s[0], s[1], s[4], s[5], s[8], s[9], s[12], s[13]);
#else
    return (PIECE)(s[0], s[1], s[4], s[5]);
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

/* It takes them in batches, reads first. */
#define EPILOGUE_BATCH (OWNED * PIECE_LANES < BATCH_SUMS ? OWNED : BATCH_SUMS / PIECE_LANES)

FUNCTION void NAME(read_epilogues)(PARAMETERS, FLOATS ahead[EPILOGUE_BATCH][EPILOGUE_READS], int slice,
                                   int id, int tile, int from)
{
    FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
        const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
        NAME(read_epilogue)(ARGUMENTS, ahead[i % EPILOGUE_BATCH], BATCH(tile), at.x, at.y);
    }
}

/* If it is an EARLY_EPILOGUE, `ahead` has the reads of the first batch. */
FUNCTION void NAME(finish_pieces)(PARAMETERS, const PIECE owned[OWNED],
                                  FLOATS ahead[EPILOGUE_BATCH][EPILOGUE_READS], int slice, int id, int tile)
{
    UNROLL
    for (int from = 0; from < OWNED; from += EPILOGUE_BATCH) {
        if (!EARLY_EPILOGUE || from > 0)
            NAME(read_epilogues)(ARGUMENTS, ahead, slice, id, tile, from);
        FOR_SOME (i, piece, from, EPILOGUE_BATCH) {
            const int3 at = NAME(locate)(ARGUMENTS, id, tile, piece);
            NAME(finish)(ARGUMENTS, BATCH(tile), at.x, at.y, owned[i], at.z, ahead[i % EPILOGUE_BATCH]);
        }
    }
}
