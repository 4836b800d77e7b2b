"""Write small ONNX models of the kinds that inference runtimes are known to get wrong.

Usage: python make_cases.py DIR        (needs numpy, onnx and onnxruntime)

    DIR/NAME/model.onnx          a valid model, with any external weights beside it
    DIR/NAME/in/TENSOR.npy       its inputs
    DIR/NAME/out/TENSOR.npy      its expected outputs
    DIR/refuse/NAME/model.onnx   must end in a clear error, at load or when run on its in/

Expected values are ONNX Runtime's on the CPU, and are written only if the ONNX reference
evaluator (or numpy, where a case says so) agrees. All are finite. Shapes, types, integers and
booleans must match exactly. The fp16_* models are float32: they test running them in fp16.
"""

import argparse
import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper
from onnx.reference import ReferenceEvaluator

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

Array = NDArray[Any]
Tensors = Mapping[str, object]  # Arrays, numbers or nested lists.
Shape = Sequence[int | str | None]
Files = dict[str, bytes]

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
LOWEST = float(np.finfo(np.float32).min)


@dataclass
class Case:
    """A valid model and one set of inputs. Python floats mean float32, and ints int64."""

    name: str
    nodes: str  # In ONNX text syntax.
    inputs: Tensors
    weights: Tensors = field(default_factory=dict)
    opset: int = 19
    outputs: Sequence[str] = ()  # Default: every result that no node reads.
    dims: Mapping[str, Shape] = field(default_factory=dict)  # Inputs with symbolic shapes.
    by_numpy: Tensors | None = None  # Stands in for the reference evaluator.
    store: Callable[[ModelProto], Files] | None = None  # Re-encodes the weights in place.


@dataclass
class Refusal:
    """A model with one fault, and the inputs and files that go with it."""

    name: str
    model: ModelProto | bytes
    inputs: Tensors
    files: Files = field(default_factory=dict)


class Draw:
    """Seeded float32 values that fp16 holds exactly."""

    def __init__(self, seed: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def __call__(self, *shape: int, low: float = -1, high: float = 1) -> Array:
        return self.rng.uniform(low, high, shape).astype(np.float16).astype(np.float32)


Cases = Iterator[Case]
Refusals = Iterator[Refusal]
Family = Callable[[Draw], Iterable[Case | Refusal]]


# Building and writing


def array(value: object) -> Array:
    result = np.asarray(value)
    return result.astype(np.float32) if result.dtype == np.float64 else result


def lines(template: str, *choices: Iterable[object]) -> str:
    """Repeat the template once for each combination of the choices."""
    return "".join(template.format(*row) + "\n" for row in itertools.product(*choices))


def softmax(x: Array, axis: int | tuple[int, ...]) -> Array:
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def declare(name: str, value: Array, shape: Shape) -> ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, element, shape)


def build(case: Case) -> tuple[ModelProto, dict[str, Array]]:
    """Return the model and its cross-checked outputs."""
    graph = onnx.parser.parse_graph(f"main () => () {{ {case.nodes} }}")
    feeds = {name: array(value) for name, value in case.inputs.items()}
    read = {name for node in graph.node for name in node.input}
    names = case.outputs or [n for node in graph.node for n in node.output if n not in read]
    graph.input.extend(declare(n, v, case.dims.get(n, v.shape)) for n, v in feeds.items())
    graph.initializer.extend(numpy_helper.from_array(array(v), n) for n, v in case.weights.items())
    known = {**case.weights, **feeds}
    for name in names:
        value = array(known[name]) if name in known else None
        graph.output.append(ValueInfoProto(name=name) if value is None else declare(name, value, value.shape))
    opsets = [onnx.helper.make_opsetid("", case.opset)]
    model = onnx.helper.make_model_gen_version(graph, opset_imports=opsets)
    model.ir_version = max(model.ir_version, 4)

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    runtime = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    expected = dict(zip(names, runtime.run(None, feeds), strict=True))
    with np.errstate(all="ignore"):
        second = case.by_numpy or dict(zip(names, ReferenceEvaluator(model).run(None, feeds), strict=True))
    for output, (name, value) in zip(model.graph.output, expected.items(), strict=True):
        cross_check(f"{case.name}: {name}", value, array(second[name]))
        output.CopyFrom(declare(name, value, [None] * value.ndim if case.dims else value.shape))
    onnx.checker.check_model(model, full_check=True)
    return model, expected


def cross_check(label: str, first: Array, second: Array) -> None:
    if first.dtype.kind != "f":
        np.testing.assert_array_equal(first, second, label, strict=True)
        return
    assert np.isfinite(first).all(), f"{label} is not finite"
    slack = 2e-5 * float(np.abs(first).max(initial=0))
    np.testing.assert_allclose(first, second, 1e-4, slack, err_msg=label, strict=True)


def externalise(model: ModelProto, *locations: str, gap: int = 0) -> Files:
    """Deal the weights out to the named files in turn, each after `gap` bytes of 0xFF."""
    files = dict.fromkeys(locations, b"")
    for tensor, location in zip(model.graph.initializer, itertools.cycle(locations)):
        offset = len(files[location]) + gap
        files[location] += b"\xff" * gap + tensor.raw_data
        onnx.external_data_helper.set_external_data(tensor, location, offset, len(tensor.raw_data))
        tensor.ClearField("raw_data")
    return files


def typed_fields(model: ModelProto) -> Files:
    """Move the weights from raw_data to float_data, int32_data and the like."""
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, values))
    return {}


def save(folder: Path, model: ModelProto | bytes, files: Files, **groups: Tensors) -> None:
    data = model if isinstance(model, bytes) else model.SerializeToString()
    for name, content in {"model.onnx": data, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for group, tensors in groups.items():
        (folder / group).mkdir(exist_ok=True)
        for name, value in tensors.items():
            np.save(folder / group / f"{name}.npy", array(value).copy(order="C"))


def write_all(root: Path) -> None:
    for family in FAMILIES:
        for item in family(Draw(family.__name__)):
            if isinstance(item, Refusal):
                save(root / "refuse" / item.name, item.model, item.files, **{"in": item.inputs})
                continue
            model, expected = build(item)
            files = item.store(model) if item.store else {}
            save(root / item.name, model, files, **{"in": item.inputs, "out": expected})


# Size limits


def image_limits(r: Draw) -> Cases:
    """A tensor outgrows the largest image (PaddlePaddle/Paddle-Lite#7770, alibaba/MNN#1567)."""
    conv = "c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c)"
    yield Case("image_too_wide", conv, {"x": r(1, 84, 3, 800)}, {"w": r(5, 84, 3, 3) / 16})
    yield Case("image_too_tall", conv, {"x": r(1, 3, 33000, 2)}, {"w": r(4, 3, 3, 3)})
    widths = [limit + step for limit in (8192, 16384) for step in (-1, 0, 1)]
    inputs = {f"x{n}": r(1, 4, 1, n) for n in widths}
    nodes = lines("y{0} = Conv<pads=[0,1,0,1]>(x{0}, w)", widths)
    yield Case("image_at_limit", nodes, inputs, {"w": r(4, 4, 1, 3)})
    nodes = "wide = Conv(x, up) a = Relu(wide) y = Conv(a, down)"
    weights = {"up": r(512, 3, 1, 1), "down": r(3, 512, 1, 1) / 16}
    yield Case("image_middle_too_wide", nodes, {"x": r(1, 3, 2, 300)}, weights)
    yield Case("image_weights_too_wide", "y = MatMul(x, w)", {"x": r(1, 6)}, {"w": r(6, 70001)})


# fp16 range


def fp16_sums(r: Draw) -> Cases:
    """A running sum overflows though the mean is small (google-ai-edge/LiteRT#9249)."""
    inputs = {"x": r(1, 6, 112, 112, low=6, high=10)}
    nodes = "pooled = GlobalAveragePool(x) mean = ReduceMean(x, axes)"
    yield Case("fp16_mean", nodes, inputs, {"axes": [2, 3]})
    nodes = "total = ReduceSum(x, axes) y = Mul(total, k)"
    yield Case("fp16_sum_then_scale", nodes, inputs, {"axes": [2, 3], "k": 1 / 112**2})


def fp16_variance(r: Draw) -> Cases:
    """Squares overflow (openvinotoolkit/openvino#35942, microsoft/onnxruntime#31626)."""
    nodes, weights = "y = InstanceNormalization(x, g, b)", {"g": r(3) + 2, "b": r(3)}
    yield Case("fp16_instance_norm", nodes, {"x": r(1, 3, 161, 160) * 4}, weights)
    x = r(1, 4, 768)
    x[0, range(4), [0, 77, 500, 767]] = 800, -900, 1200, 700
    nodes, weights = "y = LayerNormalization(x, g, b)", {"g": r(768) + 2, "b": r(768)}
    yield Case("fp16_layer_norm", nodes, {"x": x}, weights)
    nodes = """mean = ReduceMean<axes=[-1]>(x) d = Sub(x, mean) square = Pow(d, two)
        var = ReduceMean<axes=[-1]>(square) v = Add(var, eps) sd = Sqrt(v) y = Div(d, sd)"""
    yield Case("fp16_layer_norm_decomposed", nodes, {"x": x}, {"two": 2.0, "eps": 1e-5}, opset=17)


def fp16_activations(r: Draw) -> Cases:
    """An activation passes 65504 before it is normalised (openvinotoolkit/openvino#36504)."""
    nodes = """h = MatMul(x, w) s = Add(h, skip) square = Mul(s, s) ms = ReduceMean(square, axes)
        rms = Sqrt(ms) y = Div(s, rms)"""
    inputs = {"x": r(1, 8, 256, low=10, high=30), "skip": r(1, 8, 64)}
    weights = {"w": r(256, 64, low=10, high=30) * r(64) * 2, "axes": [-1]}
    yield Case("fp16_large_activation", nodes, inputs, weights)


def fp16_attention_masks(r: Draw) -> Cases:
    """Masked scores turn to NaN (openvinotoolkit/openvino#32893, #35959)."""
    nodes = """kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) masked = Add(s, mask)
        p = Softmax(masked) y = MatMul(p, v)"""
    key = np.arange(200)
    for name, mask in {
        "first_key": np.where(key < [[1], [2]], 0, -np.inf),
        "last_key": np.where(key > [[198], [197]], 0, -np.inf),
        "whole_row": np.where(key < [[0], [9]], 0, LOWEST),  # LOWEST absorbs the score.
    }.items():
        inputs = {"q": r(1, 2, 2, 16), "k": r(1, 2, 200, 16), "v": r(1, 2, 200, 16), "mask": mask}
        yield Case(f"fp16_mask_{name}", nodes, inputs)


def fp16_softmax(r: Draw) -> Cases:
    """Softmax mishandles huge or infinite scores (openvinotoolkit/openvino#33456)."""
    x = [[-np.inf, 2, 3], [49152, 49152, 0], [-4096, -4100, -4096], [100, 101, -100]]
    yield Case("fp16_softmax_extremes", "y = Softmax(x)", {"x": x})


def fp16_tails(r: Draw) -> Cases:
    """Negative bases and far tails give NaN (apache/tvm#16518, pytorch/executorch#22323)."""
    nodes = lines("y_{0} = Pow(x, {0})", ["two", "three", "zero", "given"])
    inputs = {"x": [-3, -1, -0.5, 0, 2], "given": [3.0, 4, -1, 2, 5]}
    yield Case("fp16_pow_negative_base", nodes, inputs, {"two": 2.0, "three": 3.0, "zero": 0.0})
    inputs = {"x": [-1000, -100, -50, -14, -6, -1, 0, 0.5, 6, 14, 50, 100, 1000]}
    nodes = lines("y_{0} = {0}(x)", ["Tanh", "Sigmoid", "Erf", "Gelu"])
    yield Case("fp16_tails", nodes + 'y_approx = Gelu<approximate="tanh">(x)', inputs, opset=20)
    nodes = """cube = Pow(x, three) a = Mul(cube, k1) b = Add(x, a) c = Mul(b, k2) t = Tanh(c)
        d = Add(t, one) e = Mul(x, half) y = Mul(d, e)"""
    weights = {"three": 3.0, "k1": 0.044715, "k2": 0.7978846, "one": 1.0, "half": 0.5}
    yield Case("fp16_gelu_decomposed", nodes, inputs, weights)


def fp16_winograd(r: Draw) -> Cases:
    """Winograd tiles overflow, or read past a ragged edge (tensorflow/tensorflow#45974)."""
    for name, low, high in ("unit", -1, 1), ("pixels", 0, 255):
        inputs, weights = {"x": r(1, 64, 37, 37, low=low, high=high)}, {"w": r(64, 64, 3, 3)}
        yield Case(f"fp16_winograd_{name}", "y = Conv<pads=[1,1,1,1]>(x, w)", inputs, weights)


# Layout


def odd_channels(r: Draw) -> Cases:
    """Kernels assume multiples of four (XiaoMi/mace#695, google-ai-edge/LiteRT#6518)."""
    inputs = {f"x{c}": r(2, c, 5, 3) for c in (1, 2, 3, 5, 18)}
    yield Case("channels_concat", "y = Concat<axis=1>(x3, x1, x18, x5, x2, x3)", inputs)
    yield Case("channels_softmax", lines("y_{0} = Softmax<axis=1>({0})", inputs), inputs)
    nodes = "a, b, c = Split<axis=1>(x, sizes)"
    yield Case("channels_split", nodes, {"x": r(1, 11, 3, 5)}, {"sizes": [1, 7, 3]})
    nodes = "a = Conv<group=3>(x, grouped) y = Conv<group=15, pads=[1,1,1,1]>(a, depthwise)"
    weights = {"grouped": r(15, 2, 3, 3), "depthwise": r(30, 1, 3, 3)}
    yield Case("channels_grouped_conv", nodes, {"x": r(1, 6, 9, 7)}, weights)
    nodes = lines("t{0} = Transpose<perm=[0,1,3,2]>(k{0}) y{0} = MatMul(q, t{0})", range(1, 10))
    keys = {f"k{n}": r(1, 4, n, 64) for n in range(1, 10)}
    yield Case("channels_transposed_matmul", nodes, {"q": r(1, 4, 1, 64), **keys})


def padding_lanes(r: Draw) -> Cases:
    """Inf in unused lanes survives a zero weight as NaN (openvinotoolkit/openvino#12082)."""
    for first, second, c in ("Log", "Conv", 3), ("Reciprocal", "ConvTranspose", 5):
        inputs, weights = {"x": r(1, c, 6, 7, low=0.5, high=3)}, {"w": r(c, c, 3, 3)}
        name = f"lanes_{first}_{second}".lower()
        yield Case(name, f"a = {first}(x) y = {second}(a, w)", inputs, weights)
    nodes = "top = ReduceMax(x, axes) e = Exp(x) total = ReduceSum(e, axes)"
    yield Case("lanes_reduce", nodes, {"x": r(1, 17, 3, 3, low=-4, high=-2)}, {"axes": [1]})


def broadcasting(r: Draw) -> Cases:
    """A size-1 or missing axis is not repeated (tensorflow/tensorflow#61594, #58000)."""
    nodes = "a = Sub(x, z) b = Div(z, x) c = Mul(x, z) d = Expand(x, shape)"
    for name, small, large in (
        ("one_channel", (1, 1, 5, 7), (1, 6, 5, 7)),
        ("lower_rank", (7,), (2, 7, 7, 7)),
        ("both_ways", (8, 1), (3, 1, 16)),
    ):
        inputs = {"x": r(*small, low=1, high=3), "z": r(*large)}
        yield Case(f"broadcast_{name}", nodes, inputs, {"shape": large})


# Operators


def resize(r: Draw) -> Cases:
    """Source coordinates are wrong (apache/tvm#19570, opencv/opencv#23745, onnx/onnx#4276)."""
    maps = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    head = 'y_{0}_{1} = Resize<coordinate_transformation_mode="{0}", '
    inputs, sizes = {"x": r(1, 2, 3, 5)}, {"sizes": [1, 2, 6, 9]}
    nodes = lines(head + 'nearest_mode="{1}">(x, , , sizes)', maps, roundings)
    yield Case("resize_nearest", nodes, inputs, sizes)
    nodes = lines(head + 'mode="{1}">(x, , , sizes)', maps, ["linear", "cubic"])
    yield Case("resize_interpolated", nodes, inputs, sizes)
    nodes = lines(head + 'mode="{1}">(x, , scales)', maps[:3], ["nearest", "linear"])
    yield Case("resize_fractional_scale", nodes, inputs, {"scales": [1, 1, 2.5, 0.75]})
    nodes = lines(head + 'mode="{1}">(x, , , sizes)', maps, ["linear"])
    yield Case("resize_to_one", nodes, {"x": r(1, 2, 1, 10)}, {"sizes": [1, 2, 1, 1]})
    nodes = """y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn",
        nearest_mode="floor">(x, none, none, sizes)"""
    x, at = r(1, 2, 4, 4), (2 * np.arange(9) + 1) * 4 // 18
    weights = {"none": r(0), "sizes": [1, 2, 9, 9]}
    by_numpy = {"y": x[:, :, at][..., at]}
    yield Case("resize_tf_half_pixel", nodes, {"x": x}, weights, opset=11, by_numpy=by_numpy)


def gather(r: Draw) -> Cases:
    """Indices lose their rank or sign (opencv/opencv#20866, apache/tvm#20217)."""
    nodes = lines("y{0} = Gather<axis={0}>(x, at)", range(3))
    yield Case("gather_2d_constant", nodes, {"x": r(3, 5, 6)}, {"at": [[0, -1, 2], [1, 1, -3]]})
    nodes = "a = Gather<axis=1>(x, one) b = GatherElements<axis=1>(x, at) c = GatherND(x, at)"
    yield Case("gather_negative", nodes, {"x": r(2, 5), "at": [[-1, -4], [0, -1]]}, {"one": -2})


def pooling(r: Draw) -> Cases:
    """Edge windows are miscounted (sonos/tract#2851, openvinotoolkit/openvino#36714)."""
    x = r(1, 3, 6, 8, low=-3, high=-1)
    inputs, window = {"x": x}, "kernel_shape=[3,3], strides=[2,2]"
    ceil = f"{window}, pads=[1,1,1,1], ceil_mode=1"
    nodes = lines(f"y{{0}} = AveragePool<{ceil}, count_include_pad={{0}}>(x)", [0, 1])
    # What a last window overhangs beyond the declared pads is not padding, and is never counted. ONNX Runtime
    # and PyTorch, which the specification cites, agree; the reference evaluator of onnx 1.24 counts it.
    by_numpy = {}
    for name, fill, pool in ("y0", np.nan, np.nanmean), ("y1", 0, np.nanmean), ("top", np.nan, np.nanmax):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
        padded = np.pad(padded, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
        by_numpy[name] = pool(sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2], (4, 5))
    yield Case("pool_ceil_mode", nodes + f"top = MaxPool<{ceil}>(x)", inputs, by_numpy=by_numpy)
    node = "y_{0} = {0}<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)"
    nodes = lines(node, ["MaxPool", "AveragePool"])
    yield Case("pool_window_starts_in_pad", nodes, {"x": r(1, 2, 5, 3)}, opset=22)
    node = f'y_{{1}} = {{0}}<{window}, auto_pad="{{1}}">(x)'
    sides = {"SAME_UPPER": (0, 1), "SAME_LOWER": (1, 0), "VALID": (0, 0)}
    yield Case("pool_average_auto_pad", lines(node, ["AveragePool"], sides), inputs)
    by_numpy = {}
    for side, margin in sides.items():
        padded = np.pad(x, [(0, 0), (0, 0), margin, margin], constant_values=-np.inf)
        patches = sliding_window_view(padded, (3, 3), (2, 3))
        by_numpy[f"y_{side}"] = patches[:, :, ::2, ::2].max((4, 5))
    yield Case("pool_max_auto_pad", lines(node, ["MaxPool"], sides), inputs, by_numpy=by_numpy)


def convolutions(r: Draw) -> Cases:
    """Padding or groups are misplaced (apache/tvm#9938, microsoft/onnxruntime#4698)."""
    x, w = r(1, 3, 6, 5), r(3, 3, 3, 4)
    inputs, weights = {"x": x}, {"w": w}
    node = 'y_{1} = {0}<strides=[2,2], auto_pad="{1}">(x, w)'
    sides = {"SAME_UPPER": [(0, 1), (1, 2)], "SAME_LOWER": [(1, 0), (2, 1)]}
    by_numpy = {}
    for side, margins in sides.items():
        patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *margins]), (3, 4), (2, 3))
        by_numpy[f"y_{side}"] = np.einsum("nchwij,mcij->nmhw", patches[:, :, ::2, ::2], w)
    yield Case("conv_auto_pad", lines(node, ["Conv"], sides), inputs, weights, by_numpy=by_numpy)
    yield Case("convtranspose_auto_pad", lines(node, ["ConvTranspose"], sides), inputs, weights)
    nodes = "y = ConvTranspose<strides=[3,2], pads=[1,0,0,2], output_padding=[2,1]>(x, w, b)"
    yield Case("convtranspose_output_padding", nodes, inputs, {**weights, "b": r(3)})
    x, w = r(1, 6, 4, 5), r(6, 5, 2, 2)
    y = np.einsum("gchw,gcmij->gmhiwj", x.reshape(2, 3, 4, 5), w.reshape(2, 3, 5, 2, 2))
    nodes, y = "y = ConvTranspose<group=2, strides=[2,2]>(x, w)", y.reshape(1, 10, 8, 10)
    yield Case("convtranspose_groups", nodes, {"x": x}, {"w": w}, by_numpy={"y": y})


def slices(r: Draw) -> Cases:
    """Backward or out-of-range bounds are off by one (iree-org/iree#24584)."""
    for name, starts, ends, steps in (
        ("backward", [-1, 8], [INT64_MIN, 0], [-1, -3]),
        ("clamped", [-100, 100], [INT64_MAX, -100], [2, -4]),
    ):
        weights = {"starts": starts, "ends": ends, "axes": [1, -1], "steps": steps}
        nodes = "y = Slice(x, starts, ends, axes, steps)"
        yield Case(f"slice_{name}", nodes, {"x": r(2, 7, 3, 10)}, weights)


def pads(r: Draw) -> Cases:
    """Mirrored or negative pads copy the wrong elements (microsoft/onnxruntime#6442, #11828)."""
    x = r(1, 3, 4, 5)
    nodes = lines('y_{0} = Pad<mode="{0}">(x, pads)', ["reflect", "edge", "wrap"])
    yield Case("pad_modes", nodes, {"x": x}, {"pads": [0, 0, 3, 1, 0, 0, 1, 4]})
    y = np.pad(x[:, 1:, :, :-2], [(0, 0), (0, 1), (2, 0), (1, 0)], constant_values=7)
    weights = {"pads": [0, -1, 2, 1, 0, 1, 0, -2], "fill": 7.0}
    yield Case("pad_negative", "y = Pad(x, pads, fill)", {"x": x}, weights, by_numpy={"y": y})


def integers(r: Draw) -> Cases:
    """Signs or high bits are lost (onnx/onnx#7570, openvinotoolkit/openvino#37957, #37766)."""
    inputs = {"a": [13, -13, 13, -13, 0, -12, -1], "b": [5, 5, -5, -5, -7, 4, 9]}
    nodes = "q = Div(a, b) floored = Mod(a, b) truncated = Mod<fmod=1>(a, b)"
    yield Case("int_div_mod_signs", nodes, inputs)
    nodes = """s = Add(a, b) p = Mul(a, b) q = Div(a, b) m = Mod(a, b) c = Clip(a, low, high)
        same = Equal(a, s) less = Less(a, s)"""
    for bits in 31, 53:
        big = 2**bits
        inputs = {"a": [big + 1, -2 * big - 3, 2 * big + 5], "b": [1, 7, -3]}
        yield Case(f"int64_beyond_2_{bits}", nodes, inputs, {"low": -9, "high": big + 3})


def casts(r: Draw) -> Cases:
    """Conversions round the wrong way or stop at 32 bits (openvinotoolkit/openvino#35896)."""
    nodes = f"""whole = Cast<to={TensorProto.INT32}>(x) flag = Cast<to={TensorProto.BOOL}>(x)
        even = Round(x)"""
    yield Case("cast_rounding", nodes, {"x": [-2.75, -2.5, -0.5, -0.0, 0.25, 0.5, 1.5, 2.5, 256]})
    nodes = f"y = Cast<to={TensorProto.INT64}>(x)"  # This input has to stay in float32.
    yield Case("cast_large_to_int64", nodes, {"x": [2.0**31, -3 * 2.0**40, 2.0**62]})


def unusual_shapes(r: Draw) -> Cases:
    """Empty, rank-0 and rank-6 tensors break dispatch (microsoft/onnxruntime#681, #4559)."""
    nodes = "a = Relu(none) y = Concat<axis=1>(a, x, none)"
    yield Case("empty_concat", nodes, {"none": r(2, 0, 3), "x": r(2, 5, 3)})
    nodes = "y = MatMul(none, w) total = ReduceSum(none, axes)"
    yield Case("empty_output", nodes, {"none": r(0, 6)}, {"w": r(6, 3), "axes": [0]})
    nodes = "total = ReduceSum<keepdims=0>(x) scalar = Mul(total, k) y = Sub(k, x)"
    yield Case("rank_0", nodes, {"x": r(3, 5), "k": 1.5})
    nodes = "t = Transpose<perm=[4,0,5,2,1,3]>(x) s = Add(t, z) y = ReduceMean(s, axes)"
    inputs = {"x": r(2, 3, 2, 5, 3, 4), "z": r(3, 1, 4, 1, 3, 1)}
    yield Case("rank_6", nodes, inputs, {"axes": [1, 4]})


def old_softmax(r: Draw) -> Cases:
    """Before opset 13, Softmax spans every axis from `axis` on (apache/tvm#20183)."""
    x = r(2, 3, 4, 5) * 4
    by_numpy = {"a": softmax(x, (1, 2, 3)), "b": softmax(x, (2, 3))}
    nodes = "a = Softmax(x) b = Softmax<axis=2>(x)"
    yield Case("softmax_opset_11", nodes, {"x": x}, opset=11, by_numpy=by_numpy)


def depth_to_space(r: Draw) -> Cases:
    """The two channel orders are confused (iree-org/iree#24179)."""
    nodes = lines('y_{0}{1} = DepthToSpace<mode="{0}", blocksize={1}>(x)', ["DCR", "CRD"], [2, 3])
    yield Case("depth_to_space", nodes, {"x": r(1, 36, 2, 3)})


def grid_sample(r: Draw) -> Cases:
    """Points outside the image are sampled wrongly (onnx/onnx#4033)."""
    node = 'y_{1}{2} = GridSample<mode="{0}", padding_mode="{1}", align_corners={2}>(x, grid)'
    inputs = {"x": r(2, 3, 4, 5), "grid": r(2, 5, 6, 2) * 2}
    for mode in "linear", "nearest":
        nodes = lines(node, [mode], ["zeros", "border", "reflection"], [0, 1])
        yield Case(f"grid_sample_{mode}", nodes, inputs, opset=20)


def ties(r: Draw) -> Cases:
    """A parallel search returns any of several equal extremes (pytorch/pytorch#93630)."""
    node = "y_{0}{1} = {0}<axis=1, select_last_index={1}>(x)"
    nodes = lines(node, ["ArgMax", "ArgMin"], [0, 1])
    yield Case("argmax_ties", nodes, {"x": np.round(r(2, 2501, 3) * 20)})


# Graphs and files


def graph_outputs(r: Draw) -> Cases:
    """An output is fused away or has no node (microsoft/onnxruntime#15109, #3912)."""
    inputs, weights = {"x": r(1, 3, 4, 4)}, {"w": r(3, 3, 1, 1)}
    nodes = "c = Conv(x, w) a = Relu(c) s = Add(a, x) y = Conv(s, w)"
    yield Case("output_also_consumed", nodes, inputs, weights, outputs=["y", "c", "s"])
    yield Case("output_is_input", nodes, inputs, weights, outputs=["x", "y"])
    yield Case("output_is_initializer", nodes, inputs, weights, outputs=["y", "w"])


def weight_storage(r: Draw) -> Cases:
    """Weights outside raw_data are misread (openvinotoolkit/openvino#6338, XiaoMi/mace#783)."""
    nodes, inputs = "h = MatMul(x, w) y = Add(h, b)", {"x": r(2, 7)}
    weights = {"w": r(7, 5), "b": r(5)}
    for name, store in {
        "external_one_file": lambda model: externalise(model, "weights.bin", gap=4099),
        "external_two_files": lambda model: externalise(model, "w.bin", "data/b.bin"),
    }.items():
        yield Case(name, nodes, inputs, weights, store=store)
    halves = {f"{name}16": value.astype(np.float16) for name, value in weights.items()}
    nodes = lines("{0} = Cast<to=1>({0}16)", weights) + nodes
    yield Case("float16_in_int32_data", nodes, inputs, halves, store=typed_fields)


def dynamic_dims(r: Draw) -> Cases:
    """Shapes known only at run time are refused (tensorflow/tensorflow#38036)."""
    nodes = """c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w) lead = Shape<end=2>(c)
        shape = Concat<axis=0>(lead, rest) flat = Reshape(c, shape)
        t = Transpose<perm=[0,2,1]>(flat) s = MatMul(t, flat) y = Softmax(s)"""
    weights, dims = {"w": r(6, 3, 3, 3) / 4, "rest": [-1]}, {"x": ("batch", 3, 4, "width")}
    for n, width in (1, 1), (3, 37):  # The same model file at each size.
        yield Case(f"dynamic_{n}x{width}", nodes, {"x": r(n, 3, 4, width)}, weights, dims=dims)


# Models to refuse: each is a sound model with one thing changed


def sound_conv(r: Draw) -> tuple[Callable[[], ModelProto], Tensors]:
    """Return a maker of fresh copies of a valid model, and its inputs."""
    nodes = "c = Conv<group=1>(x, w) y = Relu(c)"
    case = Case("sound", nodes, {"x": r(1, 6, 5, 5)}, {"w": r(4, 6, 3, 3)})
    return lambda: build(case)[0], case.inputs


def not_a_model(r: Draw) -> Refusals:
    """A download stopped early or fetched something else."""
    sound, inputs = sound_conv(r)
    whole = sound().SerializeToString()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 1048576\n"
    yield Refusal("truncated_file", whole[: len(whole) // 2], inputs)
    yield Refusal("empty_file", b"", inputs)
    yield Refusal("git_lfs_pointer", pointer.encode(), inputs)
    yield Refusal("html_page", b"<!DOCTYPE html>\n<html><body>Not found</body></html>\n", inputs)


def bad_weights(r: Draw) -> Refusals:
    """A weight's shape promises bytes that are absent or are not the model's to read."""
    sound, inputs = sound_conv(r)
    model = sound()
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[:-4]
    yield Refusal("raw_data_short", model, inputs)
    model = sound()
    model.graph.initializer[0].dims[0] = -4
    yield Refusal("negative_dimension", model, inputs)
    model = sound()
    data = externalise(model, "w.bin")["w.bin"]
    yield Refusal("external_file_missing", model, inputs)
    yield Refusal("external_file_short", model, inputs, {"w.bin": data[:-4]})
    model = sound()
    yield Refusal("external_path_escapes", model, inputs, externalise(model, "../outside.bin"))


def bad_graphs(r: Draw) -> Refusals:
    """The nodes cannot be ordered, fed or computed."""
    sound, inputs = sound_conv(r)
    model = sound()
    model.graph.node[0].input[0] = "y"
    yield Refusal("cycle", model, inputs)
    model = sound()
    model.graph.node[1].input[0] = "nowhere"
    yield Refusal("missing_input", model, inputs)
    model = sound()
    model.graph.node[1].op_type = "NoSuchOperator"
    yield Refusal("unknown_operator", model, inputs)
    model = sound()
    model.graph.node[0].attribute[0].i = 4
    yield Refusal("conv_group_mismatch", model, inputs)


def wire_field(number: int, payload: bytes) -> bytes:
    """Encode a length-delimited protobuf field; the library will not nest deeply enough."""
    head, size = bytearray([number << 3 | 2]), len(payload)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes(head) + bytes([size]) + payload


def nested_ifs(depth: int, branch: str = "then_branch", other: str = "else_branch") -> bytes:
    """Return a model in which each If holds the next one in `branch`."""
    inner = onnx.parser.parse_graph("leaf () => (float[2] y0) { y0 = Neg(x) }").SerializeToString()
    for level in range(1, depth + 1):
        inputs = "bool c, float[2] x" if level == depth else ""
        graph = onnx.parser.parse_graph(f"g{level} ({inputs}) => (float[2] y{level}) {{}}")
        leaf = f"leaf () => (float[2] z{level}) {{ z{level} = Abs(x) }}"
        node = onnx.parser.parse_node(f"y{level} = If<{other} = {leaf}>(c)")
        head = onnx.AttributeProto(name=branch, type=onnx.AttributeProto.GRAPH)
        attribute = wire_field(5, head.SerializeToString() + wire_field(6, inner))
        inner = wire_field(1, node.SerializeToString() + attribute) + graph.SerializeToString()
    model = ModelProto(ir_version=9, opset_import=[onnx.helper.make_opsetid("", 19)])
    return model.SerializeToString() + wire_field(7, inner)


def excesses(r: Draw) -> Refusals:
    """A tiny file asks for more memory or stack than any machine should give."""
    nodes = "big = ConstantOfShape(shape) y = Add(big, x)"
    case = Case("sound", nodes, {"x": r(1)}, {"shape": [2, 2, 2]}, dims={"x": [1]})
    model = build(case)[0]
    model.graph.initializer[0].raw_data = array([2**18] * 3).tobytes()
    yield Refusal("constant_of_absurd_shape", model, case.inputs)
    yield Refusal("if_nested_500_deep", nested_ifs(500), {"c": True, "x": r(2)})


FAMILIES: list[Family] = [
    *(image_limits, fp16_sums, fp16_variance, fp16_activations, fp16_attention_masks),
    *(fp16_softmax, fp16_tails, fp16_winograd, odd_channels, padding_lanes, broadcasting),
    *(resize, gather, pooling, convolutions, slices, pads, integers, casts, unusual_shapes),
    *(old_softmax, depth_to_space, grid_sample, ties, graph_outputs, weight_storage),
    *(dynamic_dims, not_a_model, bad_weights, bad_graphs, excesses),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write ONNX test cases.")
    parser.add_argument("dir", type=Path)
    write_all(parser.parse_args().dir)
