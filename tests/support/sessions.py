"""The package's sessions for ONNX's own objects, so that thousands of small models cost one process."""

from collections.abc import Mapping
from ctypes import Structure, byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p, sizeof
from typing import get_args

import numpy as np
import onnx

from package import texelrt

_arrays, _library, _session = texelrt._arrays, texelrt._library, texelrt._session
Error, Stats = texelrt.Error, texelrt.Stats

PRECISIONS = get_args(_session.Precision)
STORAGES = get_args(_session.Storage)


class Session:
    """Gives its outputs by name, and uses no cache. A `with` statement frees it at its end."""

    def __init__(self, model: onnx.ModelProto, device=None, target=None, **options):
        self.outputs = [port.name for port in model.graph.output]
        self.has_run = False
        chosen = texelrt.Device(device, target, cache=False)
        self.inner = texelrt.InferenceSession(model.SerializeToString(), device=chosen, **options)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        del self.inner

    def stats(self) -> texelrt.Stats:
        return self.inner.stats()

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        self.inner._call_with(
            {name: np.asarray(value) for name, value in feeds.items()}, {}, "tx_session_run"
        )
        stats = self.stats()
        is_first, self.has_run = not self.has_run, True
        assert stats.is_quick or not (is_first and self.inner.start == "quick"), "no general kernel was used"
        return {name: self.output(name) for name in self.outputs}

    def output(self, name: str) -> np.ndarray:
        return self.inner._fetch(name)


def run(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], **options) -> dict[str, np.ndarray]:
    with Session(model, **options) as session:
        return session.run(feeds)


class EmitOptions(Structure):
    _fields_ = [
        ("size", c_uint32),
        *_library.fields(c_int, "stage precision storage"),
        *_library.fields(c_bool, "portable anonymous"),
        ("target", c_char_p),
        ("device", c_void_p),
    ]


def compile_for(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], target: str, precision: str) -> None:
    """Generates a profile's kernels and plan, which needs no device. The package does not offer that."""
    arrays = [feeds[port.name] for port in model.graph.input]
    shapes = (_library.Shape * len(arrays))(*(_arrays.make_shape(a.shape, a.dtype) for a in arrays))
    options = EmitOptions(sizeof(EmitOptions), precision=PRECISIONS.index(precision), target=target.encode())
    loaded, text = _session.load_model(model.SerializeToString(), None), c_void_p()
    _library.call("tx_emit", loaded, shapes, c_size_t(len(arrays)), byref(options), byref(text))
    _library.library.tx_free(text)
