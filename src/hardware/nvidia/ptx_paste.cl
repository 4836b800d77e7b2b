/* The compiler spends much longer on a kernel than on the same code in functions, but a call would make the
 * assembler serialise warpgroup products. So each stage is a function, whose PTX the host pastes into the
 * persistent kernel's. Values cross in named registers. */
#define TAKE(name, to) __asm__ volatile("//@mov.b32 %0, " #name ";\n" : "=r"(to))
#define TAKE_LONG(name, to) __asm__ volatile("//@mov.b64 %0, " #name ";\n" : "=l"(to))
#define DECLARE_STAGE(name)                                                                                  \
    static __attribute__((noinline)) void name##_stage(void)                                                 \
    {                                                                                                        \
        exit_while_hidden();                                                                                 \
        stage_gate gate;                                                                                     \
        uint words, tile, scratch, is_open;                                                                  \
        TAKE_LONG(its_state, gate.state);                                                                    \
        TAKE_LONG(its_tickets, gate.tickets);                                                                \
        TAKE(its_needed, gate.needed);                                                                       \
        TAKE(its_stamp, gate.stamp);                                                                         \
        TAKE(its_next, gate.next);                                                                           \
        TAKE(its_id, gate.id);                                                                               \
        TAKE(its_is_open, is_open);                                                                          \
        TAKE(its_words, words);                                                                              \
        TAKE(its_tile, tile);                                                                                \
        TAKE(its_scratch, scratch);                                                                          \
        gate.id %= PERSISTENT_ITEMS;                                                                         \
        gate.is_open = is_open;                                                                              \
        name((local const ulong *)(size_t)words, &gate, tile, (local uchar *)(size_t)scratch);               \
        __asm__ volatile("//@mov.b32 its_next, %0; mov.b32 its_is_open, %1;\n" ::"r"(gate.next),             \
                         "r"((uint)gate.is_open));                                                           \
    }
#define CALL_STAGE(name, words, gate, tile, scratch)                                                         \
    {                                                                                                        \
        uint is_open = (gate)->is_open;                                                                      \
        __asm__ volatile(                                                                                    \
            "//@{ .reg .b64 its_state, its_tickets;\n"                                                       \
            "//@.reg .b32 its_next, its_is_open, its_needed, its_stamp, its_id, its_words, its_tile, "       \
            "its_scratch;\n"                                                                                 \
            "//@mov.b32 its_next, %0; mov.b32 its_is_open, %1; mov.b64 its_state, %2; mov.b64 its_tickets, " \
            "%3;\n"                                                                                          \
            "//@mov.b32 its_needed, %4; mov.b32 its_stamp, %5; mov.b32 its_id, %6; mov.b32 its_words, %7;\n" \
            "//@mov.b32 its_tile, %8; mov.b32 its_scratch, %9;\n"                                            \
            "//@paste " #name "_stage;\n"                                                                    \
            "//@mov.b32 %0, its_next; mov.b32 %1, its_is_open; }\n"                                          \
            : "+r"((gate)->next), "+r"(is_open)                                                              \
            : "l"((gate)->state), "l"((gate)->tickets), "r"((gate)->needed), "r"((gate)->stamp),             \
              "r"((gate)->id), "r"(SHARED_ADDRESS(words)), "r"(tile), "r"(SHARED_ADDRESS(scratch))           \
            : "memory");                                                                                     \
        (gate)->is_open = is_open;                                                                           \
    }
