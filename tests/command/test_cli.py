"""The subcommands: what they print, and how they fail."""

import contextlib
import ctypes
import json
import os
import pty
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from onnx.helper import make_node

from harness import (
    BINARY,
    ROOT,
    command_line,
    environment,
    identity_model,
    input_options,
    make_model,
    model_file,
    reference,
    relative_error,
    succeed,
    texelrt,
)

COMMANDS = ["devices", "inspect", "run", "bench", "tune", "profile", "check", "emit"]
HOSTILE = 'a"b\\c\n\x1b[31m\u009b\u202eé'


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """One matrix product with a tail, over an open batch."""
    weights = {"w": np.random.default_rng(1).standard_normal((64, 48), np.float32)}
    nodes = [make_node("MatMul", ["x", "w"], ["p"], "product"), make_node("Relu", ["p"], ["y"], HOSTILE)]
    model = make_model(nodes, {"x": ("f4", ["batch", 64])}, {"y": ("f4", ["batch", 48])}, weights)
    return model_file(model, tmp_path_factory.mktemp("dense"))


@pytest.fixture
def no_driver(tmp_path):
    (tmp_path / "vendors").mkdir()
    return {"OCL_ICD_VENDORS": str(tmp_path / "vendors"), "OCL_ICD_FILENAMES": ""}


def failure(*args, status=1, env=None):
    result = texelrt(*args, env=env)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def assert_harmless(text):
    assert not set(text) & set("\x1b\u009b\u202e")


# ---- Usage ----


def test_version():
    declared = re.search(r'TX_VERSION "(.*)"', (ROOT / "include" / "texelrt.h").read_text())[1]
    assert succeed("--version") == f"texelrt {declared}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_agrees_with_the_manual(command):
    assert f"  {command} " in succeed("--help")
    text, manual = succeed(command, "--help"), (ROOT / "docs" / "command.md").read_text()
    assert text.startswith(f"usage: texelrt {command}")
    assert "emulated" not in text
    listed = re.findall(r"^  (-[-a-z]+)", text, re.MULTILINE)
    assert listed
    assert [option for option in listed if not re.search(rf"[`\[]{option}\b", manual)] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "usage:"),
        ("walk", "'walk'\n"),
        ("porfile", "did you mean 'profile'?"),
        ("run m --precison f16", "did you mean '--precision'?"),
        ("run m --prec=f16", "did you mean '--precision'?"),
        ("run m --colour", "--colour\n"),
        ("run", "MODEL"),
        ("run m x.npy", "'x.npy'"),
        ("devices m", "'m'"),
        ("run m --seconds 1", "--seconds"),
        ("run m --top", "needs a value"),
        ("run m --cache --portable", "needs a value"),
        ("bench m --json=1", "no value"),
        ("run m --precision f64", "f32|f16"),
        ("run m --precision=f32|f16", "--precision"),
        ("run m --storage images", "auto|buffer|image"),
        ("emit m --target apple", "adreno"),
        ("emit m --stage binary", "graph"),
        ("run m --normalize cifar", "imagenet"),
        *[(f"run m --top {value}", "--top") for value in ["0", "-1", "3x", "+3", "1.5", "9" * 20]],
        *[(f"tune m --seconds {value}", "--seconds") for value in ["0", "nan", "inf", "1,5", "0x10", "1s"]],
        *[(f"emit m --shape x={value}", "--shape") for value in ["", "1x", "1,3", "-1", "1x" * 8 + "1"]],
        *[(f"run m --resize {value}", "--resize") for value in ["0", "8x0", "1x2x3", "scalar"]],
        *[(f"run m --std {value}", "--std") for value in ["0", "1,1", "1,1,1,1", "1,,1", "1,0,1"]],
    ],
)
def test_bad_usage(words, cause):
    assert cause in failure(*words.split(), status=2)


def test_a_failed_write_to_stdout_is_an_error(dense):
    def inspect_into(stdout):
        words = command_line("inspect", dense)
        return subprocess.run(words, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)

    with open("/dev/full", "w") as full:
        result = inspect_into(full)
    assert result.returncode == 1
    assert "No space" in result.stderr
    reader, writer = os.pipe()
    os.close(reader)
    result = inspect_into(writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


# ---- Devices ----


def test_devices():
    devices, text = json.loads(succeed("devices", "--json")), succeed("devices")
    assert devices
    for index, device in enumerate(devices):
        assert device["index"] == index
        assert min(device["compute_units"], device["memory_bytes"], device["max_group_size"]) > 0
        assert f"{index}: {device['name']} (" in text


def test_choosing_a_device(dense):
    devices = json.loads(succeed("devices", "--json"))
    bench = ["bench", dense, "--json", "--runs", 1]
    default = texelrt(*bench)
    chosen = next(device for device in devices if device["name"] == json.loads(default.stdout)["device"])
    by_default = "--device" not in command_line("bench")
    assert ("using the CPU" in default.stderr) == (by_default and not chosen["is_gpu"])
    for selector in [chosen["index"], chosen["name"][1:].upper()]:
        result = texelrt(*bench, "--device", selector)
        assert (json.loads(result.stdout)["device"], result.stderr) == (chosen["name"], "")
    assert "abacus" in failure(*bench, "--device", "abacus")


def test_no_driver_says_what_to_install(dense, no_driver):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libnvidia-opencl.so.1")
        pytest.skip("NVIDIA's driver is found without an ICD file")
    for words in [["devices"], ["bench", dense], ["emit", dense]]:
        message = failure(*words, env=no_driver)
        assert "install" in message.lower()
        assert "pocl" in message


# ---- inspect ----


@pytest.fixture
def odd_model(tmp_path):
    nodes = [
        make_node("Relu", [HOSTILE], ["a"]),
        make_node("Frobnicate", ["a"], ["b"], "first"),
        make_node("Relu", ["b"], ["c"]),
        make_node("Twiddle", ["c"], ["y"], HOSTILE, domain="org.example"),
    ]
    model = make_model(nodes, {HOSTILE: ("f4", [HOSTILE, None, 3])}, {"y": ("f2", None)})
    model.opset_import.add(domain="org.example", version=1)
    return model_file(model, tmp_path)


def test_inspect_as_json(odd_model, no_driver):
    text = texelrt("inspect", odd_model, "--json", env=no_driver).stdout
    assert_harmless(text)
    assert json.loads(text) == {
        "opset": 17,
        "nodes": 4,
        "ready_for": [],
        "inputs": [{"name": HOSTILE, "type": "float32", "shape": [HOSTILE, None, 3]}],
        "outputs": [{"name": "y", "type": "float16", "shape": None}],
        "operators": {"Relu": 2, "Frobnicate": 1, "org.example.Twiddle": 1},
        "on_host": [],
        "unsupported": [
            {"index": 1, "name": "first", "op_type": "Frobnicate"},
            {"index": 3, "name": HOSTILE, "op_type": "org.example.Twiddle"},
        ],
    }


def test_inspect_as_text(odd_model):
    text = succeed("inspect", odd_model)
    assert_harmless(text)
    for part in ["2 unsupported", ", ?, 3]", "2  Relu", "node 1: Frobnicate 'first'", "\\x0a\\x1b[31m"]:
        assert part in text


def test_names_that_are_not_utf8(odd_model):
    odd_model.write_bytes(odd_model.read_bytes().replace(b"first", b"f\xff\xc0\x80\xe2"))
    assert "'f\\xff\\xc0\\x80\\xe2'" in succeed("inspect", odd_model)
    assert json.loads(succeed("inspect", odd_model, "--json"))["unsupported"][0]["name"] == "f" + "\ufffd" * 4


# ---- Refusals ----


def test_an_unknown_operator_is_named(odd_model):
    message = failure("run", odd_model)
    assert_harmless(message)
    assert "Frobnicate" in message
    assert "first" in message


@pytest.mark.parametrize("command", COMMANDS[1:])
def test_a_truncated_model_is_named(tmp_path, dense, command):
    (tmp_path / "cut.onnx").write_bytes(dense.read_bytes()[:5000])
    message = failure(command, tmp_path / "cut.onnx")
    assert "cut.onnx" in message
    assert "truncated" in message


@pytest.mark.parametrize("shape", [(2, 63), (64,), (1, 1, 64)])
def test_a_wrong_input_shape_is_named(tmp_path, dense, shape):
    dims = "x".join(map(str, shape))
    for options in [input_options({"x": np.zeros(shape, "f4")}, tmp_path), ["--shape", dims]]:
        message = failure("bench", dense, *options)
        assert all(part in message for part in ["input 'x'", dims, "?x64"])


def test_wrong_and_missing_names(tmp_path):
    model = model_file(identity_model({"a": ("f4", [2]), "b": ("f4", ["n", "m"])}), tmp_path)
    given = input_options({"a": np.zeros(2, "f4")}, tmp_path)
    assert "pass -i b=FILE" in failure("run", model, *given)
    assert "twice" in failure("run", model, *given, *given)
    assert "NAME=" in failure("run", model, "-i", tmp_path / "in0.npy")
    assert "no input has that name; the model has 'a', 'b'" in failure("run", model, "-i", "c=in0.npy")
    assert "no output has that name" in failure("run", model, *given, "-o", f"c={tmp_path}/c.npy")
    for command in ["bench", "tune", "profile", "emit"]:
        assert "--shape b=1xN" in failure(command, model)


# ---- run ----


def test_run_prints_a_summary(tmp_path):
    feeds = {"f": np.array([[np.nan, -1.5, 4.5]], "f4"), "i": np.arange(10) * 1000001}
    model = model_file(identity_model({name: (v.dtype, v.shape) for name, v in feeds.items()}), tmp_path)
    assert succeed("run", model, *input_options(feeds, tmp_path)).splitlines() == [
        "f out: float32 1x3, min -1.5, max 4.5, mean 1.5, 1 NaN",
        "  [nan, -1.5, 4.5]",
        "i out: int64 10, min 0, max 9000009, mean 4.5e+06",
        "  [0, 1000001, 2000002, 3000003, 4000004, 5000005, 6000006, 7000007, ...]",
    ]


def classify(folder, scores):
    model = model_file(identity_model({"x": ("f4", None)}), folder)
    return ["run", model, *input_options({"x": np.array(scores, "f4")}, folder)]


def test_top_classes_of_logits_and_of_probabilities(tmp_path):
    scores = np.array([[1001, -np.inf, 1003, 1002.5], [0.1, 0.6, 0.05, 0.25]])
    softmax = np.exp(scores[0] - 1003) / np.exp(scores[0] - 1003).sum()
    lines = succeed(*classify(tmp_path, scores[:, :, None, None]), "--top", 2).splitlines()
    assert [line.split() for line in lines] == [
        ["row", "0"],
        [f"{softmax[2]:.2%}", "2"],
        [f"{softmax[3]:.2%}", "3"],
        ["row", "1"],
        ["60.00%", "1"],
        ["25.00%", "3"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "tabby, cat\ncafé\ndog\n",
        "\ufefftabby, cat\r\ncafé\r\ndog",
        "tabby, cat\rcafé\rdog\r",
        "\n tabby, cat \n\ncafé\t\ndog\n \n\n",
    ],
)
def test_labels(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    printed = succeed(*classify(tmp_path, [[0.5, 0.2, 0.3]]), "--labels", tmp_path / "labels")
    assert printed == " 50.00%     0  tabby, cat\n 30.00%     2  dog\n 20.00%     1  café\n"


@pytest.mark.parametrize(
    ("scores", "labels", "cause"),
    [
        ([[1, 2, 3]], b"background\na\nb\nc\n", "4 labels, but output 'x out' has 3 classes"),
        ([[1, 2, 3]], b"", "0 labels"),
        ([[1, 2, 3]], "a\nb\nc\n".encode("utf-16"), "UTF-8"),
        ([[1, np.nan, 3]], b"a\nb\nc\n", "NaN"),
        (np.zeros((1, 3, 2, 2)), b"a\nb\nc\n", "1x3x2x2"),
    ],
)
def test_classes_that_would_mislead_are_refused(tmp_path, scores, labels, cause):
    (tmp_path / "labels").write_bytes(labels)
    assert cause in failure(*classify(tmp_path, scores), "--labels", tmp_path / "labels")


# ---- bench, emit ----


def test_bench(tmp_path, dense, rng):
    feeds = {"x": rng.standard_normal((1, 64), np.float32)}
    words = ["bench", dense, *input_options(feeds, tmp_path), "--json", "--cache", tmp_path / "cache"]
    start = time.monotonic()
    cold = json.loads(succeed(*words, "-o", tmp_path / "y.npy"))
    elapsed_ms = (time.monotonic() - start) * 1e3
    assert relative_error(np.load(tmp_path / "y.npy"), reference(dense, feeds)["y"]) < 1e-5
    assert 0 < cold["median_ms"] <= cold["p99_ms"]
    assert min(cold["with_copies_ms"], cold["context_ms"], cold["ready_ms"]) > 0
    assert cold["context_ms"] + cold["ready_ms"] + cold["median_ms"] * cold["runs"] / 2 < elapsed_ms
    assert cold["runs"] >= 5
    assert min(cold["launches"], cold["programs_built"]) >= 1
    assert cold["weight_bytes"] >= 64 * 48 * 4
    assert cold["peak_live_bytes"] >= (64 + 48) * 4
    assert cold["device_bytes"] >= cold["weight_bytes"] + (64 + 48) * 4
    warm = json.loads(succeed(*words, "--runs", 3))
    assert (warm["programs_built"], warm["runs"], warm["launches"]) == (0, 3, cold["launches"])
    assert "over 2 runs" in succeed("bench", dense, "--runs", 2)


def test_cache_off_builds_again(dense):
    succeed("bench", dense, "--runs", 1)
    assert json.loads(succeed("bench", dense, "--json", "--runs", 1, "--cache", "off"))["programs_built"] >= 1


def test_made_up_inputs(tmp_path):
    ports = {"f": ("f4", ["n", "m"]), "i": ("i8", ["n", 3]), "b": ("?", [2])}
    words = ["bench", model_file(identity_model(ports), tmp_path), "--runs", 1, "--shape", "f=20x50"]
    words += [word for name in ports for word in ("-o", f"{name} out={tmp_path / name}")]
    succeed(*words)
    floats = np.load(tmp_path / "f")
    assert floats.shape == (20, 50)
    assert -1 <= floats.min() < -0.9 < 0.9 < floats.max() < 1
    assert np.load(tmp_path / "i").tolist() == [[1, 1, 1]]
    assert np.load(tmp_path / "b").tolist() == [True, True]
    succeed(*words)
    np.testing.assert_array_equal(np.load(tmp_path / "f"), floats)


def emit_without_device(model, no_driver, *options):
    words = [str(BINARY), "emit", str(model), *options]  # without any --device of the test run
    return subprocess.run(
        words, env=environment(**no_driver), capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("target", ["adreno", "mali", "intel", "amd", "nvidia", "minimal", "emulated-mma"])
def test_emit_needs_no_device(dense, no_driver, target):
    assert re.search(
        r"kernel\b.*?\bvoid", emit_without_device(dense, no_driver, "--target", target), re.DOTALL
    )


def test_emit_follows_its_options(dense, no_driver):
    variants = [
        [],
        ["--stage", "graph"],
        ["--stage", "plan"],
        ["--stage", "plan", "--shape", "x=128x64"],
        ["--precision", "f16", "--shape", "x=128x64"],
        ["--precision", "f16", "--shape", "x=128x64", "--portable"],
    ]
    texts = [emit_without_device(dense, no_driver, "--target", "nvidia", *options) for options in variants]
    assert len(set(texts)) == len(variants)
    assert_harmless("".join(texts))
    assert "asm" in texts[-2]
    assert not re.search(r"\basm\b", texts[-1])


# ---- Tuning and progress ----


def test_tune(tmp_path, dense, rng):
    common = [dense, "--shape", "32x64", "--cache", tmp_path / "cache"]
    result = texelrt("tune", *common, "--seconds", 3, "--verbose")
    assert result.returncode == 0, result.stderr
    pattern = r"problems: (\d+) tuned, (\d+) improved\nmedian: [\d.]+ ms before, [\d.]+ ms after\n"
    tuned, improved = map(int, re.fullmatch(pattern, result.stdout).groups())
    assert tuned >= max(improved, 1)
    assert len(re.findall(r"^\d+/\d+ ", result.stderr, re.MULTILINE)) >= 2
    feeds = {"x": rng.standard_normal((32, 64), np.float32)}
    succeed("run", *common, *input_options(feeds, tmp_path), "--tune", 0.1, "-o", tmp_path / "y.npy")
    assert relative_error(np.load(tmp_path / "y.npy"), reference(dense, feeds)["y"]) < 1e-5


@contextlib.contextmanager
def on_terminal(*args):
    """The running command, and the pieces that it writes to stderr, which is a terminal."""

    def pieces():
        with contextlib.suppress(OSError):  # how Linux reports that the other end has closed
            while piece := os.read(screen, 4096):
                yield piece.decode()

    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        command_line(*args), stdout=subprocess.PIPE, stderr=terminal, env=environment()
    )
    os.close(terminal)
    with process:
        try:
            yield process, pieces()
        finally:
            process.kill()
            os.close(screen)


def test_quick_work_shows_no_progress(dense):
    succeed("bench", dense, "--runs", 1)
    with on_terminal("bench", dense, "--runs", 1, "--json") as (process, pieces):
        shown = "".join(pieces)
        ready_ms = json.loads(process.stdout.read())["ready_ms"]
    assert "[" not in shown or ready_ms >= 500


def test_tuning_shows_progress_and_stops_on_ctrl_c(tmp_path):
    sizes = [32, 40, 48, 56, 64]
    weights = {f"w{n}": np.ones((n, n + 8), "f4") for n in sizes}
    nodes = [make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 8}"]) for n in sizes]
    model = model_file(make_model(nodes, {"x32": ("f4", [16, 32])}, {"x72": ("f4", None)}, weights), tmp_path)
    with on_terminal("tune", model, "--seconds", 120, "--cache", tmp_path / "cache") as (process, pieces):
        shown = ""
        for piece in pieces:
            shown += piece
            if shown.count(" tuning") >= 2:
                break
        process.send_signal(signal.SIGINT)
        shown += "".join(pieces)
        assert (process.wait(), process.stdout.read()) == (1, b"")
    drawn = shown[shown.index("\r[") :]
    assert min(map(float, re.findall(r"\r\[([\d.]+) s\]", drawn))) >= 0.5
    assert drawn.count("\n") == 1
    assert re.search(r"\r +\rtexelrt: interrupted\r\n$", drawn)
    assert max(map(len, drawn.split("\r"))) < 80
