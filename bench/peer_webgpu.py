"""ONNX Runtime's WebGPU provider in float32 with default options, from host memory to host memory."""

import importlib.metadata
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import onnx

import vulkan
from guards import remove_nan_guards
from suite import Array, Case, Failure

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Without this the provider is not offered where ONNX Runtime sees no GPU in sysfs, as in many containers.
os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"

import onnxruntime
import onnxruntime_ep_webgpu

PROVIDER = "WebGpuExecutionProvider"


def open_session(model: bytes, profile: Path | None = None) -> Any:
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    if not devices:
        raise Failure("ONNX Runtime offers no WebGPU device")
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    session = onnxruntime.InferenceSession(model, options)
    session.disable_fallback()
    if PROVIDER not in session.get_providers():
        raise Failure("ONNX Runtime fell back to the CPU")
    return session


def find_placement(events: list[dict[str, Any]]) -> dict[str, object]:
    """Counts the nodes of a profiled run. Only work on shapes and integers may be left to the CPU."""
    nodes = [event["args"] for event in events if event["cat"] == "Node" and "provider" in event["args"]]
    nodes = [node for node in nodes if not node["op_name"].startswith("Memcpy")]
    on_cpu = [node for node in nodes if node["provider"] != PROVIDER]
    for node in on_cpu:
        types = [name for operand in node["input_type_shape"] for name in operand]
        if node["op_name"] != "Shape" and any("float" in name or name == "double" for name in types):
            raise Failure(f"a {node['op_name']} of floats ran on the CPU")
    if len(on_cpu) == len(nodes):
        raise Failure("no node ran on the WebGPU provider")
    return {"device_nodes": len(nodes) - len(on_cpu), "cpu_nodes": Counter(n["op_name"] for n in on_cpu)}


class WebGpu:
    def __init__(self, case: Case, work: Path) -> None:
        self.device = vulkan.only_adapter()
        provider_version = importlib.metadata.version("onnxruntime-ep-webgpu")
        self.version = f"ONNX Runtime {onnxruntime.__version__} with WebGPU provider {provider_version}"
        if not any(device.ep_name == PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(
                "webgpu", onnxruntime_ep_webgpu.get_library_path()
            )
        proto = onnx.load(case.model)
        remove_nan_guards(proto.graph)
        model, self.inputs = proto.SerializeToString(), case.inputs()

        # Profiling slows runs, so it has a session of its own.
        profiled = open_session(model, work / f"webgpu-{case.name}")
        profiled.run(None, self.inputs)
        self.placement = find_placement(json.loads(Path(profiled.end_profiling()).read_text()))
        del profiled
        self.session = open_session(model)

    def run(self) -> None:
        self.result: Array = self.session.run(["output"], self.inputs)[0]

    def output(self) -> Array:
        return self.result
