"""Values that the host reads, segments, control flow, sequences, functions and decoding."""

import json

import numpy as np
import pytest

import sessions
from dynamic_cases import is_steady, sweep
from flow import check, expect, feed_back, parse, typed
from harness import input_options, model_file, reference, succeed, texelrt

SLICED = "g (float[N] x, int64[1] a, int64[1] b) => (float[M] y) { s = Slice(x, a, b) y = Neg(s) }"
POSITIVE = """g (float[N] x) => (float[1, M] y) {
    zero = Constant<value_float = 0.0>() r = Relu(x) p = Greater(r, zero) at = NonZero(p)
    kept = Gather(r, at) y = Mul(kept, w) }"""
LOOP = """g (int64 n, float[2] x) => (float[2] last, float[N, 2] all) {
    true = Constant<value = bool {1}>()
    last, all = Loop<body = b (int64 i, bool c, float[2] v) => (bool more, float[2] next, float[2] seen) {
        step = Cast<to = 1>(i) scaled = Mul(v, w) next = Add(scaled, step) seen = Add(next, x)
        top = ReduceMax<keepdims = 0>(next) more = Less(top, limit) }>(n, true, x) }"""


def refusal(model, **feeds) -> str:
    with pytest.raises(sessions.Error) as caught:
        sessions.run(model, {name: typed(value) for name, value in feeds.items()})
    return str(caught.value)


def test_integers_that_vary_become_symbols(rng):
    x = rng.normal(size=60)
    runs = [{"x": x, "a": [-40 - i], "b": [30 + i]} for i in range(12)]
    assert check(parse(SLICED), *runs).plans_made == 2


def test_arithmetic_on_a_short_list_needs_no_segment():
    model = parse(
        """g (float[12] x, int64[1] n) => (float[A, B] y) {
            rows = Add(n, n) shape = Concat<axis = 0>(rows, rest) y = Reshape(x, shape) }""",
        rest=[-1],
    )
    assert check(model, *[{"x": np.arange(12.0), "n": [n]} for n in (1, 3, 1)]).launches == 1


def test_a_float_that_decides_a_shape_is_guarded():
    model = parse("g (float end) => (float[N] y) { y = Range(zero, end, step) }", zero=0.0, step=0.5)
    assert check(model, {"end": 2.0}, {"end": 3.2}, {"end": 2.0}).plans_made == 2


def test_counts_from_data_stop_causing_plans_and_allocations(rng):
    model = parse(POSITIVE, w=3.0)
    signs = [rng.permutation(np.where(np.arange(50) < count, 1.0, -1.0)) for count in range(51)]
    with sessions.Session(model) as session:
        for count in (50, 20, 1, 0):
            expect(session, model, x=signs[count])
        before = session.stats()
        for x in signs:
            expect(session, model, x=x * rng.uniform(1, 2, 50))
        after = session.stats()
    assert (after.plans_made, after.device_bytes) == (before.plans_made, before.device_bytes)


def test_constants_and_sizes_cross_a_cut_without_launches(rng):
    model = parse(
        """g (float[N, 4] x) => (float[N, 4] y, int64[M] steps) {
            t = Transpose(w) shape = Shape(x) total = ReduceSum<keepdims = 0>(x) n = Cast<to = 7>(total)
            steps = Range(zero, n, one) p = MatMul(x, t) y = Reshape(p, shape) }""",
        w=rng.normal(size=(4, 4)), zero=0, one=1,
    )  # fmt: skip
    assert check(model, {"x": np.ones((3, 4))}, {"x": np.ones((5, 4))}, target="minimal").launches == 3


def test_a_condition_from_data_picks_a_branch_that_may_itself_be_cut():
    model = parse(
        """g (float[4] x) => (float[N] y) {
            total = ReduceSum<keepdims = 0>(x) c = Greater(total, zero)
            y = If<then_branch = t () => (float[N] a) { p = Greater(x, zero) a = Compress(w, p) },
                   else_branch = e () => (float[N] b) { b = Identity(w) }>(c) }""",
        w=[1.0, 2.0, 3.0, 4.0], zero=0.0,
    )  # fmt: skip
    check(model, *[{"x": x} for x in ([1.0, -1, 2, 0], [-5.0, 1, 1, 1], [0.0, 3, -1, 1])])


def test_a_loop_ends_by_count_or_by_condition_and_is_planned_once():
    model = parse(LOOP, w=[1.01, 0.5], limit=5000.0)
    assert check(model, *[{"n": n, "x": [1.0, 2.0]} for n in (3, 500, 1, 7)]).plans_made <= 6
    assert sessions.run(model, {"n": np.int64(0), "x": typed([1.0, 2.0])})["all"].shape == (0, 2)


def test_nested_loops_swap_and_grow_what_they_carry():
    model = parse(
        """g (int64 n, float[1] x, float[2] z) => (float[A] p, float[B] q) {
            true = Constant<value = bool {1}>()
            p, q = Loop<body = outer (int64 i, bool c, float[A] a, float[B] b)
                    => (bool c1, float[B] b1, float[C] longer) {
                c1 = Identity(c) b1 = Identity(b)
                longer = Loop<body = inner (int64 j, bool d, float[C] v) => (bool d1, float[D] v1) {
                    d1 = Identity(d) v1 = Concat<axis = 0>(v, x) }>(i, c, a) }>(n, true, x, z) }"""
    )
    check(model, {"n": 5, "x": [7.0], "z": [1.0, 2.0]}, {"n": 4, "x": [8.0], "z": [3.0, 4.0]})


def test_scan_walks_any_axis_in_either_direction(rng):
    model = parse(
        """g (float[2] s, float[2, N] x, float[N, 2] z) => (float[2] last, float[2, N] y) {
            last, y = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] h, float[2] a, float[2] c) => (float[2] next, float[2] out) {
                    p = Mul(h, a) next = Add(p, c) out = Neg(next) }>(s, x, z) }"""
    )
    check(
        model,
        *[{"s": [1.0, 2.0], "x": rng.normal(size=(2, n)), "z": rng.normal(size=(n, 2))} for n in (5, 3)],
    )


def test_sequences_are_split_edited_mapped_and_joined(rng):
    model = parse(
        """g (float[2, 7, 3] x, int64 at)
                => (float[2, N, 3] y, int64 n, float[2, M, 3] one, float[2, 3, 7] z) {
            parts = SplitToSequence<axis = 1>(x, three) fewer = SequenceErase(parts, at)
            more = SequenceInsert(fewer, x, at) same = Identity(more)
            mapped = SequenceMap<body = b (float[2, K, 3] t, float k) => (float[2, K, 3] u) {
                u = Mul(t, k) }>(same, w)
            y = ConcatFromSequence<axis = 1>(mapped) n = SequenceLength(fewer) one = SequenceAt(parts, at)
            columns = SplitToSequence<axis = 1, keepdims = 0>(x)
            z = ConcatFromSequence<axis = -1, new_axis = 1>(columns) }""",
        three=3, w=2.0,
    )  # fmt: skip
    x = rng.normal(size=(2, 7, 3))
    check(model, {"x": x, "at": 1}, {"x": -x, "at": -1})
    assert "position 3 is outside a sequence of 3" in refusal(model, x=x, at=3)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "'s' must be a tensor"),
        ("y = SequenceAt(x, zero)", "'x' must be a sequence"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("s = SequenceConstruct(x, zero) y = ConcatFromSequence<axis = 0>(s)", "differs in type or shape"),
        ("s = SplitToSequence(x, lengths) y = SequenceAt(s, zero)", "do not make up an axis of size 2"),
        ("o = Optional() y = OptionalGetElement(o)", "the optional is empty"),
        ("y = SequenceConstruct(x)", "only tensors"),
        ("y = Loop<body = b (int64 i) => (int64 i) {}>(zero, , x)", "body must have 3 inputs and 2 outputs"),
    ],
)
def test_misused_sequences_and_bodies_are_refused(body, cause):
    model = parse(f"g (float[2] x) => (float[2] y) {{ {body} }}", zero=0, lengths=[1, 5])
    assert cause in refusal(model, x=[1.0, 2.0])


def test_functions_take_attributes_and_call_each_other():
    model = parse(
        """g (float[3] x) => (float[3] y, float[3] z) { y = own.Twice<slope = 0.5>(x) z = own.Leak(x) }
        <domain: "own", opset_import: ["" : 18, "own" : 1]> Twice<slope>(a) => (b) {
            t = own.Leak<alpha: float = @slope>(a) b = own.Leak<alpha: float = @slope>(t) }
        <domain: "own", opset_import: ["" : 18]> Leak<alpha: float = 0.25>(a) => (b) {
            t = LeakyRelu<alpha: float = @alpha>(a) b = Add(t, a) }"""
    )
    assert check(model, {"x": [-4.0, 0.0, 2.0]}, target="minimal").launches == 2


@pytest.mark.parametrize(("levels", "cause"), [(40, "nested more than"), (25, "more than 500000 nodes")])
def test_functions_cannot_expand_without_bound(levels, cause):
    head = '<domain: "own", opset_import: ["" : 18, "own" : 1]>'
    chain = [f"{head} F{i}(a) => (b) {{ t = own.F{i + 1}(a) b = own.F{i + 1}(t) }}" for i in range(levels)]
    last = f"{head} F{levels}(a) => (b) {{ b = Neg(a) }}"
    model = parse(f"g (float[1] x) => (float[1] y) {{ y = own.F0(x) }} {' '.join(chain)} {last}")
    assert cause in refusal(model, x=[1.0])


DECODER = """g (float[1, 2, L, 8] x, float[1, 2, P, 8] past)
        => (float[1, 2, L, 8] y, float[1, 2, T, 8] present) {
    k = MatMul(x, w) present = Concat<axis = 2>(past, k) t = Transpose<perm = [0, 1, 3, 2]>(present)
    s = MatMul(x, t) p = Softmax(s) y = MatMul(p, present) }"""


def decode(session, model, rng, steps: int, tokens: int) -> dict:
    """Starts afresh and feeds the cache back. Returns the last step's inputs."""
    feeds = {"x": typed(rng.normal(size=(1, 2, 3, 8))), "past": np.zeros((1, 2, 0, 8), np.float32)}
    got = session.run(feeds)
    for step in range(steps + 1):
        want = reference(model, feeds)
        for name in want:
            np.testing.assert_allclose(got[name], want[name], 1e-4, 1e-4, strict=True)
        if step < steps:
            feed_back(session, {"present": "past"})
            feeds = {"x": typed(rng.normal(size=(1, 2, tokens, 8))), "past": want["present"]}
            got = session.run({"x": feeds["x"]})
    return feeds


def test_a_cache_grows_in_place(rng):
    model = parse(DECODER, w=rng.normal(size=(8, 8)))
    with sessions.Session(model) as session:
        decode(session, model, rng, 9, 1)
        feeds = decode(session, model, rng, 40, 1)
        assert session.stats().plans_made == 2
        present = session.output("present")
        token = {"x": feeds["x"]}
        session.inner.tune(token, 0.2)
        np.testing.assert_allclose(
            session.run(token)["present"], present, 1e-5, 1e-5
        )  # the input is unharmed
        expect(session, model, 1e-4, x=feeds["x"], past=rng.normal(size=(1, 2, 9, 8)))
        decode(session, model, rng, 5, 3)


def test_a_step_in_place_touches_nothing_but_the_new_part():
    model = parse("""g (float[2, P, 4] past, float[2, 1, 4] x) => (float[2, T, 4] y) {
            y = Concat<axis = 1>(past, x) }""")
    with sessions.Session(model) as session:
        session.run({"past": np.zeros((2, 5000, 4), np.float32), "x": np.ones((2, 1, 4), np.float32)})
        copying = session.stats().peak_live_bytes
        feed_back(session, {"y": "past"})
        assert session.run({"x": np.ones((2, 1, 4), np.float32)})["y"].sum((0, 2))[-3:].tolist() == [0, 8, 8]
        assert session.stats().peak_live_bytes < 0.51 * copying  # the kernel no longer binds the input


def test_a_sliding_window_is_fed_back_too(rng):
    model = parse(
        DECODER.replace("present = Concat", "present = Slice(all, a, b, c) all = Concat"),
        w=rng.normal(size=(8, 8)), a=[-6], b=[99], c=[2],
    )  # fmt: skip
    with sessions.Session(model) as session:
        decode(session, model, rng, 6, 1)


def test_two_inputs_may_be_fed_one_output():
    model = parse(
        """g (float[2, P] a, float[2, P] b, float[2, 1] x) => (float[2, T] y, float[2, T] z) {
            n = Neg(x) y = Concat<axis = 1>(a, x) z = Concat<axis = 1>(b, n) }"""
    )
    past, x = np.zeros((2, 2), np.float32), typed([[1.0], [2.0]])
    with sessions.Session(model) as session:
        session.run({"a": past, "b": past, "x": x})
        for step in range(2, 6):
            feed_back(session, {"y": "a"})
            feed_back(session, {"y": "b"})
            past = np.hstack([past, x * (step - 1)])
            got = session.run({"x": x * step})
            np.testing.assert_array_equal(got["y"], np.hstack([past, x * step]))
            np.testing.assert_array_equal(got["z"], np.hstack([past, -x * step]))


def test_feeding_back_checks_its_ends():
    with sessions.Session(parse("g (float[2] x) => (float[4] y) { y = Concat<axis = 0>(x, x) }")) as session:
        with pytest.raises(sessions.Error, match="has not been computed"):
            feed_back(session, {"y": "x"})
        session.run({"x": typed([1.0, 2.0])})
        with pytest.raises(sessions.Error, match=r"must have shape \[2\], not \[4\]"):
            feed_back(session, {"y": "x"})


def test_the_command_names_what_the_host_does(tmp_path):
    path = model_file(parse(LOOP, w=[1.0, 0.5], limit=50.0), tmp_path)
    inputs = input_options({"n": np.int64(4), "x": typed([1.0, 2.0])}, tmp_path)
    assert [node["op_type"] for node in json.loads(succeed("inspect", path, "--json"))["on_host"]] == ["Loop"]
    launches = json.loads(succeed("profile", path, *inputs, "--json", "--tune", 0.1))["launches"]
    assert [launch["schedule"] for launch in launches if launch["kernel"] == "host"] == ["Loop"]

    path = model_file(parse(POSITIVE, w=3.0), tmp_path)
    launches = json.loads(succeed("profile", path, "--shape", "x=20", "--json"))["launches"]
    assert [launch["schedule"] for launch in launches if launch["kernel"] == "host"] == ["read back"]
    assert "first segment" in succeed("emit", path, "--shape", "x=20", "--target", "mali")

    result = texelrt("emit", model_file(parse(SLICED), tmp_path), "--shape", "x=9", "--target", "mali")
    assert result.returncode == 1 and "tensor 'a'" in result.stderr


def test_two_hundred_widths_cause_no_more_builds(rng):
    model = parse(
        """g (float[1, 3, 6, N] x) => (float[1, 4, 3, M] y) {
            c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w) r = Relu(c) y = Softmax(r) }""",
        w=rng.normal(size=(4, 3, 3, 3)),
    )
    with sessions.Session(model) as session:
        warm, last = sweep(session, model, "1x3x6xN", range(70, 270))
        assert last.programs_built == warm.programs_built and is_steady(warm, last)
        for width in (71, 300, 128, 511):
            expect(session, model, x=rng.normal(size=(1, 3, 6, width)))


@pytest.mark.parametrize(("result", "rounding"), [("float", "Floor(q)"), ("int32", "Cast<to=6>(q)")])
def test_whole_quotients_survive_rounding_down(result, rounding):
    model = parse(f"g (float[N] a, float[N] b) => ({result}[N] y) {{ q = Div(a, b) y = {rounding} }}")
    whole, divisor = np.mgrid[1.0:200, 1.0:200].reshape(2, -1)
    check(model, {"a": whole * divisor, "b": divisor}, tolerance=1e-9)


@pytest.mark.parametrize("widths", [(3, 4), (9, 15), (65, 127), (257, 511)])
def test_indices_are_divided_exactly_by_a_size_that_varies(widths):
    """Up to the largest index that takes the quotient in floats."""
    model = parse("g (float[R, W] x, float[W] b) => (float[R, W] y) { y = Add(x, b) }")
    rows = 2**19 // widths[1]
    check(
        model, *({"x": np.zeros((rows, w)), "b": np.arange(float(w))} for w in (2, *widths)), tolerance=1e-9
    )
