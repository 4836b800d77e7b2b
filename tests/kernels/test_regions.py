"""Several nodes in one launch, with the tensors between them in local memory."""

import re

import numpy as np
import pytest

from flow import expect, parse
from harness import input_options, model_file, texelrt, tune_every_candidate
from nets import Net
from sessions import Session

rng = np.random.default_rng(0)


def weights(*shape):
    return rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))


# No tile divides the rows, and no vector the channels. The first sum is read again at the end.
INVERTED_RESIDUALS = Net(
    """a = Conv(x, w0) e = Conv(a, w1) r = Relu(e) d = Conv<group=22, pads=[1,1,1,1]>(r, w2) p = Conv(d, w3)
    s = Add(p, a) f = Conv(s, w1) g = Conv<group=22, pads=[1,1,1,1]>(f, w2) q = Conv(g, w3) y = Add(q, s)""",
    {"x": (2, 3, 11, 13)},
    {"w0": (10, 3, 1, 1), "w1": weights(22, 10, 1, 1), "w2": (22, 1, 3, 3), "w3": weights(10, 22, 1, 1)},
)
EXCITED = Net(
    """e = Conv(x, w0) d = Conv<group=44, pads=[1,1,1,1]>(e, w1) m = GlobalAveragePool(d) h = Conv(m, w2)
    r = Relu(h) g = Conv(r, w3) s = Sigmoid(g) t = Mul(d, s) p = Conv(t, w4) o = GlobalMaxPool(p)
    f = Flatten(o) y = MatMul(f, w5)""",
    {"x": (1, 8, 9, 9)},
    {
        "w0": weights(44, 8, 1, 1),
        "w1": (44, 1, 3, 3),
        "w2": weights(12, 44, 1, 1),
        "w3": weights(44, 12, 1, 1),
        "w4": weights(24, 44, 1, 1),
        "w5": (24, 50),
    },
)
NORMED = Net(
    """n = LayerNormalization(x, g) h = MatMul(n, w) t = Tanh(h) o = MatMul(t, v) s = Add(o, n)
    m = LayerNormalization(s, g) y = Softmax(m)""",
    {"x": (3, 19, 40)},
    {"g": (40,), "w": weights(40, 72), "v": weights(72, 40)},
)
NETS = {
    "depthwise_product|product_depthwise": INVERTED_RESIDUALS,
    "matvec_matvec|reduce_matvec": EXCITED,
    "product_layer_norm|layer_norm_product": NORMED,
}


@pytest.mark.parametrize("fused", NETS)
@pytest.mark.parametrize(("target", "precision"), [("mali", "f32"), ("adreno", "f16")])
def test_neighbours_share_a_launch(fused, target, precision, tmp_path):
    plan = NETS[fused].plan(tmp_path, "--target", target, "--precision", precision)
    assert re.search(rf"region\w*_({fused})", plan)
    NETS[fused].check(precision, "--target", target)


@pytest.mark.parametrize("fused", NETS)
def test_phases_stay_within_their_tiles_and_do_not_race(fused, oclgrind):
    NETS[fused].check("f32", "--target", "mali")


@pytest.mark.parametrize("fused", NETS)
def test_tiles_of_native_halves(fused, intel):
    NETS[fused].check("f16", "--target", "mali")


def test_a_tensor_that_only_the_region_reads_has_no_buffer(tmp_path):
    net = Net("h = MatMul(x, w) y = Softmax(h)", {"x": (24, 16)}, {"w": (16, 40)})
    assert "activation" in net.plan(tmp_path, "--target", "amd")
    assert "activation" not in net.plan(tmp_path, "--target", "mali")


def test_one_plan_serves_a_range_of_rows():
    model = parse(
        "g (float[n, 24] x) => (float[n, 40] y) { h = MatMul(x, w) y = Softmax(h) }", w=weights(24, 40)
    )
    with Session(model, target="mali") as session:
        for rows in 64, 33, 47, 49:
            expect(session, model, x=rng.normal(size=(rows, 24)))
        assert (session.stats().plans_made, session.stats().launches) == (1, 1)


@pytest.mark.parametrize(("culprit", "scales"), [("first", (1e3, 1e-3)), ("second", (1, 1e3))])
def test_the_member_that_overflows_is_widened(culprit, scales, tmp_path):
    w, v = (scale * rng.uniform(1, 2, (16, 16)) for scale in scales)
    net = Net(
        "h = MatMul(x, w) g = MatMul(h, v) y = Softmax(g)",
        {"x": rng.uniform(5, 9, (8, 16))},
        {"w": w, "v": v},
    )
    model, feeds = net.build()
    model.graph.node[0].name, model.graph.node[1].name = "first", "second"
    options = "--target", "mali", "--precision", "f16"
    assert re.search(r"region_[a-z]+_[a-z]+_softmax", net.plan(tmp_path, *options))
    result = texelrt(
        "run", model_file(model, tmp_path), *input_options(feeds, tmp_path), *options, "--verbose"
    )
    assert result.returncode == 0
    assert re.findall(r"widening node '(\w+)'", result.stderr) == [culprit]


def test_tuning_times_the_members_apart_and_in_each_size_of_group(tmp_path):
    net = Net(
        "h = MatMul(x, w) s = Softmax(h) y = Mul(s, s) z = MatMul(h, v)",
        {"x": (24, 16)},
        {"w": (16, 40), "v": (40, 8)},
    )
    assert "region" in net.plan(tmp_path, "--target", "mali")
    timed = {name.strip() for name in tune_every_candidate(*net.build(), tmp_path, "f32", "mali")}
    assert {"apart", "fused"} <= timed
