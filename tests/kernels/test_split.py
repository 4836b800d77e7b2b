"""Products of floats on tensor cores, or else on their twins, against NumPy in doubles."""

import json

import numpy as np
import pytest

import nets
import sessions
from harness import reference, relative_error, run_model, succeed, tune_every_candidate
from nets import Net

full = pytest.mark.full
ROWS, DEPTH, COLUMNS = 70, 400, 72


@pytest.fixture(scope="module")
def target():
    has_own = any(device["tensor_cores"] for device in json.loads(succeed("devices", "--json")))
    return "nvidia" if has_own else "emulated-wgmma"


@pytest.fixture
def multiply(target, tmp_path):
    def run(x, w):
        net = Net("y = MatMul(x, w)", {"x": x}, {"w": w})
        assert "-x3" in net.plan(tmp_path, "--target", target)
        return run_model(*net.build(), "--target", target)["y"]

    return run


def powers(rng, most, *shape):
    return 10.0 ** rng.uniform(-most, most, shape)


SCALES = {
    "plain": lambda rng: (1, 1),
    "huge data": lambda rng: (1e36, 1e-30),
    "tiny data": lambda rng: (1e-30, 1e36),
    "tiny results": lambda rng: (1e-15, 1e-15),
    "rows and columns": lambda rng: (powers(rng, 15, ROWS, 1), powers(rng, 15, COLUMNS)),
    "channels that cancel": lambda rng: ((scale := powers(rng, 12, DEPTH)), 1 / scale[:, None]),
    "outliers in the data": lambda rng: (powers(rng, 10, ROWS, DEPTH), 1),
    "outliers in the weights": lambda rng: (1, powers(rng, 10, DEPTH, COLUMNS)),
}


@pytest.mark.parametrize("name", SCALES)
def test_every_result_has_the_digits_of_a_float(name, multiply, rng):
    x_scale, w_scale = SCALES[name](rng)
    x = (rng.normal(size=(ROWS, DEPTH)) * x_scale).astype(np.float32)
    w = (rng.normal(size=(DEPTH, COLUMNS)) * w_scale).astype(np.float32)
    error = abs(multiply(x, w) - x.astype(float) @ w)
    assert (error / (abs(x).astype(float) @ abs(w))).max() < 1e-6


def test_infinities_and_nans_reach_their_results_alone(multiply, rng):
    x, w = rng.normal(size=(ROWS, DEPTH)).astype("f"), rng.normal(size=(DEPTH, COLUMNS)).astype("f")
    x[1, 5], x[2, 40], x[3, 7], x[4, 3:5] = np.inf, -np.inf, np.nan, (np.inf, -np.inf)
    w[9, 2], w[100, 3], w[5, 4], w[40, 5] = np.inf, np.nan, 0, 1
    x[6, 9], x[7, 9] = 0, 2
    with np.errstate(invalid="ignore"):
        want = (x[:, :, None].astype(float) * w).sum(1)
    np.testing.assert_allclose(multiply(x, w), want, atol=1e-4)


def test_whole_numbers_stay_exact(multiply, rng):
    x, w = rng.integers(-128, 256, (ROWS, DEPTH)), rng.integers(-128, 128, (DEPTH, COLUMNS))
    x[0], x[0, 0], w[0] = 0, 100_001, 127
    assert np.array_equal(multiply(x.astype("f"), w.astype("f")), x @ w)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("convolutions", "wgmma"),
        ("products", "mma"),
        *(pytest.param(name, "mma", marks=full) for name in ("convolutions", "attention")),
    ],
)
def test_families_through_their_twins(name, instruction, tmp_path):
    options = "--target", f"emulated-{instruction}"
    assert "-x3" in nets.FAMILIES[name].plan(tmp_path, *options)
    nets.FAMILIES[name].check("f32", *options)


def test_staggered_warpgroups_in_a_persistent_kernel(tmp_path):
    net = Net(
        "h = MatMul(x, w) r = Relu(h) y = MatMul(r, v)", {"x": (6000, 224)}, {"w": (224, 192), "v": (192, 8)}
    )
    assert "x3 64x192 warps 4x2 ring 2+2" in net.plan(tmp_path, "--target", "emulated-chains")
    net.check("f32", "--target", "emulated-chains")


ATTENTION = (
    "kt = Transpose<perm=[0,2,1]>(k) s = MatMul(q, kt) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)"
)


@pytest.mark.parametrize(
    ("heads", "head", "instruction"),
    [
        (1, 24, "mma"),
        *(pytest.param(40, head, "wgmma", marks=full) for head in (40, 128, 160)),
    ],
)
def test_attention_keeps_the_range_and_the_digits_of_floats(heads, head, instruction, target, rng, tmp_path):
    q, k, v = (rng.normal(size=(heads, rows, head)) for rows in (256, 150, 150))
    scales, mask = powers(rng, 30, heads, 1, 1), np.zeros(150, "f")
    q, k, v = q * scales * powers(rng, 0.5, 256, 1) / head**0.5, k / scales, v * powers(rng, 25, heads, 1, 1)
    mask[70], v[:, 70], v[0, 3, 1] = -np.inf, 1e37, np.inf
    q, k, v = (x.astype("f") for x in (q, k, v))
    net = Net(ATTENTION, {"q": q, "k": k, "v": v, "mask": mask})
    assert f"({instruction}-x3" in net.plan(tmp_path, "--target", target)
    scores = q.astype(float) @ k.swapaxes(1, 2) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    got = run_model(*net.build(), "--target", target)["y"]
    assert not np.isfinite(got[0, :, 1]).any()
    got[0, :, 1], v[0, :, 1] = 0, 0
    assert (abs(got - weights @ v) <= 1e-5 * (weights @ abs(v))).all()


@pytest.mark.parametrize("name", ["convolutions", "products"])
def test_the_general_kernels_on_tensor_cores(name, target):
    model, feeds = nets.FAMILIES[name].build()
    got = sessions.run(model, feeds, target=target, start="quick")
    assert max(relative_error(got[port], want) for port, want in reference(model, feeds).items()) < 5e-6


@full
def test_every_candidate_agrees_with_the_plain_kernel(target, tmp_path):
    net = Net("n = Neg(x) y = MatMul(n, w) again = Abs(n)", {"x": (130, 520)}, {"w": (520, 44)})
    assert sum("-x3" in name for name in tune_every_candidate(*net.build(), tmp_path, "f32", target)) >= 10
