"""Devices, and tensors that stay on them."""

import dataclasses
import os
from collections.abc import Sequence
from ctypes import byref, c_uint32, sizeof
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from texelrt._arrays import Array, as_array, make_shape, memory
from texelrt._library import DeviceOptions, Handle, call, encode, library, members
from texelrt._pinned import pool
from texelrt._process import Turns, warn_once


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    vendor: str
    platform: str
    version: str
    driver: str
    is_gpu: bool
    images: bool
    half_arithmetic: bool
    tensor_cores: bool
    compute_units: int
    max_group_size: int
    memory_bytes: int
    local_bytes: int


def devices() -> list[DeviceInfo]:
    """The OpenCL devices. With none it raises Error, which says what to install."""
    count = c_uint32()
    call("tx_device_count", byref(count))
    return [DeviceInfo(**members(library.tx_device_describe(i).contents)) for i in range(count.value)]


@dataclasses.dataclass(frozen=True)
class Device:
    """Which device to use, and how. Equal ones are one OpenCL context, opened at its first use in a process.

    `select` is an index or part of a name; by default the best GPU, else a CPU. `target` lowers limits and
    features to a profile's. `cache` is the folder for programs and tuning, True for the usual one, or False.
    The variables TEXELRT_DEVICE and TEXELRT_CACHE change those two defaults.
    """

    select: int | str | None = None
    target: str | None = None
    cache: str | os.PathLike[str] | bool = True
    portable: bool = False

    @property
    def info(self) -> DeviceInfo:
        return DeviceInfo(**members(library.tx_device_get_info(open_device(self)).contents))


opened: dict[Device, Handle] = {}
opening = Turns()


def open_device(device: Device) -> Handle:
    with opening.take():
        if device not in opened:
            options = DeviceOptions(
                size=sizeof(DeviceOptions),
                select=encode(None if device.select is None else str(device.select)),
                target=encode(device.target),
                cache_dir=None if isinstance(device.cache, bool) else encode(os.fspath(device.cache)),
                no_cache=device.cache is False,
                portable=device.portable,
            )
            opened[device] = Handle("tx_device_open", byref(options), destroy="tx_device_close")
        return opened[device]


def as_device(device: Device | int | str | None) -> Device:
    return device if isinstance(device, Device) else Device(device)


def warn_of_cpu(device: Device) -> None:
    """The warning names the line that called the caller."""
    if device.select is None and not os.environ.get("TEXELRT_DEVICE") and not (info := device.info).is_gpu:
        message = (
            f"texelrt found no GPU, and uses the CPU device {info.name}; device={info.index} asks for it"
        )
        warn_once("cpu", message, stacklevel=3)


class Tensor:
    """An array on a device, for `InferenceSession.run` to read or write with no copy. It starts undefined."""

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike = np.float32, device: Device | int | str | None = None
    ) -> None:
        self.shape, self.dtype, self.device = (
            tuple(shape),
            np.dtype(dtype).newbyteorder("="),
            as_device(device),
        )
        description = make_shape(self.shape, self.dtype)
        self._handle = Handle(
            "tx_tensor_create", open_device(self.device), byref(description), destroy="tx_tensor_destroy"
        )
        warn_of_cpu(self.device)

    @classmethod
    def from_numpy(cls, array: ArrayLike, device: Device | int | str | None = None) -> Self:
        values = as_array(array)
        tensor = cls(values.shape, values.dtype, device)
        tensor.write(values)
        return tensor

    def write(self, array: ArrayLike) -> None:
        values = as_array(array)
        if (values.shape, values.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot write {values.dtype}{list(values.shape)} to {self!r}")
        call("tx_tensor_write", self._handle, *memory(values))

    def numpy(self) -> Array:
        values = pool.empty(open_device(self.device), self.shape, self.dtype)
        call("tx_tensor_read", self._handle, *memory(values))
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Tensor lies on its device, so an array of it is always a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.from_numpy, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)})"
