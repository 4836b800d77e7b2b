"""Compares the operators of com.microsoft with ONNX Runtime, or with NumPy where that lacks a CPU kernel."""

import functools
import itertools
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import batch
import sessions
from agreement import assert_agree, oracle
from operator_cases import Case, Draw, as_array, int32, lines


@dataclass
class Contributed(Case):
    expect: Callable[[], dict] | None = None  # gives the outputs, in place of ONNX Runtime
    defined: Callable[[str, np.ndarray], np.ndarray] | None = None  # the part of an output that is specified

    def build(self):
        model, feeds = super().build()
        for port in model.graph.output:
            if port.name.startswith("scores"):  # ONNX Runtime does not infer their type
                port.type.tensor_type.elem_type = 1
        return model, feeds


def by_oracle(nodes: str, feeds: dict, weights: dict | None = None) -> dict:
    return oracle(*Contributed("", nodes, feeds, weights or {}).build())


# GroupQueryAttention


def grouped_step(r, lengths, queries, past, keys=None) -> dict:
    """Inputs for four heads of queries and two of keys. `lengths` are those of the entries after the step."""
    rows, keys, total = len(lengths), queries if keys is None else keys, max(lengths)
    feeds = {"q": r(rows, queries, 64), "k": r(rows, keys, 32), "v": r(rows, keys, 32)}
    feeds |= {"pk": r(rows, 2, past, 16), "pv": r(rows, 2, past, 16), "bias": r(rows, 1, queries, total)}
    feeds |= {"last": int32(*lengths) - 1, "total": np.int32(total)}
    return feeds | {"ids": r.rng.integers(0, 8, (rows, queries))}


def grouped(forms: list[tuple[str, str]]) -> str:
    """A node for each pair of further attributes and further inputs."""
    node = """y{0}, k{0}, v{0}{3} = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2{1}>(
        q, k, v, pk, pv, last, total{2})\n"""
    return "".join(
        node.format(i, *form, f", scores{i}" * ("qk_output" in form[0])) for i, form in enumerate(forms)
    )


def groups(r):
    weights = {"cos": np.cos(angles := r(12, 8)), "sin": np.sin(angles), "sink": r(4)}
    forms = [
        (", causal=0", ""),
        (", do_rotary=1, local_window_size=2, qk_output=1", ", cos, sin"),
        (", do_rotary=1, rotary_interleaved=1", ", cos, sin, ids"),
        (", softcap=2.0, qk_output=2", ', "", "", "", bias, sink'),
    ]
    steps = {
        "padded_prompt": ([3, 1], 3, 0),
        "prompt_in_a_buffer": ([2, 3], 3, 5),
        "first_token": ([1, 1], 1, 0),
        "token": ([2, 4], 1, 3),
        "chunk_in_a_buffer": ([5], 2, 6),
        "borrowed_prompt": ([3, 2], 3, 3, 0),
        "borrowed_token": ([4, 2], 1, 6, 0),
        "borrowed_chunk": ([5], 2, 5, 0),
    }
    for name, step in steps.items():
        yield Contributed(f"groups_{name}", grouped(forms), grouped_step(r, *step), weights)

    nodes = """a, nk, nv = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
            q, k, v, pk, pv, last, total, cos, sin, ids)
        y, sk, sv = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
            a, none, none, nk, nv, last, total, cos, sin, ids)"""
    steps = [grouped_step(r, [past + new], new, past) for past, new in ((0, 3), (3, 1), (4, 2), (0, 2))]
    steps = [{key: value for key, value in step.items() if key != "bias"} for step in steps]
    yield Contributed("groups_two_layers", nodes, steps[0], weights | {"none": r(1, 0, 32)}, later=steps[1:])

    feeds = grouped_step(r, [4, 3, 5], 3, 8) | {"counts": int32(2, 0, 3)}
    is_token = np.arange(3) < feeds["counts"][:, None]
    feeds["v"][~is_token] = np.nan
    forms = [(", do_rotary=1", f', cos, sin, {ids}, "", "", "", "", "", "", counts') for ids in ('""', "ids")]
    yield Contributed(
        "groups_padded_chunk",
        grouped(forms),
        feeds,
        weights,
        defined=lambda name, value: value[is_token] if name.startswith("y") else value,
    )


# Attention, MultiHeadAttention and RotaryEmbedding


def attention(r):
    def step(queries, filled):
        feeds = {name: r(4, queries, 8) for name in "qkv"} | {"pk": r(4, 2, 6, 4), "pv": r(4, 2, 6, 4)}
        feeds |= {"n": int32(filled), "beams": r.rng.integers(0, 2, (2, 2, 6), np.int32)}
        return feeds | {"bias": r(1, 2, queries, filled + queries)}

    node = """y#, k#, v#, scores# = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(
        q, k, v, "", "", bias, pk, pv, n{0})"""
    later = [step(1, 2), step(1, 5), step(2, 3)]
    nodes = lines(node, ["", ", beams"])
    yield Contributed("shared_buffer", nodes, step(2, 1), later=later, defined=without_marks)

    for queries, keys in (3, 5), (4, 2), (1, 3):
        feeds = {"q": r(2, queries, 8), "k": r(2, keys, 8), "v": r(2, keys, 12)}
        nodes = "y, a, b, scores = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v)"
        yield Contributed(f"unidirectional_{queries}_by_{keys}", nodes, feeds, defined=without_marks)

    feeds = {"x": r(2, 2, 6), "past": r(2, 2, 2, 6, 4), "n": int32(3)}
    weights = {"w": r(6, 24) / 2, "c": r(24)}

    def with_a_growing_cache():
        nodes = 'y, present = ms.Attention<num_heads=2, unidirectional=1>(x, w, c, "", past)'
        want = by_oracle(nodes, feeds | {"past": feeds["past"][..., :3, :]}, weights)
        return want | {"present": np.concatenate([want["present"], feeds["past"][..., 5:, :]], 3)}

    nodes = """y, present = ms.Attention<num_heads=2, unidirectional=1, past_present_share_buffer=1>(
        x, w, c, "", past, "", n)"""
    yield Contributed("shared_buffer_projected", nodes, feeds, weights, expect=with_a_growing_cache)


def rotations(r):
    feeds = {"x": r(2, 3, 32), "split": r(2, 2, 3, 16), "ids": [[1, 2, 3], [0, 6, 4]], "start": [4]}
    node = "y# = ms.RotaryEmbedding<num_heads=2, rotary_embedding_dim={0}, interleaved={1}>({2}, cos, sin)"
    nodes = lines(node, (6, 8), (0, 1), ("x, ids", "split, start"))
    nodes += "packed = ms.RotaryEmbedding<is_packed_batching=1, scale=2.0>(x, ids, cos, sin)"
    yield Contributed("rotary_wide_tables", nodes, feeds, {"cos": r(7, 8), "sin": r(7, 8)})


def without_marks(name: str, value: np.ndarray) -> np.ndarray:
    """The lowest float among the scores would dwarf any error in the others."""
    return np.where(value < -3e38, np.float32(9), value) if name.startswith("scores") else value


# Fusions


def fusions(r):
    names = ["Celu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu"]
    names += ["Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"]
    node = """y# = ms.FusedGemm<activation="{0}", activation_alpha=0.3, activation_beta=0.7,
        activation_gamma=1.5, alpha=0.6, beta=2.0, transB=1>(x, w, c)"""
    yield Contributed("fused_gemm", lines(node, names), {"x": r(3, 5)}, {"w": r(4, 5), "c": r(4)})
    nodes = 'y = ms.FusedConv<activation="HardSwish">(x, w) plain = ms.FusedConv(x, w)'
    yield Contributed("fused_conv", nodes, {"x": r(1, 2, 3, 3)}, {"w": r(3, 2, 2, 2)})

    nodes = """a, mean, factor, sum = ms.SkipLayerNormalization<epsilon=0.1>(x, skip, g, c, g)
        b, zero, root = ms.SkipSimplifiedLayerNormalization(x, skip, g, c)"""
    for shape in (2, 3, 8), (5, 8):
        feeds = {"x": r(*shape) + 3, "skip": r(*shape)}
        yield Contributed(f"skip_statistics_{len(shape)}", nodes, feeds, {"g": r(8), "c": r(8)})

    nodes = 'y, n = ms.EmbedLayerNormalization(ids, "", w, w, "", g, g, mask)'
    feeds = {"ids": int32([1, 2, 0], [0, 0, 2]), "mask": int32([1, 2, 0], [1, 0, 1])}
    yield Contributed("embedding_counts_ones", nodes, feeds, {"w": r(3, 4), "g": r(4)})


# Quantized operators


def small_codes(r, dtype, *shape):
    """ONNX Runtime's sums of pairs of these cannot saturate."""
    return r.codes(dtype, *shape) // 2


def quantized(r):
    feeds = {"a": small_codes(r, np.uint8, 3, 3, 8), "one": 0.1, "columns": r.scales(3)}
    feeds |= {"wide": r.scales(1, 3), "rows": r.scales(3, 1), "entries": r.scales(3, 1, 1)}
    weights = {"w": small_codes(r, np.int8, 8, 3), "c": r(3)}
    pairs = [*itertools.permutations(["one", "columns", "rows"], 2), ("wide", "one"), ("one", "entries")]
    nodes = lines("y# = ms.MatMulIntegerToFloat(a, w, {0})", map(", ".join, pairs))
    nodes += 'biased = ms.MatMulIntegerToFloat(a, w, columns, one, "", "", c)'
    yield Contributed("scales_in_any_order", nodes, feeds, weights)

    for k, n, block in (64, 8, 64), (23, 5, 16), (40, 16, 32):
        weights = {"w": r.codes(np.uint8, (k * n + 1) // 2), "s": r.scales(-(-k * n // block))}
        node = f"ms.MatMulBnb4<K={k}, N={n}, block_size={block}, quant_type={{0}}"
        nodes = lines(f"y# = {node}>({{1}}, w, s)", (0, 1), "xv")
        yield Contributed(f"bnb4_{k}x{n}", nodes, {"x": r(2, 5, k), "v": r(1, k)}, weights, tolerance=2e-6)

    back = r(3, n)  # ONNX Runtime's CPU provider takes every transB as 1
    matrix = functools.partial(by_oracle, f"y = {node.format(1)}>(x, w, s)", {"x": np.eye(k)}, weights)
    nodes = f"y = {node.format(1)}, transB=0>(x, w, s)"
    yield Contributed("bnb4_back", nodes, {"x": back}, weights, expect=lambda: {"y": back @ matrix()["y"].T})

    for dtype, direction, by_row in (np.uint8, "forward", 0), (np.int8, "bidirectional", 1):
        yield from quantized_lstm(r, dtype, direction, by_row)


def quantized_lstm(r, dtype, direction, by_row):
    """Close to ONNX Runtime's, which rounds the state, and equal to an LSTM of what the codes stand for."""
    count = 1 + (direction == "bidirectional")
    parameters = (count, 20) if by_row else (count,)
    weights = {"w": small_codes(r, dtype, count, 6, 20), "u": small_codes(r, dtype, count, 5, 20)}
    weights |= {"ws": r.scales(*parameters) / 3, "us": r.scales(*parameters) / 3}
    weights |= {
        "z": np.full(parameters, 64 * (dtype == np.uint8), dtype),
        "b": r(count, 40),
        "p": r(count, 15),
    }
    feeds = {"x": r(4, 2, 6), "n": int32(4, 2), "h": r(count, 2, 5) / 2, "c": r(count, 2, 5)}
    rest = f'<hidden_size=5, direction="{direction}">({{0}}, w, u, b, n, h, c, p{{1}})'
    nodes = "y, last, memory = ms.DynamicQuantizeLSTM" + rest.format("x", ", ws, z, us, z")
    yield Contributed(f"lstm_{direction}", nodes, feeds, weights, tolerance=1e-2)

    def in_floats():
        zero = weights["z"].reshape(count, 1, -1).astype(np.float32)
        real = {key: ((weights[key] - zero) * weights[f"{key}s"].reshape(zero.shape)).mT for key in "wu"}
        plain = "q, s, o = DynamicQuantizeLinear(x) d = DequantizeLinear(q, s, o) y, last, memory = LSTM"
        return by_oracle(plain + rest.format("d", ""), feeds, weights | real)

    yield Contributed(f"lstm_{direction}_in_floats", nodes, feeds, weights, expect=in_floats)


# Operators with a state


def states(r):
    forms = [
        (2, 2, 2, "gated_delta", 3),
        (4, 1, 2, "gated", 1),
        (1, 2, 4, "delta", 2),
        (2, 2, 4, "linear", 5),
    ]
    for queries, keys, values, rule, length in forms:
        feeds = {
            "q": r(2, length, queries * 4),
            "k": r(2, length, keys * 4) / 2,
            "v": r(2, length, values * 3),
        }
        feeds |= {"decay": -abs(r(2, length, values * (4 if rule == "gated" else 1)))}
        feeds |= {"beta": abs(r(2, length, 1 if rule == "delta" else values)) / 3, "past": r(2, values, 4, 3)}
        nodes = f"""y, state = ms.LinearAttention<q_num_heads={queries}, kv_num_heads={values},
            update_rule="{rule}", scale={length % 2 / 3}>(q, k, v, past, decay, beta)"""
        yield Contributed(f"linear_attention_{rule}", nodes, feeds)
    for length in 1, 7:
        feeds = {"x": r(2, 6, length), "past": r(2, 6, 2), "rows": r(2, length, 6)}
        feeds |= {"deep": r(2, length, 2, 3), "deep_past": r(2, 4, 2, 3)}
        nodes = """a, sa = ms.CausalConvWithState<activation="silu">(x, w, b, past)
            c, sc = ms.CausalConvWithState<channels_last=1>(rows, w)
            d, sd = ms.CausalConvWithState<channels_last=1, dilation=2>(deep, w, b, deep_past)"""
        yield Contributed(f"causal_conv_{length}", nodes, feeds, {"w": r(6, 1, 3), "b": r(6)})


# Diffusion models


def group_norm(x, groups, scale, shift, activation, epsilon):
    parts = x.astype(np.float64).reshape(len(x), -1, groups, x.shape[-1] // groups)
    parts = (parts - parts.mean((1, 3), keepdims=True)) / np.sqrt(parts.var((1, 3), keepdims=True) + epsilon)
    y = parts.reshape(x.shape) * scale + shift
    return (y / (1 + np.exp(-y)) if activation else y).astype(x.dtype)


def group_norms(r, shape, groups, activation, channels_last, dtype):
    def placed(value):
        return value if channels_last or value.ndim == 2 else np.moveaxis(value, -1, 1)

    n, *_, c = shape
    given = {"x": r(*shape) + 2, "whole": r(*shape), "pixel": r(n, 1, 1, c), "row": r(n, c)}
    given = {name: value.astype(dtype) for name, value in given.items()}
    weights = {"g": r(c), "b": r(c), "bias": r(c).astype(dtype)}
    attributes = f"<groups={groups}, activation={activation}, channels_last={channels_last}, epsilon=0.01>"
    nodes = f"y = ms.GroupNorm{attributes}(x, g, b)\n"
    nodes += lines(f"y#, s# = ms.SkipGroupNorm{attributes}(x, g, b, {{0}})", ["whole, bias", "pixel", "row"])
    sums = {"": given["x"], "0": given["x"] + given["whole"] + weights["bias"]}
    sums |= {"1": given["x"] + given["pixel"], "2": given["x"] + given["row"][:, None, None]}
    want = {f"s{key}": value for key, value in sums.items() if key}
    for key, value in sums.items():
        want[f"y{key}"] = group_norm(value, groups, weights["g"], weights["b"], activation, 0.01)
    return Contributed(
        f"group_norm_{groups}",
        nodes,
        {name: placed(value) for name, value in given.items()},
        weights,
        tolerance=2e-5 if dtype == np.float32 else 3e-3,
        expect=lambda: {name: placed(value) for name, value in want.items()},
    )


def diffusion(r):
    yield group_norms(r, (2, 3, 2, 8), 2, 0, 1, np.float32)
    yield group_norms(r, (2, 3, 3, 3), 3, 1, 0, np.float32)
    yield group_norms(r, (1, 2, 5, 12), 4, 1, 1, np.float16)

    feeds = {"x": r(2, 5, 6, 4), "line": r(1, 7, 4)}
    weights = {"w": r(6, 3, 2, 4), "half": r(6, 3, 3, 2), "taps": r(6, 3, 4), "b": r(6)}
    convs = """a = {0}<pads=[1,0,1,1], strides=[2,1], kernel_shape=[3,2]>(x, w, b)
        c = {0}<group=2, auto_pad="SAME_UPPER">(x, half) d = {0}<dilations=[2]>(line, taps, b)"""

    def with_channels_first():
        moved = [
            {key: np.moveaxis(x, -1, min(1, x.ndim - 1)) for key, x in xs.items()} for xs in (feeds, weights)
        ]
        return {key: np.moveaxis(y, 1, -1) for key, y in by_oracle(convs.format("Conv"), *moved).items()}

    yield Contributed("nhwc_conv", convs.format("ms.NhwcConv"), feeds, weights, expect=with_channels_first)

    for shape in (2, 3, 10), (1, 1, 16):
        x, skip, bias = r(*shape), r(*shape), r(shape[-1])
        left, right = np.split(x + bias, 2, -1)
        gelu = right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2
        want = {"sum": x + bias + skip, "gated": as_array(left * gelu)}
        nodes = "sum = ms.BiasAdd(x, bias, skip) gated = ms.BiasSplitGelu(x, bias)"
        yield Contributed(
            f"biases_{shape[-1]}", nodes, {"x": x, "skip": skip}, {"bias": bias}, expect=want.copy
        )


# Windowed caches and experts


def windows(r):
    weights = {"cos": np.cos(angles := r(20, 8)), "sin": np.sin(angles)}
    nodes = grouped([(", do_rotary=1, local_window_size=3, sliding_window_cache=1", ", cos, sin")])
    for lengths, queries, capacity in ([2], 2, 3), ([7], 7, 3), ([3, 9], 1, 3), ([6, 8], 1, 5), ([13], 6, 5):
        feeds = grouped_step(r, lengths, queries, capacity)
        spare = capacity - 2
        kept = [total - spare * max(0, math.ceil((total - capacity) / spare)) for total in lengths]
        is_kept = (np.arange(capacity) < np.array(kept)[:, None])[:, None, :, None]
        yield Contributed(
            f"window_{lengths[-1]}_of_{capacity}",
            nodes,
            {name: value for name, value in feeds.items() if name not in ("bias", "ids")},
            weights,
            defined=lambda name, x, is_kept=is_kept: x if name[0] == "y" else np.where(is_kept, x, 0),
        )


def with_raw_shares(nodes: str, feeds: dict, weights: dict) -> dict:
    """ONNX Runtime's QMoE for CPUs normalises the shares even where it is told not to."""
    results, powers = by_oracle(nodes, feeds, weights), np.sort(np.exp(feeds["scores"]))
    return results | {"raw": results["y"] * (powers[:, -2:].sum(1) / powers.sum(1)).reshape(2, 3, 1)}


def experts(r):
    feeds = {"x": r(2, 3, 32), "scores": 3 * r(6, 5)}
    gated = 'activation_type="swiglu", swiglu_fusion=1, activation_alpha=1.7, activation_beta=1.0'
    gated += ", swiglu_limit=0.9"
    floats = {
        "up": r(5, 64, 32) / 4,
        "b": r(5, 64),
        "down": r(5, 32, 64),
        "c": r(5, 32),
        "narrow": r(5, 32, 32),
    }
    nodes = f"""plain = ms.MoE<k=2>(x, scores, up, b, down, c)
        gated = ms.MoE<k=3, normalize_routing_weights=1, {gated}>(x, scores, up, b, narrow, c)"""
    for kind in "gelu", "silu", "identity":
        nodes += f' {kind} = ms.MoE<k=1, activation_type="{kind}">(x, scores, up, "", down)'
    yield Contributed("experts", nodes, feeds, floats, tolerance=1e-4)

    def codes(*shape):
        return r.rng.integers(0, 256, shape).astype(np.uint8)

    for bits, blocks in (4, ()), (8, ()), (4, (2,)), (2, (2,)):
        weights = {"up": codes(5, 64, 4 * bits), "down": codes(5, 32, 4 * bits), "b": r(5, 64), "c": r(5, 32)}
        weights |= {"s": r(5, 64, *blocks) / 2**bits, "t": r(5, 32, *blocks) / 2**bits}
        options = f"k=2, expert_weight_bits={bits}, {gated}" + ", block_size=16" * len(blocks)
        given = "x, scores, up, s, b, down, t, c"
        nodes = f"""y = ms.QMoE<{options}, normalize_routing_weights=1>({given})
            raw = ms.QMoE<{options}>({given})
            mixed = ms.QMoE<{options}, normalize_routing_weights=1>(
                {given}, "", "", "", "", "", "", mixing)"""
        if blocks:
            weights |= {"z": codes(5, 64, 1), "o": codes(5, 32, 1)}
            nodes += f' shifted = ms.QMoE<{options}, normalize_routing_weights=1>({given}, "", "", "", z, o)'
        name = f"experts_of_{bits}_bits" + "_in_blocks" * len(blocks)
        arguments = nodes, feeds | {"mixing": np.exp(r(6, 5))}, weights
        yield Contributed(
            name, *arguments, tolerance=1e-4, expect=functools.partial(with_raw_shares, *arguments)
        )


FAMILIES = [windows, experts, groups, attention, rotations, fusions, quantized, states, diffusion]


@functools.cache
def cases() -> dict[str, Contributed]:
    return {case.name: case for family in FAMILIES for case in family(Draw(family.__name__))}


def check(name: str, **options) -> None:
    case = cases()[name]
    model, first = case.build()
    with sessions.Session(model, **options) as session:
        for changes in {}, *case.later:
            feeds = first | {key: as_array(value) for key, value in changes.items()}
            results = [session.run(feeds), case.expect() if case.expect else oracle(model, feeds)]
            if case.defined:
                results = [{key: case.defined(key, value) for key, value in r.items()} for r in results]
            assert results[0].keys() == results[1].keys()
            assert_agree(*results, case.tolerance)


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    args = parser.parse_args()
    return batch.report(check, [name for name in cases() if re.search(args.pattern, name)], args)


if __name__ == "__main__":
    sys.exit(main())
