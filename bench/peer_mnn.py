"""MNN's OpenCL back end in float32 with wide tuning, through mnn_driver.cpp.

The install must hold bin/MNNConvert, include/MNN and a lib/libMNN.so that has the OpenCL back end in it.
"""

import ctypes
import fcntl
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import opencl
from guards import remove_nan_guards
from suite import Array, Case, Failure, call


def make_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Has one worker make the file, while others that need it wait."""
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            unfinished = path.with_name(f"part-{path.name}")
            make(unfinished)
            unfinished.replace(path)
    return path


def convert(case: Case, install: Path, target: Path) -> None:
    model, source = onnx.load(case.model), target.with_suffix(".onnx")
    remove_nan_guards(model.graph)
    onnx.save(model, source)
    log = call(
        install / "bin" / "MNNConvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", target,
        env={"LD_LIBRARY_PATH": ":".join([str(install / "lib"), *opencl.library_path()])},
    )  # fmt: skip
    source.unlink()
    if not target.exists():
        raise Failure(f"the converter refused the model: {' '.join(log.split())[-200:]}")


def build_driver(install: Path, target: Path) -> None:
    call(
        os.environ.get("CXX", "c++"), "-std=c++11", "-O2", "-shared", "-fPIC", "-o", target,
        Path(__file__).with_name("mnn_driver.cpp"), f"-I{install}/include", f"-L{install}/lib", "-lMNN",
        f"-Wl,-rpath,{install}/lib",
    )  # fmt: skip


class Mnn:
    def __init__(self, case: Case, install: Path, work: Path, images: bool) -> None:
        model = make_once(work / f"{case.name}.mnn", lambda path: convert(case, install, path))
        library = make_once(work / "mnn_driver.so", lambda path: build_driver(install, path))
        self.driver = ctypes.CDLL(str(library))
        self.driver.mnn_version.restype = ctypes.c_char_p
        self.version = f"MNN {self.driver.mnn_version().decode()}"
        # MNN takes the first GPU of the first platform, and mnn_open fails if it fell back to the CPU.
        self.device = opencl.first_device()
        self.check("mnn_open", os.fsencode(model), images)
        for name, array in case.inputs().items():
            narrowed = array.astype(np.int32) if array.dtype == np.int64 else array
            self.check("mnn_set_input", name.encode(), narrowed.ctypes, ctypes.c_size_t(narrowed.nbytes))
        self.result = np.empty_like(case.reference())

    def check(self, function: str, *args: object) -> None:
        entry = getattr(self.driver, function)
        entry.restype = ctypes.c_char_p
        if problem := entry(*args):
            raise Failure(problem.decode())

    def run(self) -> None:
        self.check("mnn_run")

    def output(self) -> Array:
        self.check("mnn_get_output", self.result.ctypes, ctypes.c_size_t(self.result.nbytes))
        return self.result
