"""ONNX Runtime's sessions on the provider: sizes, threads, device memory, options, errors and weights."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from flow import parse
from harness import ROOT, model_file, relative_error
from package import DEVICE, python, texelrt
from providing import CPU, NAME, on_cpu, open_session, ort, own_devices, settings, source
from starting import LAYER, SEGMENTS

ERRORS = ort.capi.onnxruntime_pybind11_state
MEMORY = {"device_type": "gpu", "vendor_id": 0x17478}


def sample(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def agrees(got, model, x, tolerance=1e-5):
    return relative_error(got, on_cpu(model).run(None, {"x": x})[0]) < tolerance


def test_sizes_change_on_both_sides_of_what_stays_on_the_host():
    session = open_session(SEGMENTS, settings(start="quick"))
    for length in 3, 500, 42, 43, 0, 500, 501, 3:
        x = sample(length, 24)
        assert agrees(session.run(None, {"x": x})[0], SEGMENTS, x)


def test_threads_share_a_session():
    session, inputs = open_session(LAYER), [sample(2, 40 + i % 8, 24) + i for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs))
    assert all(agrees(got, LAYER, x, 1e-4) for got, x in zip(results, inputs, strict=True))


def test_an_output_stays_on_the_device_and_feeds_other_sessions(tmp_path):
    """The last has another cache, and so another context, to which the tensor moves."""
    x = want = sample(2, 50, 24)
    value = ort.OrtValue.ortvalue_from_numpy(x)
    sessions = [open_session(LAYER), open_session(LAYER), open_session(LAYER, settings(cache=tmp_path))]
    for session in sessions:
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding._iobinding.bind_output("y", ort.OrtDevice.make("gpu", 0, MEMORY["vendor_id"])._get_c_device())
        session.run_with_iobinding(binding)
        (value,), (want,) = binding.get_outputs(), on_cpu(LAYER).run(None, {"x": want})
        assert value.device_name() != "cpu"
        assert relative_error(binding.copy_outputs_to_cpu()[0], want) < 1e-5
    del sessions, session, binding
    gc.collect()
    assert relative_error(value.numpy(), want) < 1e-5


def test_the_callers_own_device_memory_and_a_part_of_it():
    session, x = open_session(LAYER), sample(4, 50, 24)
    given = ort.OrtValue.ortvalue_from_numpy(x, **MEMORY)
    result = ort.OrtValue.ortvalue_from_shape_and_type([2, 50, 24], np.float32, **MEMORY)
    device = ort.OrtDevice.make("gpu", 0, MEMORY["vendor_id"])._get_c_device()
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", result)
    for first, values in (0, x), (1, x), (1, -x):
        given.update_inplace(values)
        binding._iobinding.bind_input(
            "x", device, np.float32, [2, 50, 24], given.data_ptr() + first * x[0].nbytes
        )
        session.run_with_iobinding(binding)
        assert agrees(result.numpy(), LAYER, values[first : first + 2])


def test_it_lists_the_cpu_device_where_there_is_no_gpu():
    gpus = [info for info in texelrt.devices() if info.is_gpu]
    listed = {(device.ep_metadata["name"], device.device.type.name) for device in own_devices()}
    assert listed == ({(info.name, "GPU") for info in gpus} or {(texelrt.devices()[0].name, "CPU")})


def test_options_take_effect(tmp_path, monkeypatch):
    x = sample(2, 5, 24)
    (half,) = open_session(LAYER, settings(precision="f16", cache=tmp_path, device=DEVICE.info.index)).run(
        None, {"x": x}
    )
    assert agrees(half, LAYER, x, 1e-2) and not agrees(half, LAYER, x)
    assert list(tmp_path.glob("*.txcache"))
    monkeypatch.setenv("TEXELRT_PRECISION", "f16")
    assert np.array_equal(open_session(LAYER).run(None, {"x": x})[0], half)
    assert agrees(open_session(LAYER, settings(precision="f32")).run(None, {"x": x})[0], LAYER, x)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"precision": "f8"}, "precision is 'f8', but must be f32 or f16"),
        ({"precison": "f16"}, "no option 'precison'"),
        ({"device": "abacus"}, "no OpenCL device matches 'abacus'"),
    ],
)
def test_a_bad_option_is_named(option, message):
    with pytest.raises(Exception, match=message):
        open_session(LAYER, settings(**option))


def test_a_failed_run_is_a_status_and_the_session_goes_on():
    model = parse("g (int64[n] i) => (float[n] y) { y = Gather(w, i) }", w=np.arange(5.0))
    session = open_session(model)
    with pytest.raises(ERRORS.InvalidArgument, match="texelrt: .*Gather.*out of range"):
        session.run(None, {"i": np.array([1, 7])})
    assert session.run(None, {"i": np.array([1, 4])})[0].tolist() == [1, 4]


WEIGHING = """
import sys, numpy
sys.path.append(sys.argv[1])
from pathlib import Path
from providing import open_session
def held():
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if "RssAnon" in line)
open_session(Path(sys.argv[2]))
before = held()
session = open_session(Path(sys.argv[2]))
print(held() - before, session.run(None, {"i": numpy.array([16383])})[0].sum())
"""


@pytest.mark.parametrize("folder", ["temporary", "missing"])
def test_weights_leave_the_hosts_memory_or_at_worst_stay_there_once(tmp_path, monkeypatch, folder):
    table = np.arange(1 << 24, dtype=np.float32).reshape(-1, 1024) % 3
    path = model_file(parse("g (int64[n] i) => (float[n, 1024] y) { y = Gather(w, i) }", w=table), tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / folder))
    held, total = python("-c", WEIGHING, ROOT / "tests" / "support", path).split()
    assert float(total) == table[-1].sum()
    assert int(held) < (0.25 if folder == "temporary" else 1.25) * table.nbytes
    assert not list((tmp_path / "temporary").glob("texelrt*"))


def test_a_model_from_memory_is_never_written_to_a_disk(tmp_path, monkeypatch):
    model = parse("g (int64[n] i) => (float[n, 1024] y) { y = Gather(w, i) }", w=np.ones((8192, 1024)))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = tmp_path.stat().st_mtime_ns
    open_session(model)
    assert tmp_path.stat().st_mtime_ns == before
    open_session(model_file(model, tmp_path.parent))
    assert tmp_path.stat().st_mtime_ns != before


def test_external_data(tmp_path):
    onnx.save(
        onnx.load_from_string(source(LAYER)),
        tmp_path / "m.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )
    session, x = open_session(tmp_path / "m.onnx"), sample(1, 3, 24)
    assert session.get_providers() == [NAME, CPU] and agrees(session.run(None, {"x": x})[0], LAYER, x)
