"""What the provider claims, and that the rest runs on ONNX Runtime's CPU with the same result."""

import numpy as np
import onnx
import pytest

import batch
from harness import relative_error
from providing import NAME, on_cpu, run_profiled

HEAD = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'
X = {"x": np.linspace(-1, 2, 2400, dtype=np.float32).reshape(2, 1200)}
BODY = (
    "body = step (int64 i, bool go, float[n, m] a) => (bool more, float[n, m] b) { more = Identity(go) %s }"
)

# Each has a graph, its feeds, and how often each operator runs; the provider's nodes count under its name.
CASES = {
    "around classical learning": (
        """g (float[n, m] x) => (float[n, m] y) { a = Sin(x) side = Cos(x)
            b = ai.onnx.ml.Binarizer(a) c = Add(b, side) y = Mul(c, a) }""",
        X, {NAME: 2, "Binarizer": 1},
    ),
    "after strings": (
        """g (string[n] words) => (float[n] y) { a = Cast<to = 1>(words) y = Tanh(a) }""",
        {"words": np.array(["0.5", "-2"], object)}, {NAME: 1, "Cast": 1},
    ),
    "by a type": (
        """g (float[n, m] x) => (string[n, m] y) { a = Floor(x) b = Cast<to = 6>(a) y = Cast<to = 8>(b) }""",
        X, {NAME: 1, "Cast": 1},
    ),
    "by a size that the model fixes": (
        """g (float[257, 257] x) => (float y) { a = Abs(x) y = Det(a) }""",
        {"x": np.eye(257, dtype=np.float32)}, {NAME: 1, "Det": 1},
    ),
    "by a rank": (
        """g (float[n, m] x) => (float[n, m] y) <int64[7] axes = {0, 1, 2, 3, 4, 5, 6}> {
            a = Unsqueeze(x, axes) b = Tanh(a) c = Squeeze(b, axes) y = Sin(c) }""",
        X, {NAME: 1, "Unsqueeze": 1, "Tanh": 1, "Squeeze": 1},
    ),
    "a sequence inside": (
        """g (float[n, m] x) => (float[k, m] y) { a = Sin(x) s = SequenceConstruct(a, x)
            y = ConcatFromSequence<axis = 0>(s) }""",
        X, {NAME: 1},
    ),
    "a sequence that leaves": (
        """g (float[n, m] x) => (seq(float[n, m]) y) { a = Sin(x) y = SequenceConstruct(a, x) }""",
        X, {NAME: 1, "SequenceConstruct": 1},
    ),
    "a loop": (
        "g (float[n, m] x, int64 trips) => (float[n, m] y) <float w = {0.5}> { s = Sin(x) "
        "y = Loop(trips, , x) <%s> }"
        % (BODY % "c = Mul(a, w) b = Add(c, s)"),
        X | {"trips": np.array(3)}, {NAME: 1},
    ),
    "within a loop that it cannot have": (
        "g (float[n, m] x, int64 trips) => (float[n, m] y) { y = Loop(trips, , x) <%s> }"
        % (BODY % "c = ai.onnx.ml.Binarizer(a) b = Sub(a, c)"),
        X | {"trips": np.array(3)}, {NAME: 3, "Binarizer": 3, "Loop": 1},
    ),
    "a branch": (
        """g (float[n, m] x, bool c) => (float[n, m] y) { y = If(c) <
            then_branch = t () => (float[n, m] a) <float w = {3}> { a = Mul(x, w) },
            else_branch = e () => (float[n, m] b) { b = Sin(x) }> }""",
        X | {"c": np.array(True)}, {NAME: 1},
    ),
    "a default that is overridden": (
        """g (float[n, m] x, float w) => (float[n, m] y) <float w = {2}> { y = Mul(x, w) }""",
        X | {"w": np.array(5, np.float32)}, {NAME: 1},
    ),
    "an empty tensor": ("g (float[n, m] x) => (float[n, m] y) { y = Sin(x) }", {"x": X["x"][:0]}, {NAME: 1}),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_it_claims_what_it_can(name):
    text, feeds, expected = CASES[name]
    model = onnx.parser.parse_model(HEAD + text)
    (got,), ran = run_profiled(model, feeds)
    (want,) = on_cpu(model).run(None, feeds)
    assert ran == expected
    assert np.array_equal(got, want) or relative_error(got, want) < 1e-5


def test_an_attribute_is_judged_behind_open_sizes_and_a_foreign_node():
    """The library lacks do_rotary in this operator. So does ONNX Runtime's CPU, which says so itself."""
    graph = """g (float[b, n, 64] x) => (float[b, n, 64] y) { a = ai.onnx.ml.Binarizer(x) t = Tanh(a)
        y = com.microsoft.Attention<num_heads = 2, do_rotary = %d>(t, w, bias) }"""
    rng = np.random.default_rng(0)
    feeds = {"x": rng.normal(size=(2, 5, 64)).astype(np.float32)}
    for rotates in 0, 1:
        model = onnx.parser.parse_model(HEAD + graph % rotates)
        for name, shape in ("w", (64, 192)), ("bias", 192):
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(rng.normal(0, 0.1, shape).astype("f"), name)
            )
        if rotates:
            with pytest.raises(Exception, match="running Attention node.*Rotary embedding is not supported"):
                run_profiled(model, feeds)
            continue
        (got,), ran = run_profiled(model, feeds)
        assert ran == {NAME: 1, "Binarizer": 1}
        assert relative_error(got, on_cpu(model).run(None, feeds)[0]) < 1e-5


def test_a_sample_of_the_node_tests():
    batch.run_script("provider_cases.py", "--sample", 60, simulated=True)


@pytest.mark.full
def test_all_node_tests():
    batch.run_script("provider_cases.py", "--jobs", 2, simulated=True)
