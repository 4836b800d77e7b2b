"""texelrt check."""

import re

import numpy as np
import onnx
import pytest

from harness import input_options, model_file, relative_error, texelrt
from nets import Net


def rows(report: str) -> dict[str, float]:
    """The errors of the inner tensors."""
    table = report.partition("Tensors")[2]
    return {name: float(error) for error, name in re.findall(r"^[ !] (\S+) +(\S+)", table, re.MULTILINE)}


@pytest.fixture
def cancelling(tmp_path, rng):
    """A product of about 1000, whose rounding to half shows once its mean is taken away."""
    x, w = rng.integers(990, 1010, (8, 16)) + 0.3, np.eye(16)
    text = "h = MatMul(x, w) t = MatMul(w8, h) d = Sub(t, mean) y = Tanh(d)"
    model, feeds = Net(text, {"x": x}, {"w": w, "w8": np.eye(8), "mean": np.full(16, 1000.0)}).build()
    model.graph.node[2].name = "centre"
    return feeds["x"], ["check", model_file(model, tmp_path), *input_options(feeds, tmp_path)]


def test_the_first_node_that_departs_is_named(cancelling):
    x, command = cancelling
    result = texelrt(*command, "--precision", "f16")
    assert result.returncode == 1
    assert "is node 'centre' (Sub), in tensor 'd'." in result.stdout
    errors = rows(result.stdout)
    assert list(errors) == ["h", "t", "d", "y"]
    assert errors["d"] == pytest.approx(relative_error(x.astype("f2").astype("f4") - 1000, x - 1000), 0.02)

    lenient = texelrt(*command, "--precision", "f16", "--tolerance", 0.5)
    assert lenient.returncode == 0
    assert "Everything agrees within 0.5" in lenient.stdout


def test_tensors_around_steps_of_the_host(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 17]>
        g (float[6] x) => (float[N] y) {
            k = Constant<value_float = 2.0>()
            unused = Neg(x)
            a = Mul(x, k)
            list = SequenceConstruct(a, x)
            same = Identity(list)
            joined = ConcatFromSequence<axis = 0>(same)
            positive = Greater(joined, k)
            y = Compress(joined, positive)
        }""")
    inputs = input_options({"x": np.arange(6, dtype="f4")}, tmp_path)
    result = texelrt("check", model_file(model, tmp_path), *inputs)
    assert result.returncode == 0, result.stderr
    assert rows(result.stdout) == {"a": 0, "positive": 0, "y": 0}
