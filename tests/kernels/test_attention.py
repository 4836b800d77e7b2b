"""Attention with long masks and wide heads, against NumPy in doubles."""

import re

import numpy as np
import pytest

from harness import relative_error, run_model
from nets import TOLERANCE, Net

full = pytest.mark.full
LOWEST = np.finfo(np.float32).min
TEXT = """q1 = Neg(q) k1 = Neg(k) v1 = Neg(v) kt = Transpose<perm=[0,2,1]>(k1) s = MatMul(q1, kt)
    scaled = Mul(s, scale) masked = Add(scaled, mask) p = Softmax(masked) y = MatMul(p, v1)"""


def window(queries, keys, width, hidden=-np.inf):
    """Causal, with the queries at the end of the keys."""
    behind = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    return np.where((behind >= 0) & (behind < width), 0, hidden).astype(np.float32)


def check(mask, head, heads, folder, precision, target):
    """Gives the schedule."""
    queries, keys = mask.shape[-2:]
    shapes = {"q": (heads, queries, head), "k": (heads, keys, head), "v": (heads, keys, head)}
    net, options = (
        Net(TEXT, {**shapes, "mask": mask}, {"scale": 0.4}),
        ("--precision", precision, "--target", target),
    )
    model, feeds = net.build()
    q, k, v = (-feeds[name].astype(float) for name in "qkv")
    scores = q @ k.swapaxes(1, 2) * np.float32(0.4) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    want = weights / weights.sum(-1, keepdims=True) @ v
    got = run_model(model, feeds, *options)["y"]
    assert np.array_equal(np.isnan(got), np.isnan(want))
    assert relative_error(np.nan_to_num(got), np.nan_to_num(want)) <= TOLERANCE[precision]
    assert "#define HAS_SPANS 1" in net.emit(folder, *options)
    return re.search(r"attention_\w+ \((.*)\)", net.plan(folder, *options))[1]


@pytest.mark.parametrize(
    ("precision", "target"),
    [("f32", "amd"), ("f16", "emulated-mma"), pytest.param("f32", "emulated-mma", marks=full)],
)
def test_hidden_keys_are_skipped_but_odd_rows_keep_all(precision, target, tmp_path):
    mask = np.stack([window(200, 530, 70), window(200, 530, 999, LOWEST)])
    mask[1, 3] = LOWEST  # so all keys weigh the same
    mask[1, 70], mask[1, 70, 520] = LOWEST, -1e33  # so one key has all the weight
    mask[0, 199, 2] = np.nan
    check(mask, 16, 2, tmp_path, precision, target)


def test_a_skipped_key_is_not_read():
    """Its value would make every result a NaN."""
    net = Net(
        TEXT,
        {"q": (1, 64, 8), "k": (1, 640, 8), "v": (1, 640, 8), "mask": window(64, 640, 50)},
        {"scale": 1.0},
    )
    model, feeds = net.build()
    want = run_model(model, feeds)["y"]
    feeds["v"][0, 100] = np.nan
    assert np.array_equal(run_model(model, feeds)["y"], want)


@pytest.mark.parametrize("head", [80, *(pytest.param(head, marks=full) for head in (40, 128, 160, 256))])
def test_warpgroups_take_any_head_and_are_staggered(head, tmp_path):
    schedule = check(window(128, 1100, 100), head, 70, tmp_path, "f16", "emulated-wgmma")
    assert re.fullmatch("wgmma .* staggered", schedule)


def test_one_query_with_a_wide_head(tmp_path):
    net = Net(TEXT, {"q": (2, 1, 256), "k": (2, 37, 256), "v": (2, 37, 256), "mask": (37,)}, {"scale": 0.1})
    assert "(row " in net.plan(tmp_path, "--precision", "f16", "--target", "emulated-wgmma")
    net.check("f16", "--target", "emulated-wgmma")
