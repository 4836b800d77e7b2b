/* Prints what a compiled model is ready for. */
#include "commands/readiness.h"
#include "support/print.h"

#include <inttypes.h>

static const char *const precisions[] = { "f32", "f16" }, *const storages[] = { "auto", "buffer", "image" };

void print_readiness(const tx_model *model)
{
    const tx_compiled_info *info;
    for (size_t i = 0; (info = tx_model_compiled(model, i)); i++) {
        fputs("ready for ", stdout);
        print_text(stdout, info->device);
        fputs(" with driver ", stdout);
        print_text(stdout, info->driver);
        fputs(" and texelrt ", stdout);
        print_text(stdout, info->version);
        printf("\n  precision %s, storage %s", precisions[info->precision], storages[info->storage]);
        for (size_t d = 0; d < info->dim_count; d++) {
            fputs(", ", stdout);
            print_text(stdout, info->dims[d].name);
            printf("=%" PRId64 "..%" PRId64, info->dims[d].min, info->dims[d].max);
        }
        putchar('\n');
    }
}

static void print_member(const char *before, const char *key, const char *value)
{
    printf("%s\"%s\": ", before, key);
    print_json_string(stdout, value);
}

void print_readiness_json(const tx_model *model)
{
    const tx_compiled_info *info;
    putchar('[');
    for (size_t i = 0; (info = tx_model_compiled(model, i)); i++) {
        print_member(i ? ",\n    {" : "\n    {", "device", info->device);
        print_member(", ", "driver", info->driver);
        print_member(", ", "version", info->version);
        print_member(", ", "precision", precisions[info->precision]);
        print_member(", ", "storage", storages[info->storage]);
        fputs(", \"dims\": {", stdout);
        for (size_t d = 0; d < info->dim_count; d++) {
            fputs(d ? ", " : "", stdout);
            print_json_string(stdout, info->dims[d].name);
            printf(": [%" PRId64 ", %" PRId64 "]", info->dims[d].min, info->dims[d].max);
        }
        fputs("}}", stdout);
    }
    putchar(']');
}
