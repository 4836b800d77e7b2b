/* JPEG files, through libjpeg. */
#include "formats/picture.h"
#include "support/print.h"

#ifdef TEXELRT_HAVE_JPEG

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    const file_contents *file;
    jmp_buf escape;
} decoder;

static void on_error(j_common_ptr jpeg)
{
    decoder *state = jpeg->client_data;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    say("%s: cannot decode the JPEG: %s", state->file->path, reason);
    longjmp(state->escape, 1);
}

/* After these warnings libjpeg would carry on with made-up pixels. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                      code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

/* Files store the inks inverted, so each sample is the light that its ink lets through. */
static void rgb_from_cmyk(const uint8_t *from, uint8_t *to, int width)
{
    for (int x = 0; x < width; x++, from += 4)
        for (int channel = 0; channel < 3; channel++)
            *to++ = (uint8_t)((from[channel] * from[3] + 127) / 255);
}

static void read_rows(struct jpeg_decompress_struct *jpeg, picture *out)
{
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE,
                                             jpeg->output_width * (JDIMENSION)jpeg->output_components, 1);
    for (int y = 0; y < out->height; y++) {
        uint8_t *to = out->samples + y * out->y_step;
        jpeg_read_scanlines(jpeg, row, 1);
        if (jpeg->out_color_space == JCS_CMYK)
            rgb_from_cmyk(row[0], to, out->width);
        else
            memcpy(to, row[0], (size_t)out->y_step);
    }
}

static bool read_picture(struct jpeg_decompress_struct *jpeg, const file_contents *file, picture *out)
{
    static const char exif_mark[] = "Exif\0";
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_CMYK)
        jpeg->out_color_space = JCS_RGB;
    out->width = (int)jpeg->image_width;
    out->height = (int)jpeg->image_height;
    out->channels = jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3;
    out->sample_bytes = 1;
    if (!picture_allocate(out, file->path))
        return false;
    jpeg_start_decompress(jpeg);
    read_rows(jpeg, out);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length > sizeof exif_mark && !memcmp(marker->data, exif_mark, sizeof exif_mark)) {
            picture_orient(out, marker->data + sizeof exif_mark, marker->data_length - sizeof exif_mark);
            break;
        }
    }
    return true;
}

static bool try_reading(decoder *state, picture *out)
{
    if (setjmp(state->escape))
        return false;
    return read_picture(&state->jpeg, state->file, out);
}

bool picture_decode_jpeg(const file_contents *file, picture *out)
{
    decoder state = { .file = file };
    state.jpeg.err = jpeg_std_error(&state.errors);
    state.jpeg.client_data = &state;
    state.errors.error_exit = on_error;
    state.errors.emit_message = on_message;
    bool ok = try_reading(&state, out);
    jpeg_destroy_decompress(&state.jpeg);
    return ok;
}

#else

bool picture_decode_jpeg(const file_contents *file, picture *out)
{
    (void)out;
    return fail("%s: this texelrt was built without libjpeg; install libjpeg-dev and build it again",
                file->path);
}

#endif
