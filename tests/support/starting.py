"""What the tests of quick starts and compiled models share."""

import itertools
import sys
import time
from pathlib import Path

import numpy as np
import onnx

from flow import parse
from harness import reference, relative_error
from package import texelrt

SPELLINGS = itertools.count()  # of one folder
WEIGHTS = np.random.default_rng(0).uniform(-1, 1, (24, 24))
LAYER = parse(
    "g (float[batch, length, 24] x) => (float[batch, length, 24] y) { p = MatMul(x, w) y = Softmax(p) }",
    w=WEIGHTS,
)
# The number of rows of the result depends on the data, so the host reads it between segments.
SEGMENTS = parse(
    """g (float[length, 24] x) => (float[kept, 24] y) <float zero = {0}, int64[1] last = {1}> {
        sums = ReduceSum<keepdims = 0>(x, last) keep = Greater(sums, zero)
        rows = Compress<axis = 0>(x, keep) y = MatMul(rows, w) }""",
    w=WEIGHTS,
)


def open_session(model: onnx.ModelProto | Path, cache: Path | bool, target=None, **options):
    """On a device of its own, as in a new process."""
    device = texelrt.Device(target=target, cache=cache and str(cache) + "/." * next(SPELLINGS))
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return texelrt.InferenceSession(source, device=device, **{"start": "quick"} | options)


def request(session, model: onnx.ModelProto, *shape: int, tolerance: float = 1e-5) -> texelrt.Stats:
    """Runs a model of one input, and compares its result with ONNX Runtime's."""
    feeds = {"x": np.random.default_rng(shape).normal(size=shape).astype(np.float32)}
    assert relative_error(session.run(None, feeds)[0], reference(model, feeds)["y"]) <= tolerance
    return session.stats()


def helper_script(folder, monkeypatch, body: str) -> None:
    """Stands in for the helper: it accepts its orders, detaches itself, and then does something else."""
    path = folder / "helper"
    path.write_text(f"""#!{sys.executable}
import os, select, socket
if os.fork() == 0:
    channel = socket.socket(fileno=0)
    channel.sendall(channel.recv(32))
    {body}
""")
    path.chmod(0o755)
    monkeypatch.setenv("TEXELRT_HELPER", str(path))


def wait_until(condition, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def settle(session) -> None:
    wait_until(lambda: session.stats().pending_plans == 0)


def assert_ready(stats: texelrt.Stats) -> None:
    assert (stats.is_quick, stats.programs_built, stats.pending_plans) == (False, 0, 0)
