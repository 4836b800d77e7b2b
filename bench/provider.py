"""Times `session.run` through ONNX Runtime on texelrt's provider, and through texelrt's own session.

Both have their default options, but wait for their final kernels, and are timed in turn. With --webgpu, so is
ONNX Runtime's WebGPU provider, as bench/run.py runs it. A wrong output gives exit status 1.
TEXELRT_LIBRARY and PYTHONPATH must lead to the package, as docs/python.md says.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import texelrt
from command import make_parser, note, positive
from results import table
from suite import TOLERANCE, Case, Failure, write_missing

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

ROUNDS = 5
ROUND_SECONDS = 0.1
FEWEST_RUNS = 3


def open_provider(case: Case, device: str | None) -> Any:
    name = texelrt.provider.get_ep_name()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    chosen = {"start": "full"} | ({"device": device} if device else {})
    options.add_provider_for_devices([d for d in onnxruntime.get_ep_devices() if d.ep_name == name], chosen)
    return onnxruntime.InferenceSession(case.model, options, enable_fallback=0)


def open_webgpu(case: Case) -> Any:
    from peer_webgpu import WebGpu

    with tempfile.TemporaryDirectory() as work:
        return WebGpu(case, Path(work)).session


def checked(session: Any, case: Case) -> Callable[[], object]:
    feeds = case.inputs()
    for _ in range(2):
        error = case.error(session.run(None, feeds)[0])
        if error is None or error > TOLERANCE["f32"]:
            raise Failure(f"{case.name}: wrong output, with error {error}")
    return lambda: session.run(None, feeds)


def median_ms(run: Callable[[], object], most: int) -> float:
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (len(times) < most and sum(times) < ROUND_SECONDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--webgpu", action="store_true", help="needs onnxruntime-ep-webgpu and Vulkan")
    parser.add_argument(
        "--runs", type=positive, default=200, metavar="N", help="most in a round; default: 200"
    )
    args = parser.parse_args()
    onnxruntime.register_execution_provider_library("texelrt", texelrt.provider.get_library_path())
    note(f"device: {texelrt.Device(args.device).info.name}; ONNX Runtime {onnxruntime.__version__}")
    times = {}
    for case in write_missing(args.dir, args.models, args.jobs):
        own = texelrt.InferenceSession(case.model, device=args.device, start="full")
        sessions = [own, open_provider(case, args.device), *([open_webgpu(case)] if args.webgpu else [])]
        runs = [checked(session, case) for session in sessions]
        rounds = [[median_ms(run, args.runs) for run in runs] for _ in range(ROUNDS)]
        times[case.name] = [statistics.median(column) for column in zip(*rounds, strict=True)]
        note(f"{case.name}: {np.round(times[case.name], 3)}")
    times["geometric mean"] = [
        statistics.geometric_mean(column) for column in zip(*times.values(), strict=True)
    ]
    columns = ["Model", "Own session", "Provider", *(["WebGPU", "WebGPU / provider"] if args.webgpu else [])]
    rows = [
        [name, *(f"{ms:.3f}" for ms in row), *(f"{ms / row[1]:.1f}" for ms in row[2:])]
        for name, row in times.items()
    ]
    print(table(columns, rows))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
