/* What the picture formats share: memory, and EXIF orientation. */
#include "formats/picture.h"
#include "support/print.h"

#include <stdlib.h>

enum { MAX_PIXELS = 1 << 28, EXIF_ORIENTATION_TAG = 0x112, EXIF_ENTRY_SIZE = 12 };

bool picture_allocate(picture *image, const char *path)
{
    if ((int64_t)image->width * image->height > MAX_PIXELS)
        return fail("%s: %d by %d pixels is more than the limit of %d", path, image->width, image->height,
                    MAX_PIXELS);
    image->origin = 0;
    image->x_step = (ptrdiff_t)image->channels * image->sample_bytes;
    image->y_step = image->x_step * image->width;
    image->samples = calloc((size_t)image->height, (size_t)image->y_step);
    return image->samples || fail_memory();
}

/* A number in the TIFF header's byte order; 0 beyond the end. */
static uint32_t exif_number(const uint8_t *exif, size_t size, uint64_t offset, size_t bytes)
{
    if (offset + bytes > size)
        return 0;
    uint32_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | exif[offset + (exif[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

static uint32_t exif_orientation(const uint8_t *exif, size_t size)
{
    if (exif_number(exif, size, 2, 2) != 42)
        return 0;
    uint64_t directory = exif_number(exif, size, 4, 4);
    uint32_t entries = exif_number(exif, size, directory, 2);
    for (uint64_t i = 0; i < entries; i++) {
        uint64_t entry = directory + 2 + i * EXIF_ENTRY_SIZE;
        if (exif_number(exif, size, entry, 2) == EXIF_ORIENTATION_TAG)
            return exif_number(exif, size, entry + 8, 2);
    }
    return 0;
}

void picture_orient(picture *image, const uint8_t *exif, size_t size)
{
    static const struct {
        bool transpose, flip_x, flip_y; /* in this order */
    } turns[] = {
        [2] = { false, true, false }, [3] = { false, true, true }, [4] = { false, false, true },
        [5] = { true, false, false }, [6] = { true, true, false }, [7] = { true, true, true },
        [8] = { true, false, true },
    };
    uint32_t orientation = exif_orientation(exif, size);
    if (orientation >= COUNT(turns))
        return;
    if (turns[orientation].transpose) {
        picture stored = *image;
        image->width = stored.height;
        image->height = stored.width;
        image->x_step = stored.y_step;
        image->y_step = stored.x_step;
    }
    if (turns[orientation].flip_x) {
        image->origin += (image->width - 1) * image->x_step;
        image->x_step = -image->x_step;
    }
    if (turns[orientation].flip_y) {
        image->origin += (image->height - 1) * image->y_step;
        image->y_step = -image->y_step;
    }
}
