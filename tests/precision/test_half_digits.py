"""With --precision f16, what needs float's digits or would underflow gives the right answer all the same."""

import numpy as np
import pytest

from half_cases import DIVISORS, INPUTS, PLACES, RANKS, WEIGHTS, normal
from harness import input_options, model_file, reference, relative_error, texelrt
from nets import TOLERANCE, Net

FORESEEN = {**PLACES, **DIVISORS, **RANKS, **WEIGHTS}
TARGETS = ["minimal", "emulated-mma", *(pytest.param(t, marks=pytest.mark.full) for t in ("adreno", "amd"))]


def run(net: Net, folder, target: str) -> str:
    """Checks every output, and gives what the session reported."""
    model, feeds = net.build()
    want = reference(model, feeds)
    outputs = [f"-o={name}={folder / name}.npy" for name in want]
    options = "--precision", "f16", "--target", target, "--verbose"
    result = texelrt("run", model_file(model, folder), *input_options(feeds, folder), *outputs, *options)
    assert result.returncode == 0, result.stderr
    for name, value in want.items():
        got = np.load(folder / f"{name}.npy")
        if value.dtype.kind == "f":
            assert relative_error(got, value) <= TOLERANCE["f16"], name
        else:
            np.testing.assert_array_equal(got, value)
    return result.stderr


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FORESEEN)
def test_right_at_the_first_run(oclgrind, tmp_path, name, target):
    assert "half precision" not in run(FORESEEN[name], tmp_path, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", INPUTS)
def test_tiny_inputs_are_run_again_in_float(oclgrind, tmp_path, name, target):
    assert "underflows half precision" in run(INPUTS[name], tmp_path, target)


@pytest.mark.parametrize("scale", [0, 0.01, 1])
def test_ordinary_inputs_and_zeros_stay_in_halves(oclgrind, tmp_path, scale):
    net = Net(
        "h = MatMul(x, w) a = MatMul(h, w) y = LayerNormalization(a, g, g)",
        {"x": scale * normal(8, 16)},
        {"w": normal(16, 16) / 4, "g": np.ones(16)},
    )
    assert "half precision" not in run(net, tmp_path, "minimal")


def test_a_bias_spares_the_check_of_inputs(tmp_path):
    net = Net("h = Gemm(x, w, c) y = MatMul(h, w)", {"x": (8, 16)}, {"w": (16, 16), "c": (16,)})
    assert "check" not in net.plan(tmp_path, "--precision", "f16", "--target", "minimal")


@pytest.mark.parametrize("size", [1e-8, 4e4])
def test_weights_after_the_winograd_transform(tmp_path, size):
    """The transform makes the largest weights 2.25 times as large."""
    weights = size * np.random.default_rng(0).uniform(0.9, 1, (222, 222, 3, 3))
    net = Net("y = Conv<pads=[1,1,1,1]>(x, w)", {"x": normal(2, 222, 13, 12) / 1000}, {"w": weights})
    assert "axes [16, " in net.plan(tmp_path, "--precision", "f16", "--target", "minimal")
    assert "half precision" not in run(net, tmp_path, "minimal")


def test_layers_before_a_ranking_stay_on_tensor_cores(tmp_path):
    net = Net(
        "a = MatMul(x, w) b = Add(a, c) r = Relu(b) s = MatMul(r, v) p = Softmax(s) y = ArgMax<axis=1>(p)",
        {"x": (64, 64)},
        {"w": (64, 64), "c": (64,), "v": (64, 64)},
    )
    plan = net.plan(tmp_path, "--precision", "f16", "--target", "nvidia-unchained")
    assert plan.count("mma ") == 2, plan
