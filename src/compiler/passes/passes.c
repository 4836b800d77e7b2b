/* The list of passes. */
#include "compiler/passes/passes.h"

#include "compiler/passes/recognise.h"

tx_status tx_optimize(tx_graph *graph, const tx_pass_options *options, tx_error *err)
{
    static const struct {
        const char *name;
        void (*run)(tx_graph *graph);
        void (*run_for_target)(tx_graph *graph, const tx_pass_options *options);
    } passes[] = {
        { "recognising norms", tx_recognise_norms, NULL },
        { "recognising attention", tx_recognise_attention, NULL }, /* after norms: needs the softmax whole */
        { "spreading sums", NULL, tx_spread_sums },                /* before tails: leaves maps to fuse */
        { "merging groups", NULL, tx_merge_groups },
        { "hoisting products", NULL, tx_hoist_products }, /* before tails: they join the latest node */
        { "fusing tails", NULL, tx_fuse_tails },
        { "inlining maps", NULL, tx_inline_maps }, /* after tails: a tail is never computed twice */
        { "recognising activations", tx_recognise_activations, NULL },
        { "folding scales", tx_fold_scales, NULL },
        { "merging products", tx_merge_products, NULL },
    };
    tx_place_custom(graph, options); /* before pruning, which sees only what expressions load */
    tx_graph_prune(graph);
    for (size_t i = 0; i < TX_COUNT(passes); i++) {
        if (passes[i].run)
            passes[i].run(graph);
        else
            passes[i].run_for_target(graph, options);
        tx_graph_prune(graph);
        TX_TRY(tx_graph_status(graph, err));
        tx_status status = tx_graph_verify(graph, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "after %s", passes[i].name);
    }
    tx_use_winograd(graph, options);
    tx_choose_precision(graph, options);
    tx_fold_norms(graph, options);  /* after precision: needs rows of halves */
    tx_split_large(graph, options); /* after precision: halves take less room */
    tx_graph_prune(graph);
    tx_limit_tensors(graph, options); /* after splitting: each piece is a tensor */
    TX_TRY(tx_graph_verify(graph, err));
    tx_choose_layouts(graph, options);
    return tx_graph_status(graph, err);
}
