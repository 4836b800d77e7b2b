/* Prints the fragments of a matrix instruction as macros. */
#include "hardware/mma.h"

#include "base/integer.h"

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
    if (!fragment->row[0])
        return;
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
    print_fragment(text, mma->name, "A", &mma->a);
    print_fragment(text, mma->name, "B", &mma->b);
    print_fragment(text, mma->name, "SUMS", &mma->sums);
}
