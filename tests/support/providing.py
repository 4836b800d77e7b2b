"""ONNX Runtime's sessions on the provider, chosen as any plug-in is."""

import json
import os
import tempfile
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime as ort

from package import DEVICE, texelrt

NAME = texelrt.provider.get_ep_name()
CPU = "CPUExecutionProvider"


def own_devices() -> list:
    if not any(device.ep_name == NAME for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(NAME, texelrt.provider.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == NAME]


def settings(config: dict | None = None, **options) -> ort.SessionOptions:
    made = ort.SessionOptions()
    made.log_severity_level = 4
    for key, value in (config or {}).items():
        made.add_session_config_entry(key, str(value))
    chosen = {
        key: str(value) for key, value in ({"cache": DEVICE.cache} | options).items() if value is not None
    }
    made.add_provider_for_devices(own_devices(), chosen)
    return made


def source(model: onnx.ModelProto | Path) -> bytes | str:
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)


def open_session(
    model: onnx.ModelProto | Path, made: ort.SessionOptions | None = None
) -> ort.InferenceSession:
    """It never falls back to the CPU, which would hide a failure."""
    session = ort.InferenceSession(source(model), made or settings(), enable_fallback=0)
    session.disable_fallback()
    assert session.get_providers()[0] == NAME
    return session


def on_cpu(model: onnx.ModelProto | Path) -> ort.InferenceSession:
    made = ort.SessionOptions()
    made.log_severity_level = 4
    return ort.InferenceSession(source(model), made, providers=[CPU])


def read_profile(path: str) -> Counter:
    """How often each operator ran on the CPU, and how often a node of the provider's did, under its name."""
    nodes = [event["args"] for event in json.loads(Path(path).read_text()) if event["cat"] == "Node"]
    ran = [node for node in nodes if "provider" in node and not node["op_name"].startswith("Memcpy")]
    return Counter(NAME if node["provider"] == NAME else node["op_name"] for node in ran)


def run_profiled(model: onnx.ModelProto | Path, feeds: dict, **options) -> tuple[list, Counter]:
    with tempfile.TemporaryDirectory() as folder:
        made = settings(**options)
        made.enable_profiling, made.profile_file_prefix = True, f"{folder}/profile"
        session = open_session(model, made)
        return session.run(None, feeds), read_profile(session.end_profiling())
