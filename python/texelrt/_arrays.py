"""NumPy's types and arrays as the library's."""

import functools
import importlib
import reprlib
from collections.abc import Sequence
from ctypes import c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from texelrt._library import MAX_RANK, Shape, decode, library

Array = NDArray[Any]

# ml_dtypes has the types that NumPy lacks, mostly under the library's names.
RESPELLED = {
    "float4_e2m1": "float4_e2m1fn",
    "float6_e2m3": "float6_e2m3fn",
    "float6_e3m2": "float6_e3m2fn",
    "float8_e8m0": "float8_e8m0fnu",
}
NAMES = {number: decode(library.tx_dtype_name(number)) for number in range(256)}
NUMBERS = {RESPELLED.get(name, name): number for number, name in NAMES.items() if name != "undefined"}


@functools.cache
def numpy_type(number: int) -> np.dtype[Any]:
    name = RESPELLED.get(NAMES[number], NAMES[number])
    kind: np.dtype[Any] = np.dtype(
        getattr(np if hasattr(np, name) else importlib.import_module("ml_dtypes"), name)
    )
    return kind


@functools.cache
def type_number(kind: np.dtype[Any]) -> int:
    if kind.name not in NUMBERS:
        raise TypeError(f"arrays of {kind} are not supported")
    return NUMBERS[kind.name]


def onnx_type(number: int) -> str:
    """As ONNX Runtime spells it."""
    name = NAMES[number].replace("_", "")
    return f"tensor({dict(float32='float', float64='double').get(name, name)})"


def make_shape(dims: Sequence[int], kind: DTypeLike) -> Shape:
    if len(dims) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} dimensions, not {len(dims)}")
    return Shape(type_number(np.dtype(kind)), len(dims), tuple(dims))


def dense(array: Array) -> Array:
    """Row-major and in this machine's byte order; a copy only if need be."""
    return np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), order="C")


def convert(value: ArrayLike, kind: np.dtype[Any]) -> Array:
    """Python's numbers, or lists of them. They may be rounded to floats, but not changed otherwise."""
    given = np.asarray(value)
    if given.dtype == kind:
        return given
    if given.dtype.kind not in "biuf" and given.dtype.name not in NUMBERS:
        raise TypeError(f"expected an array or numbers, not {reprlib.repr(value)}")
    with np.errstate(all="ignore"):
        try:
            array = np.asarray(value, kind)
        except OverflowError as error:
            raise ValueError(str(error)) from None
        kept = array.astype(np.float64)
        rounds = "float" in kind.name
        if np.any(np.isfinite(kept) != np.isfinite(given) if rounds else kept != given.astype(np.float64)):
            raise ValueError(f"{kind} cannot hold {reprlib.repr(value)}")
    return array


def as_array(value: ArrayLike, number: int | None = None) -> Array:
    """A dense array. What has no type of its own gets the one with this number."""
    if type(value) is not np.ndarray:
        if np.ma.is_masked(value):
            raise ValueError("a masked array has no values under its mask; fill them")
        value = convert(value, numpy_type(number)) if number and not hasattr(value, "dtype") else value
    return dense(np.asarray(value))


def memory(array: Array) -> tuple[c_void_p, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)
