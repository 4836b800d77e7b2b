"""Fetches timm's trained ResNet-18 and writes it as ONNX, with a photograph and the class names.

    python scripts/resnet18.py DIR

writes DIR/resnet18.onnx, DIR/chelsea.png and DIR/labels.txt. The graph is built straight from the published
weights, because PyTorch's exporter is a download of gigabytes.
"""

import importlib.metadata
import shutil
import sys
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"


class Builder:
    """Adds layers under the names that timm gives their weights. Each method returns its output's name."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        size = self.weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.node("Conv", conv, x, f"{conv}.weight", **window)
        statistics = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", norm, x, *statistics, epsilon=1e-5)

    def block(self, x: str, name: str) -> str:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        y = self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1)
        y = self.conv_norm(self.node("Relu", f"{name}.act1", y), f"{name}.conv2", f"{name}.bn2", 1)
        if shrinks:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", y, x))


def build_model(weights: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    net = Builder(weights)
    x = net.node("Relu", "act1", net.conv_norm("image", "conv1", "bn1", 2))
    x = net.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        x = net.block(x, block)
    x = net.node("Flatten", "flatten", net.node("GlobalAveragePool", "global_pool", x))
    net.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    used = [name for node in net.nodes for name in node.input if name in weights]
    graph = helper.make_graph(
        net.nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(weights[name], name) for name in used],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def packaged_file(package: str, path: str) -> Path:
    """Finds a package's file without importing the package, whose dependencies may be missing."""
    return Path(str(importlib.metadata.distribution(package).locate_file(path)))


def class_names() -> list[str]:
    info = packaged_file("timm", "timm/data/_info")
    names = dict(
        line.split("\t") for line in (info / "imagenet_synset_to_lemma.txt").read_text().splitlines()
    )
    return [names[synset] for synset in (info / "imagenet_synsets.txt").read_text().split()]


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(
        build_model(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))), folder / "resnet18.onnx"
    )
    shutil.copyfile(packaged_file("scikit-image", "skimage/data/chelsea.png"), folder / "chelsea.png")
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in class_names()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write(Path(sys.argv[1]))
