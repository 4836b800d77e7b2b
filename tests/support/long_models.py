"""Models of any number of nodes, and what it costs to load, compile and run them."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_function, make_node

from harness import command_line, environment, make_model, model_file

SQUARE = "f4", [4, 4]
ANY = "f4", None


def layers(count: int, source, other) -> list[onnx.NodeProto]:
    """Pairs of a product and a softmax. `source` and `other` name the operands of pair i, which gives ti."""
    return [
        node
        for i in range(count // 2)
        for node in (
            make_node("MatMul", [source(i), other(i)], [f"p{i}"]),
            make_node("Softmax", [f"p{i}"], [f"t{i}"]),
        )
    ]


def previous(i: int) -> str:
    return f"t{i - 1}" if i else "x"


def weights(count: int) -> dict[str, np.ndarray]:
    return {f"w{i}": np.full((4, 4), i, np.float32) for i in range(count // 2)}


def chain(count: int) -> onnx.ModelProto:
    nodes = layers(count, previous, "w{}".format)
    return make_model(nodes, {"x": SQUARE}, {nodes[-1].output[0]: ANY}, weights(count))


def outputs(count: int, weight="w{}".format) -> onnx.ModelProto:
    nodes = layers(count, lambda _: "x", weight)
    return make_model(nodes, {"x": SQUARE}, {node.output[0]: ANY for node in nodes[1::2]}, weights(count))


def repeats(count: int) -> onnx.ModelProto:
    return outputs(count, lambda _: "w0")


def inputs(count: int) -> onnx.ModelProto:
    nodes = layers(count, previous, "w{}".format)
    return make_model(nodes, dict.fromkeys(["x", *weights(count)], SQUARE), {nodes[-1].output[0]: ANY})


def function(count: int) -> onnx.ModelProto:
    nodes, names = layers(count, previous, "w{}".format), ["x", *weights(count)]
    model = make_model([make_node("F", names, ["y"], domain="f")], {"x": SQUARE}, {"y": ANY}, weights(count))
    model.functions.append(make_function("f", "F", names, nodes[-1].output, nodes, model.opset_import))
    model.opset_import.add(domain="f", version=1)
    return model


def convolutions(count: int) -> onnx.ModelProto:
    """On a phone's GPU, each weight is an image."""
    nodes = [make_node("Conv", [previous(i), f"w{i}"], [f"t{i}"]) for i in range(count)]
    filters = {f"w{i}": np.full((8, 8, 1, 1), 1 / (8 + i), np.float32) for i in range(count)}
    return make_model(nodes, {"x": ("f4", [1, 8, 4, 4])}, {nodes[-1].output[0]: ANY}, filters)


KINDS = {make.__name__: make for make in (chain, outputs, repeats, inputs, function, convolutions)}


class Cost(NamedTuple):
    """Processor time and peak memory of `emit`, and of `bench` with its kernels cached."""

    emit_seconds: float
    emit_megabytes: float
    run_seconds: float
    run_megabytes: float


# A child's peak starts at its parent's size, so a small process stands between.
METER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(round(used.ru_utime + used.ru_stime, 2), round(used.ru_maxrss * 1024e-6))"""


def usage(*words: object) -> list[float]:
    command = [sys.executable, "-c", METER, *command_line(*words)]
    ran = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return [float(word) for word in ran.stdout.split()]


def measure(kind: str, count: int, folder: Path) -> Cost:
    bench = ["--runs", 1, *(["--target", "adreno", "--storage", "image"] if kind == "convolutions" else [])]
    usage("bench", model_file(KINDS[kind](8), folder), *bench)
    path = model_file(KINDS[kind](count), folder)
    return Cost(*usage("emit", path, "--target", "adreno", "--stage", "plan"), *usage("bench", path, *bench))
