"""Times requests of random sizes from an empty cache, as a new service would meet them.

    python bench/stalls.py bert.onnx --dim batch=1..32 --dim length=4..128
    python bench/stalls.py detector.onnx --dim x:2=64..960/32 --dim x:3=64..960/32

A dimension is named as for `texelrt compile`, and /N keeps it a multiple of N. Any other open one is 1.
The slowest request and every tenth are checked against ONNX Runtime, and a wrong one gives exit status 1.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import texelrt
from command import positive
from suite import TOLERANCE, Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(int32)": np.int32}


def parse_dim(text: str) -> tuple[str, range]:
    found = re.fullmatch(r"(.+)=(\d+)\.\.(\d+)(?:/(\d+))?", text)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=MIN..MAX")
    return found[1], range(int(found[2]), int(found[3]) + 1, int(found[4] or 1))


def make_feeds(ports: list[texelrt.NodeArg], dims: dict[str, range], seed: int) -> dict[str, Array]:
    """Integers are tokens in the first input, and 1 in the others, which suits masks."""
    rng = np.random.default_rng(seed)
    sizes = {name: int(rng.choice(choices)) for name, choices in dims.items()}
    feeds: dict[str, Array] = {}
    for port in ports:
        shape = [
            size if isinstance(size, int) else sizes.get(f"{port.name}:{axis}", sizes.get(size or "", 1))
            for axis, size in enumerate(port.shape)
        ]
        whole = np.ones(shape) if feeds else rng.integers(0, 100, shape)
        feeds[port.name] = (rng.random(shape) if "float" in port.type else whole).astype(TYPES[port.type])
    return feeds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("model", type=Path)
    add("--dim", type=parse_dim, action="append", default=[], metavar="NAME=MIN..MAX")
    add("--requests", type=positive, default=300, metavar="N", help="after the first; default: 300")
    add("--pause", type=float, default=0.05, metavar="S", help="between requests; default: 0.05")
    add("--precision", choices=TOLERANCE, default="f32")
    add("--device", metavar="INDEX|TEXT")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    times, outputs, quick = [], [], 0
    with tempfile.TemporaryDirectory(prefix="texelrt-stalls-", ignore_cleanup_errors=True) as cache:
        device = texelrt.Device(args.device, cache=cache)
        session = texelrt.InferenceSession(args.model, device=device, precision=args.precision, start="quick")
        ports = session.get_inputs()
        for number in range(args.requests + 1):
            feeds = make_feeds(ports, dict(args.dim), number)
            start = time.perf_counter()
            outputs.append(session.run(None, feeds)[0])
            times.append(1e3 * (time.perf_counter() - start))
            quick += session.stats().is_quick
            time.sleep(args.pause)
        del session
    slowest = 1 + int(np.argmax(times[1:]))
    reference, errors = onnxruntime.InferenceSession(args.model), []
    for number in {slowest, *range(0, len(times), 10)}:
        want = reference.run(None, make_feeds(ports, dict(args.dim), number))[0]
        errors.append(np.linalg.norm(outputs[number] - want) / np.linalg.norm(want))
    print(
        f"{device.info.name}, {args.precision}: first {times[0]:.0f} ms, "
        f"then median {statistics.median(times[1:]):.1f} ms and slowest {times[slowest]:.0f} ms "
        f"(request {slowest}); {quick} of {len(times)} on general kernels; error {np.max(errors):.1e}"
    )
    return 0 if np.max(errors) <= TOLERANCE[args.precision] else 1


if __name__ == "__main__":
    sys.exit(main())
