"""The interface of onnx.backend: `prepare`, `run_model`, `run_node` and `supports_device`. It needs onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import texelrt


class BackendRep(base.BackendRep):
    def __init__(self, session: texelrt.InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping by name, a list in the model's order, or a sole array."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise ValueError(f"the model has {len(names)} inputs, but {len(values)} were given")
            inputs = dict(zip(names, values, strict=True))
        results = base.namedtupledict("Outputs", [port.name for port in self.session.get_outputs()])
        return results(*self.session.run(None, inputs))


class Backend(base.Backend):
    """Of ONNX's devices, the default "CPU" means the best OpenCL device, and "CUDA" demands a GPU.

    Further keywords are InferenceSession's, with `select` for its `device`.
    """

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return any(device == "CPU" or (device == "CUDA" and info.is_gpu) for info in texelrt.devices())
        except texelrt.Error:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if device != "CPU" and not cls.supports_device(device):
            raise ValueError(f"there is no device {device!r}")
        options = {name: kwargs[name] for name in ("precision", "storage", "data_dir") if name in kwargs}
        return BackendRep(
            texelrt.InferenceSession(model.SerializeToString(), device=kwargs.get("select"), **options)
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        ]
        graph = helper.make_graph(
            [node], "node", ports, [onnx.ValueInfoProto(name=name) for name in node.output if name]
        )
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
