"""Compiles an ONNX model into OpenCL kernels and runs it, through the interface of ONNX Runtime."""

from texelrt._device import Device, DeviceInfo, Tensor, devices
from texelrt._library import Error, Status, version
from texelrt._session import InferenceSession, Launch, NodeArg, Stats

__version__ = version()
__all__ = [
    "Device",
    "DeviceInfo",
    "Error",
    "InferenceSession",
    "Launch",
    "NodeArg",
    "Stats",
    "Status",
    "Tensor",
    "devices",
]
