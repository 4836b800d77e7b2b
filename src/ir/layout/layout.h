/* Where a tensor's elements lie: each storage layout as an index map and a size rule.
 *
 * One axis may be packed: cut into blocks of `lanes`, with the lane innermost and the last block padded. The
 * axes, with the packed one counting blocks, then lie in memory in `order`. In an image the first `split` of
 * them make the row, the rest make the column, and the lane is the RGBA channel. For [N, C, H, W]:
 *
 *     plain            order N C H W
 *     channels-last    order N H W C, perhaps packed on C to align each pixel
 *     blocked by 4     order N C H W, packed on C
 *     image by channel order N H C W, packed on C, split 2
 *
 * Padding lanes hold garbage. */
#ifndef TX_IR_LAYOUT_LAYOUT_H
#define TX_IR_LAYOUT_LAYOUT_H

#include "hardware/target.h"
#include "ir/expr/expr.h"

enum { TX_TEXEL_LANES = 4, TX_VECTOR_BYTES = 16 };

typedef struct {
    uint8_t order[TX_MAX_AXES]; /* outermost first */
    uint8_t packed_axis, lanes; /* `lanes` is 1 if no axis is packed */
    bool is_image;
    uint8_t split;
    bool is_unaligned; /* a caller's buffer that vectors would not fit, so elements are accessed singly */
} tx_layout;

/* How an input or an output lies in the memory that is bound to it. Zero stands for plain, in its own type.
 */
typedef struct {
    tx_dtype type, stored;
    uint32_t rank;
    tx_layout layout;
    bool is_ones; /* a mask that hides nothing, which a plan then need not read */
} tx_form;

uint64_t tx_form_hash(uint64_t seed, const tx_form *form);

/* Row-major, for any rank. */
tx_layout tx_layout_plain(void);

/* A buffer gives (element offset); an image gives (column, row, channel). */
tx_dims tx_layout_address(tx_pool *pool, const tx_layout *layout, const tx_dims *shape, const tx_dims *index);

/* A buffer gives (elements, with padding); an image gives (width, height). */
tx_dims tx_layout_size(tx_pool *pool, const tx_layout *layout, const tx_dims *shape);

/* Makes an image of a layout whose order and packed axis are set. Its `split` is tried first, then the
 * others. False if no image of the target can hold the tensor. */
bool tx_layout_fit_image(tx_pool *pool, const tx_target *target, const tx_dims *shape, tx_dtype stored,
                         tx_layout *layout);

/* Whether the tensor is within the target's limits. That becomes a guard. */
bool tx_layout_fits(tx_pool *pool, const tx_target *target, const tx_dims *shape, tx_dtype stored,
                    const tx_layout *layout);

void tx_layout_print(tx_text *text, const tx_layout *layout, uint32_t rank);

#endif
