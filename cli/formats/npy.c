/* NumPy's .npy files: a Python dictionary literal that describes the array, then its elements. */
#include "formats/npy.h"
#include "support/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MAGIC_SIZE = sizeof NPY_MAGIC - 1, HEADER_ALIGNMENT = 64 };

static const struct {
    const char *code;
    tx_dtype type;
} type_codes[] = {
    { "f2", TX_FLOAT16 }, { "f4", TX_FLOAT32 }, { "f8", TX_FLOAT64 }, { "b1", TX_BOOL },
    { "i1", TX_INT8 },    { "i2", TX_INT16 },   { "i4", TX_INT32 },   { "i8", TX_INT64 },
    { "u1", TX_UINT8 },   { "u2", TX_UINT16 },  { "u4", TX_UINT32 },  { "u8", TX_UINT64 },
};

static char host_byte_order(void)
{
    const uint16_t one = 1;
    return *(const uint8_t *)&one ? '<' : '>';
}

typedef struct {
    const uint8_t *at;
    size_t left;
} cursor;

typedef struct {
    char descr[32];
    bool fortran_order, has_order, has_shape;
    bool structured, too_many_dims; /* why parsing stopped, if the header is valid */
    tx_shape shape;
} header;

static void advance(cursor *text, size_t count)
{
    text->at += count;
    text->left -= count;
}

/* Skips spaces, and then `token` if it is there. */
static bool accept_token(cursor *text, const char *token)
{
    while (text->left && isspace(*text->at))
        advance(text, 1);
    size_t length = strlen(token);
    if (length > text->left || memcmp(text->at, token, length) != 0)
        return false;
    advance(text, length);
    return true;
}

static bool parse_string(cursor *text, char *out, size_t capacity)
{
    if (!accept_token(text, "'") && !accept_token(text, "\""))
        return false;
    const uint8_t *end = memchr(text->at, text->at[-1], text->left);
    if (!end || (size_t)(end - text->at) >= capacity)
        return false;
    size_t length = (size_t)(end - text->at);
    memcpy(out, text->at, length);
    out[length] = 0;
    advance(text, length + 1);
    return true;
}

static bool parse_shape(cursor *text, header *out)
{
    if (!accept_token(text, "("))
        return false;
    for (out->shape.rank = 0; !accept_token(text, ")");) {
        out->too_many_dims = out->shape.rank == TX_MAX_RANK;
        if (out->too_many_dims || !text->left || !isdigit(*text->at))
            return false;
        int64_t dim = 0;
        for (; text->left && isdigit(*text->at); advance(text, 1)) {
            if (dim >= INT64_MAX / 10)
                return false;
            dim = dim * 10 + (*text->at - '0');
        }
        out->shape.dims[out->shape.rank++] = dim;
        accept_token(text, "L"); /* as Python 2 wrote it */
        if (!accept_token(text, ","))
            return accept_token(text, ")");
    }
    return true;
}

static bool parse_entry(cursor *text, header *out)
{
    char key[16];
    if (!parse_string(text, key, sizeof key) || !accept_token(text, ":"))
        return false;
    if (strcmp(key, "descr") == 0) {
        out->structured = accept_token(text, "[");
        return !out->structured && parse_string(text, out->descr, sizeof out->descr);
    }
    if (strcmp(key, "fortran_order") == 0) {
        out->has_order = true;
        out->fortran_order = accept_token(text, "True");
        return out->fortran_order || accept_token(text, "False");
    }
    out->has_shape = true;
    return strcmp(key, "shape") == 0 && parse_shape(text, out);
}

static bool parse_dictionary(cursor text, header *out)
{
    if (!accept_token(&text, "{"))
        return false;
    while (!accept_token(&text, "}")) {
        if (!parse_entry(&text, out))
            return false;
        accept_token(&text, ",");
    }
    return out->descr[0] && out->has_order && out->has_shape;
}

/* Leaves `rest` at the first element. */
static bool read_header(const char *path, cursor *rest, header *out)
{
    if (rest->left < MAGIC_SIZE + 6)
        return fail("%s: the .npy header is truncated", path);
    int version = rest->at[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return fail("%s: .npy version %d is unknown; 1 to 3 can be read", path, version);
    advance(rest, MAGIC_SIZE + 2);
    size_t field = version == 1 ? 2 : 4, length = 0;
    for (size_t i = 0; i < field; i++)
        length |= (size_t)rest->at[i] << 8 * i;
    advance(rest, field);
    if (length > rest->left)
        return fail("%s: the .npy header is truncated", path);
    if (!parse_dictionary((cursor){ rest->at, length }, out)) {
        if (out->too_many_dims)
            return fail("%s: has more than %d dimensions", path, TX_MAX_RANK);
        return fail("%s: %s", path,
                    out->structured ? "holds records, not plain numbers" : "the .npy header is damaged");
    }
    advance(rest, length);
    const char *code = out->descr + (strchr("<>|=", out->descr[0]) ? 1 : 0);
    for (size_t i = 0; i < COUNT(type_codes); i++)
        if (strcmp(code, type_codes[i].code) == 0)
            out->shape.type = type_codes[i].type;
    return out->shape.type != TX_UNDEFINED ||
           fail("%s: holds NumPy type '%s'; only floats, integers and bools can be read", path, out->descr);
}

/* In `from` the first axis varies fastest. */
static void copy_fortran_order(const uint8_t *from, array *out)
{
    const tx_shape *shape = &out->shape;
    size_t size = tx_dtype_size(shape->type);
    for (size_t i = 0; i < out->count; i++) {
        size_t rest = i, place = 0;
        for (uint32_t axis = 0; axis < shape->rank; axis++) {
            size_t dim = (size_t)shape->dims[axis];
            place = place * dim + rest % dim;
            rest /= dim;
        }
        memcpy((uint8_t *)out->data + place * size, from + i * size, size);
    }
}

static void swap_bytes(array *values)
{
    size_t size = tx_dtype_size(values->shape.type);
    uint8_t *element = values->data;
    for (size_t i = 0; i < values->count; i++, element += size) {
        for (size_t low = 0; low < size / 2; low++) {
            uint8_t byte = element[low];
            element[low] = element[size - 1 - low];
            element[size - 1 - low] = byte;
        }
    }
}

bool npy_decode(const file_contents *file, array *out)
{
    cursor rest = { file->bytes, file->size };
    header head = { 0 };
    size_t size;
    tx_error err;
    if (!read_header(file->path, &rest, &head))
        return false;
    if (tx_shape_bytes(&head.shape, &size, &err) != TX_OK)
        return fail("%s: %s", file->path, err.text);
    if (size != rest.left)
        return fail("%s: %s: %s %s takes %zu bytes, and the file has %zu", file->path,
                    size > rest.left ? "truncated" : "more than one array's data",
                    tx_dtype_name(head.shape.type), dims_phrase(&head.shape, "").text, size, rest.left);
    if (!array_create(&head.shape, file->path, out))
        return false;
    if (head.fortran_order)
        copy_fortran_order(rest.at, out);
    else
        memcpy(out->data, rest.at, size);
    if (strchr("<>", head.descr[0]) && head.descr[0] != host_byte_order())
        swap_bytes(out);
    return true;
}

bool npy_encode(const char *path, array *values, npy_header *room, file_to_write *out)
{
    tx_dtype type = values->shape.type;
    if (type >= TX_BFLOAT16 && !array_convert(values, is_float_type(type) ? TX_FLOAT32 : TX_INT8, path))
        return false;
    const char *code = NULL;
    for (size_t i = 0; i < COUNT(type_codes); i++)
        if (type_codes[i].type == values->shape.type)
            code = type_codes[i].code;
    if (!code)
        return fail("%s: NumPy has no type for %s", path, tx_dtype_name(values->shape.type));

    enum { START = MAGIC_SIZE + 4 }; /* after the version and the length */
    *room = (npy_header){ NPY_MAGIC "\x01" };
    char *head = room->text;
    size_t used = START;
    used += (size_t)snprintf(head + used, sizeof room->text - used,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                             code[1] == '1' ? '|' : host_byte_order(), code);
    for (uint32_t i = 0; i < values->shape.rank; i++)
        used +=
            (size_t)snprintf(head + used, sizeof room->text - used, "%" PRId64 ",", values->shape.dims[i]);
    used += (size_t)snprintf(head + used, sizeof room->text - used, ")}");
    while ((used + 1) % HEADER_ALIGNMENT)
        head[used++] = ' ';
    head[used++] = '\n';
    head[START - 2] = (char)((used - START) & 0xff);
    head[START - 1] = (char)((used - START) >> 8);
    *out = (file_to_write){ path, head, values->data, used, values->size };
    return true;
}
