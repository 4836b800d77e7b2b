/* Matrix instructions, as rows of data. One computes sums[m x n] += a[m x k] b[k x n] over some work-items.
 */
#ifndef TX_HARDWARE_MMA_H
#define TX_HARDWARE_MMA_H

#include "base/text.h"
#include "texelrt.h"

/* A bit of a work-item's number within the instruction, or of an element's number within its registers. */
#define TX_LANE_BIT(bit) (0x10 | (bit))
#define TX_ELEMENT_BIT(bit) (0x20 | (bit))

#define TX_HALVES_TO_FLOATS .a_type = TX_FLOAT16, .b_type = TX_FLOAT16, .sum_type = TX_FLOAT32

#define TX_BYTES_TO_INTS .a_type = TX_INT8, .b_type = TX_INT8, .sum_type = TX_INT32

enum { TX_FRAGMENT_BITS = 8, TX_WARPGROUP_ITEMS = 128 };

/* Which part of a matrix each work-item holds: the bits of a row's and of a column's number, lowest first.
 * Both lists are empty for an operand that the instruction reads from local memory. Two bytes along k count
 * as one element, so an instruction for bytes has the maps of its sibling for halves. */
typedef struct {
    uint8_t row[TX_FRAGMENT_BITS], column[TX_FRAGMENT_BITS];
} tx_fragment;

typedef struct {
    const char *name; /* starts the names of candidates, and of the macros of its fragments */
    tx_dtype a_type, b_type, sum_type; /* it reads a float operand to 11 binary digits only */
    uint32_t m, n, k;                  /* `n` is the largest, if the instruction comes in several widths */
    uint32_t lanes;                    /* the work-items that issue it together */
    tx_fragment a, b, sums;
    bool is_hidden; /* the driver refuses it in source, so it is uncovered in the program's binary */
    const char
        *support; /* what a sub-group's instruction shares with its sibling, or NULL; a twin needs none */
    const char *source; /* OpenCL C helpers that issue it */
    const char *twin;   /* the same helpers in standard OpenCL C, which follow the fragments */
} tx_mma;

static inline bool tx_mma_reads_local_memory(const tx_mma *mma)
{
    return !mma->a.row[0];
}

/* For each fragment F of A, B and SUMS that is held in registers, defines NAME_F_ROW(lane, element),
 * NAME_F_COLUMN(lane, element), NAME_F_LANE(row, column) and NAME_F_ELEMENT(row, column). */
void tx_print_fragments(tx_text *text, const tx_mma *mma);

/* How many elements of a fragment each work-item holds. */
uint32_t tx_fragment_elements(const tx_fragment *fragment);

/* What the skeletons for sub-groups need of an instruction, or of its sibling: its sizes and maps under the
 * name UNIT, and hardware/subgroup/fragments.cl. Its source or its twin must follow. */
void tx_print_subgroup_maps(tx_text *text, const tx_mma *mma, bool for_twin);

/* Four products of bytes by one work-item, in standard OpenCL with cl_khr_integer_dot_product. */
extern const tx_mma tx_dot4;

/* Its row, for a maker's own spelling of that instruction. */
#define TX_DOT4                                                                                              \
    .name = "dot4", TX_BYTES_TO_INTS, .m = 1, .n = 1, .k = 16, .lanes = 1, TX_ONE_CHUNK,                     \
    .twin = tx_cl_dot4_twin
#define TX_ONE_CHUNK                                                                                         \
    .a = { .column = { TX_ELEMENT_BIT(0), TX_ELEMENT_BIT(1), TX_ELEMENT_BIT(2) } },                          \
    .b = { .row = { TX_ELEMENT_BIT(0), TX_ELEMENT_BIT(1), TX_ELEMENT_BIT(2) } }
extern const char tx_cl_dot4_twin[];

#endif
