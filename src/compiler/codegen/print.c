/* Prints statements, functions and the wrapper of a kernel. */
#include "compiler/codegen/print.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "compiler/codegen/cursors.h"

#include <inttypes.h>
#include <string.h>

extern const char tx_cl_bytes[], tx_cl_doubles[], tx_cl_halves[], tx_cl_stretch[], tx_cl_subgroups[];

#define FORMAT(...) tx_arena_format(printer->code->arena, __VA_ARGS__)

/* The READ whose lanes, cast from one number type to another, are the values in order; else NULL. */
static const tx_expr *converted_read(const tx_statement *statement)
{
    const tx_expr *read = NULL;
    for (uint32_t lane = 0; lane < statement->lanes; lane++) {
        const tx_expr *value = statement->values[lane],
                      *from = value->op == TX_OP_CAST ? value->args[0] : value;
        if (from == value || from->op != TX_OP_LANE || !tx_is_int(from->args[1], lane) ||
            (read && from->args[0] != read) || from->type == TX_BOOL || value->type == TX_BOOL)
            return NULL;
        read = from->args[0];
    }
    return read && read->lanes == statement->lanes ? read : NULL;
}

static const char *print_values(tx_printer *printer, const tx_statement *statement)
{
    const char *list = "";
    for (uint32_t lane = 0; lane < statement->lanes; lane++)
        list = FORMAT("%s%s%s", list, lane ? ", " : "", tx_printer_value(printer, statement->values[lane]));
    return list;
}

static const char *print_lanes(tx_printer *printer, const tx_statement *statement, const char *type)
{
    const tx_expr *read = converted_read(statement);
    if (read) {
        bool saturates = tx_dtype_is_float(read->type) && !tx_dtype_is_float(statement->values[0]->type);
        return FORMAT("convert_%s%d%s(%s)", type, read->lanes, saturates ? "_sat" : "",
                      tx_printer_value(printer, read));
    }
    const char *list = print_values(printer, statement);
    return statement->lanes == 1 ? list : FORMAT("(%s%" PRIu32 ")(%s)", type, statement->lanes, list);
}

/* The values as one vector of `type`. */
static const char *print_vector(tx_printer *printer, const tx_statement *statement, const char *type)
{
    const char *vector = print_lanes(printer, statement, type);
    return statement->is_watched ? FORMAT("watched%" PRIu32 "(%s, watch)", statement->lanes, vector) : vector;
}

static bool is_streamed(const tx_code *code, const tx_value *value)
{
    enum { FEWEST_STREAMED = 2 << 20 }; /* floats */
    return code->target->dialect && code->target->dialect->streaming && value->port >= 0 &&
           value->stored == TX_FLOAT32 &&
           tx_expected(code->pool, tx_dims_product(code->pool, &value->shape)) >= FEWEST_STREAMED;
}

static bool is_rounded_words(const tx_printer *printer, const tx_statement *write)
{
    bool all = write->lanes % TX_WORD_BYTES == 0;
    for (uint32_t lane = 0; lane < write->lanes; lane++)
        all &= tx_rounded_to_byte(printer, write->values[lane]) != NULL;
    return all;
}

static const char *print_rounded_words(tx_printer *printer, const tx_statement *write, const char *type)
{
    const char *list = "";
    for (uint32_t first = 0; first < write->lanes; first += TX_WORD_BYTES) {
        tx_statement word = { .lanes = TX_WORD_BYTES };
        for (uint32_t lane = 0; lane < TX_WORD_BYTES; lane++)
            word.values[lane] = tx_rounded_to_byte(printer, write->values[first + lane]);
        list = FORMAT("%s%sround_%ss(%s)", list, first ? ", " : "", type, print_values(printer, &word));
    }
    printer->helpers |= TX_USES_ROUNDED_BYTES;
    return write->lanes == TX_WORD_BYTES
               ? list
               : FORMAT("(uint%" PRIu32 ")(%s)", write->lanes / TX_WORD_BYTES, list);
}

static void print_write(tx_printer *printer, const tx_statement *write)
{
    const tx_value *value = printer->code->parameters.at[write->parameter].value;
    bool is_words = is_rounded_words(printer, write) && !tx_is_loose_access(value, write->lanes);
    const char *type = tx_c_element_type(write->values[0]->type);
    const char *data = (is_words ? print_rounded_words : print_vector)(printer, write, type);
    const char *at = tx_printer_operand(printer, write->args[1]), *line;
    int number = (int)write->parameter, lanes = (int)write->lanes;
    /* A driver may narrow the floats of write_imagef by cutting them short. */
    bool is_native = value->stored == TX_FLOAT16 && tx_target_has_native_half(printer->code->target);
    printer->helpers |= is_native && value->layout.is_image ? TX_USES_HALVES : 0;
    printer->helpers |= lanes == 4 && is_streamed(printer->code, value) ? TX_USES_STREAMING : 0;
    if (value->layout.is_image)
        line = FORMAT("%s(a%d, (int2)((int)%s, (int)%s), %s);", is_native ? "write_native" : "write_imagef",
                      number, at, tx_printer_operand(printer, write->args[2]), data);
    else if (is_words)
        line = FORMAT("*(%s uint%.0d *)(a%d + %s) = %s;", tx_c_space(value),
                      lanes > TX_WORD_BYTES ? lanes / TX_WORD_BYTES : 0, number, at, data);
    else if (tx_is_loose_access(value, write->lanes))
        line = FORMAT(value->stored == TX_FLOAT16 ? "vstore_half%d_rte(%s, 0, a%d + %s);"
                                                  : "vstore%d(%s, 0, a%d + %s);",
                      lanes, data, number, at);
    else if (value->stored == TX_FLOAT16)
        line = FORMAT("store_half%d(a%d + %s, %s);", lanes, number, at, data);
    else if (value->stored == TX_BFLOAT16)
        line = FORMAT("a%d[%s] = narrow_bfloat(%s);", number, at, data);
    else if (lanes == 4 && is_streamed(printer->code, value))
        line = FORMAT("store_streamed(a%d + %s, %s);", number, at, data);
    else if (lanes > 1)
        line = FORMAT("*(%s %s%d *)(a%d + %s) = %s;", tx_c_space(value), type, lanes, number, at, data);
    else
        line = FORMAT("a%d[%s] = %s;", number, at, data);
    if (tx_is_int(write->args[0], true))
        tx_printer_line(printer, "%s", line);
    else
        tx_printer_line(printer, "if (%s) %s", tx_printer_value(printer, write->args[0]), line);
}

static void print_stretch(tx_printer *printer, const tx_statement *write)
{
    const char *data = print_vector(printer, write, "float"),
               *at = tx_printer_operand(printer, write->args[1]);
    const char *count = tx_printer_value(printer, write->args[2]);
    printer->helpers |= TX_USES_STRETCH;
    tx_printer_line(printer, "if (%s) store_stretch(a%" PRIu32 " + %s, %s, %s);",
                    tx_printer_value(printer, write->args[0]), write->parameter, at, data, count);
}

static void declare(tx_printer *printer, const tx_expr *target, const char *value)
{
    tx_printer_line(printer, "%s %s = %s;", tx_c_type(target), tx_printer_value(printer, target), value);
}

static void print_for(tx_printer *printer, const tx_statement *loop)
{
    const char *counter = tx_printer_value(printer, loop->target);
    const char *from = tx_printer_value(printer, loop->args[0]),
               *to = tx_printer_operand(printer, loop->args[1]);
    if (tx_target_multiplies_in_registers(printer->code->target))
        tx_cursors_open(printer, (size_t)(loop - printer->function->statements.at));
    if (printer->code->hides_trips && loop->args[1]->op == TX_OP_CONST)
        to = FORMAT("%s + ((int)get_group_id(0) >> 31)", to);
    if (printer->code->keeps_loops)
        tx_printer_line(printer, "#pragma unroll 1");
    tx_printer_line(printer, "for (%s %s = %s; %s < %s; %s += %s) {", tx_c_type(loop->target), counter, from,
                    counter, to, counter, tx_printer_value(printer, loop->args[2]));
    tx_printer_forget_registers(printer);
    tx_printer_open_scope(printer);
}

static const char *scratch_element(tx_printer *printer, tx_dtype type, const tx_expr *position)
{
    return FORMAT("((local %s *)scratch)[%s]", tx_c_element_type(type), tx_printer_value(printer, position));
}

static const char *print_halves(tx_printer *printer, const tx_expr *const *values, uint32_t lanes)
{
    bool is_scalar = true;
    for (uint32_t lane = 1; lane < lanes; lane++)
        is_scalar &= values[lane] == values[0];
    const char *list = tx_printer_half(printer, values[0]);
    for (uint32_t lane = 1; lane < lanes && !is_scalar; lane++)
        list = FORMAT("%s, %s", list, tx_printer_half(printer, values[lane]));
    return is_scalar ? list : FORMAT("(half%" PRIu32 ")(%s)", lanes, list);
}

static void print_half_products(tx_printer *printer, const tx_statement *s)
{
    uint32_t lanes = s->lanes / 2;
    const char *first = lanes ? print_halves(printer, s->values, lanes) : "";
    const char *products =
        lanes ? FORMAT("%s * %s", first, print_halves(printer, s->values + lanes, lanes)) : "0";
    printer->helpers |= TX_USES_HALVES;
    tx_printer_line(printer, "%s %s;", s->text, products);
}

/* Operands are printed one statement at a time, so that the order of their declarations is fixed. */
static void print_statement(tx_printer *printer, const tx_statement *s)
{
    const char *first;
    switch (s->kind) {
    case TX_STATEMENT_LET:
        declare(printer, s->target, tx_printer_value(printer, s->args[0]));
        break;
    case TX_STATEMENT_ASSIGN:
        first = tx_printer_value(printer, s->args[0]);
        tx_printer_line(printer, "%s = %s;", tx_printer_value(printer, s->target), first);
        tx_printer_forget_registers(printer);
        break;
    case TX_STATEMENT_INPUT:
        declare(printer, s->target, s->text);
        break;
    case TX_STATEMENT_FOR:
        print_for(printer, s);
        break;
    case TX_STATEMENT_IF:
        tx_printer_line(printer, "if (%s) {", tx_printer_value(printer, s->args[0]));
        tx_printer_open_scope(printer);
        break;
    case TX_STATEMENT_END:
        tx_cursors_close(printer, (size_t)(s - printer->function->statements.at));
        tx_printer_close_scope(printer);
        tx_printer_line(printer, "}");
        break;
    case TX_STATEMENT_WRITE:
        print_write(printer, s);
        break;
    case TX_STATEMENT_STRETCH:
        print_stretch(printer, s);
        break;
    case TX_STATEMENT_COPY:
        first = tx_printer_operand(printer, s->args[1]);
        tx_printer_line(printer, "%s(to, a%" PRIu32 " + %s, %s);", s->text, s->parameter, first,
                        tx_printer_value(printer, s->args[0]));
        break;
    case TX_STATEMENT_SHARE:
        first = scratch_element(printer, s->args[1]->type, s->args[0]);
        tx_printer_line(printer, "%s = %s;", first, tx_printer_value(printer, s->args[1]));
        break;
    case TX_STATEMENT_FETCH:
        declare(printer, s->target, scratch_element(printer, s->target->type, s->args[0]));
        break;
    case TX_STATEMENT_ATOMIC:
        first = scratch_element(printer, s->args[1]->type, s->args[0]);
        tx_printer_line(printer, "atomic_%s(&%s, %s);", s->text, first,
                        tx_printer_value(printer, s->args[1]));
        break;
    case TX_STATEMENT_SHUFFLE:
        first = tx_printer_value(printer, s->args[1]);
        declare(printer, s->target,
                FORMAT("shuffle_xor(%s, %s)", first, tx_printer_value(printer, s->args[0])));
        break;
    case TX_STATEMENT_GROUP_REDUCE:
        first = tx_printer_value(printer, s->args[0]);
        printer->helpers |= TX_USES_SUBGROUPS;
        declare(printer, s->target, FORMAT("group_reduce_%s(%s, (local float *)scratch)", s->text, first));
        break;
    case TX_STATEMENT_HALF_PRODUCTS:
        print_half_products(printer, s);
        break;
    case TX_STATEMENT_BYTES:
        printer->helpers |= TX_USES_BYTES;
        declare(printer, s->target, FORMAT("%s(%s)", s->text, print_values(printer, s)));
        break;
    case TX_STATEMENT_RAISE:
        first = tx_printer_value(printer, s->args[0]);
        tx_printer_line(printer, "if (%s) watch[1] = %s;", first, tx_printer_value(printer, s->args[1]));
        break;
    case TX_STATEMENT_BARRIER:
        tx_printer_line(printer, "barrier(CLK_LOCAL_MEM_FENCE);");
        break;
    case TX_STATEMENT_EVALUATE:
        (void)tx_printer_value(printer, s->args[0]);
        break;
    case TX_STATEMENT_AWAIT:
        tx_printer_line(printer, "AWAIT_INPUTS();");
        break;
    case TX_STATEMENT_RESULT:
        first = print_vector(printer, s, tx_c_element_type(s->values[0]->type));
        tx_printer_line(printer, "%s%s%s;", s->text ? s->text : "return ", first, s->text ? ")" : "");
        break;
    }
}

/* What a text has used. */
typedef struct {
    uint32_t symbols, helpers;
} usage;

static void print_function(tx_text *text, const tx_code *code, const tx_function *function, usage *used)
{
    tx_printer printer = { .code = code, .function = function, .text = text };
    for (size_t i = 0; i < function->statements.count; i++) {
        const tx_statement *statement = &function->statements.at[i];
        printer.helpers |= statement->target && statement->target->type == TX_FLOAT64 ? TX_USES_DOUBLES : 0;
        for (size_t k = 0; k < TX_COUNT(statement->args); k++)
            tx_printer_count(&printer, statement->args[k]);
        for (size_t k = 0; k < statement->lanes; k++)
            tx_printer_count(&printer, statement->values[k]);
    }
    tx_text_add(text, "\nFUNCTION %s NAME(%s)(PARAMETERS, %s)\n{\n", function->returns, function->name,
                function->signature);
    for (size_t i = 0; i < function->statements.count; i++)
        print_statement(&printer, &function->statements.at[i]);
    tx_text_add(text, "}\n");
    used->symbols |= printer.symbols;
    used->helpers |= printer.helpers;
}

/* The lists in which parameters appear. */
typedef enum {
    AS_PARAMETERS,
    AS_ARGUMENTS,
    AS_KERNEL_PARAMETERS,
    AS_KERNEL_ARGUMENTS,
    AS_TABLE_WORDS
} list_form;

static void print_parameter(tx_text *text, const tx_parameter *parameter, size_t number, list_form form,
                            bool is_stage)
{
    const tx_value *value = parameter->value;
    bool is_workspace = parameter->kind == TX_PARAMETER_WORKSPACE;
    const char *type = value ? tx_c_element_type(value->stored) : is_workspace ? "float" : "uint";
    const char *access = parameter->is_written ? "" : "const ";
    /* Other groups write the workspace, the counters and what a stage reads. */
    const char *alias = value && !is_stage ? "restrict " : "";
    bool is_image = value && value->layout.is_image,
         declares = form == AS_PARAMETERS || form == AS_KERNEL_PARAMETERS;
    if (tx_is_local_parameter(parameter)) {
        tx_text_add(text, form == AS_PARAMETERS ? "local %s *a%zu" : "(local %s *)a%zu", type, number);
        return;
    }
    if (is_image && declares)
        tx_text_add(text, "%s_only image2d_t ", parameter->is_written ? "write" : "read");
    else if (form == AS_PARAMETERS)
        tx_text_add(text, "global %s%s *%s", access, type, alias);

    if (form == AS_TABLE_WORDS)
        tx_text_add(text, "(global %s%s *)words[%zu]", access, type, number);
    else if (!is_image && form == AS_KERNEL_PARAMETERS)
        tx_text_add(text, "global %suchar *%sheap%zu, ulong offset%zu", access, alias, number, number);
    else if (!is_image && form == AS_KERNEL_ARGUMENTS)
        tx_text_add(text, "(global %s%s *)(heap%zu + offset%zu)", access, type, number, number);
    else if (value)
        tx_text_add(text, "a%zu", number);
    else
        tx_text_add(text, "%s", is_workspace ? "workspace" : "counters");
}

static void print_list(tx_text *text, const tx_code *code, uint32_t symbols, list_form form)
{
    const char *separator = form == AS_PARAMETERS || form == AS_ARGUMENTS ? ", " : ",\n        ";
    for (size_t i = 0, printed = 0; i < code->parameters.count; i++) {
        if (form == AS_KERNEL_PARAMETERS && tx_is_local_parameter(&code->parameters.at[i]))
            continue;
        tx_text_add(text, "%s", printed++ ? separator : "");
        if (code->parameters.at[i].kind == TX_PARAMETER_STATUS && form != AS_KERNEL_PARAMETERS)
            tx_text_add(text, "%swatch", form == AS_PARAMETERS ? "uint *" : "");
        else
            print_parameter(text, &code->parameters.at[i], i, form, code->is_stage);
    }
    size_t word = code->parameters.count;
    for (int symbol = 0; symbol < TX_MAX_SYMBOLS; symbol++) {
        if (!(symbols >> symbol & 1))
            continue;
        if (form == AS_TABLE_WORDS)
            tx_text_add(text, ", (int)words[%zu]", word++);
        else
            tx_text_add(text, ", %ss%d", form == AS_PARAMETERS || form == AS_KERNEL_PARAMETERS ? "int " : "",
                        symbol);
    }
    if (code->is_stage)
        tx_text_add(text, ", %sgate", form == AS_PARAMETERS ? "stage_gate *" : "");
}

/* The rest of a wrapper, once it has `tile`. */
static void print_call(tx_text *text, const tx_code *code, uint32_t symbols, list_form form,
                       const char *scratch)
{
    size_t status = 0;
    while (status < code->parameters.count && code->parameters.at[status].kind != TX_PARAMETER_STATUS)
        status++;
    bool reports = status < code->parameters.count;
    tx_text_add(text, "%s", reports ? "    uint watch[2] = { 0, 0 };\n" : "");
    for (uint32_t phase = 0; phase == 0 || phase < code->phases; phase++) {
        tx_text_add(text, "%s    NAME(tile%.0u)(",
                    phase ? "    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n" : "", phase);
        print_list(text, code, symbols, form);
        tx_text_add(text, ",\n        tile, %s);\n%s", scratch, reports ? "    if (fault_of(watch))\n" : "");
        if (reports && code->is_stage)
            tx_text_add(text, "        report_in_stage(gate->state, words[%zu], fault_of(watch));\n", status);
        else if (reports)
            tx_text_add(text,
                        "        report_fault((global uint *)heap%zu, offset%zu, fault_of(watch)%s%.0u);\n",
                        status, status, phase ? " + " : "", phase * TX_FAULT_KINDS);
    }
    tx_text_add(text, "}\n\n");
}

static void print_stage(tx_text *text, const tx_code *code, uint32_t symbols)
{
    tx_text_add(
        text,
        "\nFUNCTION void KERNEL(local const ulong *words, stage_gate *gate, int tile, local uchar *scratch)\n"
        "{\n");
    print_call(text, code, symbols, AS_TABLE_WORDS, "scratch");
}

/* Declares the group's tile, as tx_dispatch_grid numbers them. */
static void print_tile(tx_text *text, const tx_code *code)
{
    tx_pool *pool = code->pool;
    if (tx_holds(pool, tx_less(pool, tx_code_work_items(code), tx_int(pool, TX_LONGEST_ROW + 1))))
        tx_text_add(text, "    const int tile = get_group_id(0)%s;\n",
                    code->has_offset ? " + get_global_offset(0) / get_local_size(0)" : "");
    else
        tx_text_add(text,
                    "    const int tile = get_global_id(1) * get_num_groups(0) + get_group_id(0);\n"
                    "    if (tile >= %" PRId64 ")\n        return;\n",
                    tx_fix(pool, code->tiles).i);
}

static void print_wrapper(tx_text *text, const tx_code *code, uint32_t symbols)
{
    const uint32_t line[TX_SIDES] = { code->group_size, 1, 1 },
                   *local = code->box.rank ? code->box.local : line;
    tx_text_add(text,
                "\nkernel %s__attribute__((reqd_work_group_size(%" PRIu32 ", %" PRIu32 ", %" PRIu32
                "))) void KERNEL(\n        ",
                code->uses_unit ? "UNIT_KERNEL " : "", local[0], local[1], local[2]);
    print_list(text, code, symbols, AS_KERNEL_PARAMETERS);
    tx_text_add(text, ")\n{\n");
    if (code->scratch_bytes)
        tx_text_add(text, "    local uint4 scratch[%" PRIu32 "];\n", (code->scratch_bytes + 15) / 16);
    for (size_t i = 0; i < code->parameters.count; i++)
        if (tx_is_local_parameter(&code->parameters.at[i]))
            tx_text_add(text, "    local uint4 a%zu[%" PRId64 "];\n", i,
                        tx_local_tensor_bytes(code->pool, code->parameters.at[i].value) / TX_VECTOR_BYTES);
    print_tile(text, code);
    tx_text_add(text, "%s", code->is_hidden ? "    exit_while_hidden();\n" : "");
    print_call(text, code, symbols, AS_KERNEL_ARGUMENTS,
               code->scratch_bytes ? "(local uchar *)scratch" : "0");
}

/* All of the kernel but its name. */
static usage print_body(tx_text *text, const tx_code *code)
{
    tx_printer macros = { .code = code };
    for (size_t i = 0; i < code->definitions.count; i++)
        tx_text_add(text, "#define %s %s\n", code->definitions.at[i].name,
                    tx_printer_operand(&macros, code->definitions.at[i].value));
    tx_text functions = { 0 };
    usage used = { macros.symbols, code->has_foreign_source && code->target->fp64 ? TX_USES_DOUBLES : 0 };
    for (size_t i = 0; i < code->functions.count; i++)
        print_function(&functions, code, &code->functions.at[i], &used);
    uint32_t symbols = used.symbols;

    tx_text_add(text, "#define AWAIT_INPUTS()%s\n#define PARAMETERS ",
                code->is_stage ? " pass_gate(gate)" : "");
    print_list(text, code, symbols, AS_PARAMETERS);
    tx_text_add(text, "\n#define ARGUMENTS ");
    print_list(text, code, symbols, AS_ARGUMENTS);
    tx_text_add(text, "\n%s", tx_text_string(&functions));
    if (code->skeleton)
        tx_text_add(text, "\n%s", code->skeleton);
    text->failed |= functions.failed;
    tx_text_release(&functions);

    (code->is_stage ? print_stage : print_wrapper)(text, code, symbols);
    for (size_t i = 0; i < code->definitions.count; i++)
        tx_text_add(text, "#undef %s\n", code->definitions.at[i].name);
    tx_text_add(text,
                "#undef AWAIT_INPUTS\n#undef PARAMETERS\n#undef ARGUMENTS\n#undef NAME\n#undef KERNEL\n");
    return used;
}

static void print_helpers(tx_text *text, const tx_target *target, uint32_t helpers)
{
    const tx_dialect own = target->dialect ? *target->dialect : (tx_dialect){ 0 };
    const char *const sources[] = { tx_cl_doubles,   tx_cl_halves, tx_cl_stretch,    own.streaming,
                                    tx_cl_subgroups, tx_cl_bytes,  own.rounded_bytes };
    if (helpers & TX_USES_BYTES)
        tx_text_add(text,
                    "#define HAS_KHRONOS_DOT %d\n#define HAS_ARM_DOT %d\n#define HAS_QUALCOMM_DOT %d\n"
                    "#define HAS_UNSIGNED_DATA %d\n",
                    target->byte_dots == TX_DOTS_KHRONOS, target->byte_dots == TX_DOTS_ARM,
                    target->byte_dots == TX_DOTS_QUALCOMM, target->architecture->habits.unsigned_data);
    for (size_t bit = 0; bit < TX_COUNT(sources); bit++)
        if (helpers >> bit & 1)
            tx_text_add(text, "%s", sources[bit]);
}

/* A comment on the tensors of the first launch that uses the kernel. */
static void print_arguments(tx_text *text, const tx_code *code)
{
    for (size_t i = 0; i < code->parameters.count; i++) {
        const tx_value *value = code->parameters.at[i].value;
        if (!value)
            continue;
        const char *role = value->is_local ? "local" : value->kind == TX_VALUE_CONSTANT ? "constant" : "read";
        tx_text_add(text, "// a%zu: %s %s", i,
                    code->parameters.at[i].is_written && !value->is_local ? "written" : role,
                    tx_dtype_name(value->stored));
        tx_dims_print(text, &value->shape);
        tx_text_add(text, " ");
        tx_layout_print(text, &value->layout, value->shape.rank);
        tx_text_add(text, "\n");
    }
}

tx_status tx_print_kernel(const tx_code *code, tx_printed *out, tx_error *err)
{
    if (code->arena->failed)
        return tx_fail_memory(err);
    tx_arena *arena = code->graph->arena;
    tx_text body = { 0 }, head = { 0 };
    usage used = print_body(&body, code);
    out->symbols = used.symbols;
    print_helpers(&head, code->target, used.helpers);
    if (!code->target->anonymous)
        print_arguments(&head, code);
    const char *label = code->target->anonymous ? "k" : code->label;
    out->hash = tx_hash_string(tx_hash_string(0, label), tx_text_string(&body));
    out->name = tx_arena_format(arena, "%s_%012" PRIx64, label, out->hash >> 16);
    out->source = tx_arena_format(arena, "\n%s#define KERNEL %s\n#define NAME(part) %s_##part\n%s",
                                  tx_text_string(&head), out->name, out->name, tx_text_string(&body));
    bool failed = body.failed || head.failed || code->arena->failed || arena->failed;
    tx_text_release(&head);
    tx_text_release(&body);
    return failed ? tx_fail_memory(err) : TX_OK;
}
