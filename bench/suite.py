"""The suite as files: DIR/NAME/model.onnx, DIR/NAME/in/TENSOR.npy and DIR/NAME/out/output.npy."""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The keys of models.SUITE, which cannot be imported without torch.
BATCH_1 = (
    "mobilenetv2",
    "efficientnet_b0",
    "resnet50",
    "convnext_tiny",
    "lraspp",
    "espcn",
    "vit_b16",
    "minilm",
)
NAMES = (*BATCH_1, "resnet50_b32", "bert_b32")
# The keys of models.OTHERS: other sizes and other architectures.
OTHERS = (
    "resnet18", "regnety_008", "bert_wide", "resnet34_320", "mobilenetv3_b4", "deit_small_b8",
    "densenet121", "resnext50", "inception_v3", "shufflenet_v2", "cspdarknet53", "swin_tiny", "mobilevit_s",
    "unet", "styliser", "segformer_b0", "whisper_encoder", "wav2vec2", "gpt2_prompt", "llama_prompt",
)  # fmt: skip
# The keys of models.LARGE, at the sizes that are deployed.
LARGE = ("causal_4k", "diffusion_unet", "bilstm", "bert_large_b8", "vit_l16_b8")

# The largest relative error that counts as right, by precision.
TOLERANCE = {"f32": 1e-4, "f16": 5e-3}

Array = NDArray[Any]


class Failure(Exception):
    """A measurement could not be made; the message says why."""


def describe_exit(status: int, log: str) -> str:
    """One line on a process that ended badly."""
    how = f"signal {-status}" if status < 0 else f"status {status}"
    lines = log.strip().splitlines()
    return f"{how}: {lines[-1].strip()[:300]}" if lines else how


def call(*words: object, timeout: float | None = None, env: dict[str, str] | None = None) -> str:
    """Runs a program and returns what it printed. `env` adds to the environment."""
    try:
        done = subprocess.run(
            [str(word) for word in words], env={**os.environ, **(env or {})}, timeout=timeout,
            stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise Failure(f"timed out after {timeout:g} s") from None
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise Failure(describe_exit(done.returncode, done.stderr or done.stdout))
    return done.stdout


def cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Case:
    """One model with its inputs and its float32 reference output."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    def input_files(self) -> dict[str, Path]:
        return {file.stem: file for file in sorted((self.folder / "in").glob("*.npy"))}

    def inputs(self) -> dict[str, Array]:
        return {name: np.load(file) for name, file in self.input_files().items()}

    def reference(self) -> Array:
        output: Array = np.load(self.folder / "out" / "output.npy")
        return output

    def error(self, output: Array) -> float | None:
        """Norm of the error over norm of the reference; None if the shape is wrong or a value not finite."""
        want = self.reference().astype(np.float64)
        if output.shape != want.shape or not np.isfinite(output).all():
            return None
        return float(np.linalg.norm(output - want) / np.linalg.norm(want))


def write_missing(root: Path, names: Sequence[str], jobs: int) -> list[Case]:
    """Writes the models that `root` lacks, `jobs` at a time, and returns all that were named."""
    cases = [Case(root.resolve() / name) for name in names]
    missing = [case for case in cases if not case.model.is_file()]
    for case in missing:
        if case.name not in NAMES + OTHERS + LARGE:
            raise Failure(
                f"{case.model} is missing, and the suite has only {', '.join(NAMES + OTHERS + LARGE)}"
            )

    def write(case: Case) -> None:
        # Twice a fair share, because the small models finish early and leave their cores to the large.
        threads = min(cores(), max(1, 2 * cores() // min(jobs, len(missing))))
        script = Path(__file__).with_name("models.py")
        try:
            call(sys.executable, script, root, case.name, env={"OMP_NUM_THREADS": str(threads)})
        except Failure as failure:
            raise Failure(f"cannot write {case.name}: {failure}") from None

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(write, missing))
    return cases
