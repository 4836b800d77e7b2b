"""One peer on one model. Prepares on reading a line of JSON settings, and measures at the next line."""

import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TextIO

from suite import Array, Case, Failure

WARM_UP_SECONDS = 0.1
TIMED_SECONDS = 0.4
FEWEST_RUNS = 10


class Peer(Protocol):
    version: str
    device: str

    def run(self) -> None:
        """One inference; returns when it is complete. Only peers.WITH_COPIES move inputs and outputs."""

    def output(self) -> Array:
        """The result of the last run."""


def open_peer(settings: dict[str, str], case: Case) -> Peer:
    # Imported late, because each needs packages that may be missing.
    if settings["peer"].startswith("torch"):
        from peer_torch import Torch

        return Torch(case, settings["device"], settings["peer"])
    if settings["peer"] == "tinygrad":
        from peer_tinygrad import Tinygrad

        return Tinygrad(case)
    if settings["peer"] == "webgpu":
        from peer_webgpu import WebGpu

        return WebGpu(case, Path(settings["work"]))
    from peer_mnn import Mnn

    return Mnn(case, Path(settings["mnn"]), Path(settings["work"]), images=settings["peer"] == "mnn-image")


def time_runs(run: Callable[[], None], seconds: float, fewest: int) -> list[float]:
    """Milliseconds of each run."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def answer(channel: TextIO, **fields: Any) -> None:
    print(json.dumps(fields), file=channel, flush=True)


def serve(channel: TextIO) -> None:
    settings = json.loads(sys.stdin.readline())
    case = Case(Path(settings["case"]))
    peer = open_peer(settings, case)
    wanted = settings["adapter" if settings["peer"] == "webgpu" else "device"]
    if peer.device.strip() != wanted.strip():
        raise Failure(f"it runs on '{peer.device}', not on '{wanted}'")
    peer.run()
    answer(channel)
    if not sys.stdin.readline():
        return
    time_runs(peer.run, WARM_UP_SECONDS, 1)
    times = time_runs(peer.run, TIMED_SECONDS, FEWEST_RUNS)
    timing = {"median_ms": statistics.median(times), "runs": len(times)}
    about = {"version": peer.version, "device": peer.device, **getattr(peer, "placement", {})}
    answer(channel, **timing, error=case.error(peer.output()), **about)


def main() -> None:
    # Libraries print to stdout, so answers take a private copy of it.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        serve(channel)
    except Failure as failure:
        answer(channel, failure=str(failure))
    except Exception as error:
        summary = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        answer(channel, failure=summary, traceback=traceback.format_exc())


if __name__ == "__main__":
    main()
