#ifndef HAS_ROUNDED_BYTES
#define HAS_ROUNDED_BYTES
/* Floats to the nearest bytes, with saturation. From compute capability 8.6, the assembler makes each pair of
 * a word, and a lone unsigned byte, one instruction of the integer pipe. */
FUNCTION uint round_uchar(float x)
{
    uint code;
    __asm__("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(code) : "f"(x));
    return code;
}

FUNCTION int round_char(float x)
{
    int code;
    __asm__("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(code) : "f"(x));
    return code;
}

#define ROUND_WORD(name, type)                                                                               \
    FUNCTION uint name(float a, float b, float c, float d)                                                   \
    {                                                                                                        \
        uint word;                                                                                           \
        __asm__("{ .reg .s32 a, b, c, d; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; "                     \
                "cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4; cvt.pack.sat." type ".s32.b32 c, d, c, 0; "   \
                "cvt.pack.sat." type ".s32.b32 %0, b, a, c; }"                                               \
                : "=r"(word)                                                                                 \
                : "f"(a), "f"(b), "f"(c), "f"(d));                                                           \
        return word;                                                                                         \
    }
ROUND_WORD(round_uchars, "u8")
ROUND_WORD(round_chars, "s8")
#endif
