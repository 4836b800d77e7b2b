"""Writes the first inputs of the fuzzers, in folders named after them under the one given."""

import io
import itertools
import struct
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import compiled_format
import long_models
import operator_cases
from sparse_models import sparse_model

MOST_BYTES = 16384


def with_constants(case, kept: int) -> onnx.ModelProto:
    """The case's model, with its inputs after the first few as initializers."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for port, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[kept:]:
        if isinstance(value, np.ndarray | np.generic):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
    return model


def onnx_seeds() -> Iterator[bytes]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for index, case in enumerate(cases):
        model = with_constants(case, 0 if index % 4 == 0 else 1)
        yield (model if model.ByteSize() <= MOST_BYTES // 4 else case.model).SerializeToString()
        if index % 40 == 0:
            yield from (tensor.SerializeToString() for tensor in model.graph.initializer)


def operator_seeds() -> Iterator[bytes]:
    """Each node that reads only inputs and weights, as a model of its own."""
    for case in operator_cases.cases().values():
        whole = case.build()[0]
        yield whole.SerializeToString()
        for node in whole.graph.node:
            inputs, weights = (
                [part for part in parts if part.name in node.input]
                for parts in (whole.graph.input, whole.graph.initializer)
            )
            if {part.name for part in inputs + weights} >= set(node.input) - {""}:
                outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
                graph = onnx.helper.make_graph([node], "", inputs, outputs, weights)
                yield onnx.helper.make_model(graph, opset_imports=whole.opset_import).SerializeToString()


def format_seeds() -> Iterator[bytes]:
    """Parts of the format that no operator's case has."""
    for model in sparse_model([0, 5, 11]), long_models.function(4):
        yield model.SerializeToString()


def npy_seeds() -> Iterator[bytes]:
    types = ["<f2", ">f4", "<f8", "?", "i1", ">u2", "<i4", ">i8", "<u8"]
    for dtype, shape, order, version in itertools.product(types, [(), (0, 2), (2, 1, 3)], "CF", [1, 2, 3]):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
        yield file.getvalue()


def cache_seeds() -> Iterator[bytes]:
    """Sound but for the checksum, which the fuzzer finds from the comparison."""
    for contents in b"", b"tiled 64x64x16", bytes(range(256)):
        yield struct.pack("<8s4Q", b"texelrt", 1, 1, len(contents), 0) + contents


def compiled_seeds() -> Iterator[bytes]:
    model = sparse_model([0, 5, 11]).SerializeToString()
    for dims in {}, {"x:0": (1, 4)}:
        code = compiled_format.Code(dims=dims, tuning={7: "tiled"}, entries={1: b"one", 2: b"", 3: b"three"})
        yield compiled_format.write(model, {"data": b"weights"}, [code, code])


def main() -> None:
    for target, seeds in (
        ("onnx", [*onnx_seeds(), *operator_seeds(), *format_seeds()]),
        ("npy", npy_seeds()),
        ("cache", cache_seeds()),
        ("compiled", compiled_seeds()),
    ):
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(sorted({seed for seed in seeds if len(seed) <= MOST_BYTES})):
            (folder / str(index)).write_bytes(seed)


if __name__ == "__main__":
    main()
