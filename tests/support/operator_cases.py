"""Compares with ONNX Runtime what ONNX's node tests leave out: the contributed operators, quantized weights,
and more sizes and attributes of the standard ones."""

import functools
import itertools
import re
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import batch
import sessions
from agreement import assemble, assert_agree, oracle


@dataclass
class Case:
    """In `nodes`, which is ONNX's text syntax, `ms.` stands for the domain com.microsoft."""

    name: str
    nodes: str
    feeds: dict
    weights: dict = field(default_factory=dict)
    opset: int = 21
    tolerance: float = 2e-5
    requantizes: bool = False  # a sum that lies on a tie may round to either code
    by_reference: bool = False  # ONNX Runtime lacks it, so ONNX's reference evaluator is the oracle
    later: Sequence[dict] = ()  # inputs of other sizes, for the same session
    today: str = ""  # ONNX Runtime lacks this opset, so it runs these nodes of opset 21 instead

    def build(self) -> tuple[onnx.ModelProto, dict]:
        text = self.nodes.replace("ms.", "com.microsoft.")
        nodes = onnx.parser.parse_graph(f"main () => () {{ {text} }}").node
        read = {name for node in nodes for name in node.input}
        outputs = [name for node in nodes for name in node.output if name and name not in read]
        feeds, weights = (
            {name: as_array(value) for name, value in given.items() if name in read}
            for given in (self.feeds, self.weights)
        )
        return assemble(nodes, feeds, weights, outputs, self.opset), feeds


def as_array(value: object) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def lines(template: str, *choices) -> str:
    """The template for each combination of the choices. A `#` becomes the line's number."""
    rows = enumerate(itertools.product(*choices))
    return "\n".join(template.format(*row).replace("#", str(number)) for number, row in rows) + "\n"


class Draw:
    def __init__(self, seed: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def __call__(self, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def scales(self, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.uniform(0.01, 0.03, shape), np.float32)

    def codes(self, dtype, *shape: int) -> np.ndarray:
        limits = ml_dtypes.iinfo(dtype)
        return np.asarray(self.rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def int32(*values) -> np.ndarray:
    return np.array(values, np.int32)


# Quantized weights


def dequantized_weights(r):
    for dtype in np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4:
        kind = np.dtype(dtype).name
        weights = {"w": r.codes(dtype, 75, 21), "s": r.scales(21), "z": r.codes(dtype, 21)}
        weights |= {"bs": r.scales(5, 21), "bz": r.codes(dtype, 5, 21)}
        nodes = """a = DequantizeLinear<axis=1>(w, s, z) ya = MatMul(x, a) va = MatMul(v, a)
            b = DequantizeLinear<axis=0, block_size=16>(w, bs, bz)
            yb = MatMul(x, b) vb = MatMul(v, b) g = Gemm<transB=1>(u, b)"""
        yield Case(f"weights_{kind}", nodes, {"x": r(9, 75), "v": r(1, 75), "u": r(5, 21)}, weights)
    nodes = lines("d{0} = DequantizeLinear<axis=0>(w{0}, s)", range(3))
    nodes += """c = Conv<pads=[1,1,1,1]>(x, d0) y = BatchNormalization(c, s, s, s, s)
        depthwise = Conv<group=12>(x, d1) up = ConvTranspose<strides=[2,2]>(x, d2)"""
    weights = {f"w{i}": r.codes(np.int8, 12, inputs, 3, 3) for i, inputs in enumerate((12, 1, 5))}
    yield Case("weights_conv", nodes, {"x": r(1, 12, 5, 4)}, weights | {"s": r.scales(12)})
    weights = {"w": r.codes(ml_dtypes.int4, 7, 9), "s": 0.5, "f": r(6, 8).astype(ml_dtypes.float8_e4m3fn)}
    nodes = "d = DequantizeLinear(w, s) y = Gather(d, i) e = DequantizeLinear(f, s) p = MatMul(x, e)"
    yield Case("weights_gathered_and_float8", nodes, {"i": [6, 0, -2], "x": r(3, 6)}, weights)


def bit_blocks(r):
    for bits, k, n, block in (4, 96, 24, 32), (4, 40, 7, 16), (8, 70, 9, 32), (2, 64, 8, 16):
        blocks = -(-k // block)
        weights = {f"b{i}": r.codes(np.uint8, n, blocks, block * bits // 8) for i in range(2)}
        weights |= {"s": r.scales(n, blocks), "z": r.codes(np.uint8, n, -(-blocks * bits // 8)), "c": r(n)}
        node = f"ms.MatMulNBits<K={k}, N={n}, bits={bits}, block_size={block}>"
        nodes = lines(f'p# = {node}({{0}}, {{1}}, "", c) y# = Neg(p#)', "xv", ["b0, s, z", 'b1, s, ""'])
        yield Case(f"matmul_{bits}_bits_{k}x{n}", nodes, {"x": r(2, 5, k), "v": r(1, k)}, weights)
    weights = {"b": r.codes(np.uint8, 6, 3, 8), "s": r.scales(18), "z": r(18) + 8}
    weights["g"] = r.rng.permutation(np.arange(48, dtype=np.int32) // 16)
    node = "ms.MatMulNBits<K=48, N=6, bits=4, block_size=16>"
    yield Case("matmul_bits_float_zero", f"y = {node}(x, b, s, z)", {"x": r(4, 48)}, weights)
    yield Case("matmul_bits_reordered", f'y = {node}(x, b, s, "", g)', {"x": r(4, 48)}, weights)
    for dtype, bits in (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4), (np.uint8, 4), (np.uint8, 8):
        packed = dtype == np.uint8 and bits == 4
        weights = {"w": r.codes(dtype, 9, 24 if packed else 48), "z": r.codes(dtype, 9, 2 if packed else 3)}
        nodes = lines(f"y# = ms.GatherBlockQuantized<block_size=16, bits={bits}>(w, i, s{{0}})", ["", ", z"])
        name = f"gather_blocks_{np.dtype(dtype).name}_{bits}"
        yield Case(name, nodes, {"i": [[8, 0], [-1, 3]]}, weights | {"s": r.scales(9, 3)})


def integer_products(r):
    feeds = {"a": r.codes(np.uint8, 2, 3, 600) | 0xF0, "za": np.uint8(1)}
    weights = {"b": r.codes(np.uint8, 600, 5) | 0xF0, "zb": np.uint8([0, 1, 2, 3, 4])}
    yield Case("integer_matmul_beyond_2_24", "y = MatMulInteger(a, b, za, zb)", feeds, weights)
    feeds = {"x": r.codes(np.uint8, 1, 40, 4, 3) | 0xF0, "zx": np.uint8(3)}
    nodes = "y = ConvInteger<pads=[1,1,1,1]>(x, w, zx) g = ConvInteger<group=2>(x, half, zx, zx)"
    weights = {"w": r.codes(np.uint8, 3, 40, 3, 3) | 0xF0, "half": r.codes(np.uint8, 4, 20, 2, 2)}
    yield Case("integer_conv_beyond_2_24", nodes, feeds, weights)
    nodes = """q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast<to=1>(p) y = Mul(f, s)
        fused = ms.DynamicQuantizeMatMul(x, w, ws, wz, c)
        half = ms.MatMulIntegerToFloat(q, w, s, ws, z, wz, c)"""
    weights = {
        "w": r.codes(np.int8, 20, 6) // 2,
        "ws": r.scales(6),
        "wz": r.codes(np.int8, 6) // 9,
        "c": r(6),
    }
    yield Case("dynamic_int8", nodes, {"x": r(2, 4, 20)}, weights)
    yield Case("dynamic_large", "q, s, z = DynamicQuantizeLinear(x)", {"x": r(130, 130).round(1)})


def linear_operators(r):
    for dtype in np.uint8, np.int8:
        middle = dtype(120 if dtype == np.uint8 else -8)
        feeds = {"x": r.codes(dtype, 1, 4, 5, 6), "b": r.codes(dtype, 4, 1, 6), "m": r.codes(dtype, 5, 6)}
        feeds["flag"] = r(5, 6) > 0
        weights = {
            "s": 0.0213,
            "z": middle,
            "t": 0.0377,
            "fine": 1 / 256,
            "big": 0.21,
            "c": int32(9, -700, 80),
        }
        weights |= {"w": r.codes(np.int8, 3, 4, 3, 3) // 2, "ws": r.scales(3), "wz": np.int8([0, 0, 0])}
        weights |= {"n": r.codes(np.int8, 6, 3) // 2, "nt": r.codes(np.int8, 3, 6) // 2}
        nodes = lines("a# = ms.QLinear{0}(x, s, z, b, t, z, t, z)", ["Add", "Mul"])
        nodes += lines(
            "u# = ms.QLinear{0}(x, s, z, t, z)",
            ["Sigmoid", "LeakyRelu<alpha=0.2>", "GlobalAveragePool", "GlobalAveragePool<channels_last=1>"]
            + [f"AveragePool<kernel_shape=[3,3], pads=[1,0,1,0], channels_last={last}>" for last in (0, 1)],
        )
        nodes += """soft = ms.QLinearSoftmax<axis=-1, opset=13>(x, s, z, fine, z)
            joined = ms.QLinearConcat<axis=1>(t, z, x, s, z, x, t, z)
            where = ms.QLinearWhere(flag, x, s, z, b, t, z, t, z)
            conv = QLinearConv<pads=[1,1,1,1]>(x, s, z, w, ws, wz, big, z, c)
            product = QLinearMatMul(x, s, z, n, ws, wz, big, z)
            gemm = ms.QGemm<transB=1, alpha=0.5>(m, s, z, nt, ws, wz, c, big, z)
            real = ms.QGemm(m, s, z, n, ws, wz, c)
            d = ms.DequantizeLinear(x, s, z) q = ms.QuantizeLinear(d, t, z)"""
        yield Case(f"qlinear_{np.dtype(dtype).name}", nodes, feeds, weights, requantizes=True)


# Contributed operators


def fusions(r):
    feeds = {"x": r(2, 3, 8), "skip": r(2, 3, 8), "row": r(3, 8)}
    nodes = """a = ms.Gelu(x) b = ms.BiasGelu(x, c) f = ms.FastGelu(x, c) e = ms.FastGelu(x)
        q = ms.QuickGelu(x) k = ms.QuickGelu<alpha=1.0>(x) rms = SimplifiedLayerNormalization(x, g)
        n, "", "", sum = ms.SkipLayerNormalization(x, skip, g, c, g) o = ms.SkipLayerNormalization(x, row, g)
        m, "", "", total = ms.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, skip, g, c)"""
    yield Case("fused_activations_and_norms", nodes, feeds, {"c": r(8), "g": r(8)}, opset=17)
    activations = ['"Relu"', '"Tanh"', '"Sigmoid"', '"LeakyRelu", activation_params=[0.1]']
    activations += [f'"{name}", activation_params=[0.2, 0.6]' for name in ("Clip", "HardSigmoid")]
    nodes = lines("y# = ms.FusedConv<activation={0}>(x, w, b{1})", activations, [", z"])
    nodes += 'g = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.3, transB=1>(m, m, b)'
    feeds = {"x": r(1, 2, 4, 4), "z": r(1, 3, 2, 2), "m": r(3, 5)}
    yield Case("fused_conv", nodes, feeds, {"w": r(3, 2, 3, 3), "b": r(3)})
    node = "y# = ms.FusedMatMul<alpha=0.5, transA={0}, transB={1}, transBatchA={2}, transBatchB={2}>(a, b)"
    yield Case("fused_matmul", lines(node, *[(0, 1)] * 3), {"a": r(3, 3, 3, 3), "b": r(3, 3, 3, 3)})
    feeds = {"ids": int32([1, 4, 2], [0, 3, 3]), "kinds": int32([0, 1, 1], [0, 0, 1])}
    feeds |= {"mask": int32([1, 1, 0], [1, 1, 1]), "places": int32([3, 1, 0])}
    nodes = """y, n, sum = ms.EmbedLayerNormalization(ids, kinds, w, p, k, g, b, mask, places)
        plain, none = ms.EmbedLayerNormalization(ids, "", w, p, "", g, b)"""
    yield Case("embedding", nodes, feeds, {"w": r(5, 8), "p": r(4, 8), "k": r(2, 8), "g": r(8), "b": r(8)})
    weights = {name: r.codes(np.uint8, 5, 8) for name in "wpk"} | {"g": r.codes(np.uint8, 8), "s": 0.02}
    nodes = """y, n = ms.QEmbedLayerNormalization(ids, kinds, w, p, k, g, g, mask,
        s, t, s, t, s, z, z, z, z, z)"""
    yield Case("embedding_quantized", nodes, feeds, weights | {"t": 0.01, "z": np.uint8(120)})


def attention(r):
    masks = {"ends": int32(3, 2), "spans": int32(3, 3, 0, 1), "flags": int32([1, 1, 0], [1, 1, 1])}
    masks["rows"] = np.int32([np.tri(3), np.ones((3, 3))])
    feeds = {"x": r(2, 3, 6), "bias": r(1, 2, 3, 3), "past": r(2, 2, 2, 4, 4), **masks}
    weights = {"w": r(6, 24) / 2, "c": r(24), "codes": r.codes(np.int8, 6, 24) // 2, "s": 0.01}
    nodes = lines("y# = ms.Attention<num_heads=2>(x, w, c, {0})", masks)
    nodes += """a = ms.Attention<num_heads=2, qkv_hidden_sizes=[6,6,12], scale=0.3>(x, w, c, "", "", bias)
        b, present = ms.Attention<num_heads=2, unidirectional=1>(x, w, c, "", past)
        u, qs, qz = DynamicQuantizeLinear(x) d = ms.QAttention<num_heads=2>(u, codes, c, qs, s, ends, qz)"""
    yield Case("attention", nodes, feeds, weights)
    feeds |= {"q": r(2, 3, 8), "k": r(2, 3, 8), "v": r(2, 3, 8), "pk": r(2, 2, 4, 4), "pv": r(2, 2, 4, 4)}
    nodes = lines("y# = ms.MultiHeadAttention<num_heads=2>(q, k, v, c, {0}, bias)", ["ends", "flags", "rows"])
    nodes += """cross = ms.MultiHeadAttention<num_heads=2>(q, pk, pv)
        a, nk, nv = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, c, "", "", pk, pv)"""
    yield Case("attention_multi_head", nodes, feeds, weights)


def rotations(r):
    tables = {"cos": np.cos(angles := r(12, 8)), "sin": np.sin(angles)}
    feeds = {"x": r(2, 3, 32), "split": r(2, 2, 3, 16), "wide": r(2, 3, 48), "start": [4]}
    feeds["ids"] = [[1, 2, 3], [0, 7, 11]]
    nodes = lines(
        "y# = ms.RotaryEmbedding<interleaved={0}>({1}, cos, sin)", (0, 1), ("x, ids", "split, start")
    )
    nodes += "part = ms.RotaryEmbedding<num_heads=2, rotary_embedding_dim=16>(wide, ids, cos, sin)"
    yield Case("rotary", nodes, feeds, tables)
    steps = {"prompt": (2, 4, 0), "token": (2, 1, 5), "chunk": (1, 3, 2)}
    for name, (rows, fresh, past) in steps.items():
        feeds = {"q": r(rows, fresh, 64), "k": r(rows, fresh, 32), "v": r(rows, fresh, 32)}
        feeds |= {"all": r(rows, fresh, 128), "pk": r(rows, 2, past, 16), "pv": r(rows, 2, past, 16)}
        feeds |= {"last": np.full(rows, past + fresh - 1, np.int32), "bias": r(1, 4, fresh, past + fresh)}
        feeds["last"][1:] -= 2 * (name == "token")
        node = """y{0}, k{0}, v{0} = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2{1}>(
            {2}, pk, pv, last, n{3})"""
        forms = [
            ("", "q, k, v", ""),
            (", do_rotary=1", 'all, "", ""', ", cos, sin"),
            (", do_rotary=1, rotary_interleaved=1, local_window_size=2", "q, k, v", ", cos, sin"),
            (", softcap=2.0, scale=0.4", "q, k, v", ', "", "", "", bias, sink'),
        ]
        nodes = "\n".join(node.format(i, *form) for i, form in enumerate(forms))
        yield Case(f"grouped_{name}", nodes, feeds, tables | {"n": np.int32(past + fresh), "sink": r(4)})


# Standard operators


def regions(r):
    boxes = [[0.5, 1, 9, 7.2], [-3, -2, 14, 11], [4, 4, 4.2, 4.1], [8, 6, 70, 56]]
    feeds = {"x": r(2, 2, 6, 7), "boxes": boxes, "i": [0, 1, 1, 0], "rois": np.c_[[0, 1, 1, 0], boxes]}
    node = """y# = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, sampling_ratio={0},
        mode="{1}", coordinate_transformation_mode="{2}">(x, boxes, i)"""
    nodes = lines(node, (0, 2), ("avg", "max"), ("half_pixel", "output_half_pixel"))
    yield Case("regions", nodes + "m = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, rois)", feeds)
    feeds |= {"boxes": r(0, 4), "i": np.zeros(0, np.int64)}
    yield Case("regions_none", "y = RoiAlign(x, boxes, i)", feeds)
    feeds = {"x": r(2, 4, 5, 6), "o": r(2, 24, 3, 4), "m": r(2, 12, 3, 4)}
    nodes = """y = DeformConv<group=2, offset_group=2, strides=[2,1], pads=[1,0,1,0], dilations=[1,2]>(
        x, w, o, b, m)"""
    yield Case("deform_conv", nodes, feeds, {"w": r(6, 2, 3, 2), "b": r(6)}, opset=22)
    nodes = "y = Col2Im<strides=[2,1], pads=[1,0,1,1], dilations=[1,2]>(x, image, block)"
    yield Case("col2im", nodes, {"x": r(2, 12, 15)}, {"image": [5, 6], "block": [3, 2]})
    nodes = lines("y# = AffineGrid<align_corners={0}>({1})", (0, 1), ("flat, two", "deep, three"))
    weights = {"two": [2, 1, 3, 4], "three": [1, 1, 2, 3, 4]}
    yield Case("affine_grid", nodes, {"flat": r(2, 2, 3), "deep": r(1, 3, 4)}, weights)
    nodes = "y = CenterCropPad(x, all) z = CenterCropPad<axes=[-1]>(x, one)"
    yield Case("center_crop_pad", nodes, {"x": r(5, 4)}, {"all": [2, 7], "one": [1]})


def signals(r):
    feeds = {"real": r(2, 10, 3, 1), "complex": r(2, 7, 3, 2), "wave": r(2, 50, 1)}
    weights = {"one": 1, "short": 6, "long": 13, "hop": 7, "size": 16, "rate": 8000, "low": 20.0, "high": 4e3}
    nodes = lines("c# = DFT<inverse={0}>(complex, {1}, one)", (0, 1), ('""', "short", "long"))
    nodes += lines("r# = DFT<onesided={0}>(real, {1}, one)", (0, 1), ('""', "long"))
    nodes += lines("i# = DFT<onesided=1, inverse=1>(complex, {0}, one)", ('""', "long"))
    nodes += lines("w# = {0}Window<periodic={1}>(long)", ("Hann", "Hamming", "Blackman"), (0, 1))
    nodes += """window = HannWindow(size) s = STFT(wave, hop, window)
        t = STFT<onesided=0>(wave, hop, "", short)
        mel = MelWeightMatrix(short, size, rate, low, high) last = DFT(complex)"""
    yield Case("signals", nodes, feeds, weights, tolerance=1e-4)


def matrices(r):
    singular = [[1, 2, 3], [2, 4, 6], [0, 0, 0.0]]
    feeds = {"a": r(2, 3, 5, 5), "b": r(1, 1), "c": [singular, np.eye(3)[::-1].tolist()]}
    yield Case("determinants", lines("y# = Det({0})", feeds), feeds)
    for length in 1, 70:
        feeds = {"q": r(1, length, 8), "k": r(1, length, 4) / 2, "v": r(1, length, 3), "past": r(1, 1, 4, 3)}
        feeds |= {"decay": -np.abs(r(1, length, 4)) / 9, "beta": np.abs(r(1, length, 1)) / 3}
        nodes = "y, state = LinearAttention<q_num_heads=2, kv_num_heads=1>(q, k, v, past, decay, beta)"
        yield Case(f"linear_attention_{length}", nodes, feeds, opset=27, by_reference=True)


def edges(r):
    """Empty tensors, scalars, and the highest rank."""
    feeds = {"none": r(2, 0, 3), "one": r(), "deep": r(2, 1, 2, 3, 1, 2, 2, 3)}
    weights = {"first": [0], "second": [1], "axis": 1, "w": r(3, 4), "nowhere": np.zeros(0, np.int64)}
    nodes = lines("a# = {0}({1})", ("Relu", "Transpose", "Flatten<axis=0>", "Shape", "Size"), feeds)
    nodes += lines("r# = Reduce{0}({1}, second)", ("Sum", "Max", "Prod", "L2"), ("none", "deep"))
    nodes += lines(
        "b# = {0}",
        [
            form.format(x)
            for form in (
                "Softmax({})",
                "MatMul({}, w)",
                "CumSum({}, axis)",
                "Gather({}, nowhere)",
                "Trilu({})",
            )
            for x in ("none", "deep")
        ],
    )
    nodes += "s = ReduceSum(one) e = Expand(one, first) u = Unsqueeze(one, first) m = Mul(one, none)"
    yield Case("edges", nodes, feeds, weights)


def old_opsets(r):
    """Until opsets 10 to 13, these were attributes."""
    nodes = """a = Slice<starts=[1], ends=[-1], axes=[3]>(x) b = Pad<pads=[0,0,1,0,0,0,0,2], value=2.0>(x)
        c = Clip<min=-0.5>(x) d, e = Split<axis=1, split=[1,2]>(x) f = Squeeze<axes=[0]>(x)
        g = Unsqueeze<axes=[1,5]>(x) h = ReduceSum<axes=[1]>(x) i = Softmax(x) j = Hardmax<axis=2>(x)
        k = Dropout<ratio=0.3>(x) m = LRN<size=3>(x)"""
    nodes += lines('u# = Upsample<scales=[1.0,1.0,2.0,3.0], mode="{0}">(x)', ("nearest", "linear"))
    yield Case("opset_7", nodes, {"x": r(1, 3, 4, 5)}, opset=7)
    nodes = lines('y# = Resize<mode="{0}">(x, {1})', ("nearest", "linear"), ("up", "down"))
    yield Case(
        "opset_10", nodes, {"x": r(1, 2, 5, 7)}, {"up": [1, 1, 1.5, 2.3], "down": [1, 1, 0.6, 0.4]}, 10
    )


def first_opsets(r):
    feeds = {"x": r(2, 3, 4, 3), "w": r(2, 3, 2, 2), "m": r(3, 3), "i": [2, 0]}
    nodes = """a = Conv<strides=[2,1]>(x, w) b = MaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(x)
        c = Softmax(x) d = ReduceMean<axes=[1]>(x) e = Gather<axis=1>(x, i) f = MatMul(x, m)
        g, h = TopK<k=2>(x) j = Slice<starts=[1], ends=[3], axes=[2]>(x) k = ArgMax<axis=2>(x)"""
    yield Case("opset_1", nodes + "y = Reshape<shape=[0,-1,2], consumed_inputs=[0]>(x)", feeds, opset=1)
    nodes = """a = Selu(x) b = Clip<max=0.5>(x) c = Cast<to=6>(x) d = Tile(m, twice) e = Sum(x, x)
        f = Pad<pads=[1,0,0,2], mode="edge">(m) g = LpPool<kernel_shape=[2,2], p=3>(x)
        h, j = Split<axis=2>(x) k = Concat<axis=0>(m, m) y = InstanceNormalization(x, s, s)"""
    yield Case("opset_6", nodes, feeds, {"twice": [2, 1], "s": r(3)}, opset=6)

    feeds = feeds | {
        "v": np.abs(r(3)),
        "p": r(3, 4),
        "n": r(2, 1),
        "one": r(1, 1),
        "s": r(3, 1, 1),
        "t": r(3, 4, 3),
    }
    feeds |= {"u": np.abs(r(3, 4, 3)), "yes": r(3, 3) > 0, "row": np.array([True, False, True])}
    weights = {"a1": [1], "a2": [2], "a12": [1, 2], "a23": [2, 3], "none": np.int64([]), "pads": [1, 0, 0, 2]}
    weights |= {"two": 2.0, "first": 1.0, "lengths": [1.0, 3.0], "parts": [1, 3], "tiles": [1, 2, 1, 1]}
    weights |= {"scales": [1, 1, 2, 1.5], "third": 1 / 1.5, "power": 1.5}
    channels = "vc = Unsqueeze(v, a12)"
    pairs = {
        "broadcasts": [
            ("a = Add<broadcast=1, axis=1>(x, v)", f"{channels} a = Add(x, vc)"),
            ("b = Sub<broadcast=1>(x, v)", "b = Sub(x, v)"),
            ("c = Mul<broadcast=1, axis=1>(x, p)", "pc = Unsqueeze(p, a2) c = Mul(x, pc)"),
            ("d = Div<broadcast=1, axis=0>(x, n)", "nc = Unsqueeze(n, a23) d = Div(x, nc)"),
            ("e = Greater<broadcast=1, axis=1>(x, v)", "e = Greater(x, vc)"),
            ("f = Less<broadcast=1, axis=3>(x, one)", "f = Less(x, one)"),
            ("g = Pow<broadcast=1, axis=0>(u, v)", "g = Pow(u, vc)"),
            ("h = Xor<broadcast=1, axis=0>(yes, row)", "rc = Unsqueeze(row, a1) h = Xor(yes, rc)"),
            ("j = Add<consumed_inputs=[0,0]>(t, u)", "j = Add(t, u)"),
            ("k = PRelu(x, v) q = PRelu(x, s)", "k = PRelu(x, vc) q = PRelu(x, s)"),
            ("y = Gemm<broadcast=1, transB=1>(m, m, v)", "y = Gemm<transB=1>(m, m, v)"),
        ],
        "shapes": [
            ('a = Cast<to="INT32">(x)', "a = Cast<to=6>(x)"),
            ("b = Concat(x, x)", "b = Concat<axis=1>(x, x)"),
            ("c = Pad<paddings=[1,0,0,2], value=2.0>(m)", "c = Pad(m, pads, two)"),
            ("d, e = Split<axis=2>(x, lengths)", "d, e = Split<axis=2>(x, parts)"),
            ("f = Tile(x, two, first)", "f = Tile(x, tiles)"),
            ("g = Reshape<shape: ints = []>(one)", "g = Reshape(one, none)"),
            (
                'h = Upsample<height_scale=2.0, width_scale=1.5, mode="bilinear">(x)',
                'h = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, "", scales)',
            ),
        ],
        "layers": [
            ("a = Selu(x)", "a = Selu<alpha=1.6732, gamma=1.0507>(x)"),
            ("b = Dropout<is_test=1>(x)", "b = Identity(x)"),
            (
                "c = GlobalLpPool<p=1.5>(x)",
                "c1 = Abs(x) c2 = Pow(c1, power) c3 = ReduceSum(c2, a23) c = Pow(c3, third)",
            ),
            ("d = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0]>(x)",) * 2,
            (
                "e = BatchNormalization<is_test=1, spatial=0>(x, v, v, v, v)",
                "e = BatchNormalization(x, v, v, v, v)",
            ),
            ("f = BatchNormalization(x, v, v, v, v)",) * 2,
            (
                "g, h, j = BatchNormalization<is_test=0>(x, v, v, v, v)",
                "g, h, j = BatchNormalization<training_mode=1>(x, v, v, v, v)",
            ),
            ("k = RNN<hidden_size=3, output_sequence=1>(t, wr, wr)", "k = RNN<hidden_size=3>(t, wr, wr)"),
        ],
    }
    weights["wr"] = r(1, 3, 3)
    for name, rows in pairs.items():
        early, today = map("\n".join, zip(*rows, strict=True))
        yield Case(f"opset_1_{name}", early, feeds, weights, opset=1, tolerance=5e-6, today=today)
    nodes = "y, mean, variance, saved, inverse = BatchNormalization<momentum=0.7>(x, v, v, v, v)"
    yield Case("opset_9_training", nodes, feeds, opset=9)


def nonstandard(r):
    """What ONNX Runtime runs in ONNX's own domain beyond the standard."""
    nodes = """a = Affine<alpha=1.5, beta=-2.0>(x) b = Scale<scale=0.3>(x) c = ThresholdedRelu<alpha=0.2>(x)
        d = ImageScaler<scale=0.5, bias=[1.0,-2.0,3.0]>(x) e = ScaledTanh<alpha=2.0, beta=0.7>(x)
        f = ParametricSoftplus<alpha=2.0, beta=0.7>(x) g = Crop<border=[1,2,0,1]>(x)
        h = Crop<border=[2,1,0,0], scale=[3,2]>(x) i = DynamicSlice(x, starts, ends, axes) j = Affine(x)
        k = MemcpyFromHost(x) m = MeanVarianceNormalization<normalize_variance=0>(v)"""
    nodes += lines("y# = MeanVarianceNormalization<across_channels={0}>(x)", (0, 1))
    feeds = {"x": r(2, 3, 5, 6), "v": r(2, 3, 4), "starts": [1, -3], "ends": [9, -1], "axes": [3, 2]}
    yield Case("nonstandard_withdrawn", nodes, feeds, opset=7, later=[{"x": r(1, 3, 7, 4)}])
    nodes = """a, mean, inverse = LayerNormalization<axis=1, epsilon=0.01>(x, g, g)
        b = LayerNormalization(half, g) c, root = SimplifiedLayerNormalization<axis=1, epsilon=0.01>(x, g)"""
    feeds = {"x": r(2, 3, 4), "half": r(2, 4).astype(np.float16)}
    yield Case("nonstandard_norms", nodes, feeds, {"g": r(4)}, opset=14)


def changing_sizes(r):
    def step(past, fresh):
        feeds = {"x": r(1, fresh, 32), "pk": r(1, 1, past, 16), "pv": r(1, 1, past, 16)}
        return feeds | {"last": int32(past + fresh - 1), "total": np.int32(past + fresh)}

    nodes = """all = ms.MatMulNBits<K=32, N=64, block_size=16>(x, b, s)
        a, k, v = ms.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
            all, "", "", pk, pv, last, total, cos, sin)
        y = ms.SkipSimplifiedLayerNormalization(a, x, g)"""
    weights = {
        "b": r.codes(np.uint8, 64, 2, 8),
        "s": r.scales(64, 2),
        "g": r(32),
        "cos": r(12, 8),
        "sin": r(12, 8),
    }
    later = [step(3, 1), step(4, 1), step(5, 1), step(0, 5), step(5, 2)]
    yield Case("changing_decoder", nodes, step(0, 3), weights, later=later)

    def signal(length):
        return {"wave": r(1, length, 1), "x": r(2, length, 4), "codes": r.codes(np.uint8, length, 300)}

    nodes = """s = STFT(wave, hop, "", size) c = CumSum<reverse=1, exclusive=1>(x, axis)
        a = ms.Attention<num_heads=2, unidirectional=1>(x, w, bias) i = MatMulInteger(codes, bytes)"""
    weights = {
        "hop": 2,
        "size": 4,
        "axis": 1,
        "w": r(4, 12),
        "bias": r(12),
        "bytes": r.codes(np.uint8, 300, 2),
    }
    yield Case("changing_length", nodes, signal(6), weights, later=[signal(9), signal(37)])


FAMILIES = [
    *(dequantized_weights, bit_blocks, integer_products, linear_operators, fusions, attention, rotations),
    *(regions, signals, matrices, edges, old_opsets, first_opsets, nonstandard, changing_sizes),
]


@functools.cache
def cases() -> dict[str, Case]:
    return {case.name: case for family in FAMILIES for case in family(Draw(family.__name__))}


def check(name: str, **options) -> None:
    case = cases()[name]
    model, first = case.build()
    with sessions.Session(model, **options) as session:
        for changes in {}, *case.later:
            feeds = first | {key: as_array(value) for key, value in changes.items()}
            compare(case, model, feeds, session.run(feeds))


def compare(case: Case, model: onnx.ModelProto, feeds: dict, got: dict) -> None:
    if case.by_reference:
        want = dict(zip(got, ReferenceEvaluator(model).run(None, feeds), strict=True))
    elif case.today:
        restated, read = replace(case, nodes=case.today, opset=21).build()
        want = oracle(restated, {name: feeds[name] for name in read})
        assert set(want) == set(got)
    else:
        want = oracle(model, feeds)
    for output in [key for key, value in want.items() if case.requantizes and value.itemsize == 1]:
        assert (got[output].dtype, got[output].shape) == (want[output].dtype, want[output].shape), output
        steps = np.abs(got[output].astype(int) - want.pop(output))
        assert steps.max() <= 1 and steps.sum() <= 1 + steps.size // 50, f"{output} is off by {steps.ravel()}"
    assert_agree(got, want, case.tolerance)


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    args = parser.parse_args()
    return batch.report(check, [name for name in cases() if re.search(args.pattern, name)], args)


if __name__ == "__main__":
    sys.exit(main())
