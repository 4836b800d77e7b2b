"""A model that could never run fails when it is opened, and no other does."""

import json

import numpy as np
import pytest

from flow import parse
from harness import model_file, succeed
from package import DEVICE, texelrt

LOOP = """g (float[n] x, int64 trips) => (float[n] y) { y = Loop(trips, , x) <body =
    step (int64 i, bool go, float[n] a) => (bool more, float[n] b) { more = Identity(go) b = %s }> }"""

REFUSED = {
    "'wrap around' is unknown": """g (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { a = Relu(x)
        y = Pad<mode = "wrap around">(a, pads) }""",
    "must be a float, not int32": "g (float[n] x) => (int32[n] y) { a = Cast<to = 6>(x) y = Tanh(a) }",
    "to=8 is not a supported": "g (float[n] x) => (float[n] y) { a = Cast<to = 8>(x) y = Cast<to = 1>(a) }",
    "input 'x' is not declared as a tensor": "g (string[n] x) => (string[n] y) { y = Identity(x) }",
    "'Add#0'.*broadcast": "g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }",
    "attribute 'alpha' is unknown": LOOP % "Relu<alpha = 1.0>(a)",
    "must be bool, not float32": LOOP % "Not(a)",
    "behind": """g (float[n] x, int64[1] shape) => (float[n] y) { found = NonZero(x) a = Reshape(found, shape)
        behind = Cast<to = 6>(x) y = Sqrt(behind) }""",
}

# Each fails at the sizes that the check guesses, and runs at these.
ACCEPTED = {
    "g (float[n] x) => (float[7, 3] y) <int64[2] to = {7, 3}> { a = Reshape(x, to) y = Tanh(a) }": (21,),
    "g (float[n, m] x) => (float[5, 5] y) { y = MatMul(x, x) }": (5, 5),
    "g (float x) => (float[2, 2] y) { y = MatMul(x, x) }": (2, 2),
    """g (float[4] x) => (float[4] y) <float zero = {0}, int64[1] to = {3}> { top = ReduceMax<keepdims = 0>(x)
        never = Less(top, zero) y = If(never) <then_branch = t () => (float[3] a) { a = Reshape(x, to) },
        else_branch = e () => (float[4] b) { b = Neg(x) }> }""": (4,),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_is_refused_at_once(message):
    model = parse(REFUSED[message], pads=np.zeros(8, np.int64))
    with pytest.raises(texelrt.Error, match=message):
        texelrt.InferenceSession(model.SerializeToString(), device=DEVICE)


@pytest.mark.parametrize("graph", ACCEPTED, ids=range(len(ACCEPTED)))
def test_a_guessed_size_refuses_nothing(graph):
    session = texelrt.InferenceSession(parse(graph).SerializeToString(), device=DEVICE)
    assert np.isfinite(session.run(None, {"x": np.ones(ACCEPTED[graph], np.float32)})[0]).all()


def test_doubles_depend_on_the_device():
    model = parse("g (double[20] x) => (double[20] y) { y = Tanh(x) }").SerializeToString()
    texelrt.InferenceSession(model, device=DEVICE)
    with pytest.raises(texelrt.Error, match="needs float64"):
        texelrt.InferenceSession(model, device=texelrt.Device(target="mali", cache=False))


def test_inspect_lists_each_refused_node_with_its_reason(tmp_path):
    graph = "g (int32[n] x) => (int32[n] y, int32[n] z) { y = Tanh(x) a = Neg(x) z = Sqrt(a) }"
    path = model_file(parse(graph), tmp_path)
    assert len(json.loads(succeed("inspect", path, "--json"))["unsupported"]) == 2
    assert succeed("inspect", path).count("must be a float, not int32") == 2
