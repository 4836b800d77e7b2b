"""For startup.py: one quick start in a process of its own. It prints its times and its error as JSON."""

import json
import sys
import time
from pathlib import Path

import texelrt
from suite import Case

RUNS = 10


def main() -> None:
    folder, precision, cache, select = sys.argv[1:]
    case, device = Case(Path(folder)), texelrt.Device(select or None, cache=cache)
    feeds, _ = case.inputs(), device.info  # which opens it
    start = time.perf_counter()
    session = texelrt.InferenceSession(
        case.model, device=device, precision="f16" if precision == "f16" else "f32", start="quick"
    )
    (output,) = session.run(["output"], feeds)
    first = time.perf_counter() - start

    tensors = {name: texelrt.Tensor.from_numpy(array, device) for name, array in feeds.items()}
    into, times = {"output": texelrt.Tensor(output.shape, output.dtype, device)}, []
    for _ in range(RUNS):
        start = time.perf_counter()
        session.run(None, tensors, into=into)
        seconds = time.perf_counter() - start
        if session.stats().is_quick:
            times.append(seconds)
    quick_ms = 1e3 * sorted(times)[len(times) // 2] if times else 0
    print(json.dumps({"first_ms": 1e3 * first, "quick_ms": quick_ms, "error": case.error(output)}))


if __name__ == "__main__":
    main()
