"""Writes the folder of a seeded decoder like Llama, with tied embeddings and a tokenizer of bytes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

BLOCK = 32
TEMPLATE = (
    "{% for m in messages %}<start>{{ m.role }}\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Size:
    layers: int
    heads: int
    cached_heads: int
    head: int
    hidden: int
    vocabulary: int
    context: int

    @property
    def width(self) -> int:
        return self.heads * self.head


SIZES = {
    "tiny": Size(2, 4, 2, 16, 96, 4096, 2048),
    "135m": Size(30, 9, 3, 64, 1536, 49152, 8192),
    "1b": Size(16, 32, 8, 64, 8192, 128256, 8192),
}


class Llama:
    """If `is_fused`, it has the operators of onnxruntime-genai's builder, and else those of optimum."""

    def __init__(self, size: Size, is_fused: bool, in_four_bits: bool = False, window: int = 0) -> None:
        self.size, self.is_fused, self.in_four_bits, self.window = size, is_fused, in_four_bits, window
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.caches = [f"{layer}.{kind}" for layer in range(size.layers) for kind in ("key", "value")]
        self.speeds = (1e4 ** -np.linspace(0, 1, size.head // 2, endpoint=False)).astype(np.float32)

    def constant(self, value: object) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, shape: tuple[int, ...], spread: float, mean: float = 0) -> str:
        return self.constant((self.rng.random(shape, np.float32) - 0.5) * (2 * spread) + mean)

    def node(self, kind: str, *inputs: object, outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        """Inputs that are no names become constants."""
        domain, _, kind = kind.rpartition(".")
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        outputs = outputs or (f"{kind}{len(self.nodes)}",)
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], domain=domain, **attributes))
        return outputs[0]

    def matrix(self, rows: int, depth: int) -> list[str]:
        spread = (3 / depth) ** 0.5
        if not self.in_four_bits:
            return [self.random((rows, depth), spread)]
        low, high = self.rng.integers(1, 16, (2, rows, depth // BLOCK, BLOCK // 2), np.uint8)  # around 8
        return [self.constant(high << 4 | low), self.random((rows, depth // BLOCK), spread / 40, spread / 7)]

    def linear(self, x: str, rows: int, depth: int, matrix: list[str] | None = None) -> str:
        matrix = matrix or self.matrix(rows, depth)
        if not self.in_four_bits:
            return self.node("MatMul", x, self.node("Transpose", *matrix))
        return self.node("com.microsoft.MatMulNBits", x, *matrix, K=depth, N=rows, bits=4, block_size=BLOCK)

    def embed(self, matrix: list[str]) -> str:
        if not self.in_four_bits:
            return self.node("Gather", *matrix, "input_ids")
        codes = self.node("Reshape", matrix[0], [self.size.vocabulary, self.size.width // 2])
        kind = "com.microsoft.GatherBlockQuantized"
        return self.node(kind, codes, "input_ids", matrix[1], bits=4, block_size=BLOCK, quantize_axis=1)

    def norm(self, x: str) -> str:
        return self.node("SimplifiedLayerNormalization", x, self.random((self.size.width,), 0.1, 1))

    def fused_context(self) -> list[str]:
        angles: NDArray[np.float32] = np.arange(self.size.context, dtype=np.float32)[:, None] * self.speeds
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", [1], keepdims=0), 1)
        lengths = last, self.node("Gather", self.node("Shape", "attention_mask"), 1)
        tables = self.constant(np.cos(angles)), self.constant(np.sin(angles))
        return [*(self.node("Cast", length, to=TensorProto.INT32) for length in lengths), *tables]

    def fused_attention(self, projections: list[str], layer: int, context: list[str]) -> str:
        past, present = (
            [f"{stem}.{layer}.{kind}" for kind in ("key", "value")] for stem in ("past_key_values", "present")
        )
        options: dict[str, Any] = {"num_heads": self.size.heads, "kv_num_heads": self.size.cached_heads}
        options |= {"local_window_size": self.window, "sliding_window_cache": 1} if self.window else {}
        kind = "com.microsoft.GroupQueryAttention"
        return self.node(
            kind, *projections, *past, *context, outputs=(f"heads{layer}", *present), do_rotary=1, **options
        )

    def plain_context(self) -> list[str]:
        positions = self.node("Unsqueeze", "position_ids", [1, 3])
        angles = self.node("Mul", self.node("Cast", positions, to=TensorProto.FLOAT), np.tile(self.speeds, 2))
        keys = self.node("Range", 0, self.node("Gather", self.node("Shape", "attention_mask"), 1), 1)
        is_real = self.node("Cast", self.node("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        is_seen = self.node("And", self.node("LessOrEqual", keys, positions), is_real)
        mask = self.node("Where", is_seen, np.float32(0), np.finfo(np.float32).min)
        return [self.node("Cos", angles), self.node("Sin", angles), mask]

    def plain_attention(self, projections: list[str], layer: int, context: list[str]) -> str:
        size, (cos, sin, mask) = self.size, context

        def rotate(x: str) -> str:
            low, high = (
                self.node("Slice", x, [start], [start + size.head // 2], [3]) for start in (0, size.head // 2)
            )
            turned = self.node("Concat", self.node("Neg", high), low, axis=3)
            return self.node("Add", self.node("Mul", x, cos), self.node("Mul", turned, sin))

        def cached(x: str, kind: str) -> str:
            x = self.node(
                "Concat", f"past_key_values.{layer}.{kind}", x, axis=2, outputs=(f"present.{layer}.{kind}",)
            )
            x = self.node(
                "Expand", self.node("Unsqueeze", x, [2]), [1, 1, size.heads // size.cached_heads, 1, 1]
            )
            return self.node("Reshape", x, [0, size.heads, -1, size.head])

        q, k, v = (
            self.node("Transpose", self.node("Reshape", x, [0, 0, -1, size.head]), perm=[0, 2, 1, 3])
            for x in projections
        )
        scores = self.node(
            "MatMul", rotate(q), self.node("Transpose", cached(rotate(k), "key"), perm=[0, 1, 3, 2])
        )
        scores = self.node("Add", self.node("Mul", scores, np.float32(size.head**-0.5)), mask)
        heads = self.node("MatMul", self.node("Softmax", scores), cached(v, "value"))
        return self.node("Reshape", self.node("Transpose", heads, perm=[0, 2, 1, 3]), [0, 0, -1])

    def add_layers(self) -> None:
        size, width = self.size, self.size.width
        context = self.fused_context() if self.is_fused else self.plain_context()
        attend = self.fused_attention if self.is_fused else self.plain_attention
        words = self.matrix(size.vocabulary, width)
        x = self.embed(words)
        for layer in range(size.layers):
            y = self.norm(x)
            projections = [
                self.linear(y, n * size.head, width)
                for n in (size.heads, size.cached_heads, size.cached_heads)
            ]
            x = self.node("Add", x, self.linear(attend(projections, layer, context), width, width))
            y = self.norm(x)
            gate, up = (self.linear(y, size.hidden, width) for _ in range(2))
            y = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
            x = self.node("Add", x, self.linear(y, width, size.hidden))
        self.node("Identity", self.linear(self.norm(x), size.vocabulary, width, words), outputs=("logits",))

    def build(self) -> onnx.ModelProto:
        self.add_layers()
        size, port = self.size, helper.make_tensor_value_info
        lengths = {"input_ids": "new", "attention_mask": "total"} | (
            {} if self.is_fused else {"position_ids": "new"}
        )
        inputs = [port(name, TensorProto.INT64, ["batch", length]) for name, length in lengths.items()]
        outputs = [port("logits", TensorProto.FLOAT, ["batch", "new", size.vocabulary])]
        for ports, stem, length in (inputs, "past_key_values", "past"), (outputs, "present", "total"):
            shape: list[str | int] = ["batch", size.cached_heads, self.window or length, size.head]
            ports += [port(f"{stem}.{name}", TensorProto.FLOAT, shape) for name in self.caches]
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(
            helper.make_graph(self.nodes, "llama", inputs, outputs), opset_imports=opsets, ir_version=9
        )
        while self.constants:  # one at a time, as together they may pass protobuf's limit
            model.graph.initializer.add().CopyFrom(self.constants.pop())
        return model

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.build(), folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
        save_tokenizer(folder, self.size.vocabulary)
        (folder / "config.json").write_text(json.dumps({"max_position_embeddings": self.size.context}))
        return folder


def save_tokenizer(folder: Path, vocabulary: int) -> None:
    """Tokens 0 and 1 are <start> and <end>. The 256 bytes follow, and then words that only a model says."""
    pieces = ["<start>", "<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    pieces += [f"w{number}." for number in range(len(pieces), vocabulary)]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(pieces[:2])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"eos_token": "<end>", "chat_template": TEMPLATE})
    )
