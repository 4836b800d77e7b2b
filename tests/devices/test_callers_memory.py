"""The flags of the caller's buffers, and the host pointers behind them."""

from ctypes import c_size_t

import numpy as np
import pytest

from harness import model_file, reference, relative_error
from nets import TOLERANCE, Net
from opencl_app import COPY_HOST_PTR, READ_ONLY, USE_HOST_PTR, WRITE_ONLY, App, address, tx
from sessions import Error

NET = Net("p = MatMul(x, w) y = Softmax(p)", {"x": (8, 16)}, {"w": (16, 16)})


@pytest.fixture
def app():
    made = App()
    yield made
    made.close()


def run(app: App, path, x, y) -> np.ndarray:
    session, got = app.session(path), np.empty((8, 16), np.float32)
    tx("session_bind_input", session, b"x", app.wrap_buffer(x, got.shape, "f4"))
    tx("session_bind_output", session, b"y", app.wrap_buffer(y, got.shape, "f4"))
    tx("session_run", session)
    tx("session_get_output", session, b"y", address(got), c_size_t(got.nbytes))
    return got


def misaligned(values: np.ndarray, offset: int) -> np.ndarray:
    room = np.zeros(values.nbytes + 128, np.uint8)
    copy = room[-room.ctypes.data % 64 + offset :][: values.nbytes]
    copy[:] = values.ravel().view(np.uint8)
    return copy


def test_a_host_pointer_need_not_suit_vectors(app, tmp_path):
    model, feeds = NET.build()
    arrays = [misaligned(feeds["x"], offset) for offset in (4, 8, 2)]
    x, y, odd = (app.buffer(array, USE_HOST_PTR) for array in arrays)
    got = run(app, model_file(model, tmp_path), x, y)
    assert relative_error(got, reference(model, feeds)["y"]) <= TOLERANCE["f32"]
    with pytest.raises(Error, match="plus the host pointer is not a multiple"):
        app.wrap_buffer(odd, (4,), "f4")


def test_access_flags_are_obeyed(app, tmp_path):
    model, feeds = NET.build()
    path = model_file(model, tmp_path)
    readable, writable = (app.buffer(feeds["x"], flag | COPY_HOST_PTR) for flag in (READ_ONLY, WRITE_ONLY))
    plain = app.buffer(feeds["x"])
    assert (
        relative_error(run(app, path, readable, writable), reference(model, feeds)["y"]) <= TOLERANCE["f32"]
    )
    with pytest.raises(Error, match="'x': a kernel must read memory that is CL_MEM_WRITE_ONLY"):
        run(app, path, writable, plain)
    with pytest.raises(Error, match="'y': a kernel must write memory that is CL_MEM_READ_ONLY"):
        run(app, path, plain, readable)
    for ends in (plain, readable), (writable, plain):
        with pytest.raises(Error, match="a kernel must"):
            app.queue_work("tensor_convert", *(app.wrap_buffer(end, (4,), "f4") for end in ends))
