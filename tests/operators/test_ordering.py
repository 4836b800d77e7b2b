"""Sorting, scattering, compacting and suppressing, at sizes that take more than one pass."""

import numpy as np
import pytest

import sessions
from flow import check, parse, typed

STORAGES = ["buffer", pytest.param("image", marks=pytest.mark.full)]


@pytest.mark.parametrize("storage", STORAGES)
def test_top_k_is_stable_over_merged_runs(rng, storage):
    model = parse(
        """g (float[N, 2] x, int64[1] k) => (float[K, 2] v, int64[K, 2] i) {
            r = Round(x) v, i = TopK<axis = 0>(r, k) }"""
    )
    sizes = [(1100, 700), (1500, 1500), (2001, 600)]
    check(model, *[{"x": rng.normal(0, 90, (n, 2)), "k": [k]} for n, k in sizes], storage=storage)


def test_top_k_takes_nan_for_the_largest():
    model = parse("g (float[5] x) => (int64[5] i) { v, i = TopK(x, k) }", k=[5])
    got = sessions.run(model, {"x": typed([1.0, np.nan, np.inf, -np.inf, np.nan])})["i"]
    assert got.tolist() == [1, 4, 2, 0, 3]


@pytest.mark.parametrize("count", [7, 300, pytest.param(2500, marks=pytest.mark.full)])
def test_scatters_combine_repeated_indices(rng, count):
    model = parse(
        """g (float[3, 40] x, int64[2, N] i, float[2, N] u, int64[N, 1] rows, float[N, 40] v)
                => (float[3, 40] last, float[3, 40] top, float[3, 40] sums) {
            last = ScatterElements<axis = 1>(x, i, u)
            top = ScatterElements<axis = 1, reduction = "max">(x, i, u)
            sums = ScatterND<reduction = "add">(x, rows, v) }"""
    )
    shapes = {"x": (3, 40), "u": (2, count), "v": (count, 40)}
    feeds = {name: rng.integers(-99, 99, shape).astype(float) for name, shape in shapes.items()}
    check(model, {**feeds, "i": rng.integers(-30, 5, (2, count)), "rows": rng.choice([0, -1], (count, 1))})


def test_a_scatter_at_constant_indices_is_one_launch(rng):
    model = parse(
        "g (float[3000] x, float[2000] u) => (float[3000] y) { y = ScatterElements(x, i, u) }",
        i=rng.permutation(3000)[:2000],
    )
    assert check(model, {"x": rng.normal(size=3000), "u": rng.normal(size=2000)}).launches == 1


def test_non_zero_and_unique_of_many_and_of_none(rng):
    model = parse(
        """g (int64[N, 3] x)
                => (int64[2, A] at, int64[B] values, int64[B] firsts, int64[C] groups, int64[B] counts) {
            at = NonZero(x) values, firsts, groups, counts = Unique<sorted = 0>(x) }"""
    )
    many = rng.integers(-40, 40, (100, 3))
    check(model, {"x": many}, {"x": np.zeros((0, 3), np.int64)})


@pytest.mark.parametrize("storage", STORAGES)
def test_suppression_of_crowded_boxes(rng, storage):
    model = parse(
        """g (float[2, N, 4] b, float[2, 3, N] s, int64[1] most, float[1] least) => (int64[K, 3] y) {
            boxes = Abs(b) y = NonMaxSuppression<center_point_box = 1>(boxes, s, most, overlap, least) }""",
        overlap=[0.3],
    )
    feeds = {"b": rng.uniform(0, 1, (2, 700, 4)) * [9, 9, 3, 3], "s": rng.uniform(0, 1, (2, 3, 700))}
    limits = [(2**62, 0.1), (5, 0.5), (5, 2.0)]
    check(model, *[{**feeds, "most": [most], "least": [least]} for most, least in limits], storage=storage)


@pytest.mark.parametrize("largest", [0, 1])
def test_a_few_of_a_long_row_are_sifted_out(rng, largest):
    model = parse(
        f"g (float[2, N] x) => (float[2, 40] v, int64[2, 40] i) {{ v, i = TopK<largest = {largest}>(x, k) }}",
        k=[40],
    )
    ties, together = rng.normal(0, 3, (2, 30011)).round(), np.sort(rng.normal(size=(2, 30011)))
    check(model, {"x": ties}, {"x": together}, {"x": np.zeros((2, 29000))})
