"""PyTorch in channels-last, replayed as a CUDA graph.

`torch` is in half precision, and compiled with frozen weights. `torch-tf32` and `torch-f32` are not compiled.
"""

from typing import Any

import torch
import torch._inductor.config

import models
from suite import Array, Case, Failure, cores

# Several workers compile at once, so none should take every core.
CORES_EACH = 4


def device_input(name: str, tensor: torch.Tensor, device: str, kind: torch.dtype) -> torch.Tensor:
    if name == "attention_mask":
        # Ready to add to the scores, which spares the model from building it in every run.
        additive = torch.zeros(tensor.shape, dtype=kind)
        additive.masked_fill_(tensor == 0, torch.finfo(kind).min)
        return additive[:, None, None, :].to(device)
    if tensor.is_floating_point():
        layout = torch.channels_last if tensor.dim() == 4 else torch.contiguous_format
        return tensor.to(device, kind).contiguous(memory_format=layout)
    return tensor.to(device)


def prepare_model(name: str, device: str, peer: str) -> tuple[Any, list[torch.Tensor]]:
    """The suite's model, which may compile when first called, and its arguments."""
    torch.set_num_threads(min(CORES_EACH, cores()))
    model, inputs = models.build(name)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch._inductor.config.compile_threads = CORES_EACH
    kind = torch.half if peer == "torch" else torch.float
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = peer != "torch-f32"
    model = model.to(device, kind).to(memory_format=torch.channels_last)
    arguments = [device_input(key, tensor, device, kind) for key, tensor in inputs.items()]
    return torch.compile(model) if peer == "torch" else model, arguments


class Torch:
    def __init__(self, case: Case, device: str, peer: str) -> None:
        names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        if device not in names:
            raise Failure(f"torch has no CUDA device named '{device}'")
        torch.cuda.set_device(names.index(device))
        self.device, self.version = device, f"torch {torch.__version__}"
        # The graph holds the addresses of the weights and the inputs, so both must stay alive.
        self.model, self.inputs = prepare_model(case.name, "cuda", peer)
        torch.cuda.synchronize()
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.model(*self.inputs)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.result = self.model(*self.inputs)
        self.replay_stream = torch.cuda.current_stream()

    def run(self) -> None:
        self.graph.replay()
        self.replay_stream.synchronize()

    def output(self) -> Array:
        array: Array = self.result.float().cpu().numpy()
        return array
