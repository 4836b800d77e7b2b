"""Compiles an ONNX model into OpenCL kernels and runs it, through the interface of ONNX Runtime."""

from texelrt import provider
from texelrt._device import Device, DeviceInfo, Tensor, devices
from texelrt._generator import Generator, GeneratorStats
from texelrt._library import Error, Status, version
from texelrt._session import InferenceSession, Launch, ModelMetadata, NodeArg, Stats
from texelrt.provider import install

__version__ = version()
__all__ = [
    "Device",
    "DeviceInfo",
    "Error",
    "Generator",
    "GeneratorStats",
    "InferenceSession",
    "Launch",
    "ModelMetadata",
    "NodeArg",
    "Stats",
    "Status",
    "Tensor",
    "devices",
    "install",
    "provider",
]
