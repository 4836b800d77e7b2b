"""Drives the shared library through ctypes, so that thousands of small models cost one process."""

import ctypes
import functools
from collections.abc import Mapping

import numpy as np
import onnx

from harness import BINARY

MOST_AXES = 8
PRECISIONS = ["f32", "f16"]
STORAGES = ["auto", "buffer", "image"]


class Shape(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("rank", ctypes.c_uint32), ("dims", ctypes.c_int64 * MOST_AXES)]


class DeviceOptions(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        *[(name, ctypes.c_char_p) for name in ("select", "target", "cache_dir")],
        *[(name, ctypes.c_bool) for name in ("no_cache", "portable")],
    ]


class SessionOptions(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        *[(name, ctypes.c_int) for name in ("precision", "storage")],
        *[(name, ctypes.c_void_p) for name in ("progress", "progress_context")],
    ]


class EmitOptions(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_uint32),
        *[(name, ctypes.c_int) for name in ("stage", "precision", "storage")],
        *[(name, ctypes.c_bool) for name in ("portable", "anonymous")],
        ("target", ctypes.c_char_p),
        ("device", ctypes.c_void_p),
    ]


class Stats(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_size_t) for name in ("launches", "plans", "programs", "tuned", "improved")],
        *[(name, ctypes.c_uint64) for name in ("device_bytes", "weight_bytes", "peak_live_bytes")],
    ]


class Failure(Exception):
    """A call that did not return TX_OK."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(BINARY.parent / "libtexelrt.so"))
    loaded.tx_session_get_stats.restype = ctypes.POINTER(Stats)
    return loaded


def call(function: str, *args: object) -> None:
    error = ctypes.create_string_buffer(512)
    status = getattr(library(), function)(*args, error)
    if status:
        raise Failure(status, error.value.decode(errors="replace"))


def create(function: str, *args: object) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call(function, *args, ctypes.byref(handle))
    return handle


@functools.cache
def open_device(select: str | None, target: str | None) -> ctypes.c_void_p:
    names = [text.encode() if text else None for text in (select, target)]
    return create(
        "tx_device_open", ctypes.byref(DeviceOptions(ctypes.sizeof(DeviceOptions), *names, None, True))
    )


def memory(array: np.ndarray) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)


def shape_of(array: np.ndarray) -> Shape:
    return Shape(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, array.shape)


class Session:
    """A model on a device. Use it in a `with` statement."""

    def __init__(self, model: onnx.ModelProto, device=None, target=None, precision="f32", storage="auto"):
        self.outputs = [port.name for port in model.graph.output]
        self.bytes = model.SerializeToString()
        self.model = create("tx_model_load_memory", self.bytes, ctypes.c_size_t(len(self.bytes)), None)
        self.handle = None
        options = SessionOptions(
            ctypes.sizeof(SessionOptions), PRECISIONS.index(precision), STORAGES.index(storage)
        )
        try:
            self.handle = create(
                "tx_session_create", open_device(device, target), self.model, ctypes.byref(options)
            )
        except Failure:
            self.__exit__()
            raise

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        library().tx_session_destroy(self.handle)
        library().tx_model_destroy(self.model)

    def stats(self) -> Stats:
        return Stats.from_buffer_copy(library().tx_session_get_stats(self.handle).contents)

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name, value in feeds.items():
            array = np.array(value, order="C")
            shape = shape_of(array)
            call("tx_session_set_input", self.handle, name.encode(), ctypes.byref(shape), *memory(array))
        call("tx_session_run", self.handle)
        return {name: self.output(name) for name in self.outputs}

    def output(self, name: str) -> np.ndarray:
        shape = Shape()
        call("tx_session_output_shape", self.handle, name.encode(), ctypes.byref(shape))
        array = np.empty(shape.dims[: shape.rank], onnx.helper.tensor_dtype_to_np_dtype(shape.type))
        call("tx_session_get_output", self.handle, name.encode(), *memory(array))
        return array


def run(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], **options) -> dict[str, np.ndarray]:
    with Session(model, **options) as session:
        return session.run(feeds)


def compile_for(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], target: str, precision: str) -> None:
    """Generates a profile's kernels and plan, which needs no device."""
    source, text = model.SerializeToString(), ctypes.c_void_p()
    arrays = [feeds[port.name] for port in model.graph.input]
    shapes = (Shape * len(arrays))(*map(shape_of, arrays))
    options = EmitOptions(
        ctypes.sizeof(EmitOptions), precision=PRECISIONS.index(precision), target=target.encode()
    )
    handle = create("tx_model_load_memory", source, ctypes.c_size_t(len(source)), None)
    try:
        call(
            "tx_emit", handle, shapes, ctypes.c_size_t(len(arrays)), ctypes.byref(options), ctypes.byref(text)
        )
    finally:
        library().tx_free(text)
        library().tx_model_destroy(handle)
