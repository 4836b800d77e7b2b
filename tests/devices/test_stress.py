"""Bad drivers, failing allocations, a damaged cache and long runs, through the program in tests/stress.

`--full` fails every allocation, makes the long runs long, and adds a build with ThreadSanitizer.
The program takes --device from TEXELRT_TEST_OPTIONS.
"""

import itertools
import json
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import nets
from flow import parse
from harness import BINARY, ROOT, environment, model_file, reference, succeed

full = pytest.mark.full
OUT_OF_HOST_MEMORY = -6


@dataclass
class Subject:
    """A model from x to y, the shapes of its examples, and those of its random weights."""

    text: str
    shapes: list[tuple]
    weights: dict[str, tuple] = field(default_factory=dict)
    growth: float = 1  # of the inputs, from one example to the next
    is_fed_back: bool = False  # a shape after the first is then that of the output before

    def save(self, folder: Path) -> Path:
        rng = np.random.default_rng(0)
        weights = {k: rng.uniform(-1, 1, v) / np.sqrt(v[0]) for k, v in self.weights.items()}
        model = parse(self.text, **weights)
        onnx.save(model, folder / "model.onnx")
        y = None
        for index, shape in enumerate(self.shapes):
            x = (rng.uniform(-1, 1, shape) * self.growth**index).astype(np.float32)
            x = y if self.is_fed_back and index else x
            y = reference(model, {"x": x})["y"]
            for name, value in ("x", x), ("y", y):
                onnx.save_tensor(onnx.numpy_helper.from_array(value), folder / f"{name}{index}.pb")
        return folder

    def weight_bytes(self) -> int:
        return 4 * sum(int(np.prod(shape)) for shape in self.weights.values())


def layers(*rows: int) -> Subject:
    text = """main (float[rows, 24] x) => (float[rows, 40] y) {
        p = MatMul(x, w) q = Add(p, b) r = Relu(q) y = Softmax(r) }"""
    return Subject(text, [(count, 24) for count in rows], {"w": (24, 40), "b": (40,)})


PLAIN = layers(5, 7)
PRODUCT = Subject(
    "main (float[20, 24] x) => (float[20, 40] y) { y = MatMul(x, w) }", [(20, 24)], {"w": (24, 40)}
)
GROWING = Subject(
    "main (float[2, n, 4] x) => (float[2, m, 4] y) { y = Concat<axis=1>(x, more) }",
    [(2, steps, 4) for steps in range(2, 7)],
    {"more": (2, 1, 4)},
    is_fed_back=True,
)
OVERFLOW = Subject(
    """main (float[6, 16] x) => (float[6, 8] y) {
        h = MatMul(x, w) gain = Constant<value_float=1e3>() large = Mul(h, gain)
        y = LayerNormalization(large, g) }""",
    [(6, 16)] * 2,
    {"w": (16, 8), "g": (8,)},
    growth=1e3,  # so the input fits a half, and only the result overflows
)
FLOW = Subject(
    """main (float[2, 8] x) => (float[2, 2, 8] y) {
        n = Constant<value_int=2>()
        last, y = Loop(n, , x) <body = step (int64 i, bool on, float[2, 8] h)
                                       => (bool go, float[2, 8] g, float[2, 8] s) {
            go = Identity(on)
            odd = Cast<to=9>(i)
            g = If(odd) <then_branch = a () => (float[2, 8] p) { p = MatMul(h, w) },
                         else_branch = b () => (float[2, 8] q) { q = Neg(h) }>
            s = Identity(g) }> }""",
    [(2, 8)],
    {"w": (8, 8)},
)
CONVOLUTIONS = Subject(
    """main (float[1, 8, h, 9] x) => (float[1, 8, h, 9] y) {
        a = Conv<pads=[1,1,1,1]>(x, w) r = Relu(a) d = Conv<group=16, pads=[1,1,1,1]>(r, v)
        c = Conv(d, u) m = GlobalAveragePool(c) s = Add(c, m) y = Add(s, x) }""",
    [(1, 8, 6, 9), (1, 8, 7, 9)],
    {"w": (16, 8, 3, 3), "v": (16, 1, 3, 3), "u": (8, 16, 1, 1)},
)
# Wide enough for the tuner to try Winograd's algorithm.
WINOGRAD = Subject(
    "main (float[1, 48, 8, 8] x) => (float[1, 48, 8, 8] y) { y = Conv<pads=[1,1,1,1]>(x, w) }",
    [(1, 48, 8, 8)],
    {"w": (48, 48, 3, 3)},
)
# Wide enough for tensor cores, split-K and persistent kernels.
# Without a GPU its counts are cut to a hundredth.
ENCODER = Subject(
    """main (float[rows, 256] x) => (float[rows, 256] y) {
        n = LayerNormalization(x, g) q = MatMul(n, wq) k = MatMul(n, wk) t = Transpose(k) s = MatMul(q, t)
        p = Softmax(s) a = MatMul(p, q) o = MatMul(a, wo) r = Add(o, x) u = MatMul(r, up) h = Relu(u)
        d = MatMul(h, down) y = Add(d, r) }""",
    [(rows, 256) for rows in (32, *range(1, 130, 3))],
    {"g": (256,), "wq": (256, 64), "wk": (256, 64), "wo": (64, 256), "up": (256, 2048), "down": (2048, 256)},
)


def devices() -> list[dict]:
    return json.loads(succeed("devices", "--json"))


@pytest.fixture
def stress(tmp_path):
    """Runs a test of the program, which must pass, and returns its figures."""

    def run(test: str, subject, program: Path = BINARY.parent / "stress", **settings) -> dict:
        options = shlex.split(os.environ.get("TEXELRT_TEST_OPTIONS", ""))
        if "--device" in options:
            settings["device"] = options[options.index("--device") + 1]
        if subject is ENCODER and "count" in settings and not any(each["is_gpu"] for each in devices()):
            settings["count"] = max(2, settings["count"] // 100)
        folder = subject.save(Path(tempfile.mkdtemp(dir=tmp_path)))
        command = [program, test, folder, *(f"{k}={v}" for k, v in settings.items())]
        result = subprocess.run(
            command, env=environment(TEXELRT_HELPER="off"), capture_output=True, text=True, check=False
        )
        print(result.stdout)
        assert result.returncode == 0, f"status {result.returncode}: {result.stderr}"
        return {name: int(value) for name, value in (word.split("=") for word in result.stdout.split())}

    return run


STORIES = [
    pytest.param(PLAIN, {"story": "often,queued,copy", "discrete": 1}, id="plain"),
    pytest.param(FLOW, {}, id="flow"),
    pytest.param(OVERFLOW, {"story": "first,neighbour,large", "precision": "f16"}, id="f16"),
    pytest.param(OVERFLOW, {"story": "queued,last", "precision": "f16"}, id="repeat", marks=full),
    pytest.param(GROWING, {"story": "fed"}, id="fed", marks=full),
    pytest.param(PLAIN, {"story": "wrapped"}, id="wrapped", marks=full),
    pytest.param(PLAIN, {"story": "first,profile,last"}, id="profile", marks=full),
    pytest.param(PRODUCT, {"story": "first,tune,last"}, id="tune", marks=full),
    pytest.param(
        CONVOLUTIONS, {"story": "first,last", "target": "adreno", "precision": "f16"}, id="images", marks=full
    ),
    pytest.param(PLAIN, {"target": "emulated-chains", "precision": "f16"}, id="chains", marks=full),
]


@pytest.mark.parametrize(("subject", "settings"), STORIES)
def test_each_driver_call_fails(stress, subject, settings):
    once = stress("calls", subject, **settings)
    assert 0 < once["errors"] < once["faults"]
    lost = stress("calls", subject, **settings, lasting=1, code=OUT_OF_HOST_MEMORY)
    assert lost["errors"] > once["errors"]


@full
@pytest.mark.parametrize("fault", ["calls", "allocations"])
def test_faults_while_algorithms_are_tuned(stress, fault):
    """Each fault costs several builds, so only some are tried."""
    assert stress(fault, WINOGRAD, story="first,tune,last", stride=41)["errors"] > 0


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=full)])
@pytest.mark.parametrize(("subject", "settings"), STORIES)
def test_each_allocation_fails(stress, subject, settings, stride):
    for lasting in 0, 1:
        assert stress("allocations", subject, **settings, stride=stride, lasting=lasting)["errors"] > 0


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=full)])
@pytest.mark.parametrize("fault", ["calls", "allocations"])
@pytest.mark.parametrize(
    ("subject", "story"),
    [
        (PLAIN, "takeover,last"),
        pytest.param(GROWING, "fed", marks=full),
        pytest.param(FLOW, "takeover", marks=full),
    ],
)
def test_faults_around_a_quick_start(stress, subject, story, fault, stride):
    """They strike the caller's thread or the one that builds. The session may end during a build."""
    figures = stress(fault, subject, story=story, start="quick", stride=stride)
    assert 0 < figures["errors"] < figures["faults"]
    assert figures["quick_runs"] > 0 or story == "fed"


@dataclass
class Source:
    """A model with fixed shapes, which is only compiled."""

    net: nets.Net

    def save(self, folder: Path) -> Path:
        return model_file(self.net.build()[0], folder).parent


@pytest.mark.parametrize("samples", [25, pytest.param(2000, marks=full)])
@pytest.mark.parametrize("target", ["nvidia", "adreno"])
@pytest.mark.parametrize("name", ["CONVOLUTIONS", "PRODUCTS", "WINDOWS", "ROWS", "attention"])
def test_the_compiler_runs_out_of_memory(stress, name, target, samples):
    net = nets.attention(20, 24, 32, 32) if name == "attention" else getattr(nets, name)
    for lasting in 0, 1:
        settings = {"target": target, "precision": "f16", "samples": samples, "lasting": lasting}
        assert stress("compiler", Source(net), **settings)["errors"] > 0


def test_a_rejected_kernel_gives_way(stress):
    figures = stress("kernels", PLAIN)
    assert figures["faults"] > 0 and figures["errors"] == 0


def test_a_wrong_candidate_never_wins(stress):
    assert stress("candidates", PRODUCT)["faults"] >= 3


@pytest.mark.parametrize("limit", [pytest.param(1, marks=full), 16, pytest.param(64, marks=full)])
def test_kernels_that_allow_only_small_groups(stress, limit):
    if any("NVIDIA" in device["vendor"] for device in devices()):
        pytest.skip("NVIDIA's driver is not asked for a kernel's limit")
    assert stress("limits", PLAIN, target="amd", limit=limit)["errors"] == 0


def test_hidden_extensions_and_symbols(stress):
    stress("hiding", PLAIN, story="often")


RELU = Subject("main (float[rows, 40] x) => (float[rows, 40] y) { y = Relu(x) }", [(20, 40)])
POCL = "Portable Computing Language"
WORKS, AT_BUILD, AT_KERNEL, AT_LAUNCH, DROPPED = range(5)


def test_a_healthy_nvidia_device_builds_no_trial(stress):
    figures = stress("ptx", RELU, platform="NVIDIA CUDA", refuses=WORKS)
    assert figures == {"at_open": 1, "after": 1, "refusals": 0, "trials": 0}


@pytest.mark.parametrize("stage", [AT_BUILD, AT_KERNEL, AT_LAUNCH])
@pytest.mark.parametrize(
    "subject", [RELU, *(pytest.param(each, marks=full) for each in (PLAIN, FLOW, GROWING))]
)
def test_a_device_that_refuses_ptx_goes_on_as_portable(stress, subject, stage):
    figures = stress("ptx", subject, platform="NVIDIA CUDA", refuses=stage)
    assert figures == {"at_open": 1, "after": 0, "refusals": 2, "trials": 2}


def test_halves_go_on_without_tensor_cores(stress):
    assert stress("ptx", PRODUCT, platform="NVIDIA CUDA", refuses=AT_BUILD, precision="f16")["after"] == 0


@pytest.mark.parametrize("stage", [WORKS, AT_BUILD, DROPPED])
def test_another_makers_driver_is_tried_when_it_is_opened(stress, stage):
    figures = stress("ptx", RELU, platform=POCL, driver="6.0", refuses=stage)
    assert figures["at_open"] == figures["after"] == (stage == WORKS)


def test_a_driver_that_would_abort_never_sees_ptx(stress):
    figures = stress("ptx", RELU, platform=POCL, driver="4.0", refuses=AT_LAUNCH)
    assert figures == {"at_open": 0, "after": 0, "refusals": 0, "trials": 0}


def test_a_damaged_cache(stress):
    stress("cache", PLAIN)


def sizes(short: tuple, long: int) -> list:
    """A subject, a precision and a count: small by default, and large for a GPU."""
    cases = [pytest.param(ENCODER, precision, long, id=precision, marks=full) for precision in ("f32", "f16")]
    return [
        pytest.param(*short, id="short"),
        pytest.param(short[0], "f16", long, id="long", marks=full),
        *cases,
    ]


SIZED = ("subject", "precision", "count")


@pytest.mark.parametrize(
    SIZED, [*sizes((PLAIN, "f16", 2000), 30000), pytest.param(FLOW, "f32", 300, id="flow")]
)
def test_many_runs(stress, subject, precision, count):
    stress("runs", subject, precision=precision, count=count)


@pytest.mark.parametrize(SIZED, sizes((layers(5, *range(7, 60, 4)), "f32", 2000), 2000))
def test_many_shapes(stress, subject, precision, count):
    assert stress("shapes", subject, precision=precision, count=count)["plans"] <= 8


@pytest.mark.parametrize("count", [68, pytest.param(2040, marks=full)])
def test_more_shapes_than_plans(stress, count):
    shapes = [(*dims, 4) for dims in itertools.product((1, 3), repeat=7)][:68]
    text = "main (float[a, b, c, d, e, f, g, 4] x) => (float[a, b, c, d, e, f, g, 5] y) { y = MatMul(x, w) }"
    figures = stress("plans", Subject(text, shapes, {"w": (4, 5)}), count=count)
    assert figures["plans"] == 3 * len(shapes) + count, "each run, warm-up too, should need a new plan"


@pytest.mark.parametrize(SIZED, sizes((PLAIN, "f32", 100), 100))
def test_sessions_share_weights(stress, subject, precision, count):
    figures = stress("sessions", subject, precision=precision, count=count)
    assert figures["first_upload"] - figures["later_upload"] >= subject.weight_bytes() // 2


@pytest.mark.parametrize(SIZED, sizes((PLAIN, "f32", 20), 200))
def test_threads_share_weights(stress, subject, precision, count):
    alone = stress("sessions", subject, precision=precision, count=2)
    together = stress("threads", subject, precision=precision, count=count)
    assert together["first_uploads"] == alone["first_upload"] + 7 * alone["later_upload"]


def test_a_session_ends_with_work_pending(stress):
    stress("pending", PLAIN, precision="f16")


@pytest.mark.parametrize("settings", [{}, {"target": "emulated-mma"}], ids=["own", "tensor cores"])
def test_a_queued_run_that_overflows_names_the_node(stress, settings):
    stress("overflow", OVERFLOW, precision="f16", node="'MatMul#0'", **settings)


def test_a_queued_run_whose_input_overflows_too_takes_two_rounds(stress):
    subject, names = replace(OVERFLOW, growth=1e5), {"node": "'MatMul#0'", "later": "'MatMul#0'"}
    figures = stress("rounds", subject, precision="f16", target="emulated-mma", **names)
    assert figures == {"rounds": 2, "plans": 3}


def test_queued_runs_widen_one_node_in_each_round(stress):
    text = """main (float[6, 16] x) => (float[6, 8] y) {
        h = MatMul(x, w) k = MatMul(h, v) y = LayerNormalization(k, g) }"""
    subject = Subject(text, [(6, 16)] * 2, {"w": (16, 16), "v": (16, 8), "g": (8,)}, growth=1e6)
    figures = stress(
        "rounds", subject, precision="f16", target="minimal", node="'MatMul#0'", later="'MatMul#1'"
    )
    assert figures == {"rounds": 2, "plans": 3}


@full
def test_threads_under_thread_sanitizer(stress):
    build = ROOT / "build" / "tsan"
    flags = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O1 -g -fsanitize=thread"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *flags], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "stress", "-j", str(os.cpu_count())], check=True)
    for subject in PLAIN, FLOW:
        stress("threads", subject, build / "stress", precision="f16", count=20, discrete=1)
    stress("pending", PLAIN, build / "stress", precision="f16")
    for subject, story in (PLAIN, "takeover,neighbour,last"), (GROWING, "fed"):
        stress("calls", subject, build / "stress", story=story, start="quick", stride=13)
