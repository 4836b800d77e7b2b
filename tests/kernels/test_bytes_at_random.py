"""Seeded quantized products of every form, against ONNX's reference. Scales are powers of two."""

import re

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import hopper_profile
from nets import Net
from package import texelrt

TARGETS = ["emulated-wgmma", "intel-xe2", "mali", "emulated-chains", "amd-rdna2", "amd-cdna", "emulated-mma"]


class Layers:
    """Products that have nothing to do with each other, so that one build serves them all."""

    def __init__(self, seed):
        self.rng, self.net = np.random.default_rng(seed), Net("", {}, {})

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def codes(self, dtype, *shape):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def add(self, text, inputs, weights):
        tag = f"_{len(self.net.inputs)}"
        self.net.text += text.replace("#", tag) + "\n"
        self.net.inputs |= {name + tag: value for name, value in inputs.items()}
        self.net.weights |= {name + tag: value for name, value in weights.items()}

    def product(self, kind, attributes, data, weights, axis):
        data_type, weight_type = self.pick(np.int8, np.uint8), self.pick(np.int8, np.int8, np.uint8)
        each = self.pick((), (weights[axis],))
        middle = 128 * (weight_type == np.uint8)
        constants = {
            "w": self.codes(weight_type, *weights),
            "wz": np.full(each, middle + self.pick(0, 0, 0, 3), weight_type),
            "xz": self.pick(self.codes(data_type), data_type(np.iinfo(data_type).min)),
        }
        form = self.pick("integer", "qdq", "qdq", "qlinear")
        if form == "integer":
            constants["wz"] = constants["wz"].flat[0]
            text = f"y# = {kind}Integer{attributes}(x#, w#, xz#, wz#)"
            return self.add(text, {"x": self.codes(data_type, *data)}, constants)
        constants |= {"xs": 2.0**-7, "ws": 2.0 ** self.rng.integers(-8, -6, each), "ys": 2.0**-3}
        constants["yz"] = self.codes(data_type)
        text = "q# = QuantizeLinear(x#, xs#, xz#) "
        if form == "qlinear":
            constants |= {name: constants[name].flat[0] for name in ("ws", "wz")}
            constants["yz"] &= 126  # even, as the reference adds it before it rounds a tie
            text += f"y# = QLinear{kind}{attributes}(q#, xs#, xz#, w#, ws#, wz#, ys#, yz#)"
        else:
            text += f"""a# = DequantizeLinear(q#, xs#, xz#) b# = DequantizeLinear<axis={axis}>(w#, ws#, wz#)
                c# = {kind}{attributes}(a#, b#) """
            text += self.pick("", "r# = Relu(c#) y# = QuantizeLinear(r#, ys#, yz#)", "y# = Add(c#, c#)")
        return self.add(text, {"x": data}, constants)

    def convolution(self):
        rank, groups = self.pick(1, 2, 2, 2, 3), self.pick(1, 1, 1, 2, 3)
        inputs, outputs = self.pick(1, 3, 4, 16, 20, 33, 64), self.pick(3, 8, 13, 32, 70)
        window, strides, dilations = self.rng.integers(1, [[4], [3], [3]], (3, rank)).tolist()
        sides = self.rng.integers(5, [60, 16, 7][rank - 1], rank).tolist()
        pads = self.pick([0] * 2 * rank, self.rng.integers(0, 3, 2 * rank).tolist())
        attributes = f"<group={groups}, strides={strides}, dilations={dilations}, pads={pads}>"
        self.product("Conv", attributes, (2, groups * inputs, *sides), (groups * outputs, inputs, *window), 0)

    def matrices(self):
        rows, depth = self.pick((), (3,), (37,), (3, 50)), self.pick(2, 7, 64, 100, 129, 500)
        batch = self.pick((), (), (3,)) if len(rows) == 2 else ()
        weights = (*batch, depth, self.pick(5, 8, 33, 130))
        self.product("MatMul", "", (2, *rows, depth), weights, len(weights) - 1)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(14))
def test_results_are_exact(seed, tmp_path):
    layers, target = Layers(seed), TARGETS[seed % len(TARGETS)]
    if hopper_profile() == "nvidia":
        target = ("nvidia", "nvidia-ampere", "nvidia-turing")[seed % 3]
    for _ in range(4):
        layers.convolution()
        layers.matrices()
    plan = layers.net.plan(tmp_path, "--target", target)
    assert any(word in plan for word in ("_i8 ", "(dot4 ", "byte_product"))
    expect_exact(layers.net, target, is_open=seed % 2)


@pytest.mark.parametrize(
    "data, window, strides",
    [
        ((2, 3, 370, 363), (7, 7), [2, 2]),
        pytest.param((3, 3, 451, 333), (5, 3), [2, 2], marks=pytest.mark.full),
        pytest.param((2, 5, 100_003), (8,), [3], marks=pytest.mark.full),
        pytest.param((2, 2, 600, 500), (11, 5), [3, 2], marks=pytest.mark.full),
    ],
)
def test_a_strided_stem_takes_its_phases_as_channels(data, window, strides, tmp_path):
    layers, target = Layers(0), hopper_profile().replace("chains", "wgmma")
    pads = [side // 2 for side in window] + [1] * len(window)
    constants = {"w": layers.codes(np.uint8, 8, data[1], *window), "xz": np.uint8(77), "wz": np.uint8(128)}
    text = f"y# = ConvInteger<strides={strides}, pads={pads}>(x#, w#, xz#, wz#)"
    layers.add(text, {"x": layers.codes(np.uint8, *data)}, constants)
    assert re.search(r"activation int8\[.*, 16\]", layers.net.plan(tmp_path, "--target", target))
    expect_exact(layers.net, target, is_open=False)


def expect_exact(net, target, is_open):
    model, feeds = net.build()
    model.opset_import[0].version = 21  # the oracle has nothing earlier
    del model.graph.value_info[:]
    for port in [*model.graph.input, *model.graph.output] * is_open:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    session = texelrt.InferenceSession(model.SerializeToString(), device=texelrt.Device(target=target))
    oracle = ReferenceEvaluator(model)
    for name, got, want in zip(
        oracle.output_names, session.run(None, feeds), oracle.run(None, feeds), strict=True
    ):
        np.testing.assert_array_equal(got, want, name)
