"""Folded scales and zero points, against the same steps in float64."""

import numpy as np
import pytest

from harness import hopper_profile, run_model
from nets import Net

ROWS, DEPTH, COLUMNS = 96, 80, 48
ACTIVATIONS = {
    "Identity(s)": lambda s: s,
    "Relu(s)": lambda s: np.maximum(s, 0),
    "Clip(s, low, high)": lambda s: np.clip(s, -0.5, 0.75),
}
TEXT = """e = DequantizeLinear(r, rs, xz)
    a = DequantizeLinear(x, xs, xz) b = DequantizeLinear<axis=1>(w, ws) m = MatMul(a, b)
    p = Add(m, bias) n = Clip(p, floor) pq = QuantizeLinear(n, ps, pz) d = DequantizeLinear(pq, ps, pz)
    s = Sub(d, e) t = {activation} tq = QuantizeLinear(t, ys, yz)
    u = DequantizeLinear(tq, ys, yz) v = MaxPool<kernel_shape=[3], pads=[1,1]>(u)
    y = QuantizeLinear(v, vs, yz)"""


def quantize(real, scale, zero):
    """The real value of the nearest code, and how many steps it is from a tie."""
    limits, steps = np.iinfo(zero.dtype), real / scale
    code = np.clip(np.rint(steps) + int(zero), limits.min, limits.max)
    return (code - int(zero)) * scale, np.abs(steps % 1 - 0.5)


def pool(x, reduce):
    return reduce(
        np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1)), "edge"), 3, 2), 3
    )


def make_case(seed, has_ties):
    rng = np.random.default_rng(seed)
    kind = (np.int8, np.uint8)[seed // 4 % 2]
    lowest = np.iinfo(kind).min

    def codes(*shape):
        return (lowest + rng.integers(0, 256, shape)).astype(kind)

    def scale(power, *shape):
        return np.float32(2.0**power * (np.ones(shape) if has_ties else rng.uniform(0.7, 1.4, shape)))

    weights = {"xs": scale(-7), "ws": scale(-2, COLUMNS), "ps": scale(-6), "rs": scale(-7)}
    weights |= {"ys": scale(-6), "vs": scale(-5), "floor": np.float32(-1.5)}
    weights |= {"low": np.float32(-0.5), "high": np.float32(0.75)}
    weights |= {"xz": kind(lowest + 120), "pz": kind(lowest + 140 + seed % 2)}
    weights |= {"yz": kind(lowest + 60 + seed // 2 % 2), "bias": scale(-3, COLUMNS)}
    weights["w"] = rng.integers(-1, 2, (DEPTH, COLUMNS), np.int8)
    return {"x": codes(1, ROWS, DEPTH), "r": codes(1, ROWS, COLUMNS)}, weights


def expected(inputs, weights, activation):
    w = {name: np.float64(value) for name, value in (inputs | weights).items()}
    product = (w["x"] - w["xz"]) * w["xs"] @ (w["w"] * w["ws"]) + w["bias"]
    branch, first = quantize(np.maximum(product, w["floor"]), w["ps"], weights["pz"])
    total, second = quantize(activation(branch - (w["r"] - w["xz"]) * w["rs"]), w["ys"], weights["yz"])
    pooled, third = quantize(pool(total, np.max), w["vs"], weights["yz"])
    return np.rint(pooled / w["vs"]) + w["yz"], np.minimum(pool(np.minimum(first, second), np.min), third)


@pytest.mark.parametrize("has_ties", [True, False])
@pytest.mark.parametrize(
    "seed", [seed if seed == 5 else pytest.param(seed, marks=pytest.mark.full) for seed in range(8)]
)
def test_a_residual_block_and_its_pool(seed, has_ties, tmp_path):
    """Seeds cover both signs and all parities of the zero points. Exact ties go to the even step."""
    inputs, weights = make_case(seed, has_ties)
    text, activation = list(ACTIVATIONS.items())[seed % 3]
    net = Net(TEXT.format(activation=text), inputs, weights)
    target = "nvidia" if hopper_profile() == "nvidia" else ("mali", "amd-rdna2", "adreno")[seed % 3]
    graph = net.emit(tmp_path, "--target", target, "--stage", "graph")
    assert " / " not in graph and "float32(uint8(rint(" in graph

    got = run_model(*net.build(), "--target", target)["y"]
    want, margin = expected(inputs, weights, activation)
    is_clear = (margin > 1e-3) | has_ties
    assert is_clear.mean() > 0.95 and len(np.unique(want)) > 15 and (not has_ties or (margin == 0).any())
    np.testing.assert_array_equal(got[is_clear], want[is_clear])
