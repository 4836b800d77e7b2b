"""Vectors of every length and type, and integer reductions by atomics, against NumPy."""

import json
import re

import numpy as np
import pytest
from onnx import helper

from harness import dumped, make_model, model_file, run_model, succeed

TYPES = {
    "bool": "uchar",
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "uint64": "ulong",
    "float16": "float",
    "float32": "float",
    "float64": "double",
}


def cast(source: str, result: str, dtype: str):
    return helper.make_node("Cast", [source], [result], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def casts(rows: int, lanes: int, rng):
    """Each type is read and cast to int8, and written as a cast of int8, in rows of `lanes` elements."""
    shape = (rows, lanes)
    feeds = {f"x_{dtype}": (rng.uniform(0, 3, shape) ** 4).astype(dtype) for dtype in TYPES}
    feeds["x_bool"] = rng.integers(0, 2, shape).astype(bool)
    feeds["bytes"] = rng.integers(-128, 128, shape, np.int8)
    nodes, wanted = [], {}
    for dtype in TYPES:
        narrow = "uint8" if dtype == "int8" else "int8"
        nodes += [cast(f"x_{dtype}", f"from_{dtype}", narrow), cast("bytes", f"to_{dtype}", dtype)]
        wanted[f"from_{dtype}"] = feeds[f"x_{dtype}"].astype(narrow)
        wanted[f"to_{dtype}"] = feeds["bytes"].astype(dtype)
    return model_of(nodes, feeds, wanted), feeds, wanted


def model_of(nodes, feeds, wanted):
    inputs, outputs = ({name: (x.dtype, x.shape) for name, x in ports.items()} for ports in (feeds, wanted))
    return make_model(nodes, inputs, outputs, opset=20)


def assert_equal(got, wanted) -> None:
    for name, want in wanted.items():
        np.testing.assert_array_equal(got[name], want, err_msg=name, strict=True)


@pytest.mark.parametrize("lanes", [2, 3, 4, 8, 16])
def test_every_type_is_accessed_and_converted_as_a_vector(lanes, tmp_path, rng):
    model, _, _ = casts(5000, lanes, rng)
    source = succeed("emit", model_file(model, tmp_path), "--target", "amd")
    for dtype, name in TYPES.items():
        if dtype == "float16":
            assert re.search(rf"load_native\((global, )?{lanes}, ", source) and re.search(
                rf"store_half{lanes}(_rte)?\(", source
            )
        else:
            assert re.search(rf"const {name}{lanes} t\d+ = (vload{lanes}|\*)", source), dtype
            assert dtype in ("bool", "int8") or f"convert_{name}{lanes}(t" in source, dtype
    assert f"convert_char{lanes}_sat(t" in source


@pytest.mark.parametrize("lanes", [3, 16, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 4, 8))])
def test_vectors_of_every_type_hold_their_values(lanes, runtime, tmp_path, rng):
    units = json.loads(succeed("devices", "--json"))[0]["compute_units"]
    model, feeds, wanted = casts(130 * units, lanes, rng)  # fewer rows would be spread in shorter vectors
    assert_equal(run_model(model, feeds, "--target", "amd", "--dump", tmp_path), wanted)
    assert f"convert_double{lanes}(t" in dumped(tmp_path)


@pytest.mark.parametrize("lanes", [3, 16])
def test_an_overflow_in_the_last_lane_is_noticed(lanes, tmp_path):
    """The product is stored as halves, since two reductions read it, until it overflows."""
    feeds = {"x": np.ones((2100, lanes), np.uint8), "scale": np.ones((2100, lanes), np.float32)}
    feeds["scale"][7, -1] = 1e5
    nodes = [cast("x", "f", "float32"), helper.make_node("Mul", ["f", "scale"], ["p"])]
    nodes += [helper.make_node(op, ["p"], [op]) for op in ("ReduceMax", "ReduceMin")]
    wanted = {"ReduceMax": np.float32([[1e5]]), "ReduceMin": np.float32([[1]])}
    assert_equal(
        run_model(model_of(nodes, feeds, wanted), feeds, "--precision", "f16", "--dump", tmp_path), wanted
    )
    assert f"(watched{lanes}((float" in dumped(tmp_path)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_a_choice_between_small_integers_keeps_its_type(dtype, oclgrind, rng):
    """C would promote it to int, for which max() with a smaller type has no best overload."""
    feeds = {name: rng.integers(0, 99, 5).astype(dtype) for name in "abx"} | {"c": np.arange(5) % 2 == 0}
    nodes = [helper.make_node("Where", ["c", "a", "b"], ["w"]), helper.make_node("Max", ["w", "x"], ["y"])]
    wanted = {"y": np.maximum(np.where(feeds["c"], feeds["a"], feeds["b"]), feeds["x"])}
    assert_equal(run_model(model_of(nodes, feeds, wanted), feeds), wanted)


def reductions(rng):
    """Along rows and along columns, over each type's whole range, so that sums wrap."""
    nodes, feeds, wanted = [], {}, {}
    for dtype, op, axis in [
        ("int32", "Sum", 1),
        ("int32", "Min", 0),
        ("uint32", "Max", 1),
        ("int8", "Min", 1),
        ("uint8", "Max", 0),
        ("bool", "Max", 1),
    ]:
        name, shape = f"{dtype}_{op}", (5, 301) if axis else (301, 7)
        if dtype == "bool":
            feeds[name] = rng.uniform(size=shape) < 0.002
        else:
            feeds[name] = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        nodes += [
            helper.make_node("Constant", [], [f"{name} axes"], value_ints=[axis]),
            helper.make_node(f"Reduce{op}", [name, f"{name} axes"], [f"{name} out"], keepdims=0),
        ]
        wanted[f"{name} out"] = getattr(feeds[name], op.lower())(axis).astype(dtype)
    return model_of(nodes, feeds, wanted), feeds, wanted


def test_teams_reduce_integers_by_atomics(runtime, tmp_path, rng):
    model, feeds, wanted = reductions(rng)
    assert_equal(run_model(model, feeds, "--target", "amd", "--dump", tmp_path), wanted)
    used = set(re.findall(r"atomic_(\w+)\(&\(\(local (\w+)", dumped(tmp_path)))
    assert used == {("add", "int"), ("min", "int"), ("max", "int"), ("max", "uint")}
