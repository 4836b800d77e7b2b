"""tinygrad's OpenCL back end in float32, with its default schedule, replayed by its JIT."""

import importlib.metadata
import os

from suite import Array, Case


class Tinygrad:
    def __init__(self, case: Case) -> None:
        os.environ["DEV"] = "CL"  # read when tinygrad is imported
        from tinygrad import Device, Tensor, TinyJit
        from tinygrad.nn.onnx import OnnxRunner

        self.queue = Device[Device.DEFAULT]
        self.device: str = self.queue.device_name
        self.version = f"tinygrad {importlib.metadata.version('tinygrad')}"
        model = OnnxRunner(case.model).to(Device.DEFAULT)
        self.inputs = {name: Tensor(array).realize() for name, array in case.inputs().items()}
        self.jit = TinyJit(lambda **inputs: model(inputs)["output"].contiguous().realize(), prune=True)
        # The first call runs plainly and the second records; later ones replay.
        for _ in range(2):
            self.run()

    def run(self) -> None:
        self.result = self.jit(**self.inputs)
        self.queue.synchronize()

    def output(self) -> Array:
        array: Array = self.result.numpy()
        return array
