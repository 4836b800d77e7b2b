"""Quantized products on a dot-product instruction. Scales are powers of two, so all results are exact."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import run_model, tune_every_candidate
from nets import Net

rng = np.random.default_rng(0)


def codes(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


# Padding, a stride, overhanging blocks, both signs, and codes that other kinds of node also read.
CONVOLUTIONS = Net(
    """xq = QuantizeLinear(x, s, zu) a = DequantizeLinear(xq, s, zu) u = DequantizeLinear<axis=0>(uq, us)
    b = Conv<pads=[1,1,1,1], strides=[2,1]>(a, u) bq = QuantizeLinear(b, t, zi)
    c = DequantizeLinear(bq, t, zi) v = DequantizeLinear(vq, s, middle) d = Conv(c, v)
    w = DequantizeLinear(wq, s) e = Conv<group=20, pads=[1,1,1,1]>(c, w) y = Add(e, c)
    z = MaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(c)""",
    {"x": (2, 12, 9, 7)},
    {
        "s": 2.0**-7,
        "t": 2.0**-4,
        "zu": np.uint8(100),
        "zi": np.int8(-19),
        "middle": np.uint8(128),
        "uq": codes(np.int8, 20, 12, 3, 3),
        "us": 2.0 ** rng.integers(-8, -6, 20),
        "vq": codes(np.uint8, 13, 20, 1, 1),
        "wq": codes(np.int8, 20, 1, 3, 3),
    },
)
DYNAMIC = Net(
    "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z) scale = Identity(s)",
    {"x": (5, 600)},
    {"w": codes(np.int8, 600, 37)},
)
EXTREMES = Net(
    "y = MatMulInteger(x, w, z)",
    {"x": np.full((9, 4096), 255, np.uint8)},
    {
        "w": np.where(rng.random((4096, 8)) < np.linspace(0, 1, 8), -128, 127).astype(np.int8),
        "z": np.uint8(0),
    },
)
PADDED = Net(
    "y = ConvInteger<pads=[1,2,0,1]>(x, w)",
    {"x": codes(np.uint8, 1, 8, 5, 6)},
    {"w": codes(np.int8, 9, 8, 3, 3)},
)
# Weights whose zero point leaves them no byte keep to floats.
UNCENTRED = Net(
    "y = MatMulInteger(x, w, z, z)",
    {"x": codes(np.uint8, 9, 64)},
    {"w": codes(np.uint8, 64, 24), "z": np.uint8(7)},
)


def expect_exact(net, *options):
    model, feeds = net.build()
    model.opset_import[0].version = 21  # the oracle has nothing earlier
    got, oracle = run_model(model, feeds, *options), ReferenceEvaluator(model)
    for name, want in zip(oracle.output_names, oracle.run(None, feeds), strict=True):
        np.testing.assert_array_equal(got[name], want, name)


@pytest.mark.parametrize(
    "net, count", [(CONVOLUTIONS, 2), (DYNAMIC, 1), (EXTREMES, 1), (PADDED, 1), (UNCENTRED, 0)]
)
@pytest.mark.parametrize("target", ["mali", "adreno"])
def test_integers_are_multiplied_exactly(net, count, target, tmp_path):
    assert net.plan(tmp_path, "--target", target).count("byte_product") == count
    expect_exact(net, "--target", target)


@pytest.mark.parametrize("runtime", ["oclgrind", "intel"], indirect=True)
def test_on_other_runtimes(runtime):
    expect_exact(CONVOLUTIONS, "--target", "adreno")


@pytest.mark.full
@pytest.mark.parametrize("net", [CONVOLUTIONS, DYNAMIC])
def test_every_candidate(net, tmp_path):
    assert len(tune_every_candidate(*net.build(), tmp_path, "f32", "mali")) > 4
