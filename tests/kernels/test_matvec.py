"""The kernels for one token against ONNX Runtime, and the weights that they share with those for many."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

from harness import (
    BINARY,
    ROOT,
    command_line,
    environment,
    input_options,
    make_model,
    model_file,
    reference,
    relative_error,
    run_model,
    succeed,
    tune_every_candidate,
)
from nets import TOLERANCE
from sessions import Session

full = pytest.mark.full


class Layers:
    """A model of independent products. No size is a multiple of a tile."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.nodes, self.feeds, self.weights, self.outputs = [], {}, {}, {}

    def floats(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def codes(self, *shape):
        return self.rng.integers(0, 256, shape, np.uint8)

    def add(self, kind, data, *weights, **attributes):
        x, product, y = (f"{role}{len(self.feeds)}" for role in "xpy")
        names = [f"{x}.{i}" for i in range(len(weights))]
        self.feeds[x] = data
        self.weights.update(zip(names, weights, strict=True))
        self.nodes += [helper.make_node(kind, [x, *names], [product], **attributes)]
        self.nodes += [helper.make_node("Neg", [product], [y])]
        self.outputs[y] = (np.int32 if kind == "MatMulInteger" else np.float32, None)
        return self

    def matmul(self, rows, depth, columns):
        return self.add("MatMul", self.floats(rows, depth), self.floats(depth, columns) / depth**0.5)

    def blocks(self, rows, depth, columns, bits, block, zeros=None):
        count = -(-depth // block)
        weights = [self.codes(columns, count, block * bits // 8), self.floats(columns, count) / 2**bits]
        if zeros == "packed":
            weights.append(self.codes(columns, -(-count * bits // 8)))
        elif zeros == "float":
            weights.append(8 + self.floats(columns, count))
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        return self.add("MatMulNBits", self.floats(rows, depth), *weights, domain="com.microsoft", **sizes)

    def build(self, rows=None):
        inputs = {name: (x.dtype, [rows or x.shape[0], *x.shape[1:]]) for name, x in self.feeds.items()}
        model = make_model(self.nodes, inputs, self.outputs, self.weights)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model


def float_layers():
    layers = Layers().matmul(1, 301, 437).matmul(3, 6007, 23)
    layers.add("Gemm", layers.floats(2, 72), layers.floats(1900, 72), layers.floats(1900), transB=1)
    layers.add("MatMul", layers.floats(3, 1, 200), layers.floats(3, 200, 230))
    return layers.add("Conv", layers.floats(1, 70, 3, 5), layers.floats(130, 70, 3, 5) / 8)


def quantized_layers():
    layers = Layers().blocks(1, 352, 381, 4, 32).blocks(2, 4224, 37, 4, 128, "packed")
    layers.blocks(1, 320, 411, 4, 64, "float").blocks(3, 336, 397, 8, 16, "packed").blocks(1, 448, 301, 2, 64)
    return layers.add("MatMulInteger", layers.codes(1, 768), layers.codes(768, 181))


LAYERS = {"float": float_layers, "quantized": quantized_layers}


def check(model, feeds, got, precision):
    for name, want in reference(model, feeds).items():
        limit = 0 if want.dtype == np.int32 else TOLERANCE[precision]
        assert relative_error(got[name], want) <= limit, name


def count_matvecs(model, folder, *options):
    return succeed("emit", model_file(model, folder), "--stage", "plan", *options).count("(matvec ")


@pytest.mark.parametrize(
    ("kind", "precision", "target"),
    [
        ("float", "f32", "amd"),
        ("float", "f16", "emulated-chains"),
        ("quantized", "f32", "minimal"),
        *(
            pytest.param(kind, precision, target, marks=full)
            for kind in LAYERS
            for precision in TOLERANCE
            for target in ("nvidia", "emulated-chains", "emulated-mma", "intel")
            if (kind, precision, target) != ("float", "f16", "emulated-chains")
        ),
        pytest.param("quantized", "f16", "adreno", marks=full),
        pytest.param("quantized", "f16", "mali", marks=full),
    ],
)
def test_layers(kind, precision, target, tmp_path):
    layers, options = LAYERS[kind](), ("--precision", precision, "--target", target)
    model = layers.build()
    assert count_matvecs(model, tmp_path, *options) == len(layers.outputs)
    check(model, layers.feeds, run_model(model, layers.feeds, *options), precision)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.parametrize("kind", [pytest.param("float", marks=full), "quantized"])
def test_no_access_is_out_of_bounds_or_racing(kind, tmp_path):
    layers, log = LAYERS[kind](), tmp_path / "log"
    options = "--device", "oclgrind", "--cache", "off", "--precision", "f16", "--target", "intel"
    path = model_file(layers.build(), tmp_path)
    command = command_line("run", path, *input_options(layers.feeds, tmp_path), *options)
    subprocess.run(["oclgrind", "--data-races", "--log", log, *command], env=environment(), check=True)
    assert log.read_text()[:2000] == ""


@full
@pytest.mark.parametrize(("bits", "precision"), [(None, "f32"), (None, "f16"), (4, "f32")])
def test_every_candidate_agrees_with_the_plain_kernel(bits, precision, tmp_path):
    layers = Layers().blocks(1, 2112, 77, bits, 32) if bits else Layers().matmul(2, 2100, 77)
    timed = tune_every_candidate(layers.build(), layers.feeds, tmp_path, precision, "nvidia")
    assert sum(schedule.startswith("matvec") for schedule in timed) >= 5


@pytest.mark.parametrize(
    ("precision", "target"),
    [
        ("f32", "amd"),
        ("f32", None),
        *(
            pytest.param("f16", target, marks=full)
            for target in ("nvidia", "emulated-wgmma", "intel", "adreno", "mali")
        ),
    ],
)
def test_plans_for_many_rows_and_for_few_share_their_weights(precision, target):
    layers = Layers().matmul(1, 304, 441)
    if target not in ("adreno", "mali"):
        layers.blocks(1, 352, 384, 4, 32)
    model, held = layers.build(rows="rows"), []
    with Session(model, target=target, precision=precision) as session:
        for rows in (70, 1, 2, 4):  # the plan for two rows also serves four
            feeds = {name: layers.floats(rows, x.shape[1]) for name, x in layers.feeds.items()}
            check(model, feeds, session.run(feeds), precision)
            held.append(session.stats().device_bytes)
        assert session.stats().plans_made == 3
    assert held[-1] - held[0] < 352 * 384 // 2, "less than the smaller matrix"


@full
def test_the_decoding_benchmark():
    options = "--size", "tiny", "--prompt", "9", "--tokens", "2", "--target", "amd", "--profile"
    paths = {"PYTHONPATH": str(ROOT / "python"), "TEXELRT_LIBRARY": str(BINARY.parent / "libtexelrt.so")}
    command = [sys.executable, ROOT / "bench" / "decode.py", *options]
    table = subprocess.run(
        command, env=environment(**paths), check=True, capture_output=True, text=True
    ).stdout
    assert re.findall(r"^\| (\S+) \| \d", table, re.MULTILINE) == ["f32", "f16", "4-bit"]
