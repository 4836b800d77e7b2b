"""A program that uses OpenCL itself and shares its context with the library, both through ctypes."""

import ctypes
import functools
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
from onnx import helper

from package import texelrt

_binding = texelrt._library
DeviceOptions, SessionOptions, Shape = _binding.DeviceOptions, _binding.SessionOptions, _binding.Shape
call, library = _binding.call, _binding.library

PROFILING, OUT_OF_ORDER = 2, 1
COMPLETE = 0
READ_WRITE, WRITE_ONLY, READ_ONLY, USE_HOST_PTR, COPY_HOST_PTR = 1, 2, 4, 8, 32


@functools.cache
def opencl() -> ctypes.CDLL:
    return ctypes.CDLL("libOpenCL.so.1")


def cl(name: str, *args: object) -> None:
    assert getattr(opencl(), f"cl{name}")(*args) == 0, name


def cl_create(name: str, *args: object) -> c_void_p:
    function, code = getattr(opencl(), f"clCreate{name}"), c_int()
    function.restype = c_void_p
    handle = function(*args, byref(code))
    assert code.value == 0, name
    return c_void_p(handle)


def tx(name: str, *args: object) -> None:
    call(f"tx_{name}", *args)


def shape_of(dims: tuple, dtype: object) -> object:
    return byref(Shape(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), len(dims), (c_int64 * 8)(*dims)))


def address(array: np.ndarray) -> c_void_p:
    return c_void_p(array.ctypes.data)


def is_complete(event: c_void_p) -> bool:
    status, library.tx_event_handle.restype = c_int(), c_void_p
    cl("GetEventInfo", c_void_p(library.tx_event_handle(event)), 0x11D3, c_size_t(4), byref(status), None)
    return status.value == COMPLETE


def milliseconds(event: c_void_p) -> float:
    time = c_double()
    tx("event_wait", event, byref(time))
    return time.value


class App:
    """A context and a queue on the first device, and all that the library has made in them."""

    def __init__(self, target: str | None = None, properties: int = PROFILING):
        platform, self.id, self.made = c_void_p(), c_void_p(), []
        cl("GetPlatformIDs", 1, byref(platform), None)
        cl("GetDeviceIDs", platform, c_uint64(0xFFFFFFFF), 1, byref(self.id), None)
        self.context = cl_create("Context", None, 1, byref(self.id), None, None)
        self.queue = cl_create("CommandQueue", self.context, self.id, c_uint64(properties))
        options = DeviceOptions(
            ctypes.sizeof(DeviceOptions), target=target and target.encode(), no_cache=True
        )
        self.device = self.make(
            "device_wrap", "device_close", self.context, self.id, self.queue, byref(options)
        )

    def make(self, function: str, destructor: str, *args: object) -> c_void_p:
        handle = c_void_p()
        tx(function, *args, byref(handle))
        self.made.append((destructor, handle))
        return handle

    def close(self) -> None:
        for destructor, handle in reversed(self.made):
            getattr(library, f"tx_{destructor}")(handle)

    def buffer(self, contents: np.ndarray, flags: int = READ_WRITE | COPY_HOST_PTR) -> c_void_p:
        return cl_create(
            "Buffer", self.context, c_uint64(flags), c_size_t(contents.nbytes), address(contents)
        )

    def image(self, texels: np.ndarray) -> c_void_p:
        """From [height, width, 4] floats, halves or bytes."""
        channels = {"float32": 0x10DE, "float16": 0x10DD, "uint8": 0x10D2}[texels.dtype.name]
        height, width = texels.shape[:2]
        form, size = (c_uint * 2)(0x10B5, channels), (c_size_t * 9)(0x10F1, width, height)
        return cl_create(
            "Image", self.context, c_uint64(READ_WRITE | COPY_HOST_PTR), form, size, address(texels)
        )

    def read_buffer(self, buffer: c_void_p, like: np.ndarray) -> np.ndarray:
        out = np.empty_like(like)
        cl(
            "EnqueueReadBuffer",
            self.queue,
            buffer,
            1,
            c_size_t(0),
            c_size_t(out.nbytes),
            address(out),
            0,
            None,
            None,
        )
        return out

    def read_image(self, image: c_void_p, like: np.ndarray) -> np.ndarray:
        out, zero = np.empty_like(like), c_size_t(0)
        origin, region = (c_size_t * 3)(), (c_size_t * 3)(like.shape[1], like.shape[0], 1)
        cl("EnqueueReadImage", self.queue, image, 1, origin, region, zero, zero, address(out), 0, None, None)
        return out

    def wrap_buffer(self, buffer: c_void_p, dims: tuple, dtype: object, offset: int = 0) -> c_void_p:
        return self.make(
            "tensor_wrap_buffer",
            "tensor_destroy",
            self.device,
            shape_of(dims, dtype),
            buffer,
            c_size_t(offset),
        )

    def wrap_image(self, image: c_void_p, dims: tuple, layout: int, dtype: object = np.float32) -> c_void_p:
        return self.make(
            "tensor_wrap_image", "tensor_destroy", self.device, shape_of(dims, dtype), image, layout
        )

    def session(self, path: object, precision: int = 0) -> c_void_p:
        model = self.make("model_load_file", "model_destroy", str(path).encode())
        options = SessionOptions(ctypes.sizeof(SessionOptions), precision)
        return self.make("session_create", "session_destroy", self.device, model, byref(options))

    def queue_work(self, function: str, *args: object, after: c_void_p | None = None) -> c_void_p:
        """Calls tx_tensor_convert or tx_session_enqueue, and returns its event."""
        return self.make(function, "event_destroy", *args, int(bool(after)), after and byref(after))
