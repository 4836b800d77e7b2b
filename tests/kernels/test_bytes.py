"""Quantized products on integer instructions. Scales are powers of two, so all results are exact."""

import re

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import dumped, hopper_profile, relative_error, run_model, tune_every_candidate
from nets import TOLERANCE, Net

rng = np.random.default_rng(0)
full = pytest.mark.full
INSTRUCTIONS = {
    "intel": "dot4",
    "intel-xmx": "dpas_i8",
    "intel-xe2": "dpas_i8",
    "amd-rdna2": "dot4",
    "amd-rdna3": "wmma_i8",
    "amd-rdna4": "wmma_i8",
    "amd-cdna": "mfma_i8",
    "nvidia-turing": "mma8_i8",
    "emulated-mma": "mma_i8",
    "emulated-chains": "wgmma_i8",
}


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
@pytest.mark.parametrize("target", ["mali", pytest.param("adreno", marks=full)])
def test_integers_are_multiplied_exactly(net, count, target, tmp_path):
    assert net.plan(tmp_path, "--target", target).count("byte_product") == count
    expect_exact(net, "--target", target)


def expect_exact_tiles(net, target, folder, count=1):
    """No trial runs under `--dump`, and with no cache none is known, so a fault is not hidden."""
    expect_exact(net, "--target", target, "--dump", folder, "--cache", "off")
    assert dumped(folder).count("#define IS_INTEGER 1") == count


@pytest.mark.usefixtures("on_a_cpu")
@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_convolutions_on_every_instruction(target, tmp_path):
    assert f"({INSTRUCTIONS[target]} " in CONVOLUTIONS.plan(tmp_path, "--target", target)
    expect_exact_tiles(CONVOLUTIONS, target, tmp_path, 2)


@pytest.mark.usefixtures("on_a_cpu")
@pytest.mark.parametrize("net, count", [(DYNAMIC, 1), (EXTREMES, 1), (PADDED, 1), (UNCENTRED, 0)])
@pytest.mark.parametrize(
    "target", [name if name == "intel-xe2" else pytest.param(name, marks=full) for name in INSTRUCTIONS]
)
def test_tiles_of_integers_are_exact(net, count, target, tmp_path):
    expect_exact_tiles(net, target, tmp_path, count)


@full
@pytest.mark.parametrize("net", [CONVOLUTIONS, DYNAMIC])
def test_bytes_among_halves(net, tmp_path):
    options = "--target", hopper_profile(), "--precision", "f16"
    assert "mma_i8 " in net.plan(tmp_path, *options)
    model, feeds = net.build()
    got, want = run_model(model, feeds, *options), run_model(model, feeds)
    assert max(relative_error(got[name], want[name]) for name in want) < TOLERANCE["f16"]


@pytest.mark.usefixtures("on_a_cpu")
def test_an_instruction_with_a_wrong_map_is_given_up(tmp_path):
    options = "--target", "emulated-mismapped"
    with pytest.raises(AssertionError, match="Mismatched"):
        expect_exact(PADDED, *options, "--dump", tmp_path, "--cache", "off")
    expect_exact(PADDED, *options)


@pytest.mark.parametrize("net", [EXTREMES, PADDED])
@pytest.mark.parametrize("start", ["quick", "full"])
def test_sums_of_floats_stay_exact(net, start, tmp_path):
    assert not re.search("_i8|dot4|byte_product", net.plan(tmp_path, "--target", "minimal"))
    expect_exact(net, "--target", "minimal", "--start", start)


@pytest.mark.parametrize("runtime", ["oclgrind", "intel"], indirect=True)
@pytest.mark.parametrize("target", ["adreno", pytest.param("intel-xmx", marks=full)])
def test_on_other_runtimes(runtime, target, tmp_path):
    expect_exact(CONVOLUTIONS, "--target", target, "--dump", tmp_path)


@full
@pytest.mark.parametrize("net", [CONVOLUTIONS, DYNAMIC])
@pytest.mark.parametrize("target", ["mali", "intel", "intel-xe2", "emulated-mma", "emulated-wgmma"])
def test_every_candidate(net, target, tmp_path):
    assert len(tune_every_candidate(*net.build(), tmp_path, "f32", target)) > 4
