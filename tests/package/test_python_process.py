"""The Python package and its process: signals, forks and warnings."""

import concurrent.futures
import contextlib
import signal
import threading
import time

import numpy as np
import pytest
from onnx import helper, parser

from harness import identity_model, make_model, model_file, reference, relative_error
from package import DEVICE, python, texelrt

ONES = np.ones(4, np.float32)
LOOP = parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
    g (int64 trips, float[4] x) => (float[4] y) <bool go = {1}> {
        y = Loop(trips, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
            d = Identity(c) w = Neg(v) }> }""")
ENDLESS = {"trips": 10**12, "x": ONES}


@contextlib.contextmanager
def ctrl_c(handler=signal.default_int_handler, after=(0.1,)):
    """The timers' threads can send the signals only if the library has let go of the GIL."""
    previous = signal.signal(signal.SIGINT, handler)
    target = threading.get_ident(), signal.SIGINT
    timers = [threading.Timer(seconds, signal.pthread_kill, target) for seconds in after]
    try:
        for timer in timers:
            timer.start()
        yield
    finally:
        for timer in timers:
            timer.cancel()
            timer.join()
        signal.signal(signal.SIGINT, previous)


@pytest.fixture
def loop():
    session = texelrt.InferenceSession(LOOP.SerializeToString(), device=DEVICE)
    session.run(None, {"trips": 3, "x": ONES})
    return session


@pytest.mark.parametrize("method", ["run", "profile"])
def test_ctrl_c_stops_a_loop_and_keeps_the_state(loop, method):
    loop.feed_back({"y": "x"})
    for _ in range(2):
        with ctrl_c(), pytest.raises(KeyboardInterrupt):
            loop.run(None, ENDLESS) if method == "run" else loop.profile(ENDLESS)
    assert loop.run(None, {"trips": 2})[0].tolist() == [-1] * 4


def test_a_handler_of_the_users_own_decides(loop):
    seen = []

    def handler(*_):
        with pytest.raises(texelrt.Error, match="signal handler"):
            loop.stats()
        seen.append(None)
        if len(seen) == 2:
            raise TimeoutError

    with ctrl_c(handler, after=(0.1, 1)), pytest.raises(TimeoutError):
        loop.run(None, ENDLESS)
    assert loop.run(None, {"trips": 2, "x": ONES})[0].tolist() == [1] * 4


def test_ctrl_c_leaves_the_run_of_another_thread_alone(loop):
    stop = threading.Event()

    def work():
        while not stop.is_set():
            assert loop.run(None, {"trips": 1001, "x": ONES})[0].tolist() == [-1] * 4

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            with ctrl_c(), pytest.raises(KeyboardInterrupt):
                loop.run(None, ENDLESS)
        finally:
            stop.set()
        running.result()


def test_ctrl_c_stops_a_compile_between_builds():
    sizes = range(1, 200)
    nodes = [helper.make_node("Neg", [f"x{n}"], [f"y{n}"]) for n in sizes]
    model = make_model(nodes, {f"x{n}": ("f4", [n]) for n in sizes}, {f"y{n}": ("f4", [n]) for n in sizes})
    session = texelrt.InferenceSession(model.SerializeToString(), device=texelrt.Device(cache=False))
    with ctrl_c(after=[0.02]), pytest.raises(KeyboardInterrupt):
        session.run(None, {f"x{n}": np.ones(n, np.float32) for n in sizes})
        time.sleep(60)
    assert session.stats().programs_built <= 1


def test_ctrl_c_stops_tuning(rng):
    layers = 10
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    weights = {f"w{i}": rng.standard_normal((8 + i, 9 + i), np.float32) for i in range(layers)}
    model = make_model(nodes, {"x0": (np.float32, [32, 8])}, {f"x{layers}": (np.float32, None)}, weights)
    session = texelrt.InferenceSession(model.SerializeToString(), device=texelrt.Device(cache=False))
    feeds = {"x0": rng.standard_normal((32, 8), np.float32)}
    session.run(None, feeds)
    with ctrl_c(after=[0.02]), pytest.raises(KeyboardInterrupt):
        session.tune(feeds, 600)
        time.sleep(60)
    assert session.stats().problems_tuned < layers
    feeds["x0"] *= 2
    assert relative_error(session.run(None, feeds)[0], reference(model, feeds)[f"x{layers}"]) <= 1e-5


def test_a_forked_child_is_told_to_use_spawn(tmp_path):
    """The parent forks while another thread is in the middle of a run."""
    script = """
import gc, multiprocessing, sys, threading, time, numpy as np, texelrt
feeds = {"trips": 2, "x": np.ones(4, np.float32)}
session, tensor = texelrt.InferenceSession(sys.argv[1]), texelrt.Tensor.from_numpy(feeds["x"])
session.run(None, feeds)

def work():
    global session, tensor
    calls = [
        lambda: session.run(None, feeds),
        lambda: texelrt.InferenceSession(sys.argv[1]).run(None, feeds),
        lambda: texelrt.Tensor([4]),
        lambda: tensor.numpy(),
    ]
    for call in calls:
        try:
            call()
        except texelrt.Error as error:
            print("use spawn" in str(error), flush=True)
    del session, tensor
    gc.collect()

def keep_busy():
    while not done.is_set():
        assert session.run(None, feeds | {"trips": 2000})[0].tolist() == [1] * 4

done, busy = threading.Event(), threading.Thread(target=keep_busy)
busy.start()
time.sleep(0.05)
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join(30)
child.kill()
done.set()
busy.join()
print(child.exitcode, session.run(None, feeds)[0].sum())
"""
    assert python("-c", script, model_file(LOOP, tmp_path)).split() == ["True"] * 4 + ["0", "4.0"]


def test_large_outputs_are_the_callers_own_even_in_a_child(tmp_path):
    """Their memory is used again, but only once no view of them is left."""
    script = """
import os, sys, numpy as np, texelrt
session = texelrt.InferenceSession(sys.argv[1])
run = lambda number: session.run(None, {"x": np.full(300_000, number, "f")})[0]
first, view = run(1), run(2)[1000:]
addresses = {run(3).ctypes.data for _ in range(5)}
print(len(addresses), first.max(), view.max(), flush=True)
readable, writable = os.pipe()
if os.fork() == 0:
    os.read(readable, 1)
    print(first.max(), flush=True)
    view[:] = 9
    os._exit(0)
del first
kept = [run(4) for _ in range(3)]
os.write(writable, b".")
print(os.wait()[1], view.max(), sum(kept).min())
"""
    path = model_file(identity_model({"x": ("f", [300_000])}), tmp_path)
    assert python("-c", script, path).split() == ["1", "1.0", "2.0", "1.0", "0", "2.0", "12.0"]


def test_each_warning_comes_once_and_names_the_callers_line(tmp_path):
    script = """
import sys, warnings, texelrt
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    info = texelrt.Device().info
    texelrt.InferenceSession(sys.argv[1], device=info.index)
    assert not seen
    for _ in range(2):
        texelrt.InferenceSession(sys.argv[1], providers=["CUDAExecutionProvider"])
        texelrt.Tensor([2])
assert {warning.filename for warning in seen} == {"<string>"}
causes = ["no GPU"] * (not info.is_gpu) + ["ignores `providers`"]
assert all(cause in str(warning.message) for cause, warning in zip(causes, seen, strict=True))
"""
    python("-c", script, model_file(identity_model({"x": ("f4", [2])}), tmp_path))
