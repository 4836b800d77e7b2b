"""The variables that set defaults, sizes by a dimension's name, and progress on a terminal."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import harness
from flow import parse
from harness import BINARY, ROOT, environment, model_file, succeed
from package import DEVICE, execute, python, texelrt
from starting import LAYER, helper_script

SHAPE = "--shape", "batch=2", "--shape", "length=5"
PROGRAM = """
import sys, numpy, texelrt
session = texelrt.InferenceSession(sys.argv[1], **eval(sys.argv[2]))
session.run(None, {"x": numpy.ones((2, 5, 24), "f")})
print(session.stats().precision)
"""


@pytest.fixture
def model(tmp_path):
    return model_file(LAYER, tmp_path)


def test_precision_yields_to_a_choice(model, monkeypatch):
    monkeypatch.setenv("TEXELRT_PRECISION", "f16")
    assert [python("-c", PROGRAM, model, given) for given in ("{}", "{'precision': 'f32'}")] == [
        "f16\n",
        "f32\n",
    ]
    emit = "emit", model, "--target", "amd", "--stage", "plan", *SHAPE
    assert "float16" in succeed(*emit) and "float16" not in succeed(*emit, "--precision", "f32")


def test_a_c_program_with_no_options_follows_them(tmp_path):
    graph = """g (float[1, 3, 224, 224] x) => (float[1, 1000] y) {
        a = Flatten(x) b = MatMul(a, u) c = Add(b, one) y = MatMul(c, w) }"""
    weights = {"u": np.ones((3 * 224 * 224, 8)), "one": np.ones(8), "w": np.full((8, 1000), 0.1003)}
    words = BINARY.parent / "examples" / "first", model_file(parse(graph, **weights), tmp_path)
    cache = tmp_path / "chosen"
    single, half = (
        float(execute(*words, env=environment(TEXELRT_PRECISION=name, TEXELRT_CACHE=str(cache))).split()[-1])
        for name in ("", "f16")
    )
    assert single == pytest.approx(0.8024, 1e-6) and half == pytest.approx(
        8 * float(np.float16(0.1003)), 1e-6
    )
    assert list(cache.glob("*.txcache"))


def test_the_cache_may_be_off_and_yields_to_a_choice(model, tmp_path, monkeypatch):
    off = {"TEXELRT_CACHE": "off", "XDG_CACHE_HOME": str(tmp_path / "usual")}
    monkeypatch.chdir(tmp_path)
    for options in (), ("--cache", "chosen"):
        assert harness.texelrt("bench", model, "--runs", 1, *SHAPE, *options, env=off).returncode == 0
    assert {path.parent.name for path in tmp_path.rglob("*.txcache")} == {"chosen"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("TEXELRT_DEVICE", "matches 'abacus' in TEXELRT_DEVICE"),
        ("TEXELRT_PRECISION", "TEXELRT_PRECISION is 'abacus'"),
    ],
)
def test_a_bad_value_is_named_unless_it_is_overruled(model, name, message):
    words = "bench", model, "--runs", 1, *SHAPE
    result = harness.texelrt(*words, env={name: "abacus"})
    assert result.returncode != 0 and message in result.stderr
    assert harness.texelrt(*words, "--device", 0, "--precision", "f32", env={name: "abacus"}).returncode == 0


def test_a_named_device_draws_no_warning(model):
    assert harness.texelrt("bench", model, "--runs", 1, *SHAPE, env={"TEXELRT_DEVICE": "0"}).stderr == ""


def test_shape_takes_the_names_of_dimensions(model):
    emit = "emit", model, "--target", "amd", "--stage", "plan"
    assert (
        succeed(*emit, *SHAPE) == succeed(*emit, "--shape", "2x5x24") != succeed(*emit, "--shape", "1x5x24")
    )
    for words, message in [
        (["lenght=5"], "did you mean 'length'"),
        (["length=5x3"], "takes one size"),
        (["length=5", "length=6"], "twice for dimension 'length'"),
        (["length=5", "x=1x6x24"], "--shape gives 1x6x24"),
    ]:
        options = [word for value in words for word in ("--shape", value)]
        assert message in harness.texelrt("emit", model, "--target", "amd", *options).stderr


def test_a_tensor_converts_to_numpy():
    values = np.arange(6, dtype=np.int32).reshape(2, 3)
    tensor = texelrt.Tensor.from_numpy(values, DEVICE)
    np.testing.assert_array_equal(np.asarray(tensor), values, strict=True)
    np.testing.assert_array_equal(np.array(tensor, np.float64), values.astype(np.float64), strict=True)
    with pytest.raises(ValueError, match="always a copy"):
        np.asarray(tensor, copy=False)


@pytest.mark.parametrize("through", ["texelrt", "onnxruntime"])
def test_a_long_build_shows_on_a_terminal_and_nowhere_else(model, tmp_path, through, monkeypatch):
    """The kernels fill two programs, so helpers get them. Those dawdle, however fast the machine is."""
    layers = " ".join(f"s{i} = Softmax(t{i}) t{i + 1} = Mul(s{i}, k{i})" for i in range(26))
    graph = f"g (float[2, 5, 24] x) => (float[2, 5, 24] t26) {{ t0 = Neg(x) {layers} }}"
    model_file(parse(graph, **{f"k{i}": np.array(i + 2.0) for i in range(26)}), tmp_path)
    helper_script(
        tmp_path,
        monkeypatch,
        "while select.select([channel], [], [], 1.5)[0] and channel.recv(1 << 16): pass",
    )
    program = PROGRAM.replace(
        "session = texelrt.", f"import {through}; texelrt.install(); session = {through}."
    )
    words = [sys.executable, "-c", program.rpartition("print")[0], model, "{}"]
    env = environment(PYTHONPATH=str(ROOT / "python"), TEXELRT_DEVICE="0", TEXELRT_CACHE="off")
    reader, terminal = pty.openpty()
    with subprocess.Popen(words, env=env, stderr=subprocess.PIPE) as piped:
        subprocess.run(words, env=env, stderr=terminal, check=True)
        assert piped.stderr.read() == b""
    os.close(terminal)
    shown = os.read(reader, 1 << 16)
    assert b"\rtexelrt: building kernels" in shown and shown.endswith(b" \r")
