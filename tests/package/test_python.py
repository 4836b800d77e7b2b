"""The Python package, against ONNX Runtime's behaviour and results."""

import concurrent.futures
import ctypes
import gc
import pickle
import re
import unittest

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from harness import ROOT, identity_model, make_model, model_file, reference, relative_error
from package import DEVICE, execute, python, texelrt

WIDTH = 16


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A recurrent step: next = tanh(features @ w) + state."""
    nodes = [
        helper.make_node("MatMul", ["features", "w"], ["sum"], name="product"),
        helper.make_node("Tanh", ["sum"], ["hidden"]),
        helper.make_node("Add", ["hidden", "state"], ["next"]),
    ]
    rows, weights = (
        (np.float32, ["batch", WIDTH]),
        np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32),
    )
    model = make_model(
        nodes, {"features": rows, "state": rows}, {"next": rows, "hidden": rows}, {"w": weights}
    )
    return model_file(model, tmp_path_factory.mktemp("python"))


@pytest.fixture
def session(path):
    return texelrt.InferenceSession(path, device=DEVICE)


@pytest.fixture
def feeds(rng):
    return {name: rng.standard_normal((3, WIDTH), np.float32) for name in ("features", "state")}


def assert_close(got, want, tolerance=1e-5):
    for ours, theirs in zip(got, want, strict=True):
        assert ours.dtype == theirs.dtype and relative_error(ours, theirs) <= tolerance


def ports(session):
    return [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_switching_is_one_import(path, feeds, form):
    ours, theirs = (
        module.InferenceSession(form(path), providers=["CPUExecutionProvider"])
        for module in (texelrt, onnxruntime)
    )
    assert ports(ours) == ports(theirs)
    awkward = {"features": feeds["features"].tolist(), "state": np.asfortranarray(feeds["state"])}
    for names in None, [], ["hidden"], ["hidden", "next"]:
        assert_close(ours.run(names, awkward), theirs.run(names, awkward))


def test_every_type_is_described_and_passed_as_in_onnx_runtime():
    kinds = "float32 float64 float16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
    declared = {kind: (kind, [None, 2]) for kind in kinds} | {"scalar": ("float32", [])}
    model = identity_model(declared).SerializeToString()
    ours, theirs = texelrt.InferenceSession(model, device=DEVICE), onnxruntime.InferenceSession(model)
    assert ports(ours)[: len(declared)] == ports(theirs)[: len(declared)]
    values = {kind: np.arange(6).reshape(3, 2).astype(kind) for kind in kinds} | {
        "scalar": np.array(2, np.float32)
    }
    assert_close(
        ours.run(None, values | {"int32": values["int32"].astype(">i4")}), theirs.run(None, values), 0
    )


def test_types_that_numpy_lacks_are_onnxs():
    from texelrt._arrays import NUMBERS, numpy_type

    assert len(NUMBERS) > 20
    assert all(numpy_type(number) == helper.tensor_dtype_to_np_dtype(number) for number in NUMBERS.values())


def test_errors_name_the_cause(session, feeds, path):
    with pytest.raises(ValueError, match="did you mean 'features'"):
        session.run(None, {"featurs": feeds["features"], "state": feeds["state"]})
    with pytest.raises(ValueError, match="did you mean 'next'"):
        session.run(["nxet"], feeds)
    with pytest.raises(texelrt.Error, match="'state' must be float32, not float64"):
        session.run(None, feeds | {"state": np.zeros((3, WIDTH))})
    with pytest.raises(TypeError, match="not supported"):
        session.run(None, feeds | {"state": np.array(["text"])})
    with pytest.raises(ValueError, match="precision 'f64'"):
        texelrt.InferenceSession(path, precision="f64")
    with pytest.raises(texelrt.Error, match="no such device anywhere"):
        texelrt.InferenceSession(path, device="no such device anywhere")
    with pytest.raises(texelrt.Error, match="absent.onnx") as caught:
        texelrt.InferenceSession(path.with_name("absent.onnx"))
    assert pickle.loads(pickle.dumps(caught.value)).status == texelrt.Status.IO
    assert_close(session.run(None, feeds), reference(path, feeds).values())
    with pytest.raises(ValueError, match=r"\['state'\] are missing"):
        session.run(None, {"features": feeds["features"]})


def test_tensors_stay_on_the_device(session, feeds, path):
    state, spare = (
        texelrt.Tensor.from_numpy(feeds["state"], DEVICE),
        texelrt.Tensor((3, WIDTH), device=DEVICE),
    )
    for _ in range(3):
        (hidden,) = session.run(None, feeds | {"state": state}, into={"next": spare})
        state, spare = spare, state
    assert_close([pickle.loads(pickle.dumps(state)).numpy()], [feeds["state"] + 3 * hidden])
    with pytest.raises(ValueError, match="cannot write"):
        state.write(np.zeros((WIDTH, 3), np.float32))

    before = state.numpy()
    del spare
    gc.collect()
    assert_close(session.run(None, feeds), reference(path, feeds).values())
    assert np.array_equal(state.numpy(), before), "a later run must not write to it"


def test_feeding_back(session, feeds):
    (hidden,) = session.run(["hidden"], feeds)
    for _ in range(2):
        session.feed_back({"next": "state"})
        got = session.run(["next"], {"features": feeds["features"]})
    assert_close(got, [feeds["state"] + 3 * hidden])


def test_a_pickle_needs_no_file(path, feeds, tmp_path):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes(path.read_bytes())
    session = texelrt.InferenceSession(copy, device=DEVICE, precision="f16")
    (tmp_path / "pickle").write_bytes(pickle.dumps((session, feeds)))
    want = session.run(["next"], feeds)[0]
    copy.unlink()
    script = """
import pickle, sys
session, feeds = pickle.load(open(sys.argv[1], "rb"))
print(session.run(["next"], feeds)[0].tolist(), session.precision)
"""
    assert python("-c", script, tmp_path / "pickle") == f"{want.tolist()} f16\n"


def test_a_pickle_finds_external_data(path, feeds, tmp_path):
    onnx.save(
        onnx.load(path), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    session = pickle.loads(pickle.dumps(texelrt.InferenceSession(tmp_path / "m.onnx", device=DEVICE)))
    assert_close(session.run(None, feeds), reference(path, feeds).values())


def test_threads_share_a_session(session, feeds):
    hidden = session.run(["hidden"], feeds)[0]
    states = [np.full((3, WIDTH), i, np.float32) for i in range(200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        got = pool.map(lambda state: session.run(["next"], feeds | {"state": state})[0], states)
        assert_close(got, [hidden + state for state in states])


def test_tuning_and_profiling(session, feeds):
    session.tune(feeds, 0.01)
    (launch,) = session.profile(feeds)
    assert "product" in launch.nodes and launch.kernel in launch.source
    assert (
        launch.operations == 2 * 3 * WIDTH * WIDTH
        and launch.milliseconds > 0
        and launch.floor_milliseconds > 0
    )
    assert session.stats().launches == 1 and DEVICE.info in texelrt.devices()


def test_the_backend(path, feeds):
    from texelrt import backend

    want = reference(path, feeds)
    prepared = backend.prepare(onnx.load(path), select=DEVICE)
    assert isinstance(prepared, onnx.backend.base.BackendRep)
    assert_close(prepared.run(list(feeds.values())), want.values())
    assert_close([prepared.run(feeds)["hidden"]], [want["hidden"]])
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    got = backend.run_node(clip, [feeds["state"], np.float32(0.5)], select=DEVICE)
    assert_close(got, [np.minimum(feeds["state"], 0.5)])
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_onnxs_own_runner_drives_the_backend():
    import onnx.backend.test

    from texelrt import backend

    cases = onnx.backend.test.BackendTest(backend, __name__).test_cases["OnnxBackendNodeModelTest"]
    names = [
        "add_bcast",
        "basic_conv_with_padding",
        "top_k",
        "reshape_zero_dim",
        "quantizelinear_e4m3fn",
        "if",
    ]
    result = unittest.TestSuite(cases(f"test_{name}_cpu") for name in names).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])


def test_the_structs_match_the_header(tmp_path):
    from texelrt import _library

    structs = [
        kind
        for kind in vars(_library).values()
        if isinstance(kind, type) and ctypes.Structure in kind.__bases__
    ]
    lines = [
        "#include <texelrt.h>",
        f'_Static_assert(sizeof(tx_error) == {_library.ERROR_BYTES}, "tx_error");',
    ]
    for struct in structs:
        name = "tx" + re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", struct.__name__)
        for field, _ in struct._fields_:
            place = getattr(struct, field)
            same = f"offsetof({name}, {field}) == {place.offset}"
            same += f" && sizeof((({name} *)0)->{field}) == {place.size}"
            lines.append(f'_Static_assert({same}, "{name}.{field}");')
    lines += [f'_Static_assert(TX_{status.name} == {status.value}, "status");' for status in texelrt.Status]
    (tmp_path / "layout.c").write_text("\n".join(lines))
    assert len(structs) >= 8
    execute("cc", "-fsyntax-only", "-I", ROOT / "include", tmp_path / "layout.c")
