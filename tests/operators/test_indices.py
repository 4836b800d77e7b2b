"""An index out of range fails the run and names the node, wherever the index comes from."""

import numpy as np
import pytest

from flow import parse, typed
from harness import reference
from package import DEVICE, texelrt

rng = np.random.default_rng(0)
TABLE = rng.normal(size=(10, 4))


def open_session(text, opset=18, device=DEVICE, precision="f32", **weights):
    """The node that gives `y` is called 'culprit'."""
    model = parse(text, opset, **weights)
    next(node for node in model.graph.node if "y" in node.output).name = "culprit"
    return model, texelrt.InferenceSession(model.SerializeToString(), device=device, precision=precision)


def agrees(model, session, **feeds):
    feeds = {name: typed(value) for name, value in feeds.items()}
    for got, want in zip(session.run(None, feeds), reference(model, feeds).values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=5e-3, atol=5e-3)


def refuses(session, words, **feeds):
    with pytest.raises(texelrt.Error, match=f"node 'culprit'.* {words} is out of range"):
        session.run(None, {name: typed(value) for name, value in feeds.items()})


# The graph, its weights, and the lowest and the highest value that `i` may hold.
OPERATORS = {
    "gather": ("(int64[3] i) => (float[3, 4] y) { y = Gather(t, i) }", -10, 9),
    "computed": (
        "(int64[3] i) => (float[3, 4] y) { a = Neg(i) b = Neg(a) c = Cast<to=6>(b) y = Gather(t, c) }",
        -10,
        9,
    ),
    "elements": ("(int64[3, 2] i) => (float[3, 2] y) { y = GatherElements<axis=1>(t, i) }", -4, 3),
    "nd": ("(int64[3, 2] i) => (float[3] y) { y = GatherND(t, i) }", -4, 3),
    "scatter": (
        "(int64[1, 4] i) => (float[10, 4] y) { u = Cast<to=1>(i) y = ScatterElements(t, i, u) }",
        -10,
        9,
    ),
    "scatter_nd": ("(int64[1, 2] i) => (float[10, 4] y) { y = ScatterND(t, i, one) }", -4, 3),
    "reverse": ("(int64[4] i) => (float[10, 4] y) { y = ReverseSequence(t, i) }", 0, 10),
    "loss": ("(int64[10] i) => (float y) { y = SoftmaxCrossEntropyLoss(t, i) }", 0, 3),
    "unpool": ("(int64[1, 1, 1] i) => (float[1, 1, 3] y) { y = MaxUnpool<kernel_shape=[3]>(cube, i) }", 0, 2),
    "roi": ("(int64[1] i) => (float[1, 1, 1, 1] y) { y = RoiAlign(pictures, box, i) }", 0, 1),
    "recurrent": (
        "(int64[1] i) => (float[1, 1, 1, 1] y) "
        '{ n = Cast<to=6>(i) y = RNN<hidden_size=1>(cube, cube, cube, "", n) }',
        0,
        1,
    ),
}
WEIGHTS = {
    "t": TABLE,
    "one": [1.0],
    "cube": [[[0.5]]],
    "pictures": rng.normal(size=(2, 1, 3, 3)),
    "box": [[0.0, 0, 2, 2]],
}


@pytest.mark.parametrize("name", OPERATORS)
def test_fed_indices_just_outside_fail_and_those_just_inside_run(name):
    text, lowest, highest = OPERATORS[name]
    model, session = open_session(
        f"g {text}", **{k: v for k, v in WEIGHTS.items() if f"{k}," in text or f"{k})" in text}
    )
    i = np.zeros(session.get_inputs()[0].shape, np.int64)
    for outside, inside in (highest + 1, highest), (lowest - 1, lowest):
        i.flat[-1] = outside
        refuses(session, outside, i=i)
        i.flat[-1] = inside
        agrees(model, session, i=i)
    assert session.stats().plans_made == 1


@pytest.mark.parametrize(
    ("target", "precision"), [("adreno", "f16"), ("emulated-chains", "f16"), ("minimal", "f32")]
)
def test_a_token_beyond_the_vocabulary(target, precision):
    text = "g (int64[N] i) => (float[N, 4] z) { y = Gather(t, i) h = MatMul(y, w) z = Softmax(h) }"
    model, session = open_session(
        text, device=texelrt.Device(target=target), precision=precision, t=TABLE, w=TABLE[:4]
    )
    agrees(model, session, i=[1, 2, 3])
    refuses(session, 5000, i=[1, 2, 3, 4, 5000])
    refuses(session, "268435455 or more", i=[2**32 + 1, 2, 3, 4, 5, 6])
    refuses(session, "-268435455 or less", i=[0, 1, 2, 3, 4, 5, -(2**63)])
    agrees(model, session, i=[9, 8, 7, 6, -10])


@pytest.mark.parametrize("count", [3, 500])
def test_constant_indices_are_checked_without_a_launch(count):
    text = "g (float[10, 4] x) => (float[N, 4] y) { y = Gather(x, i) }"
    i = rng.integers(-10, 10, count)
    model, session = open_session(text, i=i)
    agrees(model, session, x=TABLE)
    assert session.stats().launches == 1
    i[1] = 10
    with pytest.raises(texelrt.Error, match=r"node 'culprit'.* 10 is out of range"):
        open_session(text, i=i)


@pytest.mark.parametrize(("positions", "launches"), [("Identity(r)", 1), ("Mul(r, r)", 2)])
def test_a_text_longer_than_the_position_table(positions, launches):
    """A guard on the length checks a Range. Only the device can check its squares."""
    model, session = open_session(
        f"""g (float[N, 4] x) => (float[N, 4] z) {{ s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one)
            p = {positions} y = Gather(t, p) z = Add(x, y) }}""",
        zero=0,
        one=1,
        t=rng.normal(size=(100, 4)),
    )
    longest = 100 if launches == 1 else 10
    for length in 3, 5, longest:
        agrees(model, session, x=rng.normal(size=(length, 4)))
    assert len(session.profile({"x": typed(rng.normal(size=(longest, 4)))})) == launches
    refuses(session, 100, x=rng.normal(size=(longest + 1, 4)))
    agrees(model, session, x=rng.normal(size=(longest - 1, 4)))


def test_a_cache_written_past_its_end():
    _, session = open_session(
        "g (float[1, 5, 2] c, float[1, 2, 2] u, int64[1] i) => (float[1, 5, 2] y) "
        "{ y = TensorScatter(c, u, i) }",
        24,
    )
    feeds = {"c": np.zeros((1, 5, 2), np.float32), "u": np.ones((1, 2, 2), np.float32)}
    refuses(session, 4, i=[4], **feeds)
    assert session.run(None, feeds | {"i": np.array([3])})[0][0, :, 0].tolist() == [0, 0, 0, 1, 1]


def test_a_loop_that_a_clamped_index_would_keep_going_ends():
    model = parse(
        """g (int64 start) => (int64 last) {
            last = Loop<body = b (int64 n, bool go, int64 i) => (bool on, int64 j) {
            [culprit] j = Gather(next, i) on = Greater(j, zero) }>("", yes, start) }""",
        next=[0, 0, 1, 7, 4],
        zero=0,
        yes=True,
    )
    session = texelrt.InferenceSession(model.SerializeToString(), device=DEVICE)
    refuses(session, 7, start=3)
    agrees(model, session, start=2)


def test_a_failed_run_keeps_the_state_that_was_fed_back():
    text = "g (float[1, 4] s, int64[1] i) => (float[1, 4] z) { y = Gather(t, i) z = Add(s, y) }"
    _, session = open_session(text, t=TABLE)
    session.run(None, {"s": np.zeros((1, 4), np.float32), "i": np.array([1])})
    session.feed_back({"z": "s"})
    refuses(session, 10, i=[10])
    np.testing.assert_allclose(session.run(None, {"i": np.array([2])})[0][0], TABLE[1] + TABLE[2], rtol=1e-6)


def test_profiling_checks_indices_too():
    _, session = open_session("g (int64[3] i) => (float[3, 4] y) { y = Gather(t, i) }", t=TABLE)
    with pytest.raises(texelrt.Error, match="index 11 is out of range"):
        session.profile({"i": np.array([0, 11, 2])})
    assert len(session.profile({"i": np.array([0, 1, 2])})) == 2
