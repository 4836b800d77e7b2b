"""Image layouts, Winograd convolutions, and tensors beyond the device's limits, against ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import pytest

import sessions
from harness import input_options, model_file, succeed, texelrt
from nets import CONVOLUTIONS, PRODUCTS, WINDOWS, Net

IMAGES = "--target", "adreno", "--storage", "image"


def blocks(text: str, kind: str) -> list[str]:
    """Each block of that kind, as its type, shape and layout."""
    return re.findall(rf"block \d+: {kind} (.*?\))", text)


def sizes_in_use(text: str) -> list[int]:
    used = re.findall(r"\d+", " ".join(re.findall(r"reads.*", text)))
    return [int(size) for block, size in re.findall(r"block (\d+):.* (\d+) bytes", text) if block in used]


def count_winograd(text: str) -> int:
    return len(re.findall(r"launch \d+: (?:matmul|product)\w+ .*axes \[16, ", text))


# Odd sizes, uneven padding, a batch, a tail with two results, and channels that fill no vector.
WINOGRAD = Net(
    """a = Conv(x, w0) b = Conv<pads=[1,1,1,1]>(a, w1, bias) s = Add(b, a) r = Relu(s)
    y = Conv<pads=[0,2,0,1]>(r, w2) again = Neg(b)""",
    {"x": (2, 3, 13, 12)},
    {"w0": (222, 3, 1, 1), "w1": (222, 222, 3, 3), "bias": (222,), "w2": (301, 222, 3, 3)},
)


@pytest.mark.parametrize(
    ("precision", "options"),
    [("f32", ("--target", "minimal")), pytest.param("f16", IMAGES, marks=pytest.mark.full)],
)
def test_winograd_matches_the_plain_convolution(precision, options, tmp_path):
    assert count_winograd(WINOGRAD.plan(tmp_path, "--precision", precision, *options)) == 2
    WINOGRAD.check(precision, *options)


@pytest.mark.parametrize(
    ("attributes", "weights", "options", "expected"),
    [
        ("pads=[1,1,1,1]", (256, 256, 3, 3), ("--target", "mali"), 1),
        ("pads=[1,1,1,1]", (256, 256, 3, 3), ("--target", "nvidia", "--portable"), 1),
        ("pads=[1,1,1,1]", (256, 256, 3, 3), ("--target", "nvidia"), 0),
        ("pads=[1,1,1,1]", (256, 256, 3, 3), ("--target", "nvidia", "--precision", "f16"), 0),
        ("pads=[1,1,1,1]", (16, 256, 3, 3), ("--target", "mali"), 0),
        ("strides=[1,2]", (256, 256, 3, 3), ("--target", "mali"), 0),
        ("dilations=[2,1]", (256, 256, 3, 3), ("--target", "mali"), 0),
        ("group=2", (256, 128, 3, 3), ("--target", "mali"), 0),
        ("group=1", (256, 256, 3, 5), ("--target", "mali"), 0),
    ],
)
def test_winograd_is_used_only_where_it_applies_and_pays(attributes, weights, options, expected, tmp_path):
    net = Net(f"y = Conv<{attributes}>(x, w)", {"x": (1, 256, 56, 56)}, {"w": weights})
    assert count_winograd(net.plan(tmp_path, *options)) == expected


@pytest.mark.parametrize(
    ("channels", "side", "expected"), [(128, 28, 0), (256, 14, 1), (512, 7, 1), (512, 4, 0)]
)
def test_winograd_on_nvidia_follows_the_measurements(channels, side, expected, tmp_path):
    net = Net(
        "y = Conv<pads=[1,1,1,1]>(x, w)", {"x": (1, channels, side, side)}, {"w": (channels, channels, 3, 3)}
    )
    assert count_winograd(net.plan(tmp_path, "--target", "nvidia", "--portable")) == expected


def tune(net: Net, folder, *options: object) -> str:
    model, feeds = net.build()
    arguments = model_file(model, folder), *input_options(feeds, folder), "--seconds", 1e-12, "--verbose"
    result = texelrt("tune", *arguments, *options)
    assert result.returncode == 0, result.stderr
    return result.stderr


def uses_winograd(net: Net, folder, *options: object) -> bool:
    """Of the three launches, only the products are no map."""
    profile = succeed("profile", model_file(net.build()[0], folder), "--json", *options)
    return len(json.loads(profile)["launches"]) == 3


@pytest.mark.parametrize("options", [("--target", "minimal"), pytest.param(IMAGES, marks=pytest.mark.full)])
def test_the_tuner_keeps_the_faster_algorithm(options, tmp_path):
    net = Net("c = Conv(x, w, b) y = Relu(c)", {"x": (1, 70, 13, 16)}, {"w": (66, 70, 3, 3), "b": (66,)})
    options = *options, "--cache", tmp_path / "cache"
    assert not uses_winograd(net, tmp_path, *options)
    report = tune(net, tmp_path, *options)
    times = {name: float(us) for name, us in re.findall(r"timed conv_70_to_66\S+ \| (\w+) \| (\S+)", report)}
    assert set(times) == {"direct", "winograd"} and "rejected" not in report
    assert uses_winograd(net, tmp_path, *options) == (times["winograd"] < 0.97 * times["direct"])
    net.check("f32", *options)


def test_the_tuner_gives_up_winograd_where_it_is_inaccurate(tmp_path, rng):
    """The filters ignore a column of huge values, which Winograd's transforms mix into the others."""
    x, w = rng.uniform(-1, 1, (1, 200, 122, 4)), rng.uniform(-1, 1, (200, 200, 3, 3))
    x[..., 2] *= 1e6
    w[..., 1:] = 0
    net = Net("y = Conv(x, w)", {"x": x}, {"w": w})
    options = "--target", "minimal", "--cache", tmp_path / "cache"
    assert uses_winograd(net, tmp_path, *options)
    assert re.search(r"rejected .* \| winograd \| its result is off", tune(net, tmp_path, *options))
    assert not uses_winograd(net, tmp_path, *options)
    net.check("f32", *options)


def test_quantized_weights_are_not_transformed(tmp_path, rng):
    weights = {"codes": rng.integers(-99, 99, (256, 256, 3, 3), np.int8), "scale": 0.1}
    net = Net("w = DequantizeLinear(codes, scale) y = Conv(x, w)", {"x": (1, 256, 56, 56)}, weights)
    assert count_winograd(net.plan(tmp_path, "--target", "mali")) == 0


def test_activations_are_packed_by_channel_height_or_width(tmp_path):
    net = Net(
        """c = Conv(x, w) by_channel = MaxPool<kernel_shape=[2,2]>(c)
        h = Softmax<axis=2>(tall) by_height = MaxPool<kernel_shape=[2,1]>(h)
        v = Softmax(x) by_width = MaxPool<kernel_shape=[2,2]>(v)""",
        {"x": (2, 3, 7, 9), "tall": (2, 3, 11, 1)},
        {"w": (5, 3, 1, 1)},
    )
    options = "--target", "intel", "--storage", "image"  # which has no regions to hide the tensors in
    layouts = blocks(net.plan(tmp_path, *options), "activation")
    assert "float32[2, 5, 7, 9] image(0 2 | 1/4 3)" in layouts
    assert {re.findall(r"(\d)/4", layout)[0] for layout in layouts} == {"1", "2", "3"}
    net.check("f32", *options)
    net.check("f32", *IMAGES)


@pytest.mark.parametrize("net", [CONVOLUTIONS, WINDOWS, PRODUCTS])
def test_weights_are_images_only_where_the_profile_prefers_them(net, tmp_path):
    def images(*options):
        return ["image" in block for block in blocks(net.plan(tmp_path, *options), "constant")]

    preferred = images("--target", "adreno")
    assert preferred.count(False) <= (net is PRODUCTS) < len(preferred)  # its Gemm sees no image
    assert not any(images("--target", "adreno", "--storage", "buffer"))
    assert not any(images("--target", "intel", "--storage", "image"))


def test_a_tensor_beyond_the_image_size_takes_another_layout(tmp_path):
    net = Net(
        """a = Conv(x, w) wide = MaxPool<kernel_shape=[1,2]>(a)
        b = Conv(long, w) line = MaxPool<kernel_shape=[1,2]>(b)""",
        {"x": (1, 2, 2, 7000), "long": (1, 2, 1, 70000)},
        {"w": (10, 2, 1, 1)},
    )
    layouts = blocks(net.plan(tmp_path, *IMAGES), "activation")
    assert "float32[1, 10, 2, 7000] image(0 2 1/4 | 3)" in layouts
    assert any(layout.startswith("float32[1, 10, 1, 70000] buffer") for layout in layouts)
    net.check("f32", *IMAGES)


def shuffle(mode: str, scale: int, channels: int, producer: str = "Conv<pads=[1,1,1,1]>(x, w0, b)") -> Net:
    """The check of the gather's index stands between the two launches, so that they are no region."""
    wide = channels * scale * scale
    return Net(
        f"""a = {producer} s = DepthToSpace<blocksize={scale}, mode="{mode}">(a) r = PRelu(s, slope)
        shift = Gather(b, i) c = Conv<pads=[1,1,1,1]>(r, w1) y = Add(c, shift)""",
        {"x": (2, wide, 7, 9), "i": np.int64(1)},
        {"w0": (wide, wide, 3, 3), "b": (wide,), "slope": (channels, 1, 1), "w1": (5, channels, 3, 3)},
    )


SHUFFLES = {
    "crd": shuffle("CRD", 2, 6),
    "dcr": shuffle("DCR", 3, 3),
    "grey": shuffle("CRD", 3, 1),
    "pooled": shuffle("CRD", 2, 5, "MaxPool<kernel_shape=[2,2]>(x)"),
}


@pytest.mark.parametrize(
    "options", [("f32", "--target", "adreno"), ("f16", "--target", "intel", "--storage", "image")]
)
@pytest.mark.parametrize("name", SHUFFLES)
def test_a_fused_pixel_shuffle_writes_an_image(name, options, tmp_path, oclgrind):
    text = SHUFFLES[name].layers(tmp_path, "--precision", *options)
    assert len(re.findall(r"^launch", text, re.MULTILINE)) == 2
    (layout,) = (block for block in blocks(text, "activation") if "int64" not in block)  # a check has one
    assert layout.endswith("image(0 2 | 1/4 3)")
    SHUFFLES[name].check(*options)


@pytest.mark.full
def test_winograd_writes_a_shuffled_image_too(tmp_path):
    net = shuffle("CRD", 2, 50, "Conv<pads=[9,9,9,9]>(x, w0, b)")
    text = net.plan(tmp_path, *IMAGES)
    assert count_winograd(text) == 1 and all("image" in block for block in blocks(text, "activation"))
    net.check("f32", *IMAGES)


def large_nets() -> dict[str, Net]:
    """Each has a tensor of over 128 MiB, which is the most that the minimal profile allocates."""
    return {
        "activation": Net(
            "a = Conv(x, w0) r = Relu(a) y = Conv<strides=[4,4], pads=[1,1,1,1]>(r, w1)",
            {"x": (1, 2, 771, 700)},
            {"w0": (64, 2, 1, 1), "w1": (4, 64, 3, 3)},
        ),
        "weights": Net(
            "e = Gather(table, ids) t = Transpose(table) y = MatMul(e, t)",
            {"ids": np.array([0, 35003, 35004, 35007, 35008, 70006, -1])},
            {"table": (70007, 500)},
        ),
        "input": Net(
            "y = Conv<strides=[2,3]>(x, w) low = ReduceMin<axes=[1,2]>(x)",
            {"x": (1, 3, 3401, 3303)},
            {"w": (2, 3, 3, 1)},
        ),
        "shuffled output": Net(
            """a = Conv(x, w) s = DepthToSpace<blocksize=4, mode="CRD">(a) y = Relu(s)""",
            {"x": (1, 2, 851, 831)},
            {"w": (48, 2, 1, 1)},
        ),
        "line": Net("y = Sub(x, x2) n = Neg(x)", {"x": (33600001,), "x2": (1,)}),
    }


@pytest.mark.parametrize(
    "name",
    ["activation", "weights", "input", "shuffled output", pytest.param("line", marks=pytest.mark.full)],
)
def test_a_tensor_beyond_the_allocation_limit_is_split(name, tmp_path):
    net = large_nets()[name]
    sizes = [sizes_in_use(net.plan(tmp_path, "--target", target)) for target in ("minimal", "amd")]
    assert max(sizes[0]) <= 128 << 20 < max(sizes[1])
    net.check("f32", "--target", "minimal")


@pytest.mark.full
def test_ports_cross_the_allocation_limit_and_come_back(rng):
    """The If cuts the model in two, so a tensor also passes between segments in pieces."""
    text = """<ir_version: 9, opset_import: ["": 17]> main (uint8[n, 4099] x, bool c) => (uint8[n, 4099] y) {
        twice = Add(x, x) sum = ReduceMax<keepdims=0>(x) wide = Cast<to=9>(sum) both = And(wide, c)
        y = If(both) <then_branch = a () => (uint8[n, 4099] p) { p = Mul(twice, x) },
                      else_branch = b () => (uint8[n, 4099] q) { q = Identity(twice) }> }"""
    with sessions.Session(onnx.parser.parse_model(text), target="minimal") as session:
        for rows, condition in (33000, True), (33000, False), (40, True), (66001, True):
            x = rng.integers(0, 256, (rows, 4099), np.uint8)
            got = session.run({"x": x, "c": np.array(condition)})["y"]
            assert np.array_equal(got, (x + x) * x if condition else x + x)
