"""Runs the peers, each model in a worker process of its own.

Preparing (converting, compiling, tuning) is slow and mostly uses the CPU, so workers do it side by side.
Then they all wait, and are timed one at a time on an otherwise idle device.
"""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import opencl
from command import Record, attempt, note
from results import Results
from suite import Case, Failure, describe_exit

# Slowest to prepare first.
NAMES = ("torch", "torch-tf32", "torch-f32", "tinygrad", "mnn-buffer", "mnn-image", "webgpu")
ON_OPENCL = ("tinygrad", "mnn-buffer", "mnn-image")
# The others run in float32, and keep their inputs and outputs on the device. TF32 has the digits of a half.
IN_HALVES = ("torch", "torch-tf32")
WITH_COPIES = ("webgpu",)


def find(device: str, mnn: Path | None) -> list[str]:
    """The peers that are installed and suit the device."""
    has_torch = "NVIDIA" in device and importlib.util.find_spec("torch")
    present = {
        **dict.fromkeys(("torch", "torch-tf32", "torch-f32"), has_torch),
        "tinygrad": importlib.util.find_spec("tinygrad"),
        "webgpu": importlib.util.find_spec("onnxruntime_ep_webgpu"),
    }
    return [name for name in NAMES if present.get(name, mnn)]


class Worker:
    """The other end of worker.py, which answers each line that it reads with one line of JSON."""

    def __init__(self, peer: str, case: Case, work: Path, env: dict[str, str], timeout: float) -> None:
        self.peer, self.case, self.env, self.timeout = peer, case, env, timeout
        self.log = work / f"{peer}-{case.name}.log"
        self.process: subprocess.Popen[str] | None = None
        self.timed_out = False

    def prepare(self, settings: Record) -> Record:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("worker.py")], env={**os.environ, **self.env},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, process_group=0,
            )  # fmt: skip
        return self.ask({**settings, "peer": self.peer, "case": str(self.case.folder)})

    def measure(self) -> Record:
        record = self.ask({})
        self.stop()
        return record

    def ask(self, request: Record) -> Record:
        assert self.process and self.process.stdin and self.process.stdout
        timer = threading.Timer(self.timeout, self.expire)
        timer.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), json.dumps(request).encode() + b"\n")
            line = self.process.stdout.readline()
            if not line:
                self.process.wait()
        finally:
            timer.cancel()
        if not line:
            if self.timed_out:
                raise Failure(f"timed out after {self.timeout:g} s")
            raise Failure(describe_exit(self.process.returncode, self.log.read_text(errors="replace")))
        answer: Record = json.loads(line)
        return answer

    def expire(self) -> None:
        self.timed_out = True
        self.kill()

    def kill(self) -> None:
        """Ends the worker and the compilers that it started."""
        if self.process and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        if self.process:
            self.process.wait()


def make_workers(
    names: Sequence[str], cases: Sequence[Case], results: Results, work: Path, timeout: float
) -> list[Worker]:
    pairs = [(name, case) for name in NAMES if name in names for case in cases]
    workers = [Worker(name, case, work, {}, timeout) for name, case in pairs if name not in ON_OPENCL]
    on_opencl = [(name, case) for name, case in pairs if name in ON_OPENCL]
    try:
        env = opencl.environment_for(results.device, work / "opencl") if on_opencl else {}
    except Failure as failure:
        for name, case in on_opencl:
            results.add(name, case.name, {"failure": str(failure)})
        return workers
    return workers + [Worker(name, case, work, env, timeout) for name, case in on_opencl]


def measure(
    names: Sequence[str], cases: Sequence[Case], results: Results, *,
    work: Path, mnn: Path | None, adapter: str | None, jobs: int, timeout: float,
) -> None:  # fmt: skip
    """Adds each peer's time on each case to `results`, or the reason why it has none."""
    workers = make_workers(names, cases, results, work, timeout)
    settings = {"device": results.device, "work": str(work), "mnn": mnn and str(mnn.resolve())}
    settings["adapter"] = adapter or results.device
    pool = ThreadPoolExecutor(jobs)
    try:
        preparing = {pool.submit(attempt, worker.prepare, settings): worker for worker in workers}
        for future in as_completed(preparing):
            worker = preparing[future]
            if "failure" in future.result():
                worker.stop()
                results.add(worker.peer, worker.case.name, future.result())
            else:
                note(f"{worker.peer}, {worker.case.name}: ready")
        for future, worker in preparing.items():
            if "failure" not in future.result():
                results.add(worker.peer, worker.case.name, attempt(worker.measure))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
