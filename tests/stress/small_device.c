/* A device that reports small limits, and holds the library to them. */
#include "stress.h"

#include <stdio.h>

/* Settings: bytes (of arguments), read, written (images), side (of an image), allocation (bytes). */
void few_arguments(void)
{
    layer.argument_bytes = (size_t)number("bytes", 0);
    layer.read_images = (cl_uint)number("read", 0);
    layer.written_images = (cl_uint)number("written", 0);
    layer.image_side = (size_t)number("side", 0);
    layer.allocation_bytes = (size_t)number("allocation", 0);
    rig r = { 0 };
    MUST(rig_open(&r, &err));
    for (size_t i = 0; i < subject.example_count; i++)
        MUST(rig_run(&r, &subject.examples[i], &err));
    REQUIRE(layer.refusals == 0);
    printf("launches=%llu images=%ld\n", (unsigned long long)tx_session_get_stats(r.session)->launches,
           layer.image_arguments);
    rig_close(&r);
}
