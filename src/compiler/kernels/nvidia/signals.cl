/* What the pipelined kernels share. A place in a ring is a buffer's number, and whether the lap is odd. */
#define ADVANCE(place, buffers)                                                                              \
    ((place) = (place).x + 1 == (buffers) ? (int2)(0, (place).y ^ 1) : (place) + (int2)(1, 0))
#define AWAIT_FULL(signals, place) await_signal((signals) + (place).x, (place).y)

/* A wait for the lap before the first ends at once. */
#define AWAIT_EMPTY(signals, place) await_signal((signals) + (place).x, (place).y ^ 1)

/* Consumers use the tensor cores one after another, so that each does its other work during the others'
 * products. */
#define AWAIT_TURN(signals, consumer, turns)                                                                 \
    await_signal((signals) + (consumer), ((turns)&1) ^ ((consumer) == 0))
#define PASS_TURN(signals, consumer)                                                                         \
    arrive_as_warp((signals) + ((consumer) + 1 == CONSUMERS ? 0 : (consumer) + 1))
