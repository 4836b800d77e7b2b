"""With --precision f16, values beyond 65504 give the right answer all the same."""

import numpy as np
import pytest

from harness import input_options, model_file, reference, relative_error, texelrt
from library import Session
from nets import TOLERANCE, Net

rng = np.random.default_rng(0)
X = rng.uniform(1, 2, (6, 16))
W = rng.uniform(1, 2, (16, 8))


@pytest.mark.parametrize("target", ["minimal", "adreno", "emulated-chains"])
def test_an_activation_that_overflows_is_kept_in_float(target):
    net = Net(
        "h = MatMul(x, w) y = LayerNormalization(h, g)", {"x": 100 * X}, {"w": 100 * (W - 1.5), "g": (8,)}
    )
    model, feeds = net.build()
    with Session(model, precision="f16", target=target) as session:
        for scale, plans in (0.01, 1), (100, 2), (100, 2):
            scaled = {"x": feeds["x"] * np.float32(scale)}
            assert relative_error(session.run(scaled)["y"], reference(model, scaled)["y"]) <= TOLERANCE["f16"]
            assert session.stats().plans == plans


def test_the_node_is_named(tmp_path):
    model, feeds = Net("h = MatMul(x, w) y = Softmax<axis=0>(h)", {"x": 100 * X}, {"w": 100 * W}).build()
    model.graph.node[0].name = "culprit"
    inputs = input_options(feeds, tmp_path)
    result = texelrt("run", model_file(model, tmp_path), *inputs, "--precision", "f16", "--verbose")
    assert result.returncode == 0
    assert "widening node 'culprit'" in result.stderr


def test_a_weight_beyond_half():
    Net("y = MatMul(x, w)", {"x": X}, {"w": 1e5 * W}).check("f16")


def test_an_input_beyond_half_on_tensor_cores():
    Net("y = MatMul(x, w)", {"x": 1e5 * X}, {"w": W}).check("f16", "--target", "emulated-mma")


def test_a_nan_widens_nothing():
    model, feeds = Net("h = MatMul(x, w) y = Softmax(h)", {"x": np.full((6, 16), np.nan)}, {"w": W}).build()
    with Session(model, precision="f16") as session:
        assert np.isnan(session.run(feeds)["y"]).all()
        assert session.stats().plans == 1


@pytest.mark.parametrize("tail", ["Relu", "Sigmoid"])
def test_products_in_half_that_overflow_behind_a_tail(intel, tail):
    """The first product is -90000, which the tail would hide if it were -inf. The sums are positive."""
    w = np.zeros((16, 8))
    w[0], w[4::4] = -300, 110 + np.arange(8)
    text = f"h = MatMul(x, w) r = {tail}(h) y = MatMul(r, v)"
    net = Net(
        f"p = MatMul(a, spread) x = Abs(p) {text}",
        {"a": np.ones((6, 16))},
        {"spread": 300 * np.eye(16), "w": w, "v": (8, 8)},
    )
    net.check("f16", "--target", "adreno")
