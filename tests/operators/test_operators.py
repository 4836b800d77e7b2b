"""The operators: ONNX's node tests, agreement with ONNX Runtime, and what neither can judge."""

import itertools
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import operators_doc
import sessions
from agreement import assemble
from batch import run_script
from harness import model_file, reference, run_model, succeed
from operator_cases import Case, Draw
from sparse_models import sparse_model

NARROW_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
NARROW_FLOATS += ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
NARROW = [np.dtype(getattr(ml_dtypes, name)) for name in [*NARROW_FLOATS, "int4", "uint4", "int2", "uint2"]]


def test_a_sample_of_the_node_tests():
    run_script("node_cases.py", "--sample", 500, simulated=True)


def test_a_listed_failure_that_passes_fails_the_node_tests(tmp_path):
    (tmp_path / "failures").write_text("test_abs\n")
    with pytest.raises(AssertionError, match="test_abs: passes, but is listed as a failure"):
        run_script("node_cases.py", "^test_abs$", "--failures", tmp_path / "failures", simulated=True)


def test_operator_cases():
    run_script("operator_cases.py", simulated=True)


def test_random_graphs():
    run_script("random_graphs.py", "--count", 40, simulated=True)


@pytest.mark.parametrize(
    "words",
    [
        "node_cases.py --sample 700",
        "operator_cases.py --target nvidia",
        "contrib_cases.py --target nvidia",
        "random_graphs.py --count 150 --target nvidia",
        "wild_indices.py",
    ],
)
def test_the_general_kernels(words):
    """A GPU's profile brings in teams and tiles."""
    run_script(*words.split(), "--start", "quick", simulated=False)


def test_the_general_kernels_stay_within_their_buffers():
    run_script("random_graphs.py", "--count", 10, "--target", "nvidia", "--start", "quick", simulated=True)
    run_script("node_cases.py", "--sample", 100, "--start", "quick", simulated=True)


@pytest.mark.full
@pytest.mark.parametrize("start", ["quick", "full"])
@pytest.mark.parametrize("script", ["node_cases.py", "operator_cases.py", "random_graphs.py"])
def test_the_whole_of_a_script(script, start):
    run_script(script, "--start", start, "--jobs", 2, simulated=False)


def test_the_page_of_operators_is_current():
    assert operators_doc.PAGE.read_text() == operators_doc.render(), "run scripts/operators_doc.py"


def test_the_page_lacks_only_the_operators_that_are_refused():
    page = operators_doc.PAGE.read_text()
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    lacking = {name for name in names if f"\n| {name} | " not in page}
    assert lacking == {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}


def all_codes(dtype: np.dtype) -> np.ndarray:
    bits = (ml_dtypes.finfo if "float" in dtype.name else ml_dtypes.iinfo)(dtype).bits
    return np.arange(1 << bits, dtype=np.uint8).view(dtype)


def test_every_narrow_code_is_decoded_and_every_tie_is_rounded_to_even():
    nodes, feeds, weights, want = [], {}, [], {}
    for dtype in NARROW:
        name, to, codes = dtype.name, helper.np_dtype_to_tensor_dtype(dtype), all_codes(dtype)
        feeds[name] = codes
        weights.append(numpy_helper.from_array(np.tile(codes, 9)[1:], f"raw {name}"))
        weights.append(helper.make_tensor(f"typed {name}", to, [3], codes[1:4].astype(np.float32)))
        for prefix, held in ("", codes), ("raw ", np.tile(codes, 9)[1:]), ("typed ", codes[1:4]):
            nodes.append(
                helper.make_node("Cast", [prefix + name], [f"{prefix}{name} out"], to=TensorProto.FLOAT)
            )
            want[f"{prefix}{name} out"] = held.astype(np.float32)
        if "float" in name and "e8m0" not in name:
            numbers = np.unique(codes.astype(np.float32)[np.isfinite(codes.astype(np.float32))])
            ties = (numbers[1:] + numbers[:-1]) / 2
            near = np.concatenate([numbers, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
            feeds[f"near {name}"], want[f"near {name} out"] = near, near.astype(dtype)
            nodes.append(helper.make_node("Cast", [f"near {name}"], [f"near {name} out"], to=to))
    model = assemble(nodes, feeds, {}, list(want), 28)
    model.graph.initializer.extend(weights)
    for name, got in sessions.run(model, feeds).items():
        assert got.dtype == want[name].dtype
        np.testing.assert_array_equal(got.astype(np.float32), want[name].astype(np.float32), name)


def test_the_command_reads_and_writes_narrow_types(tmp_path):
    feeds = {dtype.name: all_codes(dtype)[:-1] for dtype in NARROW}
    files = []
    for name, value in feeds.items():
        (tmp_path / f"{name}.pb").write_bytes(numpy_helper.from_array(value).SerializeToString())
        files += ["-i", f"{name}={tmp_path / name}.pb"]
    nodes = [helper.make_node("Identity", [name], [f"{name} out"]) for name in feeds]
    model = assemble(nodes, feeds, {}, [node.output[0] for node in nodes], 28)
    plain = {name: value.astype(np.float32 if "float" in name else np.int8) for name, value in feeds.items()}
    for results in run_model(model, {}, *files), run_model(model, plain):
        for name, value in plain.items():
            np.testing.assert_array_equal(results[f"{name} out"], value, name, strict=True)


@pytest.mark.parametrize(
    ("nodes", "bits"),
    [
        ("w = DequantizeLinear<axis=1>(bytes, columns, zeros) y = MatMul(x, w)", 8),
        ("y = MatMulInteger(codes, bytes, zero, zeros)", 8),
        ("w = DequantizeLinear<axis=0, block_size=64>(nibbles, blocks) y = MatMul(x, w)", 4),
        ("y = ms.MatMulNBits<K=512, N=64, bits=4, block_size=64>(x, packed, blocks)", 4),
        ("q = Gather(nibbles, rows) y = DequantizeLinear(q, scale)", 4),
        ("w = DequantizeLinear<axis=0, block_size=64>(nibbles, blocks) y = Gather(w, rows)", 4),
    ],
)
def test_quantized_weights_stay_quantized(nodes, bits, tmp_path):
    r = Draw("weights")
    weights = {"bytes": r.codes(np.int8, 512, 64), "columns": r.scales(64), "zeros": r.codes(np.int8, 64)}
    weights |= {"nibbles": r.codes(ml_dtypes.int4, 512, 64), "packed": r.codes(np.uint8, 64, 8, 32)}
    weights |= {"blocks": r.scales(8, 64), "scale": 0.5, "zero": np.uint8(9)}
    model, feeds = Case(
        "", nodes, {"x": r(1, 512), "codes": r.codes(np.uint8, 1, 512), "rows": [3, 9]}, weights
    ).build()
    with sessions.Session(model) as session:
        session.run(feeds)
        assert bits <= session.stats().weight_bytes * 8 / (512 * 64) <= bits + 0.6
    for port in model.graph.input:
        for dim, size in zip(port.type.tensor_type.shape.dim, (100, 512), strict=False):
            dim.dim_value = size
    for target, precision in itertools.product(["nvidia", "adreno", "intel"], ["f32", "f16"]):
        plan = succeed(
            "emit",
            model_file(model, tmp_path),
            "--stage",
            "plan",
            "--target",
            target,
            "--precision",
            precision,
        )
        held = sum(map(int, re.findall(r"constant .* (\d+) bytes", plan)))
        assert bits <= held * 8 / (512 * 64) <= bits + 0.6, (target, precision)


@pytest.mark.parametrize("is_constant", [False, True])
def test_gguf_blocks(is_constant, rng):
    """ONNX Runtime lacks the operator, so the oracle is ONNX's own evaluator."""
    formats = re.findall(
        r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc
    )
    formats = [row for row in formats if not re.match("gguf:iq[123]", row[0])]
    assert len(formats) == 20
    nodes, data = [], {}
    for name, elements, size in formats:
        data[name] = rng.integers(0, 256, 24 * int(size), np.uint8)
        if name == "gguf:mxfp4":  # the lowest scale is subnormal, and the highest is NaN in ONNX's type
            data[name][:: int(size)] = rng.integers(1, 250, 24)
        nodes.append(
            helper.make_node(
                "DequantizePacked", [name], [f"{name} out"], format=name, shape=[8, 3 * int(elements)]
            )
        )
    feeds, weights = ({}, data) if is_constant else (data, {})
    model = assemble(nodes, feeds, weights, [node.output[0] for node in nodes], 29)
    got = sessions.run(model, feeds)
    with np.errstate(all="ignore"):
        wanted = ReferenceEvaluator(model).run(list(got), feeds)
    for name, want in zip(got, wanted, strict=True):
        np.testing.assert_allclose(got[name], want, 1e-6, 1e-37, err_msg=name)


def test_sparse_constants():
    model, feeds = sparse_model([0, 5, 11]), {"x": np.float32([1, 2, 3, 4])}
    np.testing.assert_array_equal(sessions.run(model, feeds)["y"], reference(model, feeds)["y"])
    for wrong, cause in [
        (sparse_model([0, 5, 12]), "sparse tensor 'w': index 2 is out of range"),
        (sparse_model([[0, 0], [0, -1], [1, 1]]), "index 1 is out of range"),
        (sparse_model([0, 5]), "int64 indices for each"),
        (sparse_model([0, 5, 11], (1 << 20, 1 << 20)), "at most 1 GiB"),
    ]:
        with pytest.raises(sessions.Error, match=cause):
            sessions.run(wrong, feeds)


def test_scan_of_opset_8_stops_at_each_length(rng):
    model = onnx.parser.parse_model("""<ir_version: 4, opset_import: ["": 8]>
    main (int64[3] lengths, float[3, 2] start, float[3, 4, 2] x) => (float[3, 2] last, float[3, 4, 2] all) {
        last, all = Scan(lengths, start, x, x) <num_scan_inputs = 2, directions = [0, 1], body =
            step (float[2] sum, float[2] a, float[2] b) => (float[2] next, float[2] seen) {
                next = Add(sum, a) seen = Mul(next, b) }>
    }""")
    feeds = {"start": rng.random((3, 2), np.float32), "x": rng.random((3, 4, 2), np.float32)}
    with sessions.Session(model) as session:
        for lengths in [4, 1, 3], [2, 4, 2]:
            feeds["lengths"] = np.int64(lengths)
            got = session.run(feeds)
            for name, want in reference(model, feeds).items():
                np.testing.assert_allclose(got[name], want, 1e-6)
        with pytest.raises(sessions.Error, match="sequence_lens has 5, but the inputs have 4 steps"):
            session.run({**feeds, "lengths": np.int64([1, 5, 1])})


def test_random_numbers_have_their_distributions():
    nodes = """u = RandomUniform<shape=[200,200], low=2.0, high=6.0, seed=1.0>()
        v = RandomUniformLike<low=2.0, high=6.0, seed=2.0>(p)
        n = RandomNormal<shape=[200,200], mean=1.0, scale=3.0, seed=7.0>()
        same = RandomNormalLike<mean=1.0, scale=3.0, seed=7.0>(p) b = Bernoulli<seed=3.0>(p)
        m = Multinomial<sample_size=40000, seed=4.0>(logs) d, kept = Dropout<seed=5>(p, ratio, training)"""
    odds = np.float32([0.1, 0.0, 0.6, 0.3])
    with np.errstate(divide="ignore"):
        feeds = {"p": np.full((200, 200), 0.3), "logs": np.log([odds]) + 5, "ratio": 0.25, "training": True}
    got = sessions.run(*Case("", nodes, feeds).build())
    u, n = got["u"].ravel(), got["n"].ravel()
    slack = 4 / 200  # four standard errors, in standard deviations
    assert 2 <= u.min() and u.max() < 6
    np.testing.assert_allclose(np.quantile(u, [0.25, 0.5, 0.75]), [3, 4, 5], atol=2 * slack)
    np.testing.assert_allclose(np.quantile(n, [0.1587, 0.5, 0.8413]), [-2, 1, 4], atol=5 * slack)
    for a, b in (u, got["v"].ravel()), (u[1:], u[:-1]), (n[200:], n[:-200]):
        assert abs(np.corrcoef(a, b)[0, 1]) < slack
    np.testing.assert_allclose(got["same"], got["n"], atol=1e-4)
    np.testing.assert_allclose([got["b"].mean(), got["kept"].mean()], [0.3, 0.75], atol=slack / 2)
    np.testing.assert_allclose(np.bincount(got["m"][0]) / 40000, odds, atol=slack / 2)
    np.testing.assert_allclose(got["d"], got["kept"] * 0.4, rtol=1e-6)


def test_random_numbers_are_new_in_each_run_and_a_seed_repeats_the_sequence():
    text = """<ir_version: 9, opset_import: ["": 17]>
    main (int64 trips) => (float[] free, float[] seeded, float[] looped, float[] cut, int64[] found) {
        free = RandomUniform<shape=[400]>()
        seeded = RandomNormal<shape=[400], seed=3.0>()
        looped = Loop(trips, "") <body = trip (int64 i, bool go) => (bool on, float[400] drawn) {
            on = Identity(go) drawn = RandomUniform<shape=[400], seed=3.0>() }>
        coins = Bernoulli(free) found = NonZero(coins) cut = Identity(coins)
    }"""
    model, sequences = onnx.parser.parse_model(text), []
    for _ in range(2):
        with sessions.Session(model) as session:
            sequences.append([session.run({"trips": np.int64(2)}) for _ in range(3)])
    for runs in sequences:
        rows = [row for got in runs for row in (got["free"], got["seeded"], *got["looped"])]
        assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.3  # six standard errors
        for got in runs:  # later segments see the numbers that were drawn, not new ones
            np.testing.assert_array_equal(got["found"], np.nonzero(got["cut"]))
    for first, second in zip(*sequences, strict=True):
        assert np.array_equal(first["seeded"], second["seeded"])
        assert np.array_equal(first["looped"], second["looped"])
        assert abs(np.corrcoef(first["free"], second["free"])[0, 1]) < 0.3


def test_new_random_numbers_need_no_new_plan(tmp_path):
    model, feeds = Case("", "y = RandomNormalLike(x)", {"x": np.zeros(50)}).build()
    with sessions.Session(model) as session:
        assert len({session.run(feeds)["y"].tobytes() for _ in range(5)}) == 5
        assert session.stats().plans_made == session.stats().programs_built == 1
    assert "uint64[2]" in succeed("emit", model_file(model, tmp_path), "--target", "mali")
    assert "Everything agrees" in succeed("check", model_file(model, tmp_path))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = StringConcat(x, x)", "strings are not supported"),
        ('c = Constant<value=string[1] {"a"}>() y = Identity(c)', "strings are not supported"),
        ("y = ai.onnx.preview.training.Adam(x, x, x)", "training operators are not supported"),
        ("y = Add(nibbles, nibbles)", "must be a number, not int4"),
        ("y = DequantizeLinear<axis=0>(nibbles, x)", "does not broadcast"),
        ("y = BitCast<to=10>(x)", "float32 and float16 differ in width"),
        ("y = Det(x)", "is not square"),
        ("y = ms.MatMulNBits<K=3, N=2, bits=3, block_size=16>(x, bytes, x)", "bits=3 must be 2, 4 or 8"),
        ("y = ms.MatMulNBits<K=3, N=2, block_size=16>(x, bytes, x)", r"shape \[4\] cannot become \[2, 8\]"),
        ('y = DequantizePacked<format="gguf:iq1_s", shape=[256]>(bytes)', "'gguf:iq1_s' is not supported"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(nodes, cause):
    feeds = {"x": np.ones((2, 3)), "nibbles": np.ones(4, ml_dtypes.int4), "bytes": np.ones(4, np.uint8)}
    with pytest.raises(sessions.Error, match=f"node '.*({cause})"):
        sessions.run(*Case("", nodes, feeds, opset=29).build())
