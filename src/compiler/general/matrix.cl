/* A product in square tiles, with the records of direct.cl. The sums of one of two files follow. Each ends
 * with vectors of a row's sums, whose columns lie SIDE apart. */
#define TILE (SIDE * ROWS)

/* The counts of a product, and where a group's tile lies. */
typedef struct {
    global const uint *words;
    uint8 counts, start;
    uint first_m, first_n, first_step;
} place;
#define HEIGHT counts.s0
#define WIDTH counts.s1
#define DEPTH counts.s2
#define STEPS counts.s7

FUNCTION place place_of(global const uint *words, uint group)
{
    const uint8 counts = RECORD(0), limits = RECORD(2);
    const uint tiles_n = (WIDTH + TILE - 1) / TILE, tiles_m = (HEIGHT + TILE - 1) / TILE;
    const uint tile = group / limits.s4, split = group % limits.s4;
    uint8 start =
        RECORD(1) + locate(words, 4 + counts.s3 + counts.s4 + counts.s5, counts.s6, tile / tiles_n / tiles_m);
    start.s5 += split * limits.s5;
    return (place){ words,        counts, start, tile / tiles_n % tiles_m * TILE, tile % tiles_n * TILE,
                    split * STEPS };
}

/* A row or a column past the end stands for the last. Only a row's point has the start. */
FUNCTION uint8 locate_row(const place *p, uint row)
{
    return p->start + locate(p->words, 4, p->counts.s3, min(p->first_m + row, p->HEIGHT - 1));
}

FUNCTION uint8 locate_column(const place *p, uint column)
{
    return locate(p->words, 4 + p->counts.s3, p->counts.s4, min(p->first_n + column, p->WIDTH - 1));
}

/* Fills in `ROWS` places from one copy of a lookup, which sees `row`. */
#define LOCATE_EACH(places, lookup)                                                                          \
    _Pragma("unroll 1") for (int row = 0; row < ROWS; row++)                                                 \
    {                                                                                                        \
        MOVE_UP(places);                                                                                     \
        (places)[ROWS - 1] = lookup;                                                                         \
    }

FUNCTION uint8 locate_term(const place *p, uint term)
{
    return locate(p->words, 4 + p->counts.s3 + p->counts.s4, p->counts.s5, term);
}

/* `ends` has the points of the columns, from `column` on. */
FUNCTION void finish_row(const place *p, uint row, uint column, const uint8 *ends,
                         float4 sums PRODUCT_TENSORS)
{
    const uint8 how = vload8(3, p->words), own = locate_row(p, row);
    floats bias, residual;
#pragma unroll
    EACH_LANE
    {
        bias.at[lane] = how.HAS_BIAS ? TENSOR(float, 3)[own.s3 + ends[lane].s3] : -0.0f;
        residual.at[lane] = how.HAS_RESIDUAL ? TENSOR(float, 4)[own.s5 + ends[lane].s5] : -0.0f;
    }
    const floats results = { finish(how, sums, bias.all, residual.all) };
#pragma unroll
    EACH_LANE if (p->first_n + column + lane * SIDE < p->WIDTH) TENSOR(float, 1)[own.s5 + ends[lane].s5] =
        results.at[lane];
}
#define PASS(i) , heap##i, offset##i
#define FINISH_ROW(row, column, sums)                                                                        \
    finish_row(&p, row, column, ends, sums PASS(0) PASS(1) PASS(2) PASS(3) PASS(4))
