"""What a session takes as inputs, and what it keeps when it refuses one."""

import numpy as np
import onnxruntime
import pytest
from onnx import parser

from harness import identity_model, input_options, model_file, run_model, succeed
from package import DEVICE, texelrt

F32 = np.float32
ONES = np.ones(4, F32)


def parse(graph, ir=9, imports='"": 17'):
    return parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]> {graph}")


def open_both(model):
    source = model.SerializeToString()
    return texelrt.InferenceSession(source, device=DEVICE), onnxruntime.InferenceSession(source)


def assert_agree(sessions, feeds):
    ours, theirs = (session.run(None, feeds) for session in sessions)
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


# ---- Defaults ----

SCALED = """g (float[n] x, float[m] gain, float bias) => (float[n] y) <float[1] gain = {3}, float bias = {1}>
    { square = Mul(gain, gain) scaled = Mul(x, square) y = Add(scaled, bias) }"""


def test_a_default_holds_for_each_run_that_does_not_override_it():
    sessions = ours, theirs = open_both(parse(SCALED))
    for method in "get_inputs", "get_overridable_initializers":
        got, want = ([(p.name, p.type, p.shape) for p in getattr(s, method)()] for s in sessions)
        assert got == want
    gain, bias = np.arange(4, dtype=F32), np.array(-2, F32)
    for extra in {}, {"gain": gain}, {}, {"bias": bias}, {"gain": gain, "bias": bias}, {"gain": None}:
        assert_agree(sessions, {"x": ONES} | extra)
    plans = ours.stats().plans_made
    tensor = texelrt.Tensor.from_numpy(gain, DEVICE)
    assert ours.run(None, {"x": ONES, "gain": tensor})[0].tolist() == [1, 2, 5, 10]
    assert_agree(sessions, {"x": ONES})
    assert ours.stats().plans_made == plans
    ours.feed_back({"y": "gain"})
    assert ours.run(None, {"x": ONES})[0].tolist() == [101] * 4


def test_defaults_that_steer_shapes_and_loops():
    sessions = open_both(
        parse("""g (float[4] x, int64[2] sizes, int64 trips, float step) => (float[a, b] y)
        <int64[2] sizes = {-2, -2}, int64 trips = {2}, float step = {1}, bool go = {1}> {
            sum = Loop(trips, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
                d = Identity(c) less = Neg(step) w = Add(v, less) }>
            shape = Abs(sizes)
            y = Reshape(sum, shape) }""")
    )
    for extra in {}, {"sizes": np.array([4, -1])}, {"trips": np.array(5), "step": np.array(3, F32)}, {}:
        assert_agree(sessions, {"x": ONES} | extra)


def test_a_refused_override_leaves_a_constant():
    sessions = ours, _ = open_both(parse(SCALED))
    assert_agree(sessions, {"x": ONES})
    with pytest.raises(texelrt.Error, match=r"'gain' must have shape \[m\]"):
        ours.run(None, {"x": ONES, "gain": np.ones((2, 2), F32)})
    assert_agree(sessions, {"x": ONES})
    assert ours.stats().plans_made == 1


def test_old_files_have_no_defaults():
    for session in open_both(parse(SCALED, ir=3)):
        assert session.get_overridable_initializers() == []
        with pytest.raises(Exception, match="input.*gain"):
            session.run(None, {"x": ONES, "gain": ONES})


def test_the_command_overrides_a_default(tmp_path):
    model, feeds = parse(SCALED), {"x": ONES, "gain": np.arange(4, dtype=F32)}
    assert run_model(model, feeds)["y"].tolist() == [1, 2, 5, 10]
    path, (_, x, *gain) = model_file(model, tmp_path), input_options(feeds, tmp_path)
    words = "emit", path, "--stage", "graph", "--target", "minimal", "-i", x.removeprefix("x=")
    assert "gain" in succeed(*words, *gain) and succeed(*words).count("input") < succeed(*words, *gain).count(
        "input"
    )
    assert "optional inputs\n  gain  float32 [m]\n" in succeed("inspect", path)


def test_weights_listed_as_inputs_cost_nothing(tmp_path):
    listed, unlisted = parse(SCALED), parse(SCALED)
    del unlisted.graph.input[1:]
    sources = [succeed("emit", model_file(m, tmp_path), "--target", "nvidia") for m in (listed, unlisted)]
    assert sources[0] == sources[1]


# ---- What ONNX Runtime tolerates ----


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (4,)])
def test_a_declared_scalar_takes_any_shape(shape):
    model = parse("g (float[4] x, int64 rate) => (float[4] y) { c = Cast<to=1>(rate) y = Mul(x, c) }")
    feeds = {"x": ONES, "rate": np.full(shape, 2)}
    assert_agree(open_both(model), feeds)
    assert np.array_equal(run_model(model, feeds)["y"], ONES * feeds["rate"])


def test_operators_that_want_scalars_take_vectors_of_one():
    model = parse("""g (float[4] x, float low, int64 limit, bool flag) => (float[4] y, int64[n] r, float[4] z)
        <int64 zero = {0}, int64 one = {1}> {
            y = Clip(x, low)
            r = Range(zero, limit, one)
            z = If(flag) <then_branch = t () => (float[4] a) { a = Neg(x) },
                          else_branch = e () => (float[4] b) { b = Abs(x) }> }""")
    feeds = {"x": ONES, "low": F32([2]), "limit": np.array([3]), "flag": np.array([True])}
    assert_agree(open_both(model), feeds)


def test_a_file_that_imports_only_another_domain():
    model = parse(
        "g (float[4] x) => (float[4] y) { y = com.microsoft.Gelu(x) }", imports='"com.microsoft": 1'
    )
    assert_agree(open_both(model), {"x": F32([-2, 0, 1, 3])})


# ---- Refusals ----


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *(("float32", value) for value in (None, [1, None], "1.5", b"1", ["1"], [1j], {1: 2}, [1e40])),
        *(("int64", value) for value in ([1.5], [float("nan")], [2**63], [[1], [1, 2]])),
        *(("bool", value) for value in (None, "no", [2], object())),
        ("uint8", [-1]),
        ("uint8", [np.array([300])]),
        ("float32", np.ma.masked_less(F32([1, 2]), 2)),
    ],
)
def test_what_is_not_a_number_is_no_input(kind, value):
    session = texelrt.InferenceSession(identity_model({"x": (kind, None)}).SerializeToString(), device=DEVICE)
    with pytest.raises((TypeError, ValueError), match="input 'x'"):
        session.run(None, {"x": value})


def test_plain_numbers_are_inputs():
    feeds = {"float32": [0.1, 2, np.inf], "int64": (2**62 + 1, 3.0), "bool": [0, 1], "uint64": [2**64 - 1, 0]}
    model = identity_model({kind: (kind, None) for kind in feeds})
    got = texelrt.InferenceSession(model.SerializeToString(), device=DEVICE).run(None, feeds)
    assert [array.tolist() for array in got] == [np.array(v, kind).tolist() for kind, v in feeds.items()]


def test_a_rejected_feed_keeps_the_state_that_was_fed_back():
    session, _ = open_both(parse("g (float[4] x, float[n] state) => (float[4] y) { y = Add(x, state) }"))
    tensors = {size: texelrt.Tensor((size,), device=DEVICE) for size in (4, 5)}
    elsewhere = texelrt.Tensor((4,), device=texelrt.Device(cache=False))
    rejected = [
        ({"x": ONES, "state": np.ones((2, 2), F32)}, {}),
        ({"state": ONES, "x": np.ones(4)}, {}),
        ({"state": ONES, "x": None}, {}),
        ({"state": ONES}, {}),
        ({"x": ONES, "state": np.ones(5, F32)}, {}),  # only the node can tell
        ({"x": ONES, "state": tensors[5]}, {}),
        ({"state": tensors[4], "x": elsewhere}, {}),
        ({"x": ONES, "state": ONES}, {"y": tensors[5]}),
    ]
    session.run(None, {"x": ONES, "state": ONES})
    for total, (feeds, into) in enumerate(rejected, 3):
        session.feed_back({"y": "state"})
        with pytest.raises((texelrt.Error, TypeError, ValueError)):
            session.run(None, feeds, into=into)
        assert session.run(None, {"x": ONES})[0].tolist() == [total] * 4
    assert session.run(None, {"x": ONES, "state": ONES})[0].tolist() == [2] * 4
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {"x": ONES})
