"""Tensor files in and out of the command, against NumPy and ONNX's own readers."""

import os
import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import command_line, environment, identity_model, model_file, pass_through, succeed, texelrt

TYPES = ["f2", "f4", "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def save(path, value, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, value, version)
    return path


def sample(rng, dtype, shape=(2, 3, 4)):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def check_pass_through(cases):
    """Each case is NAME: (file, the array that the model must receive)."""
    got = pass_through({name: (path, want.dtype, want.shape) for name, (path, want) in cases.items()})
    for name, (_, want) in cases.items():
        np.testing.assert_array_equal(got[name], want, strict=True, err_msg=name)


def test_npy_of_every_type_version_and_order(tmp_path, rng):
    cases = {}
    for index, code in enumerate(TYPES):
        value = sample(rng, code)
        swapped = np.asfortranarray(value.astype(value.dtype.newbyteorder(">")))
        cases[f"{code} plain"] = (save(tmp_path / f"{index}a", value), value)
        cases[f"{code} swapped"] = (save(tmp_path / f"{index}b", swapped, (index % 3 + 1, 0)), value)
    for shape in [(), (5,), (0, 3), (1, 2, 1, 2, 1, 2, 1, 2)]:
        value = np.array(sample(rng, "f4", shape), order="F")
        cases[str(shape)] = (save(tmp_path / f"rank{len(shape)}", value), value)
    check_pass_through(cases)


def test_values_take_the_declared_type(tmp_path, rng):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    positive = halves[:0x7C00].astype(np.float64)
    ties = (positive[1:] + positive[:-1]) / 2
    conversions = [
        (sample(rng, "f8"), "f4"),
        (halves, "f4"),
        (np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.nan, np.inf]]), "f2"),
        (sample(rng, "i4"), "i8"),
        (np.array([-(2**31), 2**31 - 1]), "i4"),
        (np.array([2**63 - 1, 2**53 + 1], "u8"), "i8"),
        (np.array([-(2**24), 2**40, 3]), "f4"),
        (np.array([0, 1, 1]), "?"),
        (np.array([True, False]), "i8"),
    ]
    check_pass_through(
        {
            f"{value.dtype} to {code}": (save(tmp_path / str(i), value), value.astype(code))
            for i, (value, code) in enumerate(conversions)
        },
    )


def test_tensor_protos(tmp_path, rng):
    raw, typed = sample(rng, "f4"), np.array([[-3, 7]], np.int32)
    onnx.save_tensor(numpy_helper.from_array(raw), tmp_path / "raw.pb")
    onnx.save_tensor(onnx.helper.make_tensor("t", onnx.TensorProto.INT32, [1, 2], [-3, 7]), tmp_path / "t.pb")
    check_pass_through({"raw": (tmp_path / "raw.pb", raw), "typed": (tmp_path / "t.pb", typed.astype("i8"))})


def test_names_and_paths_may_hold_any_character(tmp_path, rng):
    folder = tmp_path / "lr=0.1 café"
    folder.mkdir()
    values = {name: sample(rng, "f4") for name in ["a", "a=b", "/block/in:0", "é ü"]}
    check_pass_through(
        {name: (save(folder / f"{i}=.npy", v), v) for i, (name, v) in enumerate(values.items())}
    )


def refusal(folder, path, dtype="f4", dims=None):
    result = texelrt("run", model_file(identity_model({"x": (dtype, dims)}), folder), "-i", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert path.name in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (np.array([1.0]), "i8", "holds float64, but the model takes int64"),
        (np.array([0, 2**31]), "i4", "element 1"),
        (np.array([-1]), "u8", "element 0"),
        (np.array([2**63], "u8"), "i8", "element 0"),
        (np.array([2**24 + 1]), "f4", "element 0"),
        (np.array([2**60 + 1]), "f4", "element 0"),
        (np.array([2]), "?", "element 0"),
        (np.array([1e39]), "f4", "element 0"),
        (np.array([65520.0]), "f2", "element 0"),
        (np.array([1j]), "f4", "'<c16'"),
        (np.array(["cat"]), "f4", "'<U3'"),
        (np.array([None]), "f4", "'|O'"),
        (np.zeros(2, "f4,f4"), "f4", "records"),
        (np.zeros((1,) * 9), "f4", "more than 8 dimensions"),
    ],
)
def test_values_that_do_not_fit_are_refused(tmp_path, value, dtype, cause):
    assert cause in refusal(tmp_path, save(tmp_path / "bad.npy", value), dtype)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:7], "truncated"),
        (lambda data: data[:40], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + data, "more than one array"),
        (lambda data: data[:6] + b"\x04" + data[7:], "version 4"),
        (lambda data: data.replace(b"(2, 3)", b"(2,-3)"), "damaged"),
        (lambda data: data.replace(b"(2, 3), }" + b" " * 13, b"(9999999999999999, 3)}"), "truncated"),
        (lambda data: b"PK\x03\x04" + data, ".npz"),
        (lambda data: b"1.0, 2.0, 3.0\n", "not a .npy, PNG or JPEG"),
    ],
)
def test_damaged_files_are_refused(tmp_path, damage, cause):
    path = save(tmp_path / "bad.npy", np.ones((2, 3), "f4"))
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal(tmp_path, path)


def test_unreadable_files_are_refused(tmp_path):
    assert "No such file" in refusal(tmp_path, tmp_path / "absent.npy")
    assert "directory" in refusal(tmp_path, tmp_path)


@pytest.fixture
def copy_command(tmp_path):
    model = model_file(identity_model({"x": ("f4", [4096])}), tmp_path)
    return ["run", model, "-i", save(tmp_path / "x.npy", np.arange(4096, dtype="f4"))]


def test_a_sole_name_may_be_left_out(tmp_path, copy_command):
    (tmp_path / "a=b").mkdir()
    assert succeed(*copy_command, "-o", tmp_path / "a=b" / "y.npy") == ""
    np.testing.assert_array_equal(np.load(tmp_path / "a=b" / "y.npy"), np.arange(4096))
    assert os.listdir(tmp_path / "a=b") == ["y.npy"]


def test_pipes_carry_inputs_and_outputs(tmp_path, copy_command):
    data = (tmp_path / "x.npy").read_bytes()
    words = command_line(*copy_command[:2], "-i", "/dev/stdin", "-o", "/dev/stdout")
    result = subprocess.run(words, input=data, capture_output=True, env=environment(), check=True)
    (tmp_path / "y.npy").write_bytes(result.stdout)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.arange(4096))


def test_an_output_is_written_through_a_link(tmp_path, copy_command):
    (tmp_path / "real.npy").write_text("old")
    (tmp_path / "link.npy").symlink_to("real.npy")
    succeed(*copy_command, "-o", tmp_path / "link.npy")
    assert (tmp_path / "link.npy").is_symlink()
    np.testing.assert_array_equal(np.load(tmp_path / "real.npy"), np.arange(4096))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    limit = 1 << 24  # room for the driver's own files
    model = model_file(identity_model({"x": ("f4", [limit // 4])}), tmp_path)
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "y.npy").write_text("old")
    result = subprocess.run(
        command_line("bench", model, "--runs", 1, "-o", folder / "y.npy"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert f"cannot write {folder / 'y.npy'}" in result.stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"y.npy": "old"}
