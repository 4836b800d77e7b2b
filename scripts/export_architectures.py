"""Exports thirty small, seeded architectures through both of PyTorch's exporters.

Each becomes NAME-EXPORTER.onnx, with inputs in NAME.0.npz, for tests/support/exported_cases.py. Half have
dynamic axes, and inputs of two more sizes. Needs torch, torchvision, timm and transformers, but no network.
"""

import argparse
import concurrent.futures
import multiprocessing
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers

VOCABULARY = 50


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], Any]
    inputs: Callable[[int], dict[str, Any]]  # of three sizes, from 0
    axes: tuple[int, ...] = ()  # that are dynamic, in every input


def pictures(name: str = "x", side: int = 32, step: int = 0) -> Callable[[int], dict[str, Any]]:
    return lambda size: {name: torch.randn(2 + size, 3, side + step * size, side + 2 * step * size)}


def sentences(*more: str) -> Callable[[int], dict[str, Any]]:
    def make(size: int) -> dict[str, Any]:
        shape = (2 + size, 9 + 5 * size)
        mask = torch.ones(shape, dtype=torch.int64)
        mask[-1, -3:] = 0
        tokens = {name: torch.randint(3, VOCABULARY, shape) for name in ("input_ids", *more)}
        return {**tokens, "attention_mask": mask}

    return make


def from_timm(name: str, axes: tuple[int, ...] = (), side: int = 32, **options: Any) -> Architecture:
    inputs = pictures(side=64, step=16) if 2 in axes else pictures(side=side)
    return Architecture(lambda: timm.create_model(name, num_classes=10, **options), inputs, axes)


def from_transformers(
    kind: str, inputs: Callable[[int], dict[str, Any]], axes: tuple[int, ...] = (), **options: Any
) -> Architecture:
    def build() -> Any:
        config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, use_cache=False, **options)
        return transformers.AutoModel.from_config(config)

    return Architecture(build, inputs, axes)


def text_model(kind: str, axes: tuple[int, ...] = (), *more: str, **options: Any) -> Architecture:
    sizes = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return from_transformers(kind, sentences(*more), axes, **sizes, **options)


def poolformer() -> Any:
    return timm.models.MetaFormer(num_classes=10, depths=(1, 1, 1, 1), dims=(8, 16, 24, 32))


def gmlp() -> Any:
    parts = {"block_layer": timm.models.mlp_mixer.SpatialGatingBlock, "mlp_layer": timm.layers.GatedMlp}
    return timm.models.MlpMixer(
        10, img_size=32, patch_size=8, num_blocks=2, embed_dim=16, mlp_ratio=6, **parts
    )


def shufflenet() -> Any:
    return torchvision.models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 48, 64], num_classes=10)


def densenet() -> Any:
    return torchvision.models.DenseNet(4, (2, 2), 8, num_classes=10)


def swin() -> Any:
    return torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10)


def deeplab() -> Any:
    head = torchvision.models.segmentation.deeplabv3.ASPP(8, [2, 3], 8)
    scale = torch.nn.Upsample(scale_factor=2, mode="bilinear")
    return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3, 2, 1), head, scale)


def video_resnet() -> Any:
    video = torchvision.models.video.resnet
    return torch.nn.Sequential(video.R2Plus1dStem(), video.BasicBlock(64, 64, video.Conv2Plus1D))


ALL, BATCH, TEXT = (0, 2, 3), (0,), (0, 1)
ENCODER: dict[str, Any] = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
DECODER = {**ENCODER, "num_key_value_heads": 1, "head_dim": 16}
SEQ2SEQ = {"d_model": 32, "max_position_embeddings": 64} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 48}.items()
}
ARCHITECTURES = {
    "efficientnet": from_timm("test_efficientnet", ALL),
    "efficientnet_gn": from_timm("test_efficientnet_gn"),
    "nfnet": from_timm("test_nfnet", ALL),
    "byobnet": from_timm("test_byobnet"),
    "convnext_v2": from_timm("convnextv2_atto", ALL, depths=(1, 1, 1, 1), dims=(8, 16, 24, 32)),
    "mambaout": from_timm("test_mambaout"),
    "poolformer": Architecture(poolformer, pictures(side=64, step=16), ALL),
    "gmlp": Architecture(gmlp, pictures()),
    "xcit": from_timm("xcit_nano_12_p8_224", BATCH, img_size=32, embed_dim=32, depth=1),
    "eva02": from_timm("eva02_tiny_patch14_224", img_size=32, patch_size=8, embed_dim=48, depth=2),
    "pvt_v2": from_timm("pvt_v2_b0", BATCH, side=64, depths=(1, 1, 1, 1), embed_dims=(8, 16, 40, 32)),
    "cait": from_timm("cait_xxs24_224", img_size=32, patch_size=8, embed_dim=32, depth=2),
    "shufflenet_v2": Architecture(shufflenet, pictures(side=64, step=32), ALL),
    "swin": Architecture(swin, pictures(side=40)),
    "densenet": Architecture(densenet, pictures(step=8), ALL),
    "deeplab_v3": Architecture(deeplab, pictures()),
    "r2plus1d": Architecture(video_resnet, lambda size: {"x": torch.randn(2, 3, 3 + size, 12, 12)}, (2,)),
    "deberta_v2": text_model("deberta-v2", **ENCODER, relative_attention=True, pos_att_type=["c2p", "p2c"]),
    "roberta": text_model("roberta", TEXT, **ENCODER),
    "mpnet": text_model("mpnet", **ENCODER),
    "llama": text_model("llama", TEXT, **DECODER),
    "gemma2": text_model("gemma2", **DECODER, sliding_window=4),
    "qwen3": text_model("qwen3", TEXT, **DECODER),
    "bloom": text_model("bloom", hidden_size=32, n_layer=2, n_head=2),
    "t5": text_model("t5", TEXT, "decoder_input_ids", d_model=32, d_kv=8, d_ff=48, num_layers=1),
    "bart": text_model("bart", (), "decoder_input_ids", **SEQ2SEQ),
    "wav2vec2": from_transformers(
        "wav2vec2", lambda size: {"input_values": torch.randn(2 + size, 400 + 130 * size)}, TEXT, **ENCODER,
        conv_dim=(16, 16), conv_kernel=(10, 3), conv_stride=(5, 2), num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
    "yolos": from_transformers(
        "yolos", pictures("pixel_values"), **ENCODER, image_size=[48, 48], patch_size=8,
        num_detection_tokens=5
    ),
    "segformer": from_transformers(
        "segformer", pictures("pixel_values", step=16), ALL, num_encoder_blocks=2, depths=[1, 1],
        sr_ratios=[2, 1], hidden_sizes=[8, 16], num_attention_heads=[1, 2],
    ),
    "mobilevit": from_transformers(
        "mobilevit", pictures("pixel_values", side=64), hidden_sizes=[16, 16, 16], num_attention_heads=2,
        neck_hidden_sizes=[8, 8, 8, 16, 16, 16, 32], expand_ratio=2.0,
    ),
}  # fmt: skip


def enliven(model: Any) -> None:
    """Gives a value to what starts as all zeros or ones, so that no branch drops out of the result."""
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point() and tensor.numel() and tensor.min() == tensor.max():
            is_scale = name.endswith(("weight", "var", "gamma", "gain"))
            tensor.data.uniform_(*((0.7, 1.3) if is_scale else (-0.2, 0.2)))


def export(folder: Path, name: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    chosen = ARCHITECTURES[name]
    sets = [chosen.inputs(size) for size in range(3 if chosen.axes else 1)]
    for size, inputs in enumerate(sets):
        np.savez(folder / f"{name}.{size}.npz", **{key: value.numpy() for key, value in inputs.items()})
    names, example = list(sets[0]), tuple(sets[0].values())

    wrapper = torch.nn.Module()
    wrapper.model = model = chosen.build()
    enliven(model)

    def forward(*tensors: Any) -> Any:
        if isinstance(model, transformers.PreTrainedModel):
            return model(**dict(zip(names, tensors, strict=True))).last_hidden_state
        return model(*tensors)

    wrapper.forward = forward
    axes = {key: {axis: f"axis{axis}" for axis in chosen.axes} for key in names}
    shapes = (tuple(dict.fromkeys(chosen.axes, torch.export.Dim.DYNAMIC) for _ in names),)
    exporters: dict[str, dict[str, Any]] = {
        "legacy": {"dynamo": False, "opset_version": 17, "dynamic_axes": axes},
        "dynamo": {"dynamo": True, "external_data": False, "dynamic_shapes": shapes if chosen.axes else None},
    }
    for exporter, options in exporters.items():
        with torch.no_grad():
            path = folder / f"{name}-{exporter}.onnx"
            torch.onnx.export(wrapper.eval(), example, path, input_names=names, verbose=False, **options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    names = [name for name in ARCHITECTURES if re.search(args.pattern, name)]
    with concurrent.futures.ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        jobs = {name: pool.submit(export, args.folder, name) for name in names}
        for name, job in jobs.items():
            print(f"{name}: {str(job.exception() or 'exported')[:500]}", flush=True)
    return 1 if any(job.exception() for job in jobs.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
