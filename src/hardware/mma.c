/* Prints the fragments of a matrix instruction as macros. */
#include "hardware/mma.h"

#include "base/dtype.h"
#include "base/integer.h"

extern const char tx_cl_fragments[], tx_cl_fragments_twin[], tx_cl_dot4[];

const tx_mma tx_dot4 = { TX_DOT4, .source = tx_cl_dot4 };

enum { NUMBER_OF_BIT = 0x0f };

static const char *const holders[] = { "lane", "element" };

static size_t holder_of(uint8_t bit)
{
    return bit >= TX_ELEMENT_BIT(0);
}

static void print_coordinate(tx_text *text, const uint8_t *bits)
{
    for (int place = 0; place < TX_FRAGMENT_BITS && bits[place]; place++)
        tx_text_add(text, " | ((%s) >> %d & 1) << %d", holders[holder_of(bits[place])],
                    bits[place] & NUMBER_OF_BIT, place);
}

static void print_holder(tx_text *text, size_t holder, const char *coordinate, const uint8_t *bits)
{
    for (int place = 0; place < TX_FRAGMENT_BITS && bits[place]; place++)
        if (holder_of(bits[place]) == holder)
            tx_text_add(text, " | ((%s) >> %d & 1) << %d", coordinate, place, bits[place] & NUMBER_OF_BIT);
}

static void print_fragment(tx_text *text, const char *name, const char *operand, const tx_fragment *fragment)
{
    tx_text_add(text, "#define %s_%s_ROW(lane, element) (0", name, operand);
    print_coordinate(text, fragment->row);
    tx_text_add(text, ")\n#define %s_%s_COLUMN(lane, element) (0", name, operand);
    print_coordinate(text, fragment->column);
    for (size_t holder = 0; holder < TX_COUNT(holders); holder++) {
        tx_text_add(text, ")\n#define %s_%s_%s(row, column) (0", name, operand, holder ? "ELEMENT" : "LANE");
        print_holder(text, holder, "row", fragment->row);
        print_holder(text, holder, "column", fragment->column);
    }
    tx_text_add(text, ")\n");
}

void tx_print_fragments(tx_text *text, const tx_mma *mma)
{
    if (!tx_mma_reads_local_memory(mma)) {
        print_fragment(text, mma->name, "A", &mma->a);
        print_fragment(text, mma->name, "B", &mma->b);
    }
    print_fragment(text, mma->name, "SUMS", &mma->sums);
}

uint32_t tx_fragment_elements(const tx_fragment *fragment)
{
    uint32_t elements = 1;
    for (int place = 0; place < TX_FRAGMENT_BITS; place++)
        elements <<= holder_of(fragment->row[place]) + holder_of(fragment->column[place]);
    return elements;
}

static void print_operand(tx_text *text, const char *operand, const tx_fragment *fragment,
                          const uint8_t *along_k)
{
    static const char *const types[] = {
        [1] = "ushort", [2] = "uint", [4] = "uint2", [8] = "uint4", [16] = "uint8"
    };
    int run_bits = 0;
    while (run_bits < 3 && along_k[run_bits] == TX_ELEMENT_BIT(run_bits))
        run_bits++;
    print_fragment(text, "UNIT", operand, fragment);
    tx_text_add(text, "#define UNIT_%s_WHOLE %s\n#define UNIT_%s_RUN %s\n", operand,
                types[tx_fragment_elements(fragment)], operand, types[1 << run_bits]);
}

void tx_print_subgroup_maps(tx_text *text, const tx_mma *mma, bool for_twin)
{
    uint32_t sums = tx_fragment_elements(&mma->sums);
    tx_text_add(text,
                "\n#define UNIT_M %u\n#define UNIT_N %u\n#define UNIT_K %u\n#define UNIT_LANES %u\n"
                "#define UNIT_A_ALONG_K %d\n#define UNIT_SUMS %u\n#define UNIT_SUMS_WHOLE float%.0u\n"
                "#define UNIT_INTS_WHOLE int%.0u\n",
                mma->m, mma->n, mma->k * (uint32_t)tx_dtype_size(mma->a_type) / 2, mma->lanes,
                (int)holder_of(mma->a.row[0]), sums, sums > 1 ? sums : 0, sums > 1 ? sums : 0);
    print_operand(text, "A", &mma->a, mma->a.column);
    print_operand(text, "B", &mma->b, mma->b.row);
    print_fragment(text, "UNIT", "SUMS", &mma->sums);
    tx_text_add(text, "\n%s\n%s", tx_cl_fragments,
                for_twin       ? tx_cl_fragments_twin
                : mma->support ? mma->support
                               : "");
}
