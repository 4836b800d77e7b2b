/* Wraps the caller's statements in a function that declares the names they may use. */
#include "compiler/kernels/custom/custom.h"

#include "base/integer.h"
#include "compiler/codegen/printer.h"
#include "ir/graph/custom.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_GROUP = 64 };

static const char *name_of(tx_code *code, const tx_custom *custom, size_t i)
{
    bool is_input = i < custom->input_count;
    return tx_arena_format(code->arena, "%s%zu", is_input ? "in" : "out",
                           is_input ? i : i - custom->input_count);
}

static void declare_tensors(tx_text *text, tx_code *code, const tx_custom *custom)
{
    for (size_t i = 0; i < custom->count; i++) {
        const tx_value *value = custom->tensors[i];
        bool is_input = i < custom->input_count;
        if (value->layout.is_image)
            tx_text_add(text, "%s_only image2d_t ", is_input ? "read" : "write");
        else
            tx_text_add(text, "global %s%s *", is_input ? "const " : "", tx_c_element_type(value->stored));
        tx_text_add(text, "%s, ", name_of(code, custom, i));
    }
}

static void declare_constants(tx_text *text, tx_code *code, const tx_custom *custom)
{
    for (size_t i = 0; i < custom->count; i++) {
        for (uint32_t axis = 0; axis < custom->shapes[i].rank; axis++) {
            int64_t size = custom->shapes[i].dims[axis];
            tx_text_add(text, "    const %s %s_dim%" PRIu32 " __attribute__((unused)) = %" PRId64 ";\n",
                        size > INT32_MAX ? "long" : "int", name_of(code, custom, i), axis, size);
        }
    }
    const tx_custom_kernel *kernel = custom->chosen;
    for (size_t i = 0; kernel->op->attributes[i]; i++) {
        uint32_t bits;
        memcpy(&bits, &kernel->attributes[i], sizeof bits);
        tx_text_add(text, "    const float %s = as_float(0x%08" PRIx32 "u);\n", kernel->op->attributes[i],
                    bits);
    }
}

static void generate(tx_code *code, const tx_node *node, const void *schedule)
{
    const tx_custom *custom = node->custom;
    const tx_custom_kernel *kernel = custom->chosen;
    code->group_size = *(const uint32_t *)schedule;
    code->scratch_bytes = kernel->op->scratch_bytes;
    code->tiles = tx_blocks(code->pool, node->axes.at[0], code->group_size);
    code->label = "custom";
    code->has_foreign_source = true;

    tx_text text = { 0 };
    tx_text_add(&text, "FUNCTION void NAME(item)(");
    declare_tensors(&text, code, custom);
    tx_text_add(&text, "const int item, local uchar *scratch)\n{\n");
    declare_constants(&text, code, custom);
    tx_text_add(&text,
                "%s\n}\n\nFUNCTION void NAME(tile)(PARAMETERS, int tile, local uchar *scratch)\n{\n"
                "    const int item = tile * %" PRIu32 " + (int)LOCAL_ID;\n",
                kernel->op->source, code->group_size);
    if (kernel->work_items % code->group_size)
        tx_text_add(&text, "    if (item >= %" PRId64 ")\n        return;\n", kernel->work_items);
    tx_text_add(&text, "    NAME(item)(");
    for (size_t i = 0; i < custom->count; i++)
        tx_text_add(&text, "a%" PRIu32 ", ",
                    tx_code_tensor(code, custom->tensors[i], i >= custom->input_count));
    tx_text_add(&text, "item, scratch);\n}\n");
    code->skeleton = tx_arena_format(code->arena, "%s", tx_text_string(&text));
    code->arena->failed |= text.failed;
    tx_text_release(&text);
}

/* It is never a stage: the caller's code knows nothing of a persistent kernel's rules. */
void tx_add_custom_candidate(tx_candidates *candidates)
{
    const tx_custom_kernel *kernel = candidates->node->custom->chosen;
    if (!kernel || candidates->is_stage)
        return;
    uint32_t group = kernel->op->group_size
                         ? kernel->op->group_size
                         : (uint32_t)tx_min(USUAL_GROUP, candidates->target->max_group_size);
    static const char *const layouts[] = { "row-major", "channels-last", "image" };
    const char *name = tx_arena_format(candidates->arena, "custom %s %s",
                                       kernel->op->precision == TX_PRECISION_F16 ? "f16" : "f32",
                                       layouts[kernel->op->layout]);
    tx_add_candidate(candidates, (tx_candidate){ name, 0, generate, &group, NULL }, sizeof group);
}
