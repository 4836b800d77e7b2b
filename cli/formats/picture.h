/* Decoded PNG and JPEG pictures. */
#ifndef CLI_FORMATS_PICTURE_H
#define CLI_FORMATS_PICTURE_H

#include "support/files.h"

#define PNG_MAGIC "\x89PNG"
#define JPEG_MAGIC "\xff\xd8\xff"

/* Grey or RGB, without alpha. Turning a picture changes only the steps. */
typedef struct {
    uint8_t *samples; /* from malloc; two-byte samples are big-endian */
    int width, height, channels, sample_bytes;
    ptrdiff_t origin, x_step, y_step; /* in bytes */
} picture;

/* These turn the picture upright. The caller frees `out->samples`, even after a failure. */
bool picture_decode_png(const file_contents *file, picture *out);
bool picture_decode_jpeg(const file_contents *file, picture *out);

/* Allocates the rows and sets the steps, for the sizes already in `image`. */
bool picture_allocate(picture *image, const char *path);

/* Applies the orientation in EXIF data, given from its TIFF header on. Damaged data is ignored. */
void picture_orient(picture *image, const uint8_t *exif, size_t size);

/* From 0 to 1. */
static inline float picture_sample(const picture *image, int x, int y, int channel)
{
    const uint8_t *at = image->samples + (image->origin + x * image->x_step + y * image->y_step +
                                          (ptrdiff_t)channel * image->sample_bytes);
    return image->sample_bytes == 1 ? (float)at[0] / 255 : (float)(at[0] << 8 | at[1]) / 65535;
}

#endif
