/* Reading a classifier's output. */
#ifndef CLI_COMMANDS_CLASSES_H
#define CLI_COMMANDS_CLASSES_H

#include "job/ports.h"

/* Zero is no labels. */
typedef struct {
    file_contents file;
    word_list lines; /* they point into the file */
} label_list;

/* Release `out` even after a failure. */
bool labels_read(const char *path, label_list *out);
void labels_release(label_list *labels);

/* Prints the `top` classes for each row of the first output that looks like scores. */
bool classes_print(const port_list *outputs, size_t top, label_list *labels);

#endif
