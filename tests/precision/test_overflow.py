"""With --precision f16, values beyond 65504 give the right answer all the same."""

import numpy as np
import pytest

from flow import parse
from harness import input_options, model_file, reference, relative_error, texelrt
from nets import TOLERANCE, Net
from package import DEVICE
from package import texelrt as package
from sessions import Session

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
            assert session.stats().plans_made == plans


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
        assert session.stats().plans_made == 1


@pytest.mark.parametrize("tail", ["Relu", "Sigmoid"])
def test_products_in_half_that_overflow_behind_an_epilogue(intel, tail):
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


def half_session(model, target=None):
    device = package.Device(target=target) if target else DEVICE
    return package.InferenceSession(model.SerializeToString(), device=device, precision="f16")


def assert_agrees(session, model, feeds, tolerance=TOLERANCE["f16"]):
    got, want = session.run(["y"], feeds)[0], reference(model, feeds)["y"]
    np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))
    assert relative_error(got[np.isfinite(want)], want[np.isfinite(want)]) <= tolerance


def deep_products():
    layers = " ".join(f"h{i + 1} = MatMul(h{i}, w)" for i in range(7))
    return Net(f"{layers} y = MatMul(h7, w)", {"h0": X}, {"w": rng.uniform(0, 1 / 8, (16, 16))}).build()


def test_one_infinity_does_not_leave_the_session_in_float():
    model, feeds = deep_products()
    spoilt = {"h0": feeds["h0"].copy()}
    spoilt["h0"][2, 3] = np.inf
    session = half_session(model)
    for given, precision in (feeds, "f16"), (spoilt, "f32"), (feeds, "f16"), (feeds, "f16"):
        assert_agrees(session, model, given)
        assert (session.stats().precision, session.stats().widened_nodes) == (precision, 0)


def test_a_model_that_always_overflows_tries_halves_ever_more_seldom():
    model, feeds = deep_products()
    large = {"h0": feeds["h0"] * np.float32(1e5)}
    session, compiled_in = half_session(model), []
    for run in range(70):
        before = session.stats().plans_made
        assert_agrees(session, model, large)
        compiled_in += [run] * (session.stats().plans_made > before)
    assert compiled_in == [0, 1, 3, 7, 15, 31, 63]


def test_an_overflow_outlives_its_evicted_plan():
    """Each limit has a plan of its own, and only the first trip overflows."""
    model = parse(
        """g (float[20] limits, float[20, 4, 16] x) => (float[20, 4, 16] y) {
            y = Loop<body = b (int64 trip, bool go) => (bool on, float[4, 16] z) {
                on = Identity(go) limit = Gather(limits, trip) r = Range(zero, limit, one)
                last = ReduceMax<keepdims = 0>(r) rows = Gather(x, trip)
                large = MatMul(rows, up) small = MatMul(large, down) z = Add(small, last) }>(trips, yes) }""",
        **{"trips": 20, "yes": True, "zero": 0.0, "one": 1.0},
        up=rng.normal(0, 10, (16, 16)),
        down=rng.normal(0, 0.01, (16, 16)),
    )
    x = rng.normal(size=(20, 4, 16)).astype(np.float32)
    x[0] *= 5000
    session = half_session(model)
    assert_agrees(session, model, {"limits": np.arange(2, 22, dtype=np.float32), "x": x})
    assert session.stats().widened_nodes == 1


@pytest.mark.parametrize("rows", [1, 32])
def test_a_folded_norm_gives_way_to_rows_with_a_large_mean(rows):
    weights = {"w": rng.normal(0, 0.09, (128, 128)), "v": rng.normal(0, 0.09, (128, 128)), "g": (128,)}
    text = "p = MatMul(x, w) r = Add(p, mean) n = LayerNormalization(r, g) y = MatMul(n, v)"
    model, feeds = Net(text, {"x": rng.normal(size=(rows, 128)), "mean": [0.0]}, weights).build()
    session = half_session(model, "emulated-mma")
    for mean, widened in (1, 0), (-400, 1), (3000, 1):
        assert_agrees(session, model, feeds | {"mean": np.float32([mean])})
        assert (session.stats().precision, session.stats().widened_nodes) == ("f16", widened)


def test_a_nan_stays_in_its_group_of_a_convolution():
    model, feeds = Net(
        "y = Conv<group=8, pads=[1,1,1,1]>(x, w)", {"x": (2, 32, 8, 8)}, {"w": (32, 4, 3, 3)}
    ).build()
    session = half_session(model, "emulated-mma")
    for place in (0, 0, 7, 7), (1, 30, 3, 4):
        spoilt = feeds["x"].copy()
        spoilt[place] = np.nan
        assert_agrees(session, model, {"x": spoilt})
    for _ in range(2):
        assert_agrees(session, model, feeds)
    assert session.stats().precision == "f16"
