"""The operators of com.microsoft: agreement with an oracle, and what they refuse."""

import numpy as np
import pytest

import sessions
from batch import run_script
from contrib_cases import grouped_step
from operator_cases import Case, Draw, int32

r = Draw("refusals")
STEP = grouped_step(r, [4], 1, 3) | {"cos": r(8, 8), "two": r(1, 2, 32), "none": r(1, 0, 32)}
STEP |= {"x": r(1, 4, 3), "w": r(4, 1, 2), "m": r(2, 2), "picture": r(1, 2, 2, 4), "g": r(4)}
STEP |= {"ids": int32([0, 1, 0]), "codes": r.codes(np.uint8, 8), "mask": int32(1, 1, 1), "wide": r(8, 6)}
GROUPED = "y = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2{}>(q, {}, pk, pv, last, n{})"


def test_the_cases_in_the_simulator():
    run_script("contrib_cases.py", simulated=True)


@pytest.mark.full
def test_the_cases_on_the_device():
    run_script("contrib_cases.py", "--jobs", 2, simulated=False)


@pytest.mark.parametrize(
    "nodes, reason",
    [
        (GROUPED.format("", "two, two", ""), "as many as the queries, or none"),
        (GROUPED.format("", "none, none", ""), "borrowed cache of 3 rows is shorter"),
        (GROUPED.format(", causal=0, local_window_size=2", "k, v", ""), "no local_window_size"),
        (GROUPED.format(', v_quant_type="PER_TENSOR"', "k, v", ""), "quantized cache"),
        (GROUPED.format(", do_rotary=1", "k, v", ", cos, cos, last"), "position_ids of shape"),
        ('y = ms.MultiHeadAttention<num_heads=2>(k, k, v, "", "", "", pk, pv, n)', "past_sequence_length=4"),
        ('y = ms.MultiHeadAttention<num_heads=2>(k, k, v, "", mask)', "does not fit the batch"),
        ("y = ms.RotaryEmbedding<num_heads=4, rotary_embedding_dim=8>(q, n, wide, wide)", "fit neither"),
        ('y = ms.FusedGemm<activation="Elu">(m, m)', "activation_alpha is missing"),
        ('y = ms.FusedGemm<activation="Exp">(m, m)', "'Exp' is unknown"),
        ('y = ms.FusedConv<activation="Clip", activation_params=[0.0], group=4>(x, w)', "must list 2"),
        ('y = ms.EmbedLayerNormalization(ids, "", m, m, "", g, g)', "longer than the table of 2 positions"),
        ("y = ms.MatMulBnb4<K=32, N=1, block_size=16, quant_type=1>(k, codes, g)", "must have 16 elements"),
        ("y = ms.MatMulBnb4<K=2, N=2, block_size=16, quant_type=2>(m, codes, g)", "quant_type=2"),
        ("y, s = ms.LinearAttention<q_num_heads=2, kv_num_heads=2, state_window=2>(k, k, v)", "state_window"),
        ("y, s = ms.LinearAttention<q_num_heads=2, kv_num_heads=2>(k, k, v)", "do not fit update_rule"),
        ("y, s = ms.CausalConvWithState<state_length=3>(x, w)", "only state_length=0"),
        ("y = ms.GroupNorm<groups=3, activation=0>(picture, g, g)", "groups=3 does not divide"),
        ("y = ms.GroupNorm<groups=2, activation=2>(picture, g, g)", "activation=2"),
        ("y = ms.SkipGroupNorm<groups=2, activation=0>(picture, g, g, m)", r"must have shape \[1, 4\]"),
    ],
)
def test_a_refusal_names_its_cause(nodes, reason):
    model, feeds = Case("", nodes, STEP, {"n": np.int32(4)}).build()
    with pytest.raises(sessions.Error, match=reason):
        sessions.compile_for(model, feeds, "minimal", "f32")
