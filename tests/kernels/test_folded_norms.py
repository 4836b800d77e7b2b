"""Norms that the products after them compute, against ONNX Runtime."""

import re

import numpy as np
import pytest

from harness import (
    reference,
    relative_error,
    run_model,
    tune_every_candidate,
)
from nets import TOLERANCE, Net

RMS = "sq = Mul(h, h) ms = ReduceMean<axes=[-1]>(sq) e = Add(ms, eps) d = Sqrt(e) u = Div(h, d) n = Mul(u, g)"
LAYER = "n = LayerNormalization(h, g, b)"


def block(norm, rows, depth, columns, tail="y = Tanh(p)", mean=1.0):
    """The first product only puts the rows into halves. Their mean is of the size of their deviation."""
    rng = np.random.default_rng(depth)
    text = f"m = MatMul(x, w0) h = Add(m, mean) {norm} q = MatMul(n, w1) p = Add(q, bias) {tail}"
    weights = {
        "w0": (8, depth),
        "mean": mean,
        "g": (depth,),
        "b": (depth,),
        "eps": 1e-5,
        "w1": rng.normal(0.02, depth**-0.5, (depth, columns)),
        "bias": (columns,),
    }
    return Net(text, {"x": (rows, 8)}, {k: v for k, v in weights.items() if re.search(rf"\b{k}\b", text)})


def kernels(net, folder, target):
    plan = net.plan(folder, "--precision", "f16", "--target", target)
    return re.findall(r"^(?:launch|stage) \d+: (\w+)_\w+ ", plan, re.MULTILINE)


@pytest.mark.parametrize(
    ("norm", "sizes", "target", "kernel"),
    [
        (LAYER, (70, 200, 44), "emulated-wgmma", "matmul"),
        (RMS, (37, 72, 100), "emulated-mma", "matmul"),
        (LAYER, (3, 300, 440), "emulated-chains", "matvec"),
        (RMS, (1, 520, 260), "emulated-mma", "matvec"),
        (LAYER, (2, 100, 9), "emulated-mma", "product"),
        (LAYER, (17500, 64, 24), "emulated-chains", "matmul"),
    ],
    ids=["warpgroups", "warps", "few rows", "one row", "nest", "many tiles"],
)
def test_a_product_takes_over_its_norm(norm, sizes, target, kernel, tmp_path):
    net = block(norm, *sizes)
    assert kernels(net, tmp_path, target)[1:] == [kernel]
    net.check("f16", "--target", target)


def test_a_pointwise_convolution_takes_over_a_norm_of_channels(tmp_path):
    net = Net(
        """c = Conv(x, w0) h = Transpose<perm=[0,2,3,1]>(c) n = LayerNormalization(h, g, b)
        t = Transpose<perm=[0,3,1,2]>(n) y = Conv<strides=[2,1]>(t, w1) wide = Conv(x, w0) z = Neg(wide)""",
        {"x": (2, 8, 5, 7)},
        {"w0": (68, 8, 1, 1), "g": (68,), "b": (68,), "w1": (20, 68, 1, 1)},
    )
    assert "layer_norm" not in kernels(net, tmp_path, "emulated-wgmma")
    net.check("f16", "--target", "emulated-wgmma")


@pytest.mark.parametrize(
    "reader",
    ["y = Conv<pads=[1,0,0,0]>(t, w1)", "y = Conv(t, w2)", "y = MatMul(t, w3)"],
    ids=["padded", "two rows in a sum", "a sum across rows"],
)
def test_a_norm_stays_unless_each_sum_takes_one_whole_row(reader, tmp_path):
    weights = {"w1": (20, 64, 1, 1), "w2": (20, 64, 2, 1), "w3": (64, 20)}
    net = Net(
        f"""c = Conv(x, w0) h = Transpose<perm=[0,2,3,1]>(c) n = LayerNormalization(h, g, b)
        t = Transpose<perm=[0,3,1,2]>(n) {reader}""",
        {"x": (1, 8, 2, 64)},
        {"w0": (64, 8, 1, 1), "g": (64,), "b": (64,)} | {k: v for k, v in weights.items() if k in reader},
    )
    assert "layer_norm" in kernels(net, tmp_path, "emulated-mma")
    net.check("f16", "--target", "emulated-mma")


def test_a_norm_with_another_reader_runs_beside_the_product(tmp_path):
    net = block(LAYER, 40, 96, 96, tail="t = Tanh(p) r = MatMul(t, w1) y = Add(r, n)")
    plan = net.plan(tmp_path, "--precision", "f16", "--target", "emulated-chains")
    assert re.search(r"stage 1: layer_norm.*\nstage 2: matmul.* beside 1,", plan)
    graph = "--precision", "f16", "--stage", "graph"
    assert "contract layer" in net.emit(tmp_path, *graph, "--target", "nvidia")
    assert "contract layer" not in net.emit(tmp_path, *graph, "--target", "nvidia-unchained")
    net.check("f16", "--target", "emulated-chains")


def test_flat_rows_give_the_shift_alone():
    model, feeds = block("n = LayerNormalization<epsilon=1e-12>(h, g, b)", 20, 768, 40, mean=1.25).build()
    feeds["x"][::2] = 0
    got = run_model(model, feeds, "--precision", "f16", "--target", "emulated-mma")["y"]
    assert relative_error(got, reference(model, feeds)["y"]) <= TOLERANCE["f16"]


def test_a_large_mean_costs_little_more_than_storing_the_rows_does():
    model, feeds = block(LAYER, 20, 768, 40, tail="y = Neg(p)", mean=30.0).build()
    want = reference(model, feeds)["y"]
    folded, apart = (
        relative_error(run_model(model, feeds, "--precision", "f16", "--target", target)["y"], want)
        for target in ("emulated-mma", "amd")
    )
    assert folded <= 2 * apart


@pytest.mark.parametrize(
    "sizes",
    [pytest.param((70, 264, 44), marks=pytest.mark.full), (2, 264, 500)],
    ids=["tensor cores", "matvec"],
)
def test_every_candidate_agrees_with_the_plain_kernel(sizes, tmp_path):
    assert len(tune_every_candidate(*block(LAYER, *sizes).build(), tmp_path, "f16", "emulated-wgmma")) >= 10
