"""Runs a model at many sizes in one session, and reports its builds, its memory and its latency.

    dynamic_cases.py minilm.onnx 1xN 8 207        every input is 1 x N, for 200 values of N
    dynamic_cases.py resnet.onnx 1x3x224xN 120 319

The file must not have the size built into its constants, as a transformer exported at one length has.
The warm-up is the smallest size, each power of two, and the largest size.
Latency is compared with that of a session that has seen one size only: "same" when the size repeats, and
"new" when it has just changed. The status is 1 if more than 10 programs are built after the warm-up,
or memory grows by more than an eighth.
"""

import argparse
import sys
import time

import numpy as np
import onnx

import sessions

MOST_BUILDS = 10


def make_feeds(model: onnx.ModelProto, pattern: str, size: int) -> dict[str, np.ndarray]:
    shape = [size if part == "N" else int(part) for part in pattern.split("x")]
    types = {port.name: port.type.tensor_type.elem_type for port in model.graph.input}
    return {name: np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(kind)) for name, kind in types.items()}


def sweep(session: sessions.Session, model: onnx.ModelProto, pattern: str, sizes: range) -> tuple:
    """The session's figures after the warm-up, and after all sizes in a random order."""
    for size in (sizes[0], *(size for size in sizes if size.bit_count() == 1), sizes[-1]):
        session.run(make_feeds(model, pattern, size))
    warm = session.stats()
    for size in np.random.default_rng(0).permutation(sizes):
        session.run(make_feeds(model, pattern, size))
    return warm, session.stats()


def is_steady(warm: sessions.Stats, last: sessions.Stats) -> bool:
    return (
        last.programs_built - warm.programs_built <= MOST_BUILDS
        and last.device_bytes <= warm.device_bytes * 1.125
    )


def milliseconds(turns: list[tuple[sessions.Session, dict]], runs: int) -> np.ndarray:
    """The median time of each turn. They alternate, so that a busy host slows all alike."""
    times = np.empty((runs, len(turns)))
    for run in range(runs):
        for turn, (session, feeds) in enumerate(turns):
            start = time.perf_counter()
            session.run(feeds)
            times[run, turn] = time.perf_counter() - start
    return np.median(times, axis=0) * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("shape", help="of every input, with N for the size")
    parser.add_argument("smallest", type=int)
    parser.add_argument("largest", type=int)
    parser.add_argument("--device", help="an index, or part of a name")
    parser.add_argument("--precision", choices=sessions.PRECISIONS, default="f32")
    parser.add_argument("--runs", type=int, default=200, help="for each time; 0 leaves the times out")
    args = parser.parse_args()
    model, sizes = onnx.load(args.model), range(args.smallest, args.largest + 1)
    for port in model.graph.input:  # so that a file exported at one size may be tried at others
        port.type.tensor_type.ClearField("shape")
    options = {"device": args.device, "precision": args.precision}
    with sessions.Session(model, **options) as session:
        warm, last = sweep(session, model, args.shape, sizes)
        for name, stats in (("warm-up", warm), (f"{len(sizes)} sizes", last)):
            print(
                f"after {name}: {stats.plans_made} plans, {stats.programs_built} builds, "
                f"{stats.device_bytes} bytes"
            )
        for size in sizes[len(sizes) // 8 :: len(sizes) // 4 or 1] if args.runs else ():
            feeds, other = (make_feeds(model, args.shape, each) for each in (size, size - 1))
            with sessions.Session(model, **options) as single:
                single.outputs = session.outputs = []
                turns = [(single, feeds)] * 2 + [(session, other)] + [(session, feeds)] * 2
                _, fixed, _, new, same = milliseconds(turns, args.runs)
            print(
                f"N={size}: fixed {fixed:.3f} ms, same {same / fixed:.2f} times, new {new / fixed:.2f} times"
            )
    return 0 if is_steady(warm, last) else 1


if __name__ == "__main__":
    sys.exit(main())
