"""What must cost no launch of its own, and still give ONNX Runtime's answer."""

import numpy as np
import pytest

import nets
from batch import run_script
from harness import model_file, succeed
from nets import Net

VARIANCE = np.linspace(0.5, 2, 8)
NORM = {"g": (8,), "b": (8,), "m": (8,), "v": VARIANCE}
GELU = {"root": 2**0.5, "one": 1.0, "half": 0.5}

# name: (network, the kind of each launch)
CASES = {
    "batch norm, activation and residual": (
        Net(
            """c = Conv<pads=[1,1,1,1]>(x, w, bias) n = BatchNormalization(c, g, b, m, v) s = Add(n, x)
            y = Relu(s)""",
            {"x": (1, 8, 6, 5)},
            {"w": (8, 8, 3, 3), "bias": (8,), **NORM},
        ),
        ["conv"],
    ),
    "a result that is used both scaled and not": (
        Net(
            "c = Conv(x, w) y = BatchNormalization(c, g, b, m, v) z = Abs(c)",
            {"x": (1, 3, 6, 5)},
            {"w": (8, 3, 2, 2), **NORM},
        ),
        ["conv"],
    ),
    "elementwise chain with broadcasts and a diamond": (
        Net(
            "a = Mul(x, row) s = Sigmoid(a) t = Tanh(column) u = Mul(a, s) y = Sub(u, t)",
            {"x": (3, 5, 7), "row": (7,), "column": (3, 5, 7)},
        ),
        ["map"],
    ),
    "pixel shuffle": (
        Net(
            'c = Conv(x, w) y = DepthToSpace<blocksize=3, mode="CRD">(c)',
            {"x": (1, 4, 6, 5)},
            {"w": (18, 4, 2, 2)},
        ),
        ["conv"],
    ),
    "reshape and transpose on both sides": (
        Net(
            """t = Transpose<perm=[1,0,2]>(x) f = Reshape(t, flat) p = MatMul(f, w) r = Reshape(p, heads)
            u = Transpose<perm=[2,0,3,1]>(r) y = Add(u, z)""",
            {"x": (3, 10, 4), "z": (4, 2, 6, 5)},
            {"flat": [10, 12], "w": (12, 24), "heads": [2, 5, 4, 6]},
        ),
        ["matmul"],
    ),
    "layer norm and GELU spelled out": (
        Net(
            """mean = ReduceMean<axes=[-1]>(x) d = Sub(x, mean) square = Pow(d, two)
            var = ReduceMean<axes=[-1]>(square) e = Add(var, eps) sd = Sqrt(e) n = Div(d, sd) s = Mul(n, g)
            h = MatMul(s, w) a = Div(h, root) f = Erf(a) p = Add(f, one) q = Mul(h, p) y = Mul(q, half)""",
            {"x": (2, 9, 8)},
            {"two": 2.0, "eps": 1e-5, "g": (8,), "w": (8, 12), **GELU},
        ),
        ["layer_norm", "matmul"],
    ),
    "products of the same data": (
        Net(
            """p = MatMul(x, w0) q = Add(p, b0) r = MatMul(x, w1) k = Add(r, b1) kt = Transpose(k)
            y = MatMul(q, kt)""",
            {"x": (9, 12)},
            {"w0": (12, 16), "w1": (12, 16), "b0": (16,), "b1": (16,)},
        ),
        ["matmul", "matmul"],
    ),
    "products of which only one has a bias": (
        Net(
            "p = MatMul(x, w0) q = Add(p, b0) k = MatMul(x, w1) kt = Transpose(k) y = MatMul(q, kt)",
            {"x": (9, 12)},
            {"w0": (12, 16), "w1": (12, 16), "b0": (16,)},
        ),
        ["matmul", "matmul"],
    ),
    "products before a rotary embedding": (
        Net(
            """q = MatMul(x, w0) v = MatMul(x, w1) straight = Mul(q, cos) low = Slice(q, zero, eight, one)
            high = Slice(q, eight, end, one) minus = Neg(high) turned = Concat<axis=1>(minus, low)
            across = Mul(turned, sin) r = Add(straight, across) t = Transpose(v)
            y = MatMul(t, r) z = Softmax(r)""",
            {"x": (9, 12), "cos": (9, 16), "sin": (9, 16)},
            {"w0": (12, 16), "w1": (12, 8), "zero": [0], "one": [1], "eight": [8], "end": [16]},
        ),
        ["matmul", "map", "matmul", "softmax"],
    ),
    "a rotary embedding whose turned half comes first": (
        Net(
            """q = MatMul(x, w) low, high = Split<axis=-1>(q) minus = Neg(high)
            turned = Concat<axis=-1>(minus, low) straight = Mul(q, cos) across = Mul(turned, sin)
            y = Add(straight, across)""",
            {"x": (1, 8, 16)},
            {"w": (16, 32), "cos": (8, 32), "sin": (8, 32)},
        ),
        ["matmul", "map"],
    ),
    "a channel gate inside the next convolution": (
        Net(
            "m = GlobalAveragePool(x) s = Sigmoid(m) g = Mul(x, s) y = Conv(g, w)",
            {"x": (1, 8, 6, 5)},
            {"w": (12, 8, 1, 1)},
        ),
        ["reduce", "matmul"],
    ),
    "padding applies after the producer": (
        Net(
            "a = Add(x, one) y = Conv<pads=[1,1,1,1]>(a, w)",
            {"x": (1, 4, 6, 5)},
            {"one": 1.0, "w": (4, 4, 3, 3)},
        ),
        ["map", "conv"],
    ),
    "masked attention": (nets.attention(9, 11, 8, 8), ["attention"]),
}


@pytest.mark.parametrize("name", CASES)
def test_fusion(name, tmp_path):
    net, expected = CASES[name]
    plan = net.plan(tmp_path, "--target", "amd")
    kinds = [line.split()[2].rsplit("_", 1)[0] for line in plan.splitlines() if line.startswith("launch")]
    assert kinds == expected, plan
    net.check("f32", "--target", "amd")


def test_batch_norm_is_folded_into_the_weights(tmp_path):
    net, _ = CASES["batch norm, activation and residual"]
    plan = net.plan(tmp_path, "--target", "amd")
    assert plan.count(": constant") == 2, plan  # the weights and one bias


def test_half_precision_keeps_float_where_the_range_needs_it():
    text = "e = Exp(x) total = ReduceSum(e, last) share = Div(e, total) y = MatMul(share, w) z = Log(total)"
    Net(text, {"x": np.linspace(10, 14, 72).reshape(6, 12)}, {"last": [1], "w": (12, 8)}).check("f16")


def test_half_precision_stores_halves_through_an_ordinary_network(tmp_path):
    model = model_file(nets.WINDOWS.build()[0], tmp_path)
    plan = succeed("emit", model, "--stage", "plan", "--target", "nvidia", "--precision", "f16")
    assert "activation float16" in plan
    assert "activation float32" not in plan


def test_random_graphs_compile_for_every_profile():
    run_script("random_graphs.py", "--compile", "--count", 150, simulated=False)
