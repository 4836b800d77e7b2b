"""A model's files are written again, replaced or deleted while a session lives."""

import functools
import os
import pickle
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from harness import make_model, reference
from package import DEVICE, python, texelrt

ROWS, SMALL, LARGE = 64, 256, 70_000  # columns; only the first kind of file stays in memory
PLACES = ["model.onnx", "weights.bin"]


def save(folder, place, value, columns=LARGE):
    """In place, as onnx.save does. Only the first columns are multiplied, which keeps the runs short."""
    nodes = [
        helper.make_node("Slice", ["w", "zero", "eight", "one"], ["part"]),
        helper.make_node("MatMul", ["x", "part"], ["y"]),
    ]
    constants = {"w": np.full((ROWS, columns), value, "f4"), "zero": [0], "eight": [8], "one": [1]}
    constants = {name: np.asarray(array) for name, array in constants.items()}
    model = make_model(nodes, {"x": ("f4", ["n", ROWS])}, {"y": ("f4", None)}, constants)
    if place != "model.onnx":
        (folder / place).write_bytes(b"")
    onnx.save(model, folder / "model.onnx", save_as_external_data=place != "model.onnx", location=place)
    return folder / "model.onnx"


def weight_seen(session, rows=1):
    (value,) = np.unique(session.run(None, {"x": np.ones((rows, ROWS), "f4")})[0])
    return value / ROWS


def assert_changed(name):
    return pytest.raises(
        texelrt.Error, match=f"{name}' has changed", check=lambda e: e.status == texelrt.Status.IO
    )


@pytest.mark.parametrize("place", PLACES)
def test_a_small_model_keeps_its_weights(tmp_path, place):
    session = texelrt.InferenceSession(save(tmp_path, place, 1, SMALL), device=DEVICE)
    save(tmp_path, place, 2, SMALL // 2)
    assert weight_seen(session) == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("columns", [LARGE, SMALL])
def test_new_weights_are_refused_whatever_the_files_time(tmp_path, place, columns):
    path = save(tmp_path, place, 1)
    used, unused = (texelrt.InferenceSession(path, device=DEVICE) for _ in range(2))
    assert weight_seen(used) == 1
    before = (tmp_path / place).stat()
    save(tmp_path, place, 2, columns)
    os.utime(tmp_path / place, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weight_seen(used) == 1
    with assert_changed(place):
        weight_seen(unused)
    save(tmp_path, place, 1)
    assert weight_seen(unused) == 1


@pytest.mark.parametrize("place", PLACES)
def test_files_may_be_replaced_or_deleted(tmp_path, place):
    (old := tmp_path / "old").mkdir()
    path = save(old, place, 1)
    sessions = [texelrt.InferenceSession(path, device=DEVICE) for _ in range(2)]
    save(tmp_path, place, 2)
    (tmp_path / place).replace(old / place)
    assert weight_seen(sessions[0]) == 1
    shutil.rmtree(old)
    assert weight_seen(sessions[1]) == 1


@pytest.mark.parametrize("columns", [SMALL, LARGE])
def test_a_pickle_holds_the_file_that_was_loaded(tmp_path, columns):
    path = save(tmp_path, "model.onnx", 1, columns)
    session = texelrt.InferenceSession(path, device=DEVICE)
    path.unlink()
    save(tmp_path, "model.onnx", 2, columns)
    assert weight_seen(pickle.loads(pickle.dumps(session))) == 1


def test_an_overwritten_file_is_not_pickled(tmp_path):
    session = texelrt.InferenceSession(save(tmp_path, "model.onnx", 1), device=DEVICE)
    save(tmp_path, "model.onnx", 2)
    with assert_changed("model.onnx"):
        pickle.dumps(session)


@pytest.mark.parametrize("columns", [SMALL, LARGE])
def test_a_pickle_refuses_other_external_data(tmp_path, columns):
    session = texelrt.InferenceSession(save(tmp_path, "weights.bin", 1, columns), device=DEVICE)
    early = pickle.dumps(session)
    assert weight_seen(pickle.loads(early)) == 1
    save(tmp_path, "weights.bin", 2, columns)
    for pickled in early, pickle.dumps(session):
        with assert_changed(tmp_path.name):
            pickle.loads(pickled)


def test_a_pickle_without_a_checksum_opens(tmp_path):
    """The first format was a call of the constructor, and nothing else."""

    class FirstFormat:
        def __reduce__(self):
            options = {"device": DEVICE, "precision": "f32", "storage": "auto", "data_dir": tmp_path}
            source = save(tmp_path, "weights.bin", 3, SMALL).read_bytes()
            return functools.partial(texelrt.InferenceSession, **options), (source,)

    assert weight_seen(pickle.loads(pickle.dumps(FirstFormat()))) == 3


@pytest.mark.parametrize("external", [False, True])
def test_each_way_to_read_a_weight_from_its_file(tmp_path, rng, external):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[3000] x, float[3000] gain) => (float[a, b] backwards, float[c, d] picked, float element,
                float[e] most, float[3000] whole, float[3000] scaled)
        <int64[2] from = {900, -1}, int64[2] to = {700, 10}, int64[2] axes = {0, 1},
         int64[2] steps = {-7, -5},
         int64[3] rows = {1499, 0, -700}, int64 row = {1234}, int64 column = {2999}, float scale = {0.5}> {
            backwards = Slice(table, from, to, axes, steps)
            picked = Gather(table, rows)
            line = Gather(table, row)
            element = Gather(line, column)
            across = ReduceMax<keepdims = 0>(table, one)
            most = Neg(across)
            shuffled = Gather(x, order)
            levels = DequantizeLinear(codes, scale)
            whole = Add(shuffled, levels)
            scaled = Mul(x, gain) }""")
    table, x, gain = (rng.standard_normal(shape, "f4") for shape in [(1500, 3000), 3000, 3000])
    constants = {"table": table, "gain": gain, "order": rng.permutation(3000), "one": np.array([1])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    model.graph.initializer.append(
        helper.make_tensor("codes", onnx.TensorProto.INT4, [3000], rng.bytes(1500), True)
    )
    feeds = [{"x": x, "gain": x}, {"x": x}]
    wanted = [reference(model, feed) for feed in feeds]
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external, size_threshold=0)
    session = texelrt.InferenceSession(tmp_path / "model.onnx", device=DEVICE)
    for feed, want in zip(feeds, wanted, strict=True):
        for got, expected in zip(session.run(None, feed), want.values(), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def test_a_file_for_each_tensor_takes_few_descriptors(tmp_path):
    names = [f"w{i}" for i in range(100)]
    constants = {name: np.full(100_000, i, "f4") for i, name in enumerate(names)}
    nodes = [helper.make_node("Sum", ["x", "w3", "w99"], ["y"])]
    model = make_model(nodes, {"x": ("f4", [1])}, {"y": ("f4", None)}, constants)
    model.graph.initializer.insert(0, onnx.numpy_helper.from_array(np.zeros(4_100_000, "f4"), "filler"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    assert DEVICE.info  # opens it
    before = len(os.listdir("/proc/self/fd"))
    session = texelrt.InferenceSession(tmp_path / "model.onnx", device=DEVICE)
    assert len(os.listdir("/proc/self/fd")) - before <= 64
    np.ones(100_000, "f4").tofile(tmp_path / "w99")
    with assert_changed("w99"):
        session.run(None, {"x": np.ones(1, "f4")})
    constants["w99"].tofile(tmp_path / "w99")
    assert (session.run(None, {"x": np.ones(1, "f4")})[0] == 1 + 3 + 99).all()


def test_a_large_model_is_not_held_on_the_host(tmp_path):
    script = """
import os, sys, numpy as np, texelrt
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
import functools
import os
sizes, sessions = [], []
for path in sys.argv[1:]:
    sessions.append(texelrt.InferenceSession(path))
    sessions[-1].run(None, {"x": np.ones((1, 64), "f4")})
    sizes.append(resident())
print(sizes[1] - sizes[0])
"""
    (small := tmp_path / "small").mkdir()
    large = save(tmp_path, "model.onnx", 1, 4 * LARGE)
    assert int(python("-c", script, save(small, "model.onnx", 1, SMALL), large)) < large.stat().st_size / 4
