"""Compares seeded random graphs with ONNX Runtime.

A graph grows a node at a time. ONNX Runtime runs each new node twice, once on operands with a little noise,
and the node is kept only if it is valid and does not magnify the noise. A graph that also accepts other input
sizes is run on those too, in the same session, so that its sizes become symbols. Results are read again by
later nodes and as outputs, and the file lists the nodes in any order.
"""

import functools
import itertools
import math
import sys

import numpy as np
import onnx
from onnx import helper

import batch
import sessions
from agreement import assemble, assert_agree, distance, oracle

OPSET = 20
SIZES = [1, 1, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 16, 17, 24, 33]
PROFILES = ["adreno", "mali", "intel", "amd", "nvidia", "minimal"]
MOST_ELEMENTS = 6000
NOISE, STABLE, TOLERANCE = 3e-7, 2e-5, 2e-4


class Graph:
    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.nodes, self.feeds, self.weights = [], {}, {}
        self.values, self.noisy, self.floats = {}, {}, []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def draw(self, shape) -> np.ndarray:
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def source(self, value, fed: bool = False) -> str:
        name = f"t{len(self.values)}"
        value = np.asarray(value, np.int64) if isinstance(value, list) else np.asarray(value)
        (self.feeds if fed else self.weights)[name] = self.values[name] = self.noisy[name] = value
        return name

    def fresh(self, shape, scale: float = 1) -> str:
        return self.source(self.draw(shape) * np.float32(scale), fed=self.chance(0.3))

    def like(self, shape) -> str:
        """A tensor that broadcasts with this shape: often one that exists already."""
        known = [name for name in self.floats if self.values[name].shape == tuple(shape)]
        if known and self.chance(0.55):
            return self.pick(*known)
        kept = shape[self.between(0, len(shape)) if self.chance(0.4) else 0 :]
        return self.fresh([1 if self.chance(0.3) else size for size in kept])

    def shake(self, value: np.ndarray) -> np.ndarray:
        if value.dtype != np.float32:
            return value
        return np.asarray(value + self.draw(value.shape) * np.float32(NOISE * np.abs(value).max(initial=0)))

    def evaluate(self, node: onnx.NodeProto, values: dict, noisy: dict) -> bool:
        """Adds the node's results to both tables, if it is fit to keep."""
        operands = [{name: table[name] for name in node.input if name} for table in (values, noisy)]
        model = assemble([node], operands[0], {}, node.output, OPSET)
        try:
            exact, shaken = (oracle(model, feeds) for feeds in operands)
        except Exception:  # ONNX Runtime's errors have no common base
            return False
        if not is_stable(exact, shaken):
            return False
        values |= exact
        noisy |= {name: self.shake(value) for name, value in shaken.items()}
        return True

    def add(self, op: str, *inputs: str, outputs: int = 1, **attributes) -> str:
        """Raises ValueError if the node is not fit to keep."""
        names = [f"t{len(self.values) + i}" for i in range(outputs)]
        node = helper.make_node(op, inputs, names, **attributes)
        if not self.evaluate(node, self.values, self.noisy):
            raise ValueError(op)
        self.nodes.append(node)
        self.floats += [name for name in names if self.values[name].dtype == np.float32]
        return names[0]


def is_stable(exact: dict, noisy: dict) -> bool:
    return all(
        0 < value.size <= MOST_ELEMENTS
        and np.abs(value.astype(np.float64)).max() < 1e4
        and distance(noisy[name], value) <= STABLE
        for name, value in exact.items()
    )


# Each step adds a few nodes that read `x`, of this shape.


def unary(g, x, shape):
    ops = "Relu Sigmoid Tanh Neg Abs Exp Erf Gelu HardSwish Softplus LeakyRelu Elu Sin Floor Sign Identity"
    g.add(g.pick(*ops.split()), x)


def binary(g, x, shape):
    operands = [x, g.like(shape)][:: g.pick(1, -1)]
    g.add(g.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min"), *operands)


def choose(g, x, shape):
    g.add("Where", g.add(g.pick("Less", "GreaterOrEqual"), g.like(shape), x), x, g.like(shape))


def integers(g, x, shape):
    to = g.pick(onnx.TensorProto.INT32, onnx.TensorProto.INT64, onnx.TensorProto.INT8)
    bounds = [g.source(np.float32(bound)) for bound in (-20, 20)]  # a cast out of range is undefined
    whole = g.add("Cast", g.add("Clip", x, *bounds), to=to)
    operand = g.source(np.asarray(g.pick(-3, 2, 5), g.values[whole].dtype))
    g.add("Cast", g.add(g.pick("Add", "Mul", "Div", "Mod", "Max"), whole, operand), to=onnx.TensorProto.FLOAT)


def transpose(g, x, shape):
    g.add("Transpose", x, perm=g.rng.permutation(len(shape)).tolist())


def reshape(g, x, shape):
    kept = g.between(0, len(shape) - 1)
    rest, sizes = math.prod(shape[kept:]), []
    for _ in range(min(g.between(0, 3), 7 - kept)):  # a rank of at most 8
        sizes.append(g.pick(*[d for d in range(1, rest + 1) if rest % d == 0]))
        rest //= sizes[-1]
    sizes.insert(g.between(0, len(sizes)), -1)
    g.add("Reshape", x, g.source([0] * kept + sizes))


def cut(g, x, shape):
    axis = g.between(0, len(shape) - 1)
    ends = sorted(g.between(0, shape[axis]) for _ in range(2))
    step = g.pick(1, 1, 1, 2, 3, -1, -2)
    start, end = ends if step > 0 else (ends[1], ends[0] - 1 - shape[axis])
    g.add("Slice", x, *(g.source([value]) for value in (start, g.pick(end, 99 * step), axis, step)))


def split(g, x, shape):
    count = g.between(2, 3)
    g.add("Split", x, outputs=count, num_outputs=count, axis=g.between(-len(shape), len(shape) - 1))


def concat(g, x, shape):
    axis = g.between(0, len(shape) - 1)
    known = [name for name in g.floats if g.values[name].shape == shape]
    other = g.fresh([*shape[:axis], g.pick(*SIZES), *shape[axis + 1 :]])
    g.add("Concat", *g.rng.permutation([x, other, g.pick(*known)])[: g.between(2, 3)].tolist(), axis=axis)


def pad(g, x, shape):
    pads = [g.between(0, min(2, size - 1)) * g.chance(0.5) for size in shape * 2]
    g.add(
        "Pad", x, g.source(pads), g.pick("", g.source(g.draw(()))), mode=g.pick("constant", "reflect", "edge")
    )


def repeat(g, x, shape):
    if g.chance(0.5):
        g.add("Tile", x, g.source([g.pick(1, 1, 2, 3) for _ in shape]))
    else:
        wide = g.add("Unsqueeze", x, g.source([g.between(0, len(shape))]))
        g.add(
            "Expand", wide, g.source([g.between(1, 5) if size == 1 else 1 for size in g.values[wide].shape])
        )


def gather(g, x, shape):
    axis = g.between(0, len(shape) - 1)
    indices = g.rng.integers(-shape[axis], shape[axis], g.pick((), (3,), (5,), (2, 2)))
    g.add("Gather", x, g.source(indices, fed=g.chance(0.5)), axis=axis)


def reduce(g, x, shape):
    axes = g.rng.permutation(len(shape))[: g.between(1, len(shape))].tolist()
    op = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
    keep = g.between(0, 1)
    result = g.add(op, x, g.source(axes), keepdims=keep)
    if keep and g.chance(0.5):
        g.add("Sub", x, result)


def search(g, x, shape):
    axis = g.between(0, len(shape) - 1)
    g.add("GatherElements", x, g.add(g.pick("ArgMax", "ArgMin"), x, axis=axis), axis=axis)


def accumulate(g, x, shape):
    axis = g.source(np.int64(g.between(0, len(shape) - 1)))
    g.add("CumSum", x, axis, reverse=g.between(0, 1), exclusive=g.between(0, 1))


def normalise(g, x, shape):
    axis, kind = g.between(0, len(shape) - 1), g.between(0, 3)
    if kind < 2:
        g.add(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)
    elif kind == 2:
        g.add("LayerNormalization", x, g.fresh(shape[axis:]), g.fresh(shape[axis:]), axis=axis)
    elif math.prod(shape[2:]) > 1:  # of one element, ONNX Runtime's result is mostly rounding error
        g.add("InstanceNormalization", x, g.fresh(shape[1:2]), g.fresh(shape[1:2]))


def matmul(g, x, shape):
    """Several products of one tensor may be merged."""
    for _ in range(g.pick(1, 1, 1, 2, 3)):
        batches = [g.pick(1, size) for size in shape[:-2]] if g.chance(0.2) else []
        columns = g.pick(8, 16, *SIZES)
        product = g.add("MatMul", x, g.fresh([*batches, shape[-1], columns], shape[-1] ** -0.5))
        if g.chance(0.5):
            g.add("Add", product, g.fresh([columns]))


def quantized_matmul(g, x, shape):
    for _ in range(g.pick(1, 2)):
        columns, dtype = g.pick(8, 16, *SIZES), g.pick(np.int8, np.uint8)
        codes, zeros = (g.rng.integers(0, 256, s).astype(dtype) for s in ((shape[-1], columns), columns))
        scales = g.source(g.draw(columns) / np.float32(300))
        g.add("MatMul", x, g.add("DequantizeLinear", g.source(codes), scales, g.source(zeros), axis=1))


def attend(g, x, shape):
    keys = g.pick(x, g.fresh([*shape[:-2], g.pick(*SIZES), shape[-1]]))
    swap = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    scores = g.add("MatMul", x, g.add("Transpose", keys, perm=swap))
    scores = g.add("Mul", scores, g.source(np.float32(shape[-1] ** -0.5)))
    if g.chance(0.5):
        scores = g.add("Add", scores, g.like(g.values[scores].shape))
    g.add("MatMul", g.add("Softmax", scores), keys)


def window(g, shape):
    kernel = [g.pick(1, 1, 2, 3, 3, 5) for _ in shape[2:]]
    pads = [g.between(0, size // 2) for size in kernel * 2]
    return {"kernel_shape": kernel, "pads": pads, "strides": [g.pick(1, 1, 1, 2, 3) for _ in kernel]}


def convolve(g, x, shape):
    attributes, transposed = window(g, shape), g.chance(0.25)
    kernel, channels = attributes["kernel_shape"], math.prod(shape[1:2])
    groups = g.pick(1, 1, channels, *[d for d in (2, 3) if channels % d == 0])
    each = g.pick(1, 1, 2) if groups == channels > 1 else g.pick(*SIZES)
    filters = [channels, each] if transposed else [each * groups, channels // groups]
    weights = g.fresh(filters + kernel, (channels // groups * math.prod(kernel)) ** -0.5)
    attributes |= {"group": groups, "dilations": [g.pick(1, 1, 1, 2) for _ in kernel]}
    bias = g.pick("", g.fresh([each * groups]))
    result = g.add("ConvTranspose" if transposed else "Conv", x, weights, bias, **attributes)
    if g.chance(0.3):
        statistics = [g.source(np.abs(g.draw(each * groups)) + np.float32(0.5)) for _ in range(4)]
        g.add("BatchNormalization", result, *statistics)


def pool(g, x, shape):
    attributes = window(g, shape)
    if any(size < kernel for size, kernel in zip(shape[2:], attributes["kernel_shape"], strict=True)):
        g.add("GlobalAveragePool", x)
    else:
        g.add(g.pick("MaxPool", "AveragePool"), x, ceil_mode=g.between(0, 1), **attributes)


def resample(g, x, shape):
    if len(shape) == 4 and shape[1] % 4 == 0:
        g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    else:
        scales = np.float32([1, 1] + [g.pick(2, 2, 4, 0.5) for _ in shape[2:]])
        g.add("Resize", x, "", g.source(scales), mode=g.pick("nearest", "linear"))


def twice(g, x, shape):
    """One node reads a tensor as both operands, perhaps at different places."""
    swapped = [axis for axis, size in enumerate(shape[:-1]) if size == shape[-1]]
    order = list(range(len(shape)))
    if swapped and g.chance(0.5):
        order[swapped[0]], order[-1] = order[-1], swapped[0]
        g.add(g.pick("Add", "Mul", "Max"), x, g.add("Transpose", x, perm=order))
    elif len(shape) > 1 and g.chance(0.3):
        g.add("MatMul", x, g.add("Transpose", x, perm=order[:-2] + order[:-3:-1]))
    else:
        g.add(g.pick("Add", "Mul", "Min"), x, x)


def rotate(g, x, shape):
    """Swaps two parts of an axis and negates one, as a rotary embedding does."""
    axis = g.pick(-1, -1, g.between(0, len(shape) - 1))
    g.add("Split", x, outputs=2, num_outputs=2, axis=axis)
    low, high = g.floats[-2:]
    g.add("Concat", g.add("Neg", high), low, axis=axis)


def branch(g, x, shape):
    """Adds a few steps that keep the shape, and returns their result."""
    for _ in range(g.pick(0, 1, 1, 1, 2, 2, 3)):
        g.pick(unary, binary, binary, binary, rotate, rotate, twice, normalise, accumulate)(g, x, shape)
        x = g.floats[-1] if g.values[g.floats[-1]].shape == shape else x
    return x


def diamond(g, x, shape):
    """Branches of one tensor, which is often a product's result, meet again."""
    if g.chance(0.5):
        (g.pick(matmul, convolve) if len(shape) > 2 else matmul)(g, x, shape)
        x = g.floats[-1]
    shape = g.values[x].shape
    if not shape:
        return
    ends = [branch(g, x, shape) for _ in range(g.pick(2, 2, 3))]
    functools.reduce(lambda a, b: g.add(g.pick("Add", "Add", "Mul", "Sub"), *[a, b][:: g.pick(1, -1)]), ends)


# Each step, with the least rank that it needs.
STEPS = [
    *[(step, 0) for step in (unary, unary, binary, binary, binary, choose, integers)],
    *[
        (step, 1)
        for step in (transpose, transpose, reshape, reshape, cut, split, concat, pad, repeat, gather)
    ],
    *[(step, 1) for step in (reduce, reduce, search, accumulate, normalise, matmul, quantized_matmul)],
    *[(step, 1) for step in (twice, rotate, diamond, diamond, diamond)],
    (attend, 2),
    *[(step, 3) for step in (convolve, convolve, convolve, pool, resample)],
]


def shuffled(g: Graph) -> list[onnx.NodeProto]:
    """The nodes as they grew, in another order that has producers first, or in any order at all."""
    if g.chance(0.2):
        return g.nodes
    waiting = [g.nodes[i] for i in g.rng.permutation(len(g.nodes))]
    if g.chance(0.2):
        return waiting
    nodes, known = [], {"", *g.feeds, *g.weights}
    while waiting:
        nodes.append(waiting.pop(next(i for i, node in enumerate(waiting) if known.issuperset(node.input))))
        known.update(nodes[-1].output)
    return nodes


def grow(seed: int, attempt: int = 0) -> tuple[Graph, onnx.ModelProto]:
    g = Graph(seed, attempt)
    shape = [0]
    while not 0 < math.prod(shape) <= MOST_ELEMENTS // 3:
        shape = [g.pick(*SIZES) for _ in range(g.pick(1, 2, 3, 3, 4, 4, 4, 5))]
    g.floats.append(g.source(g.draw(shape), fed=True))
    length, reuse, shown = g.between(4, 20), g.pick(0.1, 0.25, 0.6), g.pick(0, 0, 0.1, 0.3)
    while len(g.nodes) < length:
        x = g.pick(*g.floats) if g.chance(reuse) else g.floats[-1]
        step, rank = g.pick(*STEPS)
        try:
            if rank <= g.values[x].ndim <= 6:
                step(g, x, g.values[x].shape)
        except ValueError:
            continue
    read = {name for node in g.nodes for name in node.input}
    outputs = [name for node in g.nodes for name in node.output if name not in read or g.chance(shown)]
    g.feeds = {name: value for name, value in g.feeds.items() if name in read}
    weights = {name: value for name, value in g.weights.items() if name in read}
    model = assemble(shuffled(g), g.feeds, weights, outputs, OPSET)
    try:
        oracle(model, g.feeds)
    except Exception as error:  # it ran each node, but may infer other shapes for the whole than it computes
        if "ShapeInferenceError" not in str(error):
            raise
        return grow(seed, attempt + 1)
    return g, model


def other_sizes(g: Graph) -> list[dict]:
    """Inputs in which one of the first input's sizes is larger, wherever it occurs."""
    found = []
    for old in g.rng.permutation(g.values["t0"].shape):
        for new in old + 1, old + 4:
            feeds = {
                name: g.draw([new if size == old else size for size in value.shape])
                if value.dtype == np.float32
                else value
                for name, value in g.feeds.items()
            }
            values, noisy = g.weights | feeds, g.weights | feeds
            if len(found) < 2 and all(g.evaluate(node, values, noisy) for node in g.nodes):
                found.append(feeds)
    return found


def check(seed: int, **options) -> None:
    g, model = grow(seed)
    with sessions.Session(model, **options) as session:
        for feeds in g.feeds, *other_sizes(g):
            assert_agree(session.run(feeds), oracle(model, feeds), TOLERANCE)


def check_compiling(seed: int, target: str | None, **_) -> None:
    g, model = grow(seed)
    for profile, precision in itertools.product([target] if target else PROFILES, sessions.PRECISIONS):
        try:
            sessions.compile_for(model, g.feeds, profile, precision)
        except sessions.Error as failure:
            raise AssertionError(f"{profile} {precision}: {failure}") from None


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--show", action="store_true", help="print the first graph, and run nothing")
    parser.add_argument("--compile", action="store_true", help="only compile, for each profile and precision")
    args = parser.parse_args()
    if args.show:
        g, model = grow(args.first)
        print(*(f"{name}: {value.shape}" for name, value in g.values.items()))
        print(*map(helper.printable_node, model.graph.node), sep="\n")
        print("outputs:", *(port.name for port in model.graph.output))
        return 0
    seeds = range(args.first, args.first + args.count)
    return batch.report(check_compiling if args.compile else check, seeds, args)


if __name__ == "__main__":
    sys.exit(main())
