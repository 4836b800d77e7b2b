"""Sums of up to millions of positive terms, in every primitive, against NumPy in doubles.

Each case has constant data, on which a plain float sum drifts fastest, beside random data.
"""

import numpy as np
import pytest
from onnx import helper

import sessions
from harness import make_model, model_file, run_model, succeed
from nets import Net

LONG = 600_001
TOLERANCE = 1e-5


def positive(*shape):
    """Constant at index 0 of the first axis, and random beyond."""
    array = np.random.default_rng(shape).uniform(0.5, 1.5, shape).astype(np.float32)
    array[0] = 0.7
    return array


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def check(net, oracle, *options, tolerance=TOLERANCE):
    """`oracle` takes the inputs and the weights, and gives the outputs in order."""
    model, feeds = net.build()
    got = run_model(model, feeds, *options)
    arrays = [np.asarray(value, np.float64) for value in (*net.inputs.values(), *net.weights.values())]
    for (name, value), want in zip(got.items(), oracle(*arrays), strict=True):
        np.testing.assert_allclose(value, want, rtol=tolerance, err_msg=name)


def on_profiles(*quick, full=()):
    """The device as it is, and profiles."""
    marks = dict.fromkeys(quick, ()) | dict.fromkeys(full, pytest.mark.full)
    profiles = [pytest.param(("--target", name), id=name, marks=mark) for name, mark in marks.items()]
    return pytest.mark.parametrize("options", [pytest.param((), id="device"), *profiles])


def test_mean_of_a_white_4k_picture():
    check(Net("y = ReduceMean(x)", {"x": np.full((1, 3, 2160, 3840), 255, np.float32)}), lambda x: [255])


@on_profiles(full=["amd", "adreno"])
def test_reductions(options):
    text = " ".join(
        f"{op} = Reduce{op}<axes=[1], keepdims=0>(x)" for op in ("Mean", "L1", "L2", "SumSquare", "LogSumExp")
    )

    def oracle(x):
        squares = (x * x).sum(1)
        return x.mean(1), x.sum(1), np.sqrt(squares), squares, np.log(np.exp(x).sum(1))

    check(Net(text, {"x": positive(2, LONG)}), oracle, *options)


@on_profiles("amd", full=["adreno"])
def test_sums_across_memory_and_pools(options):
    text = """a = ReduceSum<keepdims=0>(x, axis) b = GlobalAveragePool(picture)
        c = AveragePool<kernel_shape=[500,500], strides=[500,500]>(picture)"""
    inputs = {"x": positive(3, LONG).T, "picture": positive(2, 1, 500, 1000)}

    def oracle(x, picture, _):
        halves = picture.reshape(2, 1, 1, 500, 2, 500).mean((3, 5))
        return x.sum(0), picture.mean((2, 3), keepdims=True), halves

    check(Net(text, inputs, {"axis": [0]}), oracle, *options)


@on_profiles("amd", full=["adreno"])
def test_softmax(options):
    x = positive(2, LONG)
    x[:, 0] = 2  # or the constant row's powers would be ones, whose sum is exact
    net = Net("a = Softmax(x) b = LogSoftmax(x)", {"x": x})
    check(net, lambda x: (softmax(x), np.log(softmax(x))), *options)


@on_profiles(full=["amd", "adreno"])
def test_layer_norm(options):
    x = positive(2, LONG)
    x[0, ::2] = 1.7

    def oracle(x, scale, shift):
        return [(x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + shift]

    weights = {"scale": np.ones(LONG), "shift": np.full(LONG, 3.0)}
    check(Net("y = LayerNormalization(x, scale, shift)", {"x": x}, weights), oracle, *options)


@on_profiles("amd", full=["adreno"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1_400_003, 2), (2, LONG, 8), (9, 100_003, 8)])
def test_matrix_products(rows, depth, columns, options):
    net = Net("y = MatMul(x, w)", {"x": positive(rows, depth)}, {"w": positive(columns, depth).T})
    is_matvec = rows == 2  # whose teams leave each work-item a few thousand terms in a row
    check(net, lambda x, w: [x @ w], *options, tolerance=5e-5 if is_matvec else TOLERANCE)


@on_profiles(full=["amd", "adreno"])
def test_convolution(options):
    def oracle(x, w):
        windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
        return [np.einsum("ncyxhw,ochw->noyx", windows, w)]

    check(
        Net("y = Conv(x, w)", {"x": positive(2, 3, 201, 202)}, {"w": positive(4, 3, 200, 200)}),
        oracle,
        *options,
    )


@pytest.mark.parametrize(("depth", "family"), [(60_000, "mma"), (6_000_000, "tiled")])
def test_tensor_cores_leave_what_they_cannot_cut_short(depth, family, tmp_path):
    inputs = {"x": (np.float32, [16, depth]), "w": (np.float32, [depth, 16])}
    model = make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], inputs, {"y": (np.float32, None)})
    options = "--stage", "plan", "--target", "nvidia-mma", "--precision", "f16"
    assert f"({family} " in succeed("emit", model_file(model, tmp_path), *options)


def attention(queries, keys):
    """One key of the constant head stands out. The other head has masked keys, then rising scores."""
    k, mask = positive(2, keys, 4), np.zeros((2, 1, keys), np.float32)
    k[0, 0] = 1
    k[1] += np.linspace(0, 1, keys)[:, None]
    mask[1, 0, : keys // 3] = -np.inf
    text = (
        "kt = Transpose<perm=[0,2,1]>(k) s = MatMul(q, kt) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)"
    )
    net = Net(text, {"q": positive(2, queries, 4), "k": k, "v": positive(2, keys, 4), "mask": mask})
    return net, lambda q, k, v, mask: [softmax(q @ k.transpose(0, 2, 1) + mask) @ v]


@on_profiles(full=["amd", "adreno"])
@pytest.mark.parametrize(("queries", "keys"), [(1, LONG), (5, 100_003)])
def test_attention(queries, keys, options, tmp_path):
    net, oracle = attention(queries, keys)
    assert "attention" in net.plan(tmp_path, *options)
    check(net, oracle, *options)


@pytest.mark.full
def test_attention_on_tensor_cores(tmp_path):
    net, oracle = attention(16, 200_003)
    options = "--target", "emulated-mma", "--precision", "f16"
    assert "(mma " in net.plan(tmp_path, *options)
    assert "#define BLOCK_TURNS" in net.emit(tmp_path, *options)
    check(net, oracle, *options, tolerance=1e-3)


@on_profiles(full=["amd"])
def test_recurrence(options):
    units = 3001
    text = 'all, last = RNN<hidden_size=3001, activations=["Relu"]>(x, w, r, "", "", start)'
    inputs = {"x": np.zeros((1, 2, 1), np.float32), "start": positive(2, units)[None]}
    weights = {"w": np.ones((1, units, 1)), "r": positive(units, units)[None]}
    net = Net(text, inputs, weights)
    check(net, lambda x, start, w, r: ((start @ r[0].T)[None], start @ r[0].T), *options, tolerance=5e-6)


@pytest.mark.full
@on_profiles(full=["amd"])
def test_running_totals_and_scatters(options):
    count = 100_003
    text = 'a = CumSum(x, axis) b = ScatterElements<axis=1, reduction="add">(zeros, places, x)'
    inputs = {"x": positive(2, count), "places": np.zeros((2, count), np.int64)}
    net = Net(text, inputs, {"axis": 1, "zeros": np.zeros((2, 1))})
    check(net, lambda x, *_: (x.cumsum(1), x.sum(1, keepdims=True)), *options)


def test_folded_constants():
    text = "m = ReduceMean<axes=[1]>(w) t = Transpose(w) p = MatMul(w, t) s = Add(m, p) y = Mul(x, s)"
    net = Net(text, {"x": positive(2, 2)}, {"w": positive(2, LONG)})
    check(net, lambda x, w: [x * (w.mean(1, keepdims=True) + w @ w.T)])


def test_infinities_survive_the_blocks():
    x = positive(4, 10_000)
    x[1, 5], x[2, 5], x[3, [5, 9000]] = np.inf, -np.inf, (np.inf, -np.inf)
    net = Net("y = MatMul(x, w)", {"x": x}, {"w": positive(10_000, 4)})
    with np.errstate(invalid="ignore"):
        for options in (), ("--target", "amd"):
            check(net, lambda x, w: [x @ w], *options)


def test_a_size_that_grows_in_one_session():
    node = helper.make_node("ReduceSum", ["x", "axis"], ["y"])
    model = make_model(
        [node], {"x": (np.float32, [2, None])}, {"y": (np.float32, None)}, {"axis": np.array([1])}
    )
    with sessions.Session(model) as session:
        for length in 10, 20, 530_000, 1_000_000:
            x = positive(2, length)
            want = x.sum(1, np.float64, keepdims=True)
            np.testing.assert_allclose(session.run({"x": x})["y"], want, rtol=TOLERANCE)
