#define ENDS_BLOCK(turn, turns) (MOD((turn) + 1, BLOCK_TURNS) == 0 || (turn) + 1 == (turns))

/* Moves a part of a sum into its total, and leaves in the part what that rounds away. An infinite total
 * leaves nothing, since the difference would be NaN. */
#define CARRY(type, total, part)                                                                             \
    do {                                                                                                     \
        const type carried = (total) + (part);                                                               \
        (part) = isfinite(carried) ? (part) - (carried - (total)) : (type)0;                                 \
        (total) = carried;                                                                                   \
    } while (0)
