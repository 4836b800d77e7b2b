/* Prints the helpers that every kernel may use, in standard OpenCL C or in the target's dialect. */
#include "compiler/codegen/print.h"

extern const char tx_cl_prelude[], tx_cl_standard[], tx_cl_standard_watch[], tx_cl_status[], tx_cl_watch[];

void tx_print_prelude(tx_text *text, const tx_target *target, tx_precision precision)
{
    static const tx_dialect none;
    const tx_dialect *own = target->dialect ? target->dialect : &none;
    bool has_halves = precision == TX_PRECISION_F16;
    tx_text_add(text, "#define HAS_IMAGES %d\n#define HAS_DIALECT %d\n\n%s\n%s\n%s", target->images,
                own->helpers != NULL, tx_cl_prelude,
                has_halves && own->approximations ? own->approximations
                                                  : "ACTIVATIONS(float, FLOAT_LITERAL)\n",
                own->helpers ? own->helpers : tx_cl_standard);
    if (tx_subgroup_mma(target, precision))
        tx_print_subgroup_mma(text, target, tx_subgroup_mma(target, precision), false);
    if (has_halves)
        tx_text_add(text, "\n%s\n%s", own->watch ? own->watch : tx_cl_standard_watch, tx_cl_watch);
    else
        tx_text_add(text, "\n#define has_overflowed(watch) false\n");
    tx_text_add(text, "\n#define FAULT_OVERFLOW %d\n#define FAULT_EXPIRED %d\n%s", TX_FAULT_OVERFLOW,
                TX_FAULT_EXPIRED, tx_cl_status);
}
