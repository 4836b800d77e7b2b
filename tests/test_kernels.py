"""Every kernel family, on each kind of storage and for each kind of device, against ONNX Runtime."""

import re

import pytest

import nets
from harness import input_options, model_file, run_model, succeed, texelrt

SETTINGS = {
    "default": ("f32",),
    "default-f16": ("f16",),
    "local-memory": ("f32", "--target", "amd"),
    "images": ("f32", "--target", "adreno", "--storage", "image"),
    "half-images": ("f16", "--target", "intel", "--storage", "image"),
    "minimal": ("f32", "--target", "minimal"),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_family(name, setting):
    nets.FAMILIES[name].check(*SETTINGS[setting])


@pytest.mark.parametrize("instruction", ["mma", "wgmma"])
@pytest.mark.parametrize("name", ["convolutions", "products", "attention"])
def test_tensor_core_skeletons_through_their_twins(name, instruction, tmp_path):
    options = "--target", f"emulated-{instruction}"
    plan = succeed(
        "emit",
        model_file(nets.FAMILIES[name].build()[0], tmp_path),
        "--stage",
        "plan",
        "--precision",
        "f16",
        *options,
    )
    assert "mma " in plan
    nets.FAMILIES[name].check("f16", *options)


def test_a_sliding_convolution_that_persists(tmp_path):
    text = "a = Conv(x, w0) b = Conv<pads=[1,2,1,2], dilations=[1,2]>(a, w1) y = Add(a, b)"
    net = nets.Net(text, {"x": (1, 4, 190, 200)}, {"w0": (16, 4, 1, 1), "w1": (16, 16, 3, 3)})
    options = "--target", "emulated-chains"
    plan = succeed(
        "emit", model_file(net.build()[0], tmp_path), "--stage", "plan", "--precision", "f16", *options
    )
    assert re.search(r"link 1: .* taps 3\).* 132 groups", plan)
    net.check("f16", *options)


# One problem each, so that trying all candidates stays quick.
SINGLES = {
    "product": nets.Net("n = Neg(x) y = MatMul(n, w) again = Abs(n)", {"x": (70, 264)}, {"w": (264, 44)}),
    "attention": nets.attention(20, 70, 16, 8),
    "norm": nets.Net("y = Softmax(x)", {"x": (5, 333)}),
}


@pytest.mark.parametrize(
    ("name", "precision", "target"),
    [
        ("product", "f32", "nvidia"),
        ("product", "f16", "emulated-wgmma"),
        ("attention", "f16", "emulated-mma"),
        ("norm", "f32", "amd"),
    ],
)
def test_every_candidate_agrees_with_the_plain_kernel(name, precision, target, tmp_path):
    model, feeds = SINGLES[name].build()
    options = "--precision", precision, "--target", target, "--cache", "off", "--seconds", 500, "--verbose"
    result = texelrt("tune", model_file(model, tmp_path), *input_options(feeds, tmp_path), *options)
    assert result.returncode == 0, result.stderr
    assert not re.findall("rejected.*", result.stderr)
    assert len(set(re.findall(r"timed \S+ \| ([^|]+)", result.stderr))) >= 5


@pytest.mark.parametrize("setting", ["local-memory", "half-images"])
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_no_access_is_out_of_bounds_or_racing(name, setting, oclgrind):
    run_model(*nets.FAMILIES[name].build(), "--cache", "off", "--precision", *SETTINGS[setting])
