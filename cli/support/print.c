/* Messages, and text from files made safe for a terminal or for JSON. */
#include "support/print.h"

#include <inttypes.h>
#include <stdarg.h>

/* The length of the UTF-8 character at `at`, or 0 if it is ill-formed. */
static size_t decode_character(const unsigned char *at, uint32_t *code)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    *code = at[0];
    if (at[0] < 0x80)
        return 1;
    if (at[0] < 0xc0 || at[0] >= 0xf8)
        return 0;
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Includes the characters that break lines or reorder the text around them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns the number of characters, and writes them unless `to` is NULL. */
static int escape_text(FILE *to, const char *text)
{
    int width = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code;
        size_t length = decode_character(at, &code);
        bool plain = length > 0 && !is_control(code);
        if (to && plain)
            fwrite(at, 1, length, to);
        else if (to)
            fprintf(to, "\\x%02x", *at);
        width += plain ? 1 : 4;
        at += plain ? length : 1;
    }
    return width;
}

void print_text(FILE *to, const char *text)
{
    escape_text(to, text);
}

int text_width(const char *text)
{
    return escape_text(NULL, text);
}

void print_padded(const char *text, int width)
{
    int used = escape_text(stdout, text);
    printf("%*s", used < width ? width - used : 0, "");
}

void print_json_string(FILE *to, const char *text)
{
    fputc('"', to);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code;
        size_t length = decode_character(at, &code);
        if (length == 0)
            fputs("\\ufffd", to);
        else if (is_control(code) || code == '<')
            fprintf(to, "\\u%04" PRIx32, code);
        else if (code == '"' || code == '\\')
            fprintf(to, "\\%c", *at);
        else
            fwrite(at, 1, length, to);
        at += length ? length : 1;
    }
    fputc('"', to);
}

void say(const char *format, ...)
{
    char message[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    fputs("texelrt: ", stderr);
    print_text(stderr, message);
    fputc('\n', stderr);
}

phrase dims_phrase(const tx_shape *shape, const char *open)
{
    phrase out = { "scalar" };
    size_t used = 0;
    for (uint32_t i = 0; i < shape->rank && used < sizeof out.text; i++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, shape->dims[i]);
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? "x" : "",
                                 shape->dims[i] < 0 ? open : number);
    }
    return out;
}

phrase bytes_phrase(uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT(units); unit++)
        amount /= 1024;
    phrase out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return out;
}
