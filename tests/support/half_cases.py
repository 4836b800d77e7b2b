"""Small networks whose results halves would spoil: by rounding what needs float's digits, or by underflow."""

import numpy as np

from nets import Net

rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def identity_grid(width: int) -> np.ndarray:
    """The last 16 pixels of each of two rows."""
    return np.stack(np.meshgrid(np.linspace(-1, 1, width)[-16:], [-1.0, 1.0]), -1)[None]


def near_ties(*shape: int) -> np.ndarray:
    """Along the last axis they differ by a fiftieth of a half's step."""
    return 1 + 2e-5 * rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)


PICTURE = normal(1, 1, 2, 1920)
X, W, V = normal(8, 16), normal(16, 16) / 4, normal(16, 16) / 4
IMAGE, FILTERS = normal(1, 8, 3, 3), normal(8, 8, 3, 3) / 8
ONES, SPREAD = np.ones(16), 10.0 ** np.linspace(-9, 0, 16)
LAST = {"last": ints(-1)}

PLACES = {
    "flow added to a grid": Net(
        """f = Conv(z, w) t = Transpose<perm=[0,2,3,1]>(f) g = Add(base, t)
        y = GridSample<align_corners=1>(x, g)""",
        {"x": PICTURE, "z": (1, 3, 2, 16)},
        {"w": normal(2, 3, 1, 1) / 1000, "base": identity_grid(1920)},
    ),
    "affine grid": Net(
        "p = MatMul(base, theta) g = Reshape(p, shape) y = GridSample<align_corners=1>(x, g)",
        {"x": PICTURE, "theta": np.eye(2)[None] * 0.9987},
        {"base": identity_grid(1920).reshape(1, 32, 2), "shape": ints(1, 2, 16, 2)},
    ),
    "grid that is resized": Net(
        """f = Conv(z, w) s = Add(f, base) r = Resize<mode="linear">(s, "", twice)
        g = Transpose<perm=[0,2,3,1]>(r) y = GridSample(x, g)""",
        {"x": PICTURE, "z": (1, 3, 2, 16)},
        {
            "w": normal(2, 3, 1, 1) / 1000,
            "base": identity_grid(1920).transpose(0, 3, 1, 2),
            "twice": np.array([1.0, 1, 1, 2]),
        },
    ),
    "positions cast to indices": Net(
        "p = MatMul(x, w) m = ReduceMax<axes=[1]>(p) i = Cast<to=7>(m) y = Gather(table, i)",
        {"x": rng.integers(900, 1900, (8, 4)).astype(float)},
        {"w": rng.integers(0, 3, (4, 6)).astype(float), "table": (16000,)},
    ),
    "regions of interest": Net(
        "b = MatMul(r, w) y = RoiAlign<output_height=1, output_width=4, sampling_ratio=1>(x, b, batch)",
        {"x": PICTURE, "r": np.array([[1800.3, 0, 1807.7, 1], [1500.6, 0, 1503.2, 1]])},
        {"w": np.eye(4) * 1.0003, "batch": ints(0, 0)},
    ),
    "Fourier features": Net(
        "a = MatMul(x, f) s = Sin(a) c = Cos(a) e = Concat<axis=-1>(s, c) y = MatMul(e, w)",
        {"x": (8, 2)},
        {"f": 150 * normal(2, 8), "w": W},
    ),
    "time steps": Net(
        "a = MatMul(t, f) s = Sin(a) c = Cos(a) e = Concat<axis=0>(s, c) y = MatMul(e, w)",
        {"t": rng.uniform(500, 999, (8, 1))},
        {"f": np.geomspace(1, 1e-2, 16)[None], "w": W},
    ),
    "summed phases": Net(
        "p = Conv(x, w) a = CumSum(p, axis) r = Expand(a, thrice) s = Add(r, x) y = Sin(s)",
        {"x": rng.uniform(5, 9, (1, 1, 32))},
        {"w": np.array([[[31.4]], [[6.3]]]), "axis": np.array(2), "thrice": ints(3, 1, 1)},
    ),
    "layers of sines": Net(
        "a = MatMul(x, w) b = Mul(a, pitch) s = Sin(b) c = MatMul(s, v) d = Mul(c, pitch) y = Sin(d)",
        {"x": X},
        {"w": W, "v": V, "pitch": 30.0},
    ),
    "remainders": Net(
        "a = MatMul(x, w) r = Mod<fmod=1>(a, one) y = MatMul(r, v)",
        {"x": 100 * X},
        {"w": W, "v": V, "one": 1.0},
    ),
}

DIVISORS = {
    "epsilon under a norm of zero": Net(
        "h = MatMul(x, w) n = ReduceL2<axes=[1]>(h) c = Clip(n, tiny) y = Div(h, c)",
        {"x": X * (np.arange(8) > 0)[:, None]},
        {"w": W, "tiny": 1e-12},
    ),
    "epsilon added to a maximum": Net(
        "h = MatMul(x, w) a = Abs(h) m = ReduceMax<axes=[1]>(a) d = Add(m, tiny) y = Div(h, d)",
        {"x": X * (np.arange(8) > 0)[:, None]},
        {"w": W, "tiny": 1e-9},
    ),
    "epsilon under a logarithm": Net(
        "h = MatMul(x, w) r = Relu(h) d = Add(r, tiny) m = MaxPool<kernel_shape=[2]>(d) y = Log(m)",
        {"x": X[None]},
        {"w": W, "tiny": 1e-10},
    ),
    "softmax over its column sums": Net(
        "p = Softmax(x) s = ReduceSum(p, first) y = Div(p, s)", {"x": 8 * normal(4, 64)}, {"first": ints(0)}
    ),
    "logarithm of a softmax": Net(
        "p = Softmax(x) m = ReduceMax<axes=[0]>(p) y = Log(m)", {"x": 10 * normal(2, 64)}
    ),
    "reciprocal root of a mean": Net(
        "s = Mul(x, x) m = ReduceMean<axes=[0]>(s) d = Add(m, tiny) r = Pow(d, power) y = Mul(z, r)",
        {"x": 1e-4 * X, "z": (3, 16)},
        {"tiny": 1e-12, "power": -0.5},
    ),
    "linear attention": Net(
        """a = Exp(q) b = Exp(k) t = Transpose(b) kv = MatMul(t, v) n = MatMul(a, kv) s = ReduceSum(t, last)
        d = MatMul(a, s) y = Div(n, d)""",
        {"q": X - 12, "k": normal(8, 16) - 14, "v": (8, 16)},
        LAST,
    ),
    "perspective division": Net(
        "p = MatMul(x, w) u, d = Split<axis=1>(p, parts) y = Div(u, d)",
        {"x": np.c_[normal(8, 2), 1000 + rng.uniform(1, 2, 8), np.ones(8)]},
        {"w": np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1000]]), "parts": ints(2, 1)},
    ),
}

RANKS = {
    "argmax of a product": Net(
        "s = MatMul(x, w) y = ArgMax<axis=1>(s)", {"x": near_ties(8, 16)}, {"w": np.eye(16)}
    ),
    "argmin of distances": Net(
        "p = MatMul(x, w) d = Sub(far, p) y = ArgMin<axis=1>(d)",
        {"x": X},
        {"w": W, "far": 500 + normal(16) / 9},
    ),
    "top of a softmax": Net("p = Softmax(x) v, y = TopK(p, k)", {"x": near_ties(2, 16)}, {"k": ints(4)}),
    "top of saturated sigmoids": Net(
        "h = MatMul(x, w) a = Add(h, b) p = Sigmoid(a) v, y = TopK(p, k)",
        {"x": X[:2]},
        {"w": W, "b": 8.0, "k": ints(3)},
    ),
    "suppression": Net(
        "s = ReduceMax<axes=[0]>(x) y = NonMaxSuppression(boxes, s, most, overlap)",
        {"x": near_ties(2, 1, 16), "boxes": np.arange(16.0)[None, :, None] / 8 + np.array([0, 0, 1, 1])},
        {"most": ints(16), "overlap": 0.5},
    ),
    "threshold": Net(
        "m = MaxPool<kernel_shape=[2]>(x) t = AveragePool<kernel_shape=[2]>(m) y = Greater(t, level)",
        {"x": near_ties(1, 2, 16)},
        {"level": 1.000205},
    ),
    "peaks": Net(
        "h = Conv(x, w) m = MaxPool<kernel_shape=[3], pads=[1,1]>(h) y = Equal(h, m)",
        {"x": near_ties(1, 1, 16)},
        {"w": (2, 1, 1)},
    ),
    "hardmax": Net("m = ReduceMean<axes=[0]>(x) y = Hardmax(m)", {"x": near_ties(1, 4, 16).repeat(2, 0)}),
}

NORMALISE = "y = LayerNormalization<epsilon=1e-30>(h, g)"
BATCH_NORM = {"g": np.ones(8), "b": (8,), "m": np.zeros(8)}

WEIGHTS = {
    "tiny": Net("y = MatMul(x, w)", {"x": 1000 * X}, {"w": 1e-8 * W}),
    "tiny on the left": Net("y = MatMul(w, x)", {"x": 1000 * X.T}, {"w": 1e-8 * W}),
    "tiny columns": Net("h = MatMul(x, w) y = Div(h, s)", {"x": X}, {"w": W * SPREAD, "s": SPREAD}),
    "tiny rows": Net("y = MatMul(x, w)", {"x": X / SPREAD / 1e5}, {"w": (W * SPREAD).T}),
    "tiny, then huge": Net(
        "h = MatMul(x, w) r = Relu(h) y = MatMul(r, v)", {"x": X}, {"w": 1e-8 * W, "v": 1e8 * V}
    ),
    "tiny, then normalised": Net(f"h = MatMul(x, w) {NORMALISE}", {"x": X}, {"w": 1e-8 * W, "g": ONES}),
    "tiny, then ordinary": Net("h = MatMul(x, w) y = MatMul(h, v)", {"x": X}, {"w": 1e-8 * W, "v": V}),
    "small twice": Net(
        "h = MatMul(x, w) r = MatMul(h, v) y = MatMul(r, u)", {"x": X}, {"w": 1e-3 * W, "v": 1e-3 * V, "u": W}
    ),
    "tiny factor": Net(
        f"p = MatMul(x, w) t = Tanh(p) h = Mul(t, s) {NORMALISE}", {"x": X}, {"w": W, "s": 1e-8, "g": ONES}
    ),
    "tiny table": Net(
        f"h = Gather(table, i) {NORMALISE}", {"i": ints(3, 1, 4)}, {"table": 1e-8 * W, "g": ONES}
    ),
    "large tiny table": Net(
        f"e = Gather(table, i) h = MatMul(e, w) {NORMALISE}",
        {"i": ints(3, 1, 4)},
        {"table": 1e-8 * normal(5000, 16), "w": W, "g": ONES},
    ),
    "huge": Net("y = MatMul(x, w)", {"x": X / 100}, {"w": 1e7 * W}),
    "tiny after a batch norm": Net(
        "c = Conv(x, w) y = BatchNormalization(c, g, b, m, v)",
        {"x": 2e4 * np.tanh(IMAGE)},
        {"w": FILTERS, **BATCH_NORM, "b": np.zeros(8), "v": np.full(8, 1e13)},
    ),
    "huge after a batch norm": Net(
        "c = Conv(x, w) y = BatchNormalization<epsilon=0.0>(c, g, b, m, v)",
        {"x": IMAGE / 100},
        {"w": FILTERS, **BATCH_NORM, "v": np.full(8, 1e-14)},
    ),
    "tiny depthwise": Net("y = Conv<group=8>(x, w)", {"x": IMAGE}, {"w": 1e-8 * normal(8, 1, 3, 3)}),
    "tiny transposed": Net("y = ConvTranspose<strides=[2,2]>(x, w)", {"x": IMAGE}, {"w": 1e-8 * FILTERS}),
    "tiny beside ordinary": Net(
        "a = MatMul(x, w) b = MatMul(x, v) y = Softmax(a) z = LpNormalization(b)",
        {"x": X},
        {"w": W, "v": 1e-8 * V},
    ),
    "tiny scale of a norm": Net(
        "h = MatMul(x, w) n = LayerNormalization(h, g) y = MatMul(n, v)",
        {"x": X},
        {"w": normal(16, 64), "g": np.full(64, 1e-7), "v": normal(64, 8)},
    ),
    "tiny after a folded norm": Net(
        "h = MatMul(x, w) n = LayerNormalization(h, g, b) y = MatMul(n, v)",
        {"x": X},
        {"w": normal(16, 64), "g": np.full(64, 1e-3), "b": normal(64) / 1e3, "v": normal(64, 8) / 2e3},
    ),
    "tiny quantized": Net(
        "w = DequantizeLinear(codes, s) y = MatMul(x, w)",
        {"x": X},
        {"codes": rng.integers(-127, 127, (16, 16)).astype(np.int8), "s": 1e-10},
    ),
    "tiny recurrent": Net(
        "y = RNN<hidden_size=4>(x, w, r)",
        {"x": 1e4 * normal(3, 1, 8)},
        {"w": 1e-8 * normal(1, 4, 8), "r": (1, 4, 4)},
    ),
}

# Nothing in these models shows that their values will be tiny.
INPUTS = {
    "product, then a norm": Net(f"h = MatMul(x, w) {NORMALISE}", {"x": 1e-7 * X}, {"w": W, "g": ONES}),
    "product, then a length": Net("h = MatMul(x, w) y = LpNormalization(h)", {"x": 1e-7 * X}, {"w": W}),
    "convolution, then an instance norm": Net(
        "h = Conv(x, w) y = InstanceNormalization<epsilon=1e-20>(h, g, b)",
        {"x": 1e-7 * IMAGE},
        {"w": FILTERS, "g": (8,), "b": (8,)},
    ),
    "three layers": Net(
        f"a = MatMul(x, w) r = Relu(a) b = MatMul(r, v) t = Tanh(b) h = MatMul(t, w) {NORMALISE}",
        {"x": 1e-7 * X},
        {"w": W, "v": V, "g": ONES},
    ),
    "far below the least half": Net(
        "a = MatMul(x, w) h = MatMul(a, v) y = LpNormalization(h)", {"x": 1e-12 * X}, {"w": W, "v": V}
    ),
    "output": Net("h = MatMul(x, w) y = MatMul(h, v)", {"x": 1e-7 * X}, {"w": W, "v": V}),
    "one product": Net("y = MatMul(x, w)", {"x": 1e-7 * X}, {"w": W}),
    "scaled up": Net(
        "h = MatMul(x, w) m = MaxPool<kernel_shape=[2]>(h) s = Mul(m, gain) y = Tanh(s)",
        {"x": 1e-7 * X[None]},
        {"w": W, "gain": 1e7},
    ),
    "scaled up by an input": Net(
        "h = MatMul(x, w) p = MatMul(h, v) s = Mul(p, gain) y = Tanh(s)",
        {"x": 1e-7 * X, "gain": np.array([1e7])},
        {"w": W, "v": V},
    ),
    "one quiet row": Net(
        f"a = MatMul(x, w) h = MatMul(a, v) {NORMALISE}",
        {"x": X * np.where(np.arange(8) == 3, 1e-7, 1)[:, None]},
        {"w": W, "v": V, "g": ONES},
    ),
    "values of an attention": Net(
        "t = Transpose<perm=[0,2,1]>(q) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)",
        {"q": (1, 16, 16), "v": 1e-7 * normal(1, 16, 16)},
    ),
}
