/* PNG files, through libpng. Samples are taken as stored: no gamma is applied, and alpha is dropped. */
#include "formats/picture.h"
#include "support/print.h"

#ifdef TEXELRT_HAVE_PNG

#include <png.h>
#include <string.h>

typedef struct {
    const file_contents *file;
    size_t offset;
} source;

static void read_bytes(png_structp png, png_bytep to, size_t count)
{
    source *from = png_get_io_ptr(png);
    if (count > from->file->size - from->offset)
        png_error(png, "the file is truncated");
    memcpy(to, from->file->bytes + from->offset, count);
    from->offset += count;
}

static void on_error(png_structp png, png_const_charp reason)
{
    const source *from = png_get_error_ptr(png);
    say("%s: cannot decode the PNG: %s", from->file->path, reason);
    png_longjmp(png, 1);
}

/* Warnings concern chunks that do not change the samples. */
static void on_warning(png_structp png, png_const_charp reason)
{
    (void)png;
    (void)reason;
}

static bool read_picture(png_structp png, png_infop info, const char *path, picture *out)
{
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    out->width = (int)png_get_image_width(png, info);
    out->height = (int)png_get_image_height(png, info);
    out->channels = png_get_channels(png, info);
    out->sample_bytes = png_get_bit_depth(png, info) / 8;
    if (!picture_allocate(out, path))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < out->height; y++)
            png_read_row(png, out->samples + y * out->y_step, NULL);
    png_read_end(png, info);
#ifdef PNG_eXIf_SUPPORTED
    png_bytep exif;
    png_uint_32 size;
    if (png_get_eXIf_1(png, info, &size, &exif))
        picture_orient(out, exif, size);
#endif
    return true;
}

static bool try_reading(png_structp png, png_infop info, source *from, picture *out)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_read_fn(png, from, read_bytes);
    return read_picture(png, info, from->file->path, out);
}

bool picture_decode_png(const file_contents *file, picture *out)
{
    source from = { file, 0 };
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &from, on_error, on_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    bool ok = info ? try_reading(png, info, &from, out) : fail_memory();
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

#else

bool picture_decode_png(const file_contents *file, picture *out)
{
    (void)out;
    return fail("%s: this texelrt was built without libpng; install libpng-dev and build it again",
                file->path);
}

#endif
