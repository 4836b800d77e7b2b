/* The list of passes. */
#include "passes/passes.h"

#include "passes/recognise.h"

tx_status tx_optimize(tx_graph *graph, const tx_pass_options *options, tx_error *err)
{
    static const struct {
        const char *name;
        void (*run)(tx_graph *graph);
    } passes[] = {
        { "recognising norms", tx_recognise_norms },
        { "recognising attention", tx_recognise_attention }, /* after norms: needs the softmax whole */
        { "fusing tails", tx_fuse_tails },
        { "inlining maps", tx_inline_maps }, /* after tails: a tail is never computed twice */
        { "recognising activations", tx_recognise_activations },
        { "folding scales", tx_fold_scales },
        { "merging products", tx_merge_products },
    };
    tx_place_custom(graph, options); /* before pruning, which sees only what expressions load */
    tx_graph_prune(graph);
    for (size_t i = 0; i < TX_COUNT(passes); i++) {
        passes[i].run(graph);
        tx_graph_prune(graph);
        TX_TRY(tx_graph_status(graph, err));
        tx_status status = tx_graph_verify(graph, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "after %s", passes[i].name);
    }
    tx_use_winograd(graph, options);
    tx_choose_precision(graph, options);
    tx_split_large(graph, options); /* after precision: halves take less room */
    tx_graph_prune(graph);
    TX_TRY(tx_graph_verify(graph, err));
    tx_choose_layouts(graph, options);
    return tx_graph_status(graph, err);
}
