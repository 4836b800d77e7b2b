/* Messages, and text from files made safe for a terminal or for JSON. */
#ifndef CLI_SUPPORT_PRINT_H
#define CLI_SUPPORT_PRINT_H

#include "texelrt.h"

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Writes "texelrt: MESSAGE" on stderr, as print_text would. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A function that returns false has said why. These are macros so that static analysis sees the value. */
#define fail(...) (say(__VA_ARGS__), false)
#define fail_memory() fail("out of host memory")

/* Control characters and bytes that are not UTF-8 come out as \xNN. */
void print_text(FILE *to, const char *text);

/* The characters that print_text writes, and the same text on stdout, padded with spaces to `width`. */
int text_width(const char *text);
void print_padded(const char *text, int width);

/* With the quotes. It is safe inside an HTML script element too. */
void print_json_string(FILE *to, const char *text);

/* A short text that is returned by value. */
typedef struct {
    char text[192];
} phrase;

/* "1x3x224x224" or "scalar". An open dimension reads as `open`. */
phrase dims_phrase(const tx_shape *shape, const char *open);

/* "512 B", "3.4 MiB". */
phrase bytes_phrase(uint64_t bytes);

#endif
