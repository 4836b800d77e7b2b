"""Models that must be refused, the limits on them, and where their external data may be."""

import re
import resource
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import batch
import long_models
from cases import make_cases
from harness import (
    command_line,
    environment,
    make_model,
    model_file,
    reference,
    relative_error,
    run_model,
    succeed,
)

CAUSES = {
    "truncated_file": "truncated",
    "empty_file": "it is empty",
    "git_lfs_pointer": "git lfs pull",
    "html_page": "HTML",
    "raw_data_short": "tensor 'w': it holds 860 bytes, but its shape needs 864",
    "negative_dimension": "tensor 'w': dimension 0 is negative",
    "external_file_missing": "w.bin': No such file",
    "external_file_short": "'w.bin' is too short",
    "external_path_escapes": "inside the model's folder",
    "cycle": "part of a cycle",
    "missing_input": "'nowhere' is not defined",
    "unknown_operator": "(NoSuchOperator): the operator is not supported",
    "conv_group_mismatch": "group=4",
    "constant_of_absurd_shape": "[262144, 262144, 262144] is too large",
    "if_nested_500_deep": "nested more than 32 deep",
}
X = np.arange(4, dtype=np.float32)
W = np.array([3, 5, 7, 9], np.float32)


def confined(*words: object) -> subprocess.CompletedProcess[str]:
    """Runs the command with 10 s of processor time and 4 GiB."""

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))

    return subprocess.run(
        command_line(*words),
        env=environment(),
        preexec_fn=confine,
        capture_output=True,
        text=True,
        timeout=120,
    )


def refusal(*words: object) -> str:
    result = confined(*words)
    assert result.returncode == 1, result.stderr
    return result.stderr


def compile_refusal(model, folder) -> str:
    return refusal("emit", model_file(model, folder), "--target", "minimal")


def parse(body: str, functions: str = "", opsets: str = '"" : 17, "f" : 1') -> onnx.ModelProto:
    head = f"<ir_version: 9, opset_import: [{opsets}]>"
    return onnx.parser.parse_model(f"{head} g (float[4] x) => (float[4] y) {{ {body} }} {functions}")


def function(name: str, body: str) -> str:
    return f'<domain: "f", opset_import: ["" : 17, "f" : 1]> {name} (a) => (b) {{ {body} }}\n'


def test_the_refuse_cases(tmp_path):
    families = make_cases.not_a_model, make_cases.bad_weights, make_cases.bad_graphs, make_cases.excesses
    cases = [case for family in families for case in family(make_cases.Draw(family.__name__))]
    assert sorted(case.name for case in cases) == sorted(CAUSES)
    for case in cases:
        folder = tmp_path / case.name
        make_cases.save(folder, case.model, case.files, **{"in": case.inputs})
        inputs = [word for file in folder.glob("in/*") for word in ("-i", f"{file.stem}={file}")]
        assert CAUSES[case.name] in refusal("run", folder / "model.onnx", *inputs).replace(str(folder), "")


# Limits


def doubling(levels: int, leaf: str) -> onnx.ModelProto:
    calls = [function(f"F{i + 1}", f"t = f.F{i}(a) b = f.F{i}(t)") for i in range(levels)]
    return parse(f"y = f.F{levels}(x)", function("F0", leaf) + "".join(calls))


LONG_ATTRIBUTE = 'b = Neg<note = "' + "." * 200_000 + '">(a)'
LONG_LIST = "b = Neg<note = [" + "0, " * 200_000 + "0]>(a)"  # of far fewer bytes than it takes in memory
HUGE_RANGE = """zero = Constant<value_float = 0.0>() one = Constant<value_float = 1.0>()
    end = Constant<value_float = 1e9>() r = Range(zero, end, one) s = Sin(r) y = Add(x, s)"""


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: doubling(16, LONG_ATTRIBUTE), "expand to more than 1024 MiB"),
        pytest.param(lambda: doubling(11, LONG_LIST), "expand to more than 1024 MiB", marks=pytest.mark.full),
        (lambda: parse(HUGE_RANGE), "constant of 3.7 GiB, over the limit of 2 GiB"),
        (lambda: make_model([], {"x": ("f4", [1] * 9)}, {"x": ("f4", None)}), "over the limit of 8"),
    ],
)
def test_limits(tmp_path, make, cause):
    assert cause in compile_refusal(make(), tmp_path)


@pytest.mark.full
def test_folded_constants_are_limited_together(tmp_path):
    text = HUGE_RANGE.replace("1e9", "3e8").partition("s = ")[0]
    text += """a = Sqrt(r) b = Sqrt(a) c = Sqrt(b) last = Constant<value_ints = [-1]>()
        k = Gather(c, last) y = Add(x, k)"""
    assert "folding constants would take 2.2 GiB" in refusal("bench", model_file(parse(text), tmp_path))


@pytest.mark.parametrize(
    ("operator", "count"), [("Sum", 70), pytest.param("Mean", 3000, marks=pytest.mark.full)]
)
def test_no_kernel_has_more_arguments_than_opencl_promises(tmp_path, rng, operator, count):
    feeds = {f"x{i}": rng.uniform(1, 2, [4, 1][i % 2]).astype(np.float32) for i in range(count)}
    ports = {name: ("f4", value.shape) for name, value in feeds.items()}
    model = make_model([onnx.helper.make_node(operator, feeds, ["y"])], ports, {"y": ("f4", None)})
    source = succeed("emit", model_file(model, tmp_path), "--target", "minimal")
    assert 0 < max(int(number) for number in re.findall(r"\ba(\d+)\b", source)) < 128 // 2
    assert relative_error(run_model(model, feeds)["y"], reference(model, feeds)["y"]) < 1e-5


def test_a_sort_over_many_allocations_is_refused(tmp_path):
    model = make_model(
        [onnx.helper.make_node("Unique", ["x"], ["y"])], {"x": ("f4", [1 << 29])}, {"y": ("f4", None)}
    )
    message = refusal("emit", model_file(model, tmp_path), "--target", "adreno")
    assert "node 'Unique#0': its tensors exceed one allocation" in message


def test_skips_past_the_end_cost_nothing(tmp_path):
    model = parse("""i = Cast<to = 7>(x) y = TfIdfVectorizer<min_gram_length = 2, max_gram_length = 2,
        max_skip_count = 2000000000, mode = "TF", ngram_counts = [0, 0], ngram_indexes = [0, 1, 2, 3],
        pool_int64s = [0, 3, 1, 2, 3, 0, 0, 2]>(i)""")
    assert run_file(model_file(model, tmp_path)).tolist() == [1, 1, 0, 1]


@pytest.mark.full
@pytest.mark.parametrize("kind", long_models.KINDS)
def test_time_and_memory_grow_linearly(tmp_path, kind):
    small, large = (long_models.measure(kind, count, tmp_path) for count in (10_000, 100_000))
    print(kind, small, large)
    assert all(after < 20 * before for before, after in zip(small, large, strict=True))


# What ONNX's specification of its format says


def test_the_highest_opset_binds(tmp_path):
    model = parse("y = HardSwish(x)", opsets='"" : 14, "ai.onnx" : 9')
    assert confined("emit", model_file(model, tmp_path), "--target", "minimal").returncode == 0


def test_a_function_keeps_its_own_opset(tmp_path):
    """Before opset 13, Softmax takes in all the axes from its own on."""
    old = """<domain: "f", opset_import: ["" : 11]> Old (a) => (b) { b = Softmax<axis = 0>(a) }"""
    body = """s = Constant<value_ints = [2, 2]>() m = Reshape(x, s)
        o = f.Old(m) n = Softmax<axis = 0>(m) y = Add(o, n)"""
    powers = np.exp(X.reshape(2, 2))
    want = powers / powers.sum() + powers / powers.sum(0)
    assert np.allclose(run_file(model_file(parse(body, old), tmp_path)), want)


def test_breaches_of_the_format(tmp_path):
    assert "uses opset 1000" in compile_refusal(parse("y = Neg(x)", opsets='"" : 1000'), tmp_path)
    twice = function("F", "b = Neg(a)") + function("F", "b = Abs(a)")
    assert "function 'f.F' is defined twice" in compile_refusal(parse("y = f.F(x)", twice), tmp_path)
    stray = parse("y = LeakyRelu<alpha: float = @slope>(x)")
    assert "refers to 'slope' outside a function" in compile_refusal(stray, tmp_path)
    repeated = parse("y = LeakyRelu<alpha = 0.1, alpha = 0.2>(x)")
    assert "has attribute 'alpha' twice" in compile_refusal(repeated, tmp_path)
    model = parse("y = Neg(x)")
    (tmp_path / "joined.onnx").write_bytes(2 * model.SerializeToString())
    assert "two graphs" in compile_refusal(tmp_path / "joined.onnx", tmp_path)
    model.graph.node[0].input[0] = "x\0other"
    assert "holds a zero byte" in compile_refusal(model, tmp_path)


# External data


def save_with_external_data(path, location: str, offset: int = 0) -> None:
    model = parse("y = Add(x, w)")
    tensor = model.graph.initializer.add(name="w", dims=[4], data_type=1, data_location=1)
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="offset", value=str(offset))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())


def run_file(path) -> np.ndarray:
    return run_model(path, {"x": X})["y"]


def test_a_model_in_a_cache_of_links(tmp_path):
    save_with_external_data(tmp_path / "blobs" / "1a", "model.onnx_data")
    (tmp_path / "blobs" / "2b").write_bytes(W.tobytes())
    snapshot = tmp_path / "snapshots" / "3c" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2b")
    assert np.array_equal(run_file(snapshot / "model.onnx"), X + W)


def test_links_within_the_folder_and_to_it(tmp_path):
    save_with_external_data(tmp_path / "real" / "model.onnx", "w.bin")
    (tmp_path / "real" / "parts").mkdir()
    (tmp_path / "real" / "parts" / "w").write_bytes(W.tobytes())
    (tmp_path / "real" / "w.bin").symlink_to("parts/w")
    (tmp_path / "alias").symlink_to("real")
    assert np.array_equal(run_file(tmp_path / "alias" / "model.onnx"), X + W)


@pytest.mark.parametrize("location", ["w.bin", "up/w.bin", "sub/../../model2/w.bin", "{outside}"])
def test_data_outside_the_folder_is_refused(tmp_path, location):
    folder, outside = tmp_path / "model", tmp_path / "model2" / "w.bin"
    save_with_external_data(folder / "model.onnx", location.format(outside=outside))
    outside.parent.mkdir()
    outside.write_bytes(W.tobytes())
    (folder / "sub").mkdir()
    (folder / "w.bin").symlink_to(outside)
    (folder / "up").symlink_to(outside.parent)
    assert "the model's folder" in compile_refusal(folder / "model.onnx", tmp_path)


def test_an_offset_beyond_4_gib(tmp_path):
    offset = (5 << 30) + 1
    save_with_external_data(tmp_path / "model.onnx", "w.bin", offset)
    with open(tmp_path / "w.bin", "wb") as sparse:
        sparse.seek(offset)
        sparse.write(W.tobytes())
    assert np.array_equal(run_file(tmp_path / "model.onnx"), X + W)


# Input data


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.parametrize(
    "options",
    [
        ["--most", 1],
        pytest.param(["--storage", "buffer"], marks=pytest.mark.full),
        pytest.param(["--storage", "image"], marks=pytest.mark.full),
    ],
)
def test_wild_indices_stay_inside_their_buffers(options):
    batch.run_script("wild_indices.py", *options, simulated=True)
