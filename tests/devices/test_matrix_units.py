"""The sub-group skeletons on each matrix instruction: through its twin, and by its maker's compiler."""

import re
from pathlib import Path

import numpy as np
import pytest

import nets
from harness import BINARY, ROOT, dumped, model_file, tune_every_candidate
from nets import Net
from vendor_compilers import TOOLS, compile_for
from vendor_stats import PROFILES, measure

pytestmark = pytest.mark.usefixtures("on_a_cpu")
full = pytest.mark.full
needs_compilers = pytest.mark.skipif(
    not TOOLS.exists(), reason="scripts/vendor_stats.py has not fetched them"
)
INSTRUCTIONS = {
    "intel-xmx": "dpas",
    "intel-xe2": "dpas",
    "amd-rdna2": "dot2",
    "amd-rdna3": "wmma",
    "amd-rdna4": "wmma",
    "amd-cdna": "mfma",
    "nvidia-turing": "mma8",
}
PRODUCT = Net("h = MatMul(x, w) y = Add(h, b)", {"x": (37, 100)}, {"w": (100, 43), "b": (43,)})
WINDOW = Net(
    "a = Conv(x, v) y = Conv<pads=[1,1,1,1]>(a, w)",
    {"x": (2, 3, 9, 8)},
    {"v": (24, 3, 1, 1), "w": (40, 24, 3, 3)},
)


def kernels_on_units(net, target, folder, *options):
    """Checks the results, and names the kinds of kernel that issued the instruction."""
    net.check("f16", "--target", target, "--dump", folder, *options)
    kernels = dumped(folder).split("#define KERNEL ")[1:]
    return {text.split("_")[0] for text in kernels if re.search(r"kernel UNIT_KERNEL .*void KERNEL", text)}


@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_a_product_is_right_on_every_instruction(target, tmp_path):
    assert f"({INSTRUCTIONS[target]} " in PRODUCT.plan(tmp_path, "--precision", "f16", "--target", target)
    assert kernels_on_units(PRODUCT, target, tmp_path) == {"matmul"}


@pytest.mark.parametrize(
    "target", [name if name == "amd-rdna3" else pytest.param(name, marks=full) for name in INSTRUCTIONS]
)
def test_windows_and_masked_attention(target, tmp_path):
    assert "conv" in kernels_on_units(WINDOW, target, tmp_path / "window")
    used = kernels_on_units(nets.attention(37, 70, 40, 24), target, tmp_path / "attention")
    assert ("attention" in used) == (target != "amd-rdna2")


def test_arms_instruction_passes_its_trial(tmp_path):
    assert not kernels_on_units(PRODUCT, "mali-mmul", tmp_path, "--cache", "off")
    assert "unit_multiply" in next(
        text for text in map(Path.read_text, tmp_path.glob("*.cl")) if "KERNEL product" in text
    )


@full
@pytest.mark.parametrize("net", [PRODUCT, WINDOW])
def test_on_mali_only_the_tuner_picks_the_instruction(net, tmp_path):
    plans = [net.plan(tmp_path, "--precision", "f16", "--target", name) for name in ("mali", "mali-mmul")]
    assert plans[0] == plans[1]
    timed = tune_every_candidate(*net.build(), tmp_path, "f16", "mali-mmul")
    assert any(schedule.startswith("mmul ") for schedule in timed)


def test_an_instruction_with_a_wrong_map_is_given_up_once(tmp_path):
    cache = "--cache", tmp_path / "cache"
    assert "(dpas " in PRODUCT.plan(tmp_path, "--precision", "f16", "--target", "emulated-mismapped")
    assert not kernels_on_units(PRODUCT, "emulated-mismapped", tmp_path / "first", *cache)
    assert "unit_trial" in dumped(tmp_path / "first")
    assert not kernels_on_units(PRODUCT, "emulated-mismapped", tmp_path / "second", *cache)
    assert "unit_trial" not in dumped(tmp_path / "second")


@pytest.mark.parametrize("options", [("--portable", "--precision", "f16"), ("--precision", "f32")])
def test_floats_and_portable_kernels_hold_no_instruction(options, tmp_path):
    assert "unit_multiply" not in PRODUCT.emit(tmp_path, "--target", "amd-rdna3", *options)


def test_an_operand_beyond_a_half_is_not_lost(tmp_path):
    x = np.random.default_rng(0).uniform(-1e6, 1e6, (37, 100))
    Net(PRODUCT.text, {"x": x}, PRODUCT.weights).check("f16", "--target", "intel-xe2")


@full
@pytest.mark.parametrize("target", INSTRUCTIONS)
@pytest.mark.parametrize("name", ["product", "attention"])
def test_every_candidate_agrees_with_the_plain_kernel(name, target, tmp_path):
    large = Net(PRODUCT.text, {"x": (1500, 100)}, {"w": (100, 600), "b": (600,)})
    net = large if name == "product" else nets.attention(70, 100, 64, 64)
    timed = {text.split()[0] for text in tune_every_candidate(*net.build(), tmp_path, "f16", target)}
    assert (INSTRUCTIONS[target] in timed) == ((name, target) != ("attention", "amd-rdna2"))


@full
@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_every_family_in_either_storage(name, storage):
    nets.FAMILIES[name].check("f16", "--target", "intel-xe2", "--storage", storage)


@full
@pytest.mark.parametrize("target", ["intel-xmx", "amd-rdna3"])
def test_no_access_is_out_of_bounds_or_racing(target, tmp_path, oclgrind):
    assert kernels_on_units(PRODUCT, target, tmp_path / "product", "--cache", "off")
    assert kernels_on_units(nets.attention(20, 70, 16, 8), target, tmp_path / "attention", "--cache", "off")


@full
@needs_compilers
@pytest.mark.parametrize("chip", ["dg2", "bmg", "gfx1030", "gfx1100", "gfx1201", "gfx942"])
def test_the_trial_compiles(chip, tmp_path):
    """If it did not, no such device would ever use its instruction."""
    source = PRODUCT.emit(tmp_path, "--target", PROFILES[chip], "--precision", "f16")
    trial = (ROOT / "src" / "session" / "trials" / "unit_trial.cl").read_text()
    (kernel,) = compile_for(chip, f"{source.split('#define KERNEL ')[0]}\n#define ITEMS 128\n{trial}")
    assert kernel.name == "unit_trial"


@full
@needs_compilers
@pytest.mark.parametrize("chip", ["tgllp", "dg2", "bmg", "gfx1030", "gfx1100", "gfx1201", "gfx942"])
def test_the_makers_compilers_use_the_units_and_spill_nothing(chip, tmp_path):
    block = Net(
        "a = Conv(x, u) d = Conv<group=128, pads=[2,2,2,2]>(a, v) y = Conv<pads=[1,1,1,1]>(d, w)",
        {"x": (1, 64, 96, 96)},
        {"u": (128, 64, 1, 1), "v": (128, 1, 5, 5), "w": (128, 128, 3, 3)},
    )
    for net in block, nets.attention(512, 512, 64, 64):
        found = measure(BINARY, model_file(net.build()[0], tmp_path), chip, "f16")
        assert not found.spilling()
        assert (found.share(lambda kernel: kernel.loop["matrix"]) > 0.9) == (chip not in ("tgllp", "gfx1030"))


@full
@needs_compilers
@pytest.mark.parametrize("chip", ["tgllp", "dg2", "bmg", "gfx1030", "gfx1100", "gfx1201", "gfx942"])
def test_the_makers_compilers_multiply_bytes(chip, tmp_path):
    weights = {"w": np.random.default_rng(0).integers(-127, 128, (128, 64, 3, 3), np.int8)}
    net = Net("y = ConvInteger<pads=[1,1,1,1]>(x, w)", {"x": np.zeros((1, 64, 56, 56), np.uint8)}, weights)
    found = measure(BINARY, model_file(net.build()[0], tmp_path), chip, "f32")
    kind = "dot" if chip in ("tgllp", "gfx1030") else "matrix"
    assert not found.spilling() and found.share(lambda kernel: kernel.loop[kind]) > 0.9


@full
@needs_compilers
@pytest.mark.parametrize("chip", ["dg2", "gfx1100", "a740", "g610"])
def test_heads_that_share_their_keys_spill_nothing(chip, tmp_path):
    found = measure(BINARY, model_file(nets.grouped(32, 8, 2000, head=64).build()[0], tmp_path), chip, "f16")
    assert found.share(lambda kernel: kernel.spill_bytes) == 0
    assert any(re.match("row [2-8]x", text) for text in found.schedules.values())


@full
@needs_compilers
@pytest.mark.parametrize("chip", ["a740", "g610"])
def test_mesa_finds_short_loops_of_halves_and_no_spills(chip, tmp_path):
    """The thin layers at the ends take and give floats, so only the others can multiply halves."""
    block = Net(
        "a = Conv(x, t, bias) b = Conv<pads=[1,1,1,1]>(a, u) c = Conv(b, v) y = Conv(c, w)",
        {"x": (1, 3, 28, 28)},
        {"t": (24, 3, 1, 1), "bias": (24,), "u": (256, 24, 3, 3), "v": (128, 256, 1, 1), "w": (8, 128, 1, 1)},
    )
    found = measure(BINARY, model_file(block.build()[0], tmp_path), chip, "f16")
    assert not found.spilling()
    assert found.share(lambda kernel: kernel.loop["half"]) > 0.9 and found.loop_length() < 220
