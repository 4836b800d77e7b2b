/* Giving a model's inputs their values: from files, which are recognised by content, or made up. */
#include "job/inputs.h"
#include "formats/npy.h"
#include "support/print.h"

#include <stdlib.h>

static bool dims_fit(const tx_shape *given, const tx_shape *declared)
{
    bool fit = given->rank == declared->rank;
    for (uint32_t i = 0; fit && i < given->rank; i++)
        fit = declared->dims[i] < 0 || declared->dims[i] == given->dims[i];
    return fit;
}

/* The library lets a declared scalar take any shape. */
static bool limits_shape(const tx_port_info *info)
{
    return info->shape.rank > 0;
}

/* The declared shape, or that of --shape. */
static bool wanted_shape(const port *input, tx_shape *out)
{
    const tx_port_info *info = input->info;
    *out = input->declared;
    if (!input->dims)
        return true;
    if (!parse_dims(input->dims, out))
        return fail("input '%s': --shape %s is not a list of dimensions", info->name, input->dims);
    return !limits_shape(info) || dims_fit(out, &input->declared) ||
           fail("input '%s': --shape gives %s, but the model takes %s", info->name, input->dims,
                dims_phrase(&input->declared, "?").text);
}

static bool decode_tensor_proto(const file_contents *file, array *out)
{
    tx_shape shape;
    tx_error err;
    if (tx_decode_tensor_proto(file->bytes, file->size, &shape, NULL, 0, &err) != TX_OK)
        return fail("%s: not a .npy, PNG or JPEG file, nor an ONNX tensor (%s)", file->path, err.text);
    if (!array_create(&shape, file->path, out))
        return false;
    return tx_decode_tensor_proto(file->bytes, file->size, &shape, out->data, out->size, &err) == TX_OK ||
           fail("%s: %s", file->path, err.text);
}

static bool decode_picture(const file_contents *file, port *input, tx_shape wanted,
                           const preprocessing *steps, const char *what)
{
    if (!input->info->has_shape && !input->dims)
        wanted = (tx_shape){ wanted.type, 4, { 1, 3, -1, -1 } };
    picture image = { 0 };
    bool ok = file_starts_with(file, PNG_MAGIC) ? picture_decode_png(file, &image)
                                                : picture_decode_jpeg(file, &image);
    ok = ok && preprocess(&image, steps, &wanted, what, &input->value);
    free(image.samples);
    return ok;
}

static bool decode_input(const file_contents *file, port *input, const tx_shape *wanted,
                         const preprocessing *pictures)
{
    char what[1024];
    snprintf(what, sizeof what, "input '%s' from %s", input->info->name, file->path);
    if (file->size == 0)
        return fail("%s: the file is empty", what);
    if (file_starts_with(file, "PK\x03\x04"))
        return fail("%s: this is a zip or .npz archive; save the one array with numpy.save", what);
    if (file_starts_with(file, PNG_MAGIC) || file_starts_with(file, JPEG_MAGIC))
        return decode_picture(file, input, *wanted, pictures, what);

    array *value = &input->value;
    if (!(file_starts_with(file, NPY_MAGIC) ? npy_decode(file, value) : decode_tensor_proto(file, value)))
        return false;
    if ((input->dims || limits_shape(input->info)) && !dims_fit(&value->shape, wanted))
        return fail("%s: its shape is %s, but %s %s", what, dims_phrase(&value->shape, "").text,
                    input->dims || input->has_named_size ? "--shape gives" : "the model takes",
                    dims_phrase(wanted, "?").text);
    return array_convert(value, wanted->type, what);
}

static bool read_input(port *input, const tx_shape *wanted, const preprocessing *pictures)
{
    file_contents file;
    bool ok = read_file(input->file, &file) && decode_input(&file, input, wanted, pictures);
    free(file.bytes);
    return ok;
}

/* An open first dimension is taken for a batch of one. No other can be guessed. */
static bool settle_dims(const port *input, tx_shape *shape)
{
    const char *name = input->info->name;
    if (!input->info->has_shape && !input->dims)
        return fail("input '%s' has no declared shape: pass --shape %s=DIMS, or -i %s=FILE", name, name,
                    name);
    if (shape->rank > 0 && shape->dims[0] < 0)
        shape->dims[0] = 1;
    for (uint32_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return fail("input '%s' has open dimensions: pass --shape %s=%s with a size for each N, "
                        "or -i %s=FILE",
                        name, name, dims_phrase(shape, "N").text, name);
    return true;
}

/* Floats are uniform from -1 to 1, from the top bits of a linear congruential generator. */
static void make_up(array *value, uint64_t *state)
{
    bool random = is_float_type(value->shape.type);
    for (size_t i = 0; i < value->count; i++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        array_set(value, i, random ? (double)(*state >> 40) * 0x1p-23 - 1 : 1);
    }
}

static bool fill_missing(port *input, tx_shape wanted, missing_inputs missing, uint64_t *random_state)
{
    const char *name = input->info->name;
    if (missing == MISSING_REFUSED)
        return fail("input '%s' is missing: pass -i %s=FILE", name, name);
    if (missing == MISSING_LEFT_OUT && !input->dims && !input->has_named_size)
        return true;
    if (!settle_dims(input, &wanted))
        return false;
    input->value.shape = wanted;
    if (missing == MISSING_SHAPE_ONLY)
        return true;
    char what[1024];
    snprintf(what, sizeof what, "input '%s'", name);
    if (!array_create(&wanted, what, &input->value))
        return false;
    make_up(&input->value, random_state);
    return true;
}

bool inputs_load(port_list *inputs, const preprocessing *pictures, missing_inputs missing)
{
    uint64_t random_state = 1;
    for (size_t i = 0; i < inputs->count; i++) {
        port *input = &inputs->at[i];
        tx_shape wanted;
        if (!wanted_shape(input, &wanted))
            return false;
        if (!(input->file ? read_input(input, &wanted, pictures)
                          : fill_missing(input, wanted, missing, &random_state)))
            return false;
    }
    return true;
}
