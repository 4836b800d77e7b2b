"""Every kernel family, on each kind of storage and for each kind of device, against ONNX Runtime."""

import re

import numpy as np
import pytest

import nets
from harness import hopper_profile, run_model, tune_every_candidate

SETTINGS = {
    "default": ("f32",),
    "default-f16": ("f16",),
    "local-memory": ("f32", "--target", "amd"),
    "images": ("f32", "--target", "adreno", "--storage", "image"),
    "half-images": ("f16", "--target", "intel", "--storage", "image"),
    "minimal": ("f32", "--target", "minimal"),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_family(name, setting):
    nets.FAMILIES[name].check(*SETTINGS[setting])


@pytest.mark.parametrize("instruction", ["mma", "wgmma"])
@pytest.mark.parametrize("name", ["convolutions", "products", "attention"])
def test_tensor_core_skeletons_through_their_twins(name, instruction, tmp_path):
    options = "--target", f"emulated-{instruction}"
    plan = nets.FAMILIES[name].plan(tmp_path, "--precision", "f16", *options)
    assert "mma " in plan
    nets.FAMILIES[name].check("f16", *options)


def test_attention_by_warpgroups(tmp_path):
    net, options = nets.attention(4100, 120, 64, 56), ("--target", "emulated-wgmma")
    plan = net.plan(tmp_path, "--precision", "f16", *options)
    assert re.search(r"attention_\w+ \(wgmma", plan)
    net.check("f16", *options)


@pytest.mark.parametrize(
    ("text", "rows", "depth", "columns", "schedule"),
    [
        ("n = Softmax(x) h = MatMul(n, w) y = Add(h, b)", 17000, 72, 760, "4x1 pipelined"),
        pytest.param(
            "n = Softmax(x) y = MatMul(n, w)", 4000, 3000, 760, "8x1 pipelined", marks=pytest.mark.full
        ),
    ],
    ids=["consumers alternate", "consumers share"],
)
def test_large_products_specialise_their_warps(text, rows, depth, columns, schedule, tmp_path):
    net = nets.Net(text, {"x": (rows, depth)}, {"w": (depth, columns), "b": (columns,)})
    options = "--target", hopper_profile("emulated-wgmma")
    assert schedule in net.plan(tmp_path, "--precision", "f16", *options)
    net.check("f16", *options)


def test_a_sliding_convolution_that_persists(tmp_path):
    text = "a = Conv(x, w0) b = Conv<pads=[1,2,1,2], dilations=[1,2]>(a, w1) y = Add(a, b)"
    net = nets.Net(text, {"x": (1, 4, 190, 200)}, {"w0": (16, 4, 1, 1), "w1": (16, 16, 3, 3)})
    options = "--target", "emulated-chains"
    plan = net.plan(tmp_path, "--precision", "f16", *options)
    assert re.search(r"stage \d: .* taps 3\).* 132 groups", plan)
    net.check("f16", *options)


# One problem each, so that trying all candidates stays quick.
SINGLES = {
    "product": nets.Net("n = Neg(x) y = MatMul(n, w) again = Abs(n)", {"x": (70, 264)}, {"w": (264, 44)}),
    "attention": nets.attention(20, 70, 16, 8),
    "norm": nets.Net("y = Softmax(x)", {"x": (5, 333)}),
}


@pytest.mark.parametrize(
    ("name", "precision", "target"),
    [
        ("product", "f32", "nvidia"),
        ("product", "f16", "emulated-wgmma"),
        pytest.param("attention", "f16", "emulated-mma", marks=pytest.mark.full),
        ("norm", "f32", "amd"),
    ],
)
def test_every_candidate_agrees_with_the_plain_kernel(name, precision, target, tmp_path):
    assert len(tune_every_candidate(*SINGLES[name].build(), tmp_path, precision, target)) >= 5


@pytest.mark.full
@pytest.mark.parametrize("precision", ["f16", "f32"])
@pytest.mark.parametrize("rows", ["Identity(t)", "LayerNormalization(t, gain)"])
def test_large_tiles_of_warps(rows, precision, tmp_path):
    """Their sides need not be powers of two, so that they can fill the compute units."""
    text = f"t = Tanh(x) n = {rows} h = MatMul(n, w) y = Tanh(h)"
    net = nets.Net(text, {"x": (4100, 256)}, {"gain": (256,), "w": (256, 760)})
    options = "--target", "emulated-mma"
    assert re.search(
        r"\(mma\S* (96x128|128x96|128x192) ", net.plan(tmp_path, "--precision", precision, *options)
    )
    net.check(precision, *options)


@pytest.mark.parametrize("setting", ["local-memory", "half-images"])
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_no_access_is_out_of_bounds_or_racing(name, setting, oclgrind):
    run_model(*nets.FAMILIES[name].build(), "--cache", "off", "--precision", *SETTINGS[setting])


# Few rows, each too long for one group. Their means are far larger than their deviations.
LONG_SUMS = nets.Net(
    """c = Conv(x, w, far) r = Reshape(c, groups) n = InstanceNormalization(r, two, two) y = Reshape(n, whole)
    i = InstanceNormalization(c, far, far) mean = GlobalAveragePool(c) total = ReduceSum(c)
    top = ReduceMax<axes=[1]>(line) l = LayerNormalization(line, gain) count = ReduceSum(ints)""",
    {"x": (2, 3, 180, 187), "line": (3, 33001), "ints": np.arange(33003).reshape(-1, 3)},
    {
        "w": (6, 3, 1, 1),
        "far": np.full(6, 4.0),
        "groups": [0, 2, -1],
        "two": (2,),
        "whole": [2, 6, 180, 187],
        "gain": (33001,),
    },
)


@pytest.mark.parametrize(("precision", "target"), [("f32", "amd"), ("f16", "adreno")])
def test_long_sums_are_spread_over_the_device(precision, target, tmp_path):
    plan = LONG_SUMS.plan(tmp_path, "--target", target)
    assert "layer_norm" not in plan
    LONG_SUMS.check(precision, "--target", target)


def test_narrow_groups_few_columns_and_odd_rows_on_tensor_cores(tmp_path):
    net = nets.Net(
        """a = Conv(x, w0) g = Conv<group=6, pads=[1,1,1,1]>(a, w1, b) r = Relu(g) y = Conv(r, w2)
        z = MatMul(rows, w3)""",
        {"x": (1, 8, 5, 14), "rows": (9, 16)},
        {"w0": (24, 8, 1, 1), "w1": (12, 4, 3, 3), "b": (12,), "w2": (3, 12, 1, 9), "w3": (16, 43)},
    )
    options = "--target", "emulated-wgmma"
    plan = net.layers(tmp_path, "--precision", "f16", *options)
    assert (
        "nest" not in plan
        and "axes [1, 1, 12, 5, 14, 24, 3, 3]" in plan
        and "store_stretch" in net.emit(tmp_path, "--precision", "f16", *options)
    )
    net.check("f16", *options)


def test_merged_groups_whose_results_need_a_floats_digits(tmp_path):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-99, 99, shape) * 1.0 for shape in ((1, 8, 5, 6), (8, 4, 3, 3)))
    net = nets.Net(
        "g = Conv<group=2>(x, w) q = Mul(g, third) y = Round(q)", {"x": x}, {"w": w, "third": 1 / 3}
    )
    options = "--target", "emulated-mma"
    graph = net.emit(tmp_path, "--precision", "f16", "--stage", "graph", *options)
    assert "float32[8, 8, 3, 3]" in graph and "reduce sum" in graph
    net.check("f16", *options)


@pytest.mark.parametrize(("rows", "is_streamed"), [(100, False), (600, True)])
def test_only_large_outputs_are_streamed_past_the_cache(rows, is_streamed, tmp_path):
    net = nets.Net("y = Add(x, row)", {"x": (rows, 1), "row": (4096,)})
    assert ("store_streamed" in net.emit(tmp_path, "--target", "nvidia")) == is_streamed
    assert "store_streamed" not in net.emit(tmp_path, "--target", "nvidia", "--portable")
    net.check("f32")


def test_mirrored_padding_does_not_hide_which_axis_is_innermost(tmp_path):
    net = nets.Net(
        """a = Conv(x, w0) u = Resize<mode="nearest">(a, , twice) p = Pad<mode="reflect">(u, pads)
        y = Conv(p, w1)""",
        {"x": (1, 8, 6, 6)},
        {"w0": (16, 8, 1, 1), "w1": (8, 16, 3, 3), "twice": [1.0, 1, 2, 2], "pads": [0, 0, 1, 1] * 2},
    )
    source = net.emit(tmp_path, "--precision", "f16", "--target", "nvidia")
    assert re.search(r"copy_chunk\w*\(to, a0", source)
    net.check("f32")


def test_tensor_cores_copy_from_the_parts_of_a_concat(tmp_path):
    net = nets.Net(
        """a = Conv(x, w0) b = Conv(a, w1) c = Conv(b, w2) j = Concat<axis=1>(a, b, c)
        y = Conv<pads=[1,1,1,1]>(j, w3)""",
        {"x": (1, 8, 7, 9)},
        {"w0": (24, 8, 1, 1), "w1": (16, 24, 1, 1), "w2": (48, 16, 1, 1), "w3": (8, 88, 3, 3)},
    )
    options = "--target", "emulated-wgmma"
    source = net.emit(tmp_path, "--precision", "f16", *options)
    assert "KERNEL map_" not in source and re.search(r"copy_chunk\w*\(to, a2", source)
    net.check("f16", *options)


def test_a_dense_block_joins_two_tensors_at_a_time(tmp_path):
    steps = (
        f"j{i} = Concat<axis=1>({', '.join(f't{k}' for k in range(i))}) t{i} = Conv(j{i}, w{i})"
        for i in range(1, 6)
    )
    net = nets.Net(" ".join(steps), {"t0": (1, 8, 3, 3)}, {f"w{i}": (8, 8 * i, 1, 1) for i in range(1, 6)})
    plan = net.plan(tmp_path, "--target", "amd")
    assert max(len(reads.split()) for reads in re.findall(r"reads ([\d ]+)", plan)) <= 3
    net.check("f32")
