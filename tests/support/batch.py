"""The command line that the scripts of many small models share, and their spread over processes."""

import argparse
import concurrent.futures
import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import sessions
from harness import environment


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="an index, or part of a name")
    parser.add_argument("--target", help="a device profile")
    parser.add_argument("--storage", choices=sessions.STORAGES, default="auto")
    parser.add_argument(
        "--start", choices=["quick", "full"], default="full", help="quick: the general kernels"
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--verbose", action="store_true", help="name each model before it runs")
    return parser


def faults(check: Callable[..., None], args: argparse.Namespace, item: object) -> str | None:
    if args.verbose:
        print(item, flush=True)
    try:
        check(item, device=args.device, target=args.target, storage=args.storage, start=args.start)
    except Exception as error:  # also an oracle that is too old for a case
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return None


def check_all(check: Callable[..., None], items: Sequence, args: argparse.Namespace) -> Iterator[tuple]:
    """Yields each item with what went wrong, or with None. `check` takes an item and a session's options."""
    work = functools.partial(faults, check, args)
    if args.jobs == 1:
        yield from zip(items, map(work, items), strict=True)
        return
    with concurrent.futures.ProcessPoolExecutor(args.jobs) as pool:
        yield from zip(items, pool.map(work, items, chunksize=4), strict=True)


def report(check: Callable[..., None], items: Sequence, args: argparse.Namespace) -> int:
    """Prints each failure and a count, and returns the exit status."""
    failed = 0
    for item, fault in check_all(check, items, args):
        if fault:
            failed += 1
            print(f"{item}: {fault}", flush=True)
    print(f"{len(items) - failed} of {len(items)} pass")
    return 1 if failed or not items else 0


def run_script(name: str, *args: object, simulated: bool) -> None:
    """For pytest. Oclgrind builds kernels far faster than PoCL, and checks every access."""
    command = [sys.executable, str(Path(__file__).with_name(name)), *map(str, args)]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        log.touch()
        if simulated:  # Oclgrind 21.10 misruns some of what LLVM makes of range tests
            simulator = ["oclgrind", "--log", str(log), "--build-options", "-cl-opt-disable"]
            command = [*simulator, *command, "--device", "oclgrind"]
        result = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        assert log.read_text()[:2000] == ""
