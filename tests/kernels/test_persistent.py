"""Persistent kernels: on a GPU that has them, and elsewhere through the twins of their PTX."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import hopper_profile, reference, relative_error
from nets import TOLERANCE, Net
from package import texelrt
from sessions import Session

# Stages of many tickets and of one. Equal layers share a body, and later tensors reuse memory.
LAYERS = Net(
    """a = Softmax(x) b = MatMul(a, w) c = Softmax(b) d = MatMul(c, w) e = Softmax(d) f = MatMul(e, w)
    m = ReduceMax<axes=[0]>(f) g = Sub(f, m) h = Softmax(g) y = MatMul(h, w)""",
    {"x": (200, 24)},
    {"w": np.random.default_rng(0).normal(0, 3, (24, 24))},
)

# Branches of different lengths. The short ones end while the long one still takes and frees memory.
BRANCHES = Net(
    """s = Softmax(x) a = MatMul(s, w) b = Softmax(a) c = MatMul(b, w) d = Softmax(c)
    m = ReduceMax<axes=[0]>(s) n = Softmax(m) t = Softmax<axis=0>(s) u = MatMul(t, w)
    j = Concat<axis=0>(d, n, u) y = Softmax<axis=0>(j)""",
    LAYERS.inputs,
    LAYERS.weights,
)


def assert_right(session, model, feeds):
    got = session.run(feeds)["y"]
    assert relative_error(got, reference(model, feeds)["y"]) <= TOLERANCE["f32"]
    return got


@pytest.mark.parametrize("groups", ["one-group", "two-groups", "many-groups"])
def test_any_number_of_groups_gives_the_same_bits_run_after_run(groups):
    model, feeds = LAYERS.build()
    with Session(model, target=f"{hopper_profile()}-{groups}") as session:
        first = assert_right(session, model, feeds)
        assert_right(session, model, {"x": -3 * feeds["x"]})
        assert np.array_equal(session.run(feeds)["y"], first)
        assert session.stats().launches == 1


def stages_beside(plan: str) -> list[tuple[int, int]]:
    return [(int(a), int(b)) for a, b in re.findall(r"^stage (\d+): .*, beside (\d+),", plan, re.MULTILINE)]


@pytest.mark.parametrize("setting", ["one-group", "two-groups", "many-groups", "impatient"])
def test_independent_stages_run_side_by_side(setting, tmp_path):
    assert stages_beside(BRANCHES.plan(tmp_path, "--target", hopper_profile())) == [
        (2, 1),
        (3, 1),
        (5, 4),
        (6, 4),
    ]
    model, feeds = BRANCHES.build()
    with Session(model, target=f"{hopper_profile()}-{setting}") as session:
        for scale in (1, -3, 2):
            assert_right(session, model, {"x": scale * feeds["x"]})


def test_a_shortcut_runs_beside_its_block(tmp_path):
    net = Net(
        """p = Conv(x, w0) a = Conv<strides=[2,2], pads=[1,1,1,1]>(p, w1) r = Relu(a)
        b = Conv<pads=[1,1,1,1]>(r, w2) s = Conv<strides=[2,2]>(p, w3) t = Add(b, s) y = Relu(t)""",
        {"x": (1, 8, 10, 10)},
        {"w0": (16, 8, 1, 1), "w1": (24, 16, 3, 3), "w2": (24, 24, 3, 3), "w3": (24, 16, 1, 1)},
    )
    plan = net.plan(tmp_path, "--precision", "f16", "--target", "nvidia")
    assert "stage 0: check_" in plan or "stage 1: check_" in plan, (
        "the input is checked beside its first reader"
    )
    assert stages_beside(plan) == [(1, 0), (3, 2)] and "stage 5" not in plan
    net.check("f16", "--target", hopper_profile())


def test_a_short_level_fits_the_device_at_once(tmp_path):
    net = Net(
        "s = Softmax(x) a = MatMul(s, w) t = Softmax<axis=0>(s) m = ReduceMax<axes=[1]>(s)",
        {"x": (128, 512)},
        {"w": (512, 1024)},
    )
    plan = net.plan(tmp_path, "--precision", "f16", "--target", "nvidia")
    assert stages_beside(plan) == [(2, 1), (3, 1)]
    assert sum(map(int, re.findall(r"(\d+) groups of", plan)[1:])) <= 132


def test_two_sessions_at_once():
    model, feeds = LAYERS.build()

    def work(scale):
        with Session(model, target=hopper_profile()) as session:
            for turn in range(10):
                assert_right(session, model, {"x": feeds["x"] * (scale + turn)})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [1, -20]))


def test_a_wait_that_runs_out_repeats_the_run_with_stages_apart():
    model, feeds = LAYERS.build()
    with Session(model, target=f"{hopper_profile()}-impatient") as session:
        assert_right(session, model, feeds)
        assert session.stats().launches == 7
        assert_right(session, model, {"x": -feeds["x"]})


def enqueue(session, feeds):
    session.inner._call_with(feeds, {}, "tx_session_enqueue", 0, None, None)
    return session.output("y")


def test_a_queued_run_is_one_launch():
    model, feeds = LAYERS.build()
    with Session(model, target=hopper_profile()) as session:
        assert np.array_equal(enqueue(session, feeds), assert_right(session, model, feeds))
        assert session.stats().launches == 1


def test_a_wait_that_runs_out_fails_a_queued_run_and_no_later_one():
    model, feeds = LAYERS.build()
    with Session(model, target=f"{hopper_profile()}-impatient") as session:
        with pytest.raises(texelrt.Error, match="waited too long"):
            enqueue(session, feeds)
        assert relative_error(enqueue(session, feeds), reference(model, feeds)["y"]) <= TOLERANCE["f32"]
        assert session.stats().launches == 7


def test_sizes_reach_the_stages_through_the_table(rng):
    model, _ = LAYERS.build()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    with Session(model, target=hopper_profile()) as session:
        for rows in (200, 100, 127, 65):
            assert_right(session, model, {"x": rng.standard_normal((rows, 24), np.float32)})
        assert session.stats().plans_made == 2
