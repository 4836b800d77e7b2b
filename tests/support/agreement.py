"""Builds a small model from nodes and arrays, and checks results against an oracle's."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Arrays = Mapping[str, np.ndarray]
onnxruntime.set_default_logger_severity(3)


def assemble(
    nodes: Sequence[onnx.NodeProto], feeds: Arrays, weights: Arrays, outputs: Sequence[str], opset: int
) -> onnx.ModelProto:
    """A model that declares only the types and the ranks of its inputs."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)
        for name, value in feeds.items()
    ]
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "test", inputs, [onnx.ValueInfoProto(name=n) for n in outputs], tensors)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def oracle(model: onnx.ModelProto, feeds: Arrays) -> dict[str, np.ndarray]:
    """ONNX Runtime's outputs. It starts no threads, and logs no failure."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip([port.name for port in model.graph.output], session.run(None, feeds), strict=True))


def distance(got: np.ndarray, want: np.ndarray) -> float:
    """The largest error over the largest element. Integers, infinities and NaNs must be equal."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return float("inf")
    exact = ~np.isfinite(want) if want.dtype.kind == "f" else np.ones(want.shape, bool)
    if not np.array_equal(got[exact], want[exact], equal_nan=want.dtype.kind == "f"):
        return float("inf")
    got, want = got[~exact].astype(np.float64), want[~exact].astype(np.float64)
    error = np.nan_to_num(np.abs(got - want), nan=np.inf).max(initial=0)
    return float(error / (np.abs(want).max(initial=0) or 1))


def assert_agree(got: Arrays, want: Arrays, tolerance: float) -> None:
    for name, value in want.items():
        error = distance(got[name], value)
        assert error <= tolerance, (
            f"{name} is off by {error:.3g}: {got[name].dtype} {got[name].shape} {got[name].ravel()[:8]}, "
            f"expected {value.dtype} {value.shape} {value.ravel()[:8]}"
        )
