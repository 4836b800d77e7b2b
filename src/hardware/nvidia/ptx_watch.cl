/* The watch of watch.cl holds the largest magnitude so far, in two halves. */
FUNCTION float2 watched2(float2 x, uint *watch)
{
    __asm__("{ .reg .b32 size; abs.f16x2 size, %1; max.f16x2 %0, %0, size; }"
            : "+r"(*watch)
            : "r"(pack_halves(x)));
    return x;
}

#define watched1(x, watch) watched2((float2)(x), watch).s0
#define has_overflowed(watch) (((watch) + 0x04000400) & 0x80008000)
