"""texelrt_opencl.h: the caller's context, buffers, images and events, against NumPy and ONNX Runtime."""

import time
from ctypes import byref, c_size_t

import numpy as np
import pytest

import opencl_app
from harness import model_file, reference, relative_error
from nets import TOLERANCE, Net
from opencl_app import App, address, cl, cl_create, shape_of, tx
from sessions import Error

# For each tx_image_layout: a shape, the axis along the texels, and the axes of the height and of the width.
LAYOUTS = {
    "channel": ((2, 5, 3, 7), 1, (0, 2), (1, 3)),
    "height": ((2, 3, 6, 5), 2, (0, 2), (1, 3)),
    "width": ((2, 3, 2, 11), 3, (0, 2), (1, 3)),
    "filter": ((9, 5, 3, 2), 0, (0, 2, 3), (1,)),
    "depthwise": ((1, 2, 3, 3), 0, (0,), (1, 2, 3)),
    "winograd": ((16, 3, 8), 2, (0, 1), (2,)),
    "matrix-height": ((18, 5), 0, (0,), (1,)),
    "matrix-width": ((5, 18), 1, (0,), (1,)),
    "vector": ((13,), 0, (), (0,)),
}
NUMBERS = {name: number for number, name in enumerate(LAYOUTS)}
GUARD = 77


def as_texels(array: np.ndarray, layout: str) -> np.ndarray:
    _, packed, rows, columns = LAYOUTS[layout]
    padded = np.pad(array, [(0, -size % 4 * (axis == packed)) for axis, size in enumerate(array.shape)])
    blocks = np.moveaxis(
        padded.reshape(*array.shape[:packed], -1, 4, *array.shape[packed + 1 :]), packed + 1, -1
    )
    height = int(np.prod([blocks.shape[axis] for axis in rows]))
    return np.ascontiguousarray(blocks.transpose(*rows, *columns, -1)).reshape(height, -1, 4)


def guarded(array: np.ndarray, before: int, after: int) -> np.ndarray:
    return np.pad(array.ravel(), (before, after), constant_values=GUARD)


@pytest.fixture
def app():
    made = App()
    yield made
    made.close()


def check_conversions(app, layout, in_buffer, in_image, before, rng):
    dims = LAYOUTS[layout][0]
    # Halves, so that no result depends on how a driver rounds.
    values = rng.standard_normal(dims).astype(np.float16).astype(in_buffer)
    values.ravel()[:3] = np.inf, -np.inf, np.nan
    texels = as_texels(values, layout).astype(in_image)
    width, height = c_size_t(), c_size_t()
    tx("image_size", shape_of(dims, in_buffer), NUMBERS[layout], byref(width), byref(height))
    assert (height.value, width.value) == texels.shape[:2]

    larger = np.pad(texels, [(0, 1), (0, 2), (0, 0)], constant_values=GUARD)
    contents = guarded(values, before, 3)
    image, back = app.image(np.full_like(larger, GUARD)), app.buffer(np.full_like(contents, GUARD))
    middle = app.wrap_image(image, dims, NUMBERS[layout])
    ends = [
        app.wrap_buffer(buffer, dims, in_buffer, before * values.itemsize)
        for buffer in (app.buffer(contents), back)
    ]
    app.queue_work("tensor_convert", ends[0], middle)
    app.queue_work("tensor_convert", middle, ends[1])
    np.testing.assert_array_equal(app.read_image(image, larger), larger)
    np.testing.assert_array_equal(app.read_buffer(back, contents), contents)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_converts_both_ways(layout, app, rng):
    number, types = NUMBERS[layout], (np.float32, np.float16)
    check_conversions(app, layout, types[number // 2 % 2], types[1 - number % 2], (8, 3, 0)[number % 3], rng)


@pytest.mark.full
@pytest.mark.parametrize("before", [1, 8])
@pytest.mark.parametrize("in_image", [np.float32, np.float16])
@pytest.mark.parametrize("in_buffer", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_converts_between_all_types(layout, in_buffer, in_image, before, app, rng):
    check_conversions(app, layout, in_buffer, in_image, before, rng)


# The results come from a convolution, a pool, a concatenation, a pixel shuffle, a resize and a norm.
NET = Net(
    """c = Conv<pads=[1,1,1,1]>(x, w, b) y = Relu(c) pooled = MaxPool<kernel_shape=[2,2]>(c)
    joined = Concat<axis=1>(c, x) shuffled = DepthToSpace<blocksize=2>(c)
    resized = Resize<mode="linear">(x, , scales)
    normed = Softmax<axis=1>(x) mean = ReduceMean<axes=[1]>(x)""",
    {"x": (2, 5, 6, 7)},
    {"w": (12, 5, 3, 3), "b": (12,), "scales": [1.0, 1.0, 2.0, 1.5]},
)


@pytest.fixture
def net(tmp_path):
    model, feeds = NET.build()
    return model_file(model, tmp_path), feeds["x"], reference(model, feeds)


@pytest.mark.parametrize(
    ("target", "stored", "source", "result"),
    [
        ("adreno", np.float16, "channel", "channel"),
        ("amd", np.float32, "width", "height"),
        pytest.param(None, np.float32, "height", "width", marks=pytest.mark.full),
    ],
)
def test_a_session_reads_and_writes_the_callers_images(target, stored, source, result, net):
    path, x, wanted = net
    app, precision = App(target), "f16" if stored == np.float16 else "f32"
    session = app.session(path, precision == "f16")
    texels = as_texels(x, source).astype(stored)
    texels[as_texels(np.ones_like(x), source) == 0] = np.nan  # padding must not be read
    tx("session_bind_input", session, b"x", app.wrap_image(app.image(texels), x.shape, NUMBERS[source]))
    images = {
        name: app.image(np.full_like(as_texels(want, result), GUARD, stored)) for name, want in wanted.items()
    }
    for name, image in images.items():
        tx(
            "session_bind_output",
            session,
            name.encode(),
            app.wrap_image(image, wanted[name].shape, NUMBERS[result]),
        )
    app.queue_work("session_enqueue", session)
    for name, image in images.items():
        want = as_texels(wanted[name], result)
        assert relative_error(app.read_image(image, want.astype(stored)), want) <= TOLERANCE[precision], name
    y = np.empty_like(wanted["y"])
    tx("session_get_output", session, b"y", address(y), c_size_t(y.nbytes))
    assert relative_error(y, wanted["y"]) <= TOLERANCE[precision]
    app.close()


@pytest.mark.full
def test_a_callers_buffers_may_pass_the_profiles_limit(tmp_path):
    model, feeds = Net("y = Transpose<perm=[1,0,2]>(x)", {"x": (3, 2801, 4001)}).build()
    x, want = feeds["x"], feeds["x"].transpose(1, 0, 2)
    app = App("minimal")
    session = app.session(model_file(model, tmp_path))
    contents = guarded(np.zeros_like(want), 4, 4)
    result = app.buffer(contents)
    tx(
        "session_bind_input",
        session,
        None,
        app.wrap_buffer(app.buffer(guarded(x, 1, 0)), x.shape, x.dtype, 4),
    )
    tx("session_bind_output", session, None, app.wrap_buffer(result, want.shape, x.dtype, 16))
    app.queue_work("session_enqueue", session)
    assert np.array_equal(app.read_buffer(result, contents), guarded(want, 4, 4))
    app.close()


SMALL = Net("p = MatMul(x, w) y = Softmax(p)", {"x": (6, 8)}, {"w": (8, 12)})


def test_ports_share_one_buffer_at_any_offset(app, tmp_path):
    model, feeds = SMALL.build()
    x, want = feeds["x"], reference(model, feeds)["y"]
    session = app.session(model_file(model, tmp_path))
    for before in (4, 1, 8):
        contents = guarded(x, before, want.size + 2)
        buffer, start = app.buffer(contents), before + x.size
        tx("session_bind_input", session, None, app.wrap_buffer(buffer, x.shape, x.dtype, 4 * before))
        tx("session_bind_output", session, None, app.wrap_buffer(buffer, want.shape, x.dtype, 4 * start))
        tx("session_run", session)
        got, copy = app.read_buffer(buffer, contents), np.empty_like(want)
        assert relative_error(got[start:-2], want.ravel()) <= TOLERANCE["f32"]
        assert np.array_equal(got[:start], contents[:start]) and (got[-2:] == GUARD).all()
        tx("session_get_output", session, None, address(copy), c_size_t(copy.nbytes))
        assert np.array_equal(copy.ravel(), got[start:-2])
    tx("session_bind_output", session, None, app.wrap_buffer(buffer, want.shape, x.dtype, 4 * start - 4))
    with pytest.raises(Error, match="same tensor as input 'x'"):
        tx("session_run", session)


def test_a_run_waits_for_events_and_gives_its_time(app, tmp_path):
    model, feeds = SMALL.build()
    x, want = feeds["x"], reference(model, feeds)["y"]
    session, buffer = app.session(model_file(model, tmp_path)), app.buffer(np.zeros_like(x))
    tx("session_bind_input", session, None, app.wrap_buffer(buffer, x.shape, x.dtype))
    tx("session_run", session)  # PoCL compiles at the first launch

    gate = cl_create("UserEvent", app.context)
    done = app.queue_work("session_enqueue", session, after=gate)
    time.sleep(0.5)
    assert not opencl_app.is_complete(done)
    other = cl_create("CommandQueue", app.context, app.id, c_size_t(0))
    cl("EnqueueWriteBuffer", other, buffer, 1, c_size_t(0), c_size_t(x.nbytes), address(x), 0, None, None)
    cl("SetUserEventStatus", gate, opencl_app.COMPLETE)
    assert 0 < opencl_app.milliseconds(done) < 500  # the wait does not count
    got = np.empty_like(want)
    tx("session_get_output", session, None, address(got), c_size_t(got.nbytes))
    assert relative_error(got, want) <= TOLERANCE["f32"]


def test_the_host_copies_to_and_from_an_image(app, rng):
    values = rng.standard_normal((3, 6)).astype(np.float32)
    texels, back = as_texels(values, "matrix-width"), np.empty_like(values)
    image = app.image(np.zeros_like(texels))
    tensor = app.wrap_image(image, values.shape, NUMBERS["matrix-width"])
    tx("tensor_write", tensor, address(values), c_size_t(values.nbytes))
    tx("tensor_read", tensor, address(back), c_size_t(back.nbytes))
    assert np.array_equal(app.read_image(image, texels), texels) and np.array_equal(back, values)


def test_misuse_is_named(app, tmp_path):
    floats, texels = np.zeros(12, np.float32), np.zeros((2, 3, 4), np.float32)
    buffer, image, stranger = app.buffer(floats), app.image(texels), App(properties=0)
    whole, empty = (
        app.wrap_buffer(buffer, (12,), "f4"),
        stranger.wrap_buffer(stranger.buffer(floats), (0,), "f4"),
    )
    session = app.session(model_file(SMALL.build()[0], tmp_path))
    tx("session_bind_input", session, None, app.wrap_buffer(app.buffer(np.zeros(48, "f4")), (6, 8), "f4"))
    tx("session_bind_output", session, None, app.wrap_image(image, (12,), NUMBERS["vector"]))
    cases = {
        "not a multiple": lambda: app.wrap_buffer(buffer, (2,), "f4", 2),
        "do not fit a buffer of 48": lambda: app.wrap_buffer(buffer, (12,), "f4", 4),
        "do not fit": lambda: app.wrap_buffer(buffer, (12,), "f4", 2**64 - 4),
        "not a buffer": lambda: app.wrap_buffer(image, (2,), "f4"),
        "not a 2-D image": lambda: app.wrap_image(buffer, (2,), NUMBERS["vector"]),
        "is NULL": lambda: app.wrap_image(None, (2,), NUMBERS["vector"]),
        "another context": lambda: stranger.wrap_buffer(buffer, (2,), "f4"),
        "4 x 1 texels": lambda: app.wrap_image(image, (13,), NUMBERS["vector"]),
        "rank 4, not 1": lambda: app.wrap_image(image, (2,), NUMBERS["channel"]),
        "layout 9 is unknown": lambda: app.wrap_image(image, (2,), 9),
        "not int32": lambda: app.wrap_image(image, (2,), NUMBERS["vector"], "i4"),
        "CL_HALF_FLOAT": lambda: app.wrap_image(app.image(texels.astype("u1")), (2,), NUMBERS["vector"]),
        "has no images": lambda: App("minimal").wrap_image(image, (2,), NUMBERS["vector"]),
        "in order": lambda: App(properties=opencl_app.OUT_OF_ORDER),
        "queue belongs": lambda: app.make("device_wrap", "", app.context, app.id, stranger.queue, None),
        "overlap": lambda: app.queue_work("tensor_convert", whole, whole),
        "different dimensions": lambda: app.queue_work(
            "tensor_convert", whole, app.wrap_buffer(buffer, (3,), "f4")
        ),
        "converted to int32": lambda: app.queue_work(
            "tensor_convert", whole, app.wrap_buffer(buffer, (12,), "i4")
        ),
        "PROFILING": lambda: opencl_app.milliseconds(stranger.queue_work("tensor_convert", empty, empty)),
        "rank 2, unlike": lambda: app.queue_work("session_enqueue", session),
    }
    for words, misuse in cases.items():
        with pytest.raises(Error, match=words):
            misuse()
    stranger.close()
