"""The command for Windows, under Wine. scripts/test-windows builds it, and runs these."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import resnet18
from harness import BINARY, TIMEOUT_SECONDS, environment, make_model, reference, relative_error

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(BINARY.suffix != ".exe", reason="run scripts/test-windows"),
]

FOREIGN = "модель 模型"
LAYER = make_model(
    [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Softmax", ["p"], ["y"])],
    {"x": (np.float32, ["batch", "length", 24])},
    {"y": (np.float32, None)},
    {"w": np.random.default_rng(0).uniform(-1, 1, (24, 24)).astype(np.float32)},
)


def wine(*words, cwd=None, **variables):
    env = environment(LC_ALL="C.UTF-8", **variables)
    command = ["wine", BINARY, *map(str, words)]
    return subprocess.run(
        command, env=env, cwd=cwd, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS, check=False
    )


def succeed(*words, **more):
    result = wine(*words, **more)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def layer(tmp_path):
    """The words that run a model with external data, in a folder with a foreign name."""
    (tmp_path / FOREIGN).mkdir()
    copy = onnx.load_from_string(LAYER.SerializeToString())
    onnx.save(
        copy,
        tmp_path / FOREIGN / "m.onnx",
        save_as_external_data=True,
        location=f"{FOREIGN}.bin",
        size_threshold=0,
    )
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(2, 5, 24)).astype(np.float32))
    return f"{FOREIGN}\\m.onnx", "-i", "x.npy"


def is_right(folder, output):
    return (
        relative_error(np.load(folder / output), reference(LAYER, {"x": np.load(folder / "x.npy")})["y"])
        < 1e-5
    )


@pytest.mark.parametrize("start", ["quick", "full"])
def test_a_trained_model_names_a_photograph(tmp_path, start):
    resnet18.write(tmp_path)
    words = (
        "resnet18.onnx",
        "-i",
        "chelsea.png",
        "--normalize",
        "imagenet",
        "--top",
        1,
        "--labels",
        "labels.txt",
    )
    assert "cat" in succeed("run", *words, "--start", start, "--cache", "cache", cwd=tmp_path)


def test_foreign_names_and_the_usual_cache(layer, tmp_path):
    usual = next((Path(os.environ["WINEPREFIX"]) / "drive_c" / "users").glob("*/AppData/Local")) / "texelrt"
    shutil.rmtree(usual, ignore_errors=True)
    built = [
        json.loads(succeed("bench", *layer, "--runs", 1, "--json", "-o", f"{FOREIGN}.npy", cwd=tmp_path))[
            "programs_built"
        ]
        for _ in range(2)
    ]
    assert built[0] > 0 and built[1] == 0 and is_right(tmp_path, f"{FOREIGN}.npy")
    assert list(usual.glob("*.txcache"))


def test_the_helper_goes_on_after_the_command(layer, tmp_path):
    """The final kernels of a quick start reach the cache, though the command has not waited for them."""
    cache = {"cwd": tmp_path, "TEXELRT_CACHE": f"{FOREIGN}\\cache"}
    succeed("run", *layer, "-o", "y.npy", "--start", "quick", **cache)
    assert is_right(tmp_path, "y.npy")
    subprocess.run(["wineserver", "--wait"], timeout=TIMEOUT_SECONDS, check=True)
    assert json.loads(succeed("bench", *layer, "--runs", 1, "--json", **cache))["programs_built"] == 0


def test_a_compiled_model_replaces_itself(layer, tmp_path):
    succeed("compile", *layer, "-o", "m.texelrt", cwd=tmp_path)
    succeed("compile", "m.texelrt", "--precision", "f16", "-o", "m.texelrt", cwd=tmp_path)
    assert len(json.loads(succeed("inspect", "m.texelrt", "--json", cwd=tmp_path))["ready_for"]) == 2
    succeed("run", "m.texelrt", *layer[1:], "-o", "y.npy", "--cache", "off", cwd=tmp_path)
    assert is_right(tmp_path, "y.npy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.texelrt", "x.npy", "y.npy", FOREIGN]


def test_reports_are_written(layer, tmp_path):
    succeed("profile", *layer, "--trace", "trace.json", cwd=tmp_path)
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize(
    ("output", "message"),
    [("X.NPY", "which is the input"), ("absent\\y.npy", "No such file"), (FOREIGN, "directory")],
)
def test_a_bad_destination_is_refused(layer, tmp_path, output, message):
    before = (tmp_path / "x.npy").read_bytes()
    result = wine("run", *layer, "-o", output, cwd=tmp_path)
    assert result.returncode == 1 and message in result.stderr and (tmp_path / "x.npy").read_bytes() == before
