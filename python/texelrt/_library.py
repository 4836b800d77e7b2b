"""The C library through ctypes, which releases the GIL in each call: structs, errors and handles."""

import atexit
import ctypes
import enum
import os
import sys
import weakref
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

MAX_RANK = 8
ERROR_BYTES = 512


class Status(enum.IntEnum):
    MALFORMED = 1
    UNSUPPORTED = 2
    NO_MEMORY = 3
    DEVICE = 4
    MISUSE = 5
    IO = 6
    CANCELLED = 7


class Error(RuntimeError):
    """A failure of the library, with its message."""

    def __init__(self, message: str, status: Status) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return Error, (str(self), self.status)


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Shape(Structure):
    _fields_ = [("type", c_int), ("rank", c_uint32), ("dims", c_int64 * MAX_RANK)]


class DeviceInfo(Structure):
    _fields_ = [
        ("index", c_uint32),
        *fields(c_char_p, "name vendor platform version driver"),
        *fields(c_bool, "is_gpu images half_arithmetic tensor_cores"),
        *fields(c_uint32, "compute_units max_group_size"),
        *fields(c_uint64, "memory_bytes local_bytes"),
    ]


class DeviceOptions(Structure):
    _fields_ = [
        ("size", c_uint32),
        *fields(c_char_p, "select target cache_dir"),
        *fields(c_bool, "no_cache portable"),
    ]


class PortInfo(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("shape", Shape),
        ("has_shape", c_bool),
        ("dim_names", c_char_p * MAX_RANK),
    ]


class ModelInfo(Structure):
    _fields_ = [
        *fields(c_char_p, "producer_name producer_version domain description graph_name graph_description"),
        *fields(c_int64, "ir_version version"),
        ("has_version", c_bool),
        *fields(c_uint64, "file_size data_checksum"),
    ]


class Property(Structure):
    _fields_ = [("key", c_char_p), ("value", c_void_p), ("value_size", c_size_t)]


class SessionOptions(Structure):
    _fields_ = [
        ("size", c_uint32),
        *fields(c_int, "precision storage"),
        *fields(c_void_p, "progress progress_context"),
        ("progress_seconds", c_double),
        ("start", c_int),
        ("has_precision", c_uint32),
    ]


class SessionStats(Structure):
    _fields_ = [
        *fields(c_size_t, "launches plans_made programs_built problems_tuned problems_improved"),
        *fields(c_uint64, "device_bytes weight_bytes peak_live_bytes"),
        ("widened_nodes", c_size_t),
        ("precision", c_int),
        ("is_quick", c_bool),
        ("pending_plans", c_size_t),
    ]


class GeneratorOptions(Structure):
    _fields_ = fields(c_uint32, "size context_length chunk_length steps")


class Sampling(Structure):
    _fields_ = [
        ("size", c_uint32),
        ("temperature", c_float),
        ("top_k", c_uint32),
        *fields(c_float, "top_p repetition_penalty"),
    ]


class GeneratorStats(Structure):
    _fields_ = [("length", c_size_t), ("tokens_run", c_uint64), ("session", POINTER(SessionStats))]


class Meter(Structure):
    _fields_ = [*fields(c_void_p, "next next_context"), ("since", c_double), ("drawn", c_int)]


class DimRange(Structure):
    _fields_ = [("name", c_char_p), *fields(c_int64, "min max")]


class CompileOptions(Structure):
    _fields_ = [
        ("size", c_uint32),
        ("dims", POINTER(DimRange)),
        ("dim_count", c_size_t),
        ("tune_seconds", c_double),
    ]


class LaunchInfo(Structure):
    _fields_ = [
        *fields(c_char_p, "kernel schedule"),
        ("nodes", POINTER(c_char_p)),
        ("node_count", c_size_t),
        *fields(c_double, "milliseconds operations bytes"),
        ("source", c_char_p),
        ("is_chained", c_bool),
    ]


class Peaks(Structure):
    _fields_ = fields(c_double, "operations_per_second bytes_per_second")


def file_name(stem: str) -> str:
    return {"darwin": f"lib{stem}.dylib", "win32": f"{stem}.dll"}.get(sys.platform, f"lib{stem}.so")


PATH = os.environ.get("TEXELRT_LIBRARY") or str(Path(__file__).with_name(file_name("texelrt")))


def load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(PATH)
    except OSError as error:
        raise ImportError(
            f"{error}; install texelrt with pip, or name a built {file_name('texelrt')} in TEXELRT_LIBRARY"
        ) from None
    results: dict[str, Any] = {
        "tx_version": c_char_p,
        "tx_dtype_name": c_char_p,
        "tx_device_describe": POINTER(DeviceInfo),
        "tx_device_get_info": POINTER(DeviceInfo),
        "tx_model_get_info": POINTER(ModelInfo),
        "tx_model_property": POINTER(Property),
        "tx_model_optional_input": POINTER(PortInfo),
        "tx_model_input": POINTER(PortInfo),
        "tx_model_output": POINTER(PortInfo),
        "tx_session_get_stats": POINTER(SessionStats),
        "tx_generator_get_stats": POINTER(GeneratorStats),
        "tx_session_launch": POINTER(LaunchInfo),
        "tx_launch_floor": c_double,
        "tx_host_memory_data": c_void_p,
    }
    for function, result in results.items():
        getattr(loaded, function).restype = result
    return loaded


library = load()


def encode(text: str | None) -> bytes | None:
    """Names from a model need not be UTF-8, and come back to the library as they left it."""
    if text is not None and "\0" in text:
        raise ValueError(f"{text!r} holds a null character")
    return None if text is None else text.encode(errors="surrogateescape")


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def version() -> str:
    return decode(library.tx_version())


ErrorText = ctypes.c_char * ERROR_BYTES


def failure(status: int, error: "ctypes.Array[ctypes.c_char]") -> Error:
    return Error(error.value.decode(errors="replace"), Status(status))


def call(function: str, *args: object) -> None:
    """Calls a function that takes a tx_error after `args`."""
    error = ErrorText()
    if status := getattr(library, function)(*args, error):
        raise failure(status, error)


def members(struct: Structure) -> dict[str, Any]:
    values = {field[0]: getattr(struct, field[0]) for field in struct._fields_}
    return {name: decode(value) if isinstance(value, bytes) else value for name, value in values.items()}


def entries(function: str, *args: object) -> list[Any]:
    """The structs that a function gives for indices from 0 until it gives NULL."""
    found: list[Any] = []
    while entry := getattr(library, function)(*args, c_size_t(len(found))):
        found.append(entry.contents)
    return found


# What living handles need. A thread of the library may read a model's bytes until the process has ended,
# so the interpreter must not free them on its way out.
needed: dict[object, object] = {}
atexit.register(ctypes.pythonapi.Py_IncRef, ctypes.py_object(needed))


class Handle:
    """An object of the library. It is destroyed with the last reference to it, and before what it `needs`.

    A forked child leaves it alone, as the driver's threads are not there to wait for.
    """

    def __init__(self, create: str, *args: object, destroy: str, needs: object = None) -> None:
        self._as_parameter_ = pointer = c_void_p()
        call(create, *args, ctypes.byref(pointer))
        owner, key = os.getpid(), object()
        needed[key] = needs

        def release() -> None:
            if os.getpid() == owner:
                getattr(library, destroy)(pointer)
            del needed[key]

        finalizer = weakref.finalize(self, release)
        finalizer.atexit = False  # another thread may still be using it
