"""Exports trained models from huggingface.co to ONNX, for tests/models/test_trained_exports.py.

Needs torch, transformers and timm. The recording is from Debian's pocketsphinx-testdata.
"""

import argparse
import os
import wave
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import torch
import transformers
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

RECORDING = Path("/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0880.wav")


def export(
    path: Path,
    model: Any,
    forward: Callable[..., Any],
    inputs: Mapping[str, Any],
    outputs: list[str],
    dynamic: Mapping[str, Mapping[int, str]] | None = None,
) -> None:
    wrapper = torch.nn.Module()
    wrapper.model, wrapper.forward = model, forward
    with torch.no_grad():
        torch.onnx.export(
            wrapper.eval(), tuple(inputs.values()), path, input_names=list(inputs), output_names=outputs,
            dynamic_axes=dynamic, opset_version=17, dynamo=False,
        )  # fmt: skip


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]


def make_cache(tensors: tuple[Any, ...]) -> Any:
    cache = transformers.DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def cache_tensors(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def export_decoder(
    path: Path, model: Any, forward: Callable[..., Any], layers: int, heads: int, others: Mapping[str, Any]
) -> None:
    """`forward` takes tokens, their positions, a mask, a cache and the `others`, and gives the logits."""

    def step(tokens: Any, *tensors: Any) -> tuple[Any, ...]:
        cache, seen = make_cache(tensors[: 2 * layers]), tensors[0].shape[2]
        keys = torch.arange(seen + tokens.shape[1])
        positions = keys[seen:]
        mask = torch.where(keys[None] <= positions[:, None], 0.0, torch.finfo(torch.float32).min)
        logits = forward(tokens, positions[None], mask[None, None], cache, *tensors[2 * layers :])
        return logits, *cache_tensors(cache)

    past = {name: torch.zeros(1, heads, 5, 64) for name in cache_names("past", layers)}
    dynamic = {"tokens": {1: "length"}} | {name: {2: "past"} for name in past}
    inputs = {"tokens": torch.ones(1, 3, dtype=torch.int64), **past, **others}
    export(path, model, step, inputs, ["logits", *cache_names("present", layers)], dynamic)


def distilgpt2(folder: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    def forward(tokens: Any, positions: Any, mask: Any, cache: Any) -> Any:
        return model(tokens, position_ids=positions, attention_mask=mask, past_key_values=cache).logits

    export_decoder(folder / "distilgpt2.onnx", model, forward, model.config.n_layer, model.config.n_head, {})

    # The quantizer takes MatMul alone, and this model's layers are Gemm.
    proto = onnx.load(folder / "distilgpt2.onnx")
    nodes = []
    for node in proto.graph.node:
        if node.op_type == "Gemm":
            product = f"{node.name}/product"
            nodes.append(onnx.helper.make_node("MatMul", node.input[:2], [product], product))
            nodes.append(onnx.helper.make_node("Add", [product, node.input[2]], node.output, node.name))
        else:
            nodes.append(node)
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    quantizer = MatMulNBitsQuantizer(proto, block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "distilgpt2_4bit.onnx")


def whisper(folder: Path) -> None:
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    with wave.open(str(RECORDING)) as recording:
        samples = np.frombuffer(recording.readframes(recording.getnframes()), np.int16) / 32768
    extract = transformers.WhisperFeatureExtractor.from_pretrained(name)
    features = extract(samples, sampling_rate=16000, return_tensors="pt").input_features
    np.save(folder / "whisper_features.npy", features.numpy())
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads

    def encode(features: Any) -> tuple[Any, ...]:
        states = model.model.encoder(features).last_hidden_state
        attentions = [layer.encoder_attn for layer in model.model.decoder.layers]
        projected = [project(states) for each in attentions for project in (each.k_proj, each.v_proj)]
        return tuple(tensor.view(1, -1, heads, 64).transpose(1, 2) for tensor in projected)

    def decode(tokens: Any, positions: Any, mask: Any, cache: Any, *heard: Any) -> Any:
        both = transformers.EncoderDecoderCache(cache, make_cache(heard))
        unread = torch.zeros(
            1, 1, model.config.d_model
        )  # the second cache stands in for the encoder's states
        states = model.model.decoder(
            tokens, mask, encoder_hidden_states=unread, past_key_values=both, position_ids=positions
        )
        return model.proj_out(states.last_hidden_state)

    heard = {name: torch.zeros(1, heads, 1500, 64) for name in cache_names("heard", layers)}
    export(folder / "whisper_encoder.onnx", model, encode, {"features": features}, list(heard))
    export_decoder(folder / "whisper_decoder.onnx", model, decode, layers, heads, heard)


def detr(folder: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def detect(image: Any) -> tuple[Any, Any]:
        found = model(image)
        return found.logits, found.pred_boxes

    inputs, dynamic = {"image": torch.zeros(1, 3, 320, 416)}, {"image": {2: "height", 3: "width"}}
    export(folder / "detr.onnx", model, detect, inputs, ["logits", "boxes"], dynamic)


def t5(folder: Path) -> None:
    model = transformers.T5EncoderModel.from_pretrained("google-t5/t5-small")

    def encode(tokens: Any, mask: Any) -> Any:
        return model(tokens, mask).last_hidden_state

    inputs = {name: torch.ones(2, 9, dtype=torch.int64) for name in ("tokens", "mask")}
    dynamic = {name: {0: "batch", 1: "length"} for name in inputs}
    export(folder / "t5_encoder.onnx", model, encode, inputs, ["states"], dynamic)


def main() -> None:
    exports = {function.__name__: function for function in (distilgpt2, whisper, detr, t5)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(exports)}; by default all")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or exports:
        exports[name](args.folder)


if __name__ == "__main__":
    main()
