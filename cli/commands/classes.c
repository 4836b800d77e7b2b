/* Reading a classifier's output: label files, probabilities and the most likely classes. */
#include "commands/classes.h"
#include "support/print.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

/* Wide enough for probabilities that were rounded to half. */
#define DISTRIBUTION_TOLERANCE 5e-3

static const char *trim(char *line)
{
    size_t length = strlen(line);
    while (length && strchr(" \t", line[length - 1]))
        line[--length] = 0;
    return line + strspn(line, " \t");
}

bool labels_read(const char *path, label_list *out)
{
    if (!read_file(path, &out->file))
        return false;
    char *text = (char *)out->file.bytes;
    if (strlen(text) != out->file.size || file_starts_with(&out->file, "\xff\xfe") ||
        file_starts_with(&out->file, "\xfe\xff"))
        return fail("%s: this is UTF-16 or not text; save the labels as UTF-8, one a line", path);
    if (file_starts_with(&out->file, UTF8_MARK))
        text += strlen(UTF8_MARK);
    size_t most = 1;
    for (const char *at = text; *at; at++)
        most += *at == '\n' || *at == '\r';
    out->lines.at = (const char **)calloc(most, sizeof(const char *));
    if (!out->lines.at)
        return fail_memory();
    while (*text) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != 0);
        *end = 0;
        out->lines.at[out->lines.count++] = trim(text);
        text = next;
    }
    return true;
}

void labels_release(label_list *labels)
{
    free(labels->file.bytes);
    free((void *)labels->lines.at);
}

/* A blank line is an unnamed class if the count then comes out right, and otherwise nothing. Any other
 * mismatch would shift the names, so it is refused. */
static bool match_labels(label_list *labels, const port *output, size_t classes)
{
    word_list *lines = &labels->lines;
    if (!lines->at || lines->count == classes)
        return true;
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (*lines->at[i])
            lines->at[kept++] = lines->at[i];
    lines->count = kept;
    return kept == classes || fail("%s: has %zu labels, but output '%s' has %zu classes", labels->file.path,
                                   kept, output->info->name, classes);
}

/* For floats shaped C or NxC, with any further dimensions 1; else 0. */
static size_t count_classes(const array *value)
{
    const tx_shape *shape = &value->shape;
    if (!is_float_type(shape->type) || value->count == 0)
        return 0;
    int64_t classes = 1;
    for (uint32_t i = shape->rank > 1; i < shape->rank; i++) {
        if (classes > 1 && shape->dims[i] > 1)
            return 0;
        classes *= shape->dims[i];
    }
    return classes > 1 ? (size_t)classes : 0;
}

typedef struct {
    size_t index;
    double score;
} candidate;

static int by_falling_score(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Sorts one row of scores, and makes them probabilities unless they already are. */
static bool rank_row(const port *output, size_t row, candidate *ranked, size_t classes)
{
    double sum = 0;
    for (size_t i = 0; i < classes; i++) {
        ranked[i] = (candidate){ i, array_get(&output->value, row * classes + i) };
        if (isnan(ranked[i].score))
            return fail("output '%s' holds NaN, so it has no top classes", output->info->name);
        sum += ranked[i].score;
    }
    qsort(ranked, classes, sizeof *ranked, by_falling_score);
    if (ranked[classes - 1].score >= 0 && fabs(sum - 1) < DISTRIBUTION_TOLERANCE)
        return true;
    double most = ranked[0].score, total = 0;
    for (size_t i = 0; i < classes; i++) {
        ranked[i].score = ranked[i].score == most ? 1 : exp(ranked[i].score - most);
        total += ranked[i].score;
    }
    for (size_t i = 0; i < classes; i++)
        ranked[i].score /= total;
    return true;
}

static bool print_rows(const port *output, size_t classes, size_t top, const word_list *names)
{
    candidate *ranked = calloc(classes, sizeof *ranked);
    if (!ranked)
        return fail_memory();
    size_t rows = output->value.count / classes, row = 0;
    for (; row < rows && rank_row(output, row, ranked, classes); row++) {
        if (rows > 1)
            printf("row %zu\n", row);
        for (size_t i = 0; i < top && i < classes; i++) {
            printf("%6.2f%%  %4zu", 100 * ranked[i].score, ranked[i].index);
            if (names->at) {
                fputs("  ", stdout);
                print_text(stdout, names->at[ranked[i].index]);
            }
            putchar('\n');
        }
    }
    free(ranked);
    return row == rows;
}

bool classes_print(const port_list *outputs, size_t top, label_list *labels)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const port *output = &outputs->at[i];
        size_t classes = count_classes(&output->value);
        if (classes)
            return match_labels(labels, output, classes) && print_rows(output, classes, top, &labels->lines);
    }
    if (outputs->count == 0)
        return fail("--top needs an output, and the model has none");
    const port *first = &outputs->at[0];
    return fail("--top needs float scores shaped CLASSES or BATCHxCLASSES, but output '%s' is %s %s",
                first->info->name, tx_dtype_name(first->value.shape.type),
                dims_phrase(&first->value.shape, "").text);
}
