"""Times the decoding of a seeded language model shaped like GPT-2, with its cache kept on the device.

    python bench/decode.py --size gpt2 --variants f32 f16 4-bit

A time is that of a whole step through the Python package: setting the token, running, copying the logits
to the host and feeding the cache back. The logits of every step are checked against ONNX Runtime.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import texelrt
from command import positive

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

Array = NDArray[Any]
HEAD, BLOCK, POSITIONS, WARM_UP = 64, 32, 1024, 3
TOLERANCE = {"f32": 1e-4, "f16": 1e-2}


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    vocabulary: int


SIZES = {
    "tiny": Size(1, 384, 1001),
    "distilgpt2": Size(6, 768, 50257),
    "gpt2": Size(12, 768, 50257),
    "wide": Size(6, 2048, 32000),
}

# The precision, and the bits of a quantized weight.
VARIANTS: dict[str, tuple[Literal["f32", "f16"], int | None]] = {
    "f32": ("f32", None),
    "f16": ("f16", None),
    "8-bit": ("f16", 8),
    "4-bit": ("f16", 4),
    "4-bit-f32": ("f32", 4),
}


class Decoder:
    """Builds the model. Quantized weights are MatMulNBits, with a scale for each block of 32."""

    def __init__(self, size: Size, bits: int | None) -> None:
        self.size, self.bits, self.rng = size, bits, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.matrix_weights = 0
        self.caches = {f"present.{i}.{x}": f"past.{i}.{x}" for i in range(size.layers) for x in "kv"}
        self.file = self.build().SerializeToString()
        self.constants.clear()

    def matrix_bytes(self, precision: str) -> float:
        """What a step must read of the matrices."""
        each = self.bits / 8 + 4 / BLOCK if self.bits else 2 if precision == "f16" else 4
        return self.matrix_weights * each

    def constant(self, value: object) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, shape: tuple[int, ...], spread: float, mean: float = 0) -> str:
        return self.constant((self.rng.random(shape, np.float32) - 0.5) * (2 * spread) + mean)

    def node(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], output, **attributes))
        return output

    def product(self, x: str, depth: int, columns: int) -> str:
        self.matrix_weights += depth * columns
        spread = (3 / depth) ** 0.5
        if not self.bits:
            return self.node("MatMul", x, self.random((depth, columns), spread))
        codes = self.rng.integers(0, 256, (columns, depth // BLOCK, BLOCK * self.bits // 8), np.uint8)
        step = spread / 2 ** (self.bits - 1)
        inputs = x, self.constant(codes), self.random((columns, depth // BLOCK), 0.2 * step, step)
        shape: dict[str, Any] = {"K": depth, "N": columns, "bits": self.bits, "block_size": BLOCK}
        return self.node("MatMulNBits", *inputs, domain="com.microsoft", **shape)

    def linear(self, x: str, depth: int, columns: int) -> str:
        return self.node("Add", self.product(x, depth, columns), self.random((columns,), 0.1))

    def norm(self, x: str) -> str:
        shape = (self.size.width,)
        return self.node("LayerNormalization", x, self.random(shape, 0.1, 1), self.random(shape, 0.1))

    def attention(self, x: str, mask: str, layer: int) -> str:
        width = self.size.width
        joined = self.node("Reshape", self.linear(x, width, 3 * width), self.constant([1, 0, 3, -1, HEAD]))
        joined = self.node("Transpose", joined, perm=[2, 0, 3, 1, 4])
        q, k, v = (self.node("Gather", joined, self.constant(part)) for part in range(3))
        k = self.node("Concat", f"past.{layer}.k", k, axis=2, output=f"present.{layer}.k")
        v = self.node("Concat", f"past.{layer}.v", v, axis=2, output=f"present.{layer}.v")
        scores = self.node("MatMul", q, self.node("Transpose", k, perm=[0, 1, 3, 2]))
        scores = self.node("Add", self.node("Mul", scores, self.constant(np.float32(HEAD**-0.5))), mask)
        heads = self.node(
            "Transpose", self.node("MatMul", self.node("Softmax", scores), v), perm=[0, 2, 1, 3]
        )
        return self.linear(self.node("Reshape", heads, self.constant([1, 0, -1])), width, width)

    def positions_and_mask(self) -> tuple[str, str]:
        zero, one = self.constant(0), self.constant(1)
        seen = self.node("Gather", self.node("Shape", "past.0.k"), self.constant(2))
        end = self.node("Add", seen, self.node("Gather", self.node("Shape", "tokens"), one))
        positions = self.node("Range", seen, end, one)
        queries = self.node("Unsqueeze", positions, self.constant([1]))
        visible = self.node("LessOrEqual", self.node("Range", zero, end, one), queries)
        choices = self.constant(np.float32(0)), self.constant(np.finfo(np.float32).min)
        return positions, self.node("Where", visible, *choices)

    def build(self) -> onnx.ModelProto:
        width, vocabulary = self.size.width, self.size.vocabulary
        positions, mask = self.positions_and_mask()
        words = self.node("Gather", self.random((vocabulary, width), 1), "tokens")
        x = self.node("Add", words, self.node("Gather", self.random((POSITIONS, width), 1), positions))
        for layer in range(self.size.layers):
            x = self.node("Add", x, self.attention(self.norm(x), mask, layer))
            hidden = self.node("Gelu", self.linear(self.norm(x), width, 4 * width), approximate="tanh")
            x = self.node("Add", x, self.linear(hidden, 4 * width, width))
        self.node("Identity", self.product(self.norm(x), width, vocabulary), output="logits")

        port, heads = helper.make_tensor_value_info, width // HEAD
        inputs = [port("tokens", TensorProto.INT64, [1, "length"])]
        inputs += [port(name, TensorProto.FLOAT, [1, heads, "past", HEAD]) for name in self.caches.values()]
        outputs = [port("logits", TensorProto.FLOAT, [1, "length", vocabulary])]
        outputs += [port(name, TensorProto.FLOAT, [1, heads, "total", HEAD]) for name in self.caches]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def start(self, tokens: Array) -> dict[str, Array]:
        empty = np.zeros((1, self.size.width // HEAD, 0, HEAD), np.float32)
        return {"tokens": tokens, **dict.fromkeys(self.caches.values(), empty)}


def decode(
    session: texelrt.InferenceSession, model: Decoder, tokens: Array, prompt: int, pause: float = 0
) -> tuple[Array, list[float]]:
    """The logits of every position, and the seconds of each step after the prompt."""
    logits, seconds = [session.run(["logits"], model.start(tokens[:, :prompt]))[0]], []
    for position in range(prompt, tokens.shape[1]):
        started = time.perf_counter()
        session.feed_back(model.caches)
        logits += session.run(["logits"], {"tokens": tokens[:, position : position + 1]})
        seconds.append(time.perf_counter() - started)
        if pause:
            time.sleep(pause)
    return np.concatenate(logits, axis=1), seconds


def start_quickly(
    model: Decoder, precision: Literal["f32", "f16"], tokens: Array, args: argparse.Namespace
) -> tuple[Array, list[float]]:
    """Decodes from an empty cache, slowly enough for the final kernels to take over on the way."""
    with tempfile.TemporaryDirectory(prefix="texelrt-decode-", ignore_cleanup_errors=True) as cache:
        device = texelrt.Device(args.device, target=args.target, portable=args.portable, cache=cache)
        session = texelrt.InferenceSession(model.file, device=device, precision=precision, start="quick")
        return decode(session, model, tokens, args.prompt, pause=0.05)


def print_profile(launches: list[texelrt.Launch]) -> None:
    alike = defaultdict(list)
    for launch in launches:
        alike[launch.kernel, launch.schedule, launch.is_chained, launch.bytes].append(launch.milliseconds)
    for (kernel, schedule, is_chained, size), times in alike.items():
        each = f"{len(times):3} x {statistics.mean(times) * 1e3:7.2f} us {size / 1e6:7.2f} MB"
        print(f"    {each}  {'link  ' if is_chained else 'launch'} {kernel}  {schedule}")


def measure(model: Decoder, variant: str, tokens: Array, want: Array, args: argparse.Namespace) -> bool:
    """Prints a row of the table. False if the logits are wrong."""
    precision = VARIANTS[variant][0]
    device = texelrt.Device(args.device, target=args.target, portable=args.portable)
    session = texelrt.InferenceSession(model.file, device=device, precision=precision, start="full")
    step = {"tokens": tokens[:, -1:]}
    if args.tune:
        decode(session, model, tokens, args.prompt)
        session.tune(step, args.tune)
    got, seconds = decode(session, model, tokens, args.prompt)
    first, first_seconds = start_quickly(model, precision, tokens, args) if args.stalls else (got, seconds)
    error = float(np.max(np.linalg.norm([got - want, first - want], axis=3) / np.linalg.norm(want, axis=2)))
    median, stats = statistics.median(seconds[WARM_UP:]), session.stats()
    launches = session.profile(step)
    on_device, size = sum(launch.milliseconds for launch in launches), model.matrix_bytes(precision)
    print(
        f"| {variant} | {median * 1e3:.3f} | {size / median / 1e9:.0f} | {on_device:.3f} | {size / 1e6:.0f} "
        f"| {stats.device_bytes / 1e6:.0f} | {stats.launches} | {error:.1e} |",
        flush=True,
    )
    if args.stalls:
        print(f"    from an empty cache, the slowest step took {max(first_seconds) * 1e3:.0f} ms")
    if args.profile:
        print_profile(launches)
    return error <= TOLERANCE[precision]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--size", choices=SIZES, default="gpt2", help="default: gpt2")
    add("--variants", nargs="+", choices=VARIANTS, default=["f32", "f16", "4-bit"])
    add("--prompt", type=positive, default=80, metavar="N", help="tokens of the first run; default: 80")
    add("--tokens", type=positive, default=100, metavar="N", help="timed steps; default: 100")
    add("--device", metavar="TEXT", help="part of its name")
    add("--target", metavar="PROFILE", help="make the device behave as this profile")
    add("--portable", action="store_true", help="standard OpenCL only")
    add("--tune", type=positive, metavar="S", help="tune a step first")
    add("--profile", action="store_true", help="show the time of each kernel of a step")
    add("--stalls", action="store_true", help="also decode from an empty cache, and show the slowest step")
    args = parser.parse_args()
    if args.prompt + WARM_UP + args.tokens > POSITIONS:
        parser.error(f"the model has only {POSITIONS} positions")
    return args


def main() -> None:
    args = parse_arguments()
    size, wrong = SIZES[args.size], list[str]()
    tokens = np.random.default_rng(1).integers(0, size.vocabulary, (1, args.prompt + WARM_UP + args.tokens))
    print("| Weights | ms a token | GB/s | Kernels, ms | Matrices, MB | Held, MB | Launches | Error |")
    print("|---|" + "---:|" * 7)
    for bits in dict.fromkeys(VARIANTS[name][1] for name in args.variants):
        model = Decoder(size, bits)
        reference = onnxruntime.InferenceSession(model.file, providers=["CPUExecutionProvider"])
        (want,) = reference.run(["logits"], model.start(tokens))
        del reference
        names = [name for name in args.variants if VARIANTS[name][1] == bits]
        wrong += [name for name in names if not measure(model, name, tokens, want, args)]
    if wrong:
        sys.exit(f"the logits differ from ONNX Runtime's: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
