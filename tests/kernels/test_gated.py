"""Gated MLPs, whose two products become one with pairs of columns, against ONNX Runtime."""

import numpy as np
import pytest

from harness import hopper_profile, tune_every_candidate
from nets import Net

full = pytest.mark.full
TWO = """n = LayerNormalization(x, s) g = MatMul(n, w) e = Add(g, b) p = Sigmoid(e) f = Mul(e, p)
    u = MatMul(n, v) h = Mul(f, u) y = MatMul(h, d)"""
HALVES = "g = MatMul(x, w) e = Add(g, b) l, r = Split<axis=1>(e) f = Tanh(r) h = Mul(l, f) y = MatMul(h, d)"


def gated(text, rows, depth, width):
    columns, rng = width if text is TWO else 2 * width, np.random.default_rng(0)
    matrices = {name: rng.normal(0, depth**-0.5, (depth, columns)) for name in "wv"}
    return Net(text, {"x": (rows, depth)}, {**matrices, "s": (depth,), "b": (columns,), "d": (width, 3)})


@pytest.mark.parametrize(
    ("text", "sizes", "precision", "kernel"),
    [
        (TWO, (70, 64, 44), "f16", "mma "),
        (TWO, (2, 256, 300), "f32", "(matvec"),
        pytest.param(TWO, (70, 64, 43), "f32", "mma-x3", marks=full),
        pytest.param(TWO, (2, 9, 5), "f32", "(nest", marks=full),
        (HALVES, (33, 40, 21), "f32", "mma-x3"),
    ],
    ids=["halves", "two rows", "floats", "tiny", "one product"],
)
def test_only_the_combination_is_stored(text, sizes, precision, kernel, tmp_path):
    net, options = gated(text, *sizes), ("--target", hopper_profile("emulated-wgmma"))
    assert "pairs=i1" in net.emit(tmp_path, "--stage", "graph", "--precision", precision, *options)
    assert kernel in net.plan(tmp_path, "--precision", precision, *options)
    net.check(precision, *options)


def test_a_gate_with_another_reader_is_stored(tmp_path):
    net = gated(TWO, 70, 64, 44)
    net.text += " z = Softmax(f)"
    assert "pairs" not in net.emit(tmp_path, "--stage", "graph", "--target", "nvidia")


@full
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_every_candidate_agrees_with_the_plain_kernel(precision, tmp_path):
    timed = tune_every_candidate(
        *gated(TWO, 40, 64, 20).build(), tmp_path, precision, hopper_profile("emulated-mma")
    )
    assert {"mma", "tiled", "nest"} <= {name.split()[0].removesuffix("-x3") for name in timed}
