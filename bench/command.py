"""Runs the texelrt command on a case, and holds the options that the benchmark scripts share."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from suite import NAMES, TOLERANCE, Case, Failure, call, cores

ROOT = Path(__file__).resolve().parent.parent
STARTED = time.monotonic()

Record = dict[str, Any]


def note(text: str) -> None:
    """Shows progress on stderr, which leaves stdout to the table."""
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def attempt(measure: Callable[..., Record], *args: object) -> Record:
    """The measurement, or a record of why there is none."""
    try:
        return measure(*args)
    except Failure as failure:
        return {"failure": str(failure)}


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--models", nargs="+", default=NAMES, metavar="NAME", help="folders of DIR; default: the whole suite")
    add("--dir", type=Path, default=ROOT / "build" / "suite", help="the suite's folder; default: build/suite")
    add(
        "--texelrt",
        type=Path,
        default=ROOT / "build" / "texelrt",
        metavar="BIN",
        help="default: build/texelrt",
    )
    add("--device", metavar="INDEX|TEXT", help="as texelrt takes it")
    add("--json", type=Path, metavar="FILE", help="keep results here as they arrive, beside those it holds")
    add(
        "--jobs",
        type=positive,
        default=cores(),
        metavar="N",
        help="models prepared at once; default: one a core",
    )
    add("--timeout", type=positive, default=240, metavar="S", help="for each step on one model; default: 240")
    return parser


@dataclass(frozen=True)
class Texelrt:
    binary: Path
    device: str | None
    timeout: float

    def call(self, *words: object, env: dict[str, str] | None = None) -> str:
        device = ["--device", self.device] if self.device else []
        return call(self.binary.resolve(), *words, *device, timeout=self.timeout, env=env)

    def device_name(self) -> str:
        """The device that texelrt picks. Running a one-node model also shows at once that it works."""
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            file.write(model.SerializeToString())
            file.flush()
            report = self.call(
                "bench", file.name, "--json", "--runs", 1, "--cache", "off", env={"TEXELRT_START": "full"}
            )
        return str(json.loads(report)["device"])

    def on_case(
        self,
        subcommand: str,
        case: Case,
        options: Sequence[object],
        env: dict[str, str] | None = None,
        model: Path | None = None,
    ) -> str:
        inputs = [word for name, file in case.input_files().items() for word in ("-i", f"{name}={file}")]
        return self.call(subcommand, model or case.model, *inputs, *options, env=env)

    def floor(self, case: Case, precision: str, options: Sequence[object]) -> Record:
        report = json.loads(self.on_case("profile", case, ["--json", "--precision", precision, *options]))
        peaks = {key: report[key] for key in ("peak_gflop_per_s", "peak_gb_per_s")}
        return {"floor_ms": report["floor_us"] / 1e3, "layers": len(report["launches"]), **peaks}

    def bench(
        self,
        case: Case,
        precision: str,
        options: Sequence[object],
        env: dict[str, str] | None = None,
        model: Path | None = None,
    ) -> Record:
        """The report of `texelrt bench`, with the output's error added. A wrong output is a Failure."""
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "output.npy"
            options = ["-o", f"output={output}", "--json", "--precision", precision, *options]
            report = json.loads(self.on_case("bench", case, options, env, model))
            error = case.error(np.load(output))
        if error is None:
            raise Failure("wrong output: its shape differs, or it is not finite")
        if error > TOLERANCE[precision]:
            raise Failure(f"wrong output: error {error:.1e}, above {TOLERANCE[precision]:.0e}")
        return {**report, "error": error}
