"""Times two builds of texelrt in turn on the same models, with their outputs checked.

Each model and variant is timed --rounds times for each build, and its lowest median counts, since the
host's speed of launching differs between processes. The exit status is 1 if an output is wrong.
"""

import contextlib
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import Texelrt, make_parser, note, positive
from run import DEFAULT_VARIANTS, Variant, parse_variant
from suite import Case, Failure, write_missing


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the command of the other build")
    parser.add_argument("--variants", nargs="+", default=DEFAULT_VARIANTS, help="as run.py takes them")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    parser.add_argument("--runs", type=positive, default=100, metavar="N", help="in a round; default: 100")
    args = parser.parse_args()
    builds = [Texelrt(binary, args.device, args.timeout) for binary in (args.before, args.texelrt)]
    variants = [parse_variant(name) for name in args.variants]
    note(f"device: {builds[1].device_name()}")
    cases = write_missing(args.dir, args.models, args.jobs)
    status = 0

    with tempfile.TemporaryDirectory(prefix="texelrt-against-") as work:

        def measure(side: int, variant: Variant, case: Case, runs: int) -> float:
            options = [*variant.options, "--cache", Path(work) / str(side), "--runs", runs]
            return float(builds[side].bench(case, variant.precision, options)["median_ms"])

        def fill_cache(side: int, variant: Variant, case: Case) -> None:
            with contextlib.suppress(Failure):  # the timed run will report it
                measure(side, variant, case, 1)

        note("building")
        with ThreadPoolExecutor(args.jobs) as pool:
            for future in [pool.submit(fill_cache, s, v, c) for v in variants for c in cases for s in (0, 1)]:
                future.result()
        note("timing")
        print("| Variant | Model | Before, ms | After, ms | After / before |\n|---|---|---:|---:|---:|")
        for variant in variants:
            ratios = []
            for case in cases:
                try:
                    rounds = [
                        [measure(s, variant, case, args.runs) for s in (0, 1)] for _ in range(args.rounds)
                    ]
                except Failure as failure:
                    print(f"| {variant.name} | {case.name} | {failure} | | |", flush=True)
                    status = 1
                    continue
                before, after = (min(times) for times in zip(*rounds, strict=True))
                ratios.append(after / before)
                row = f"{before:.3f} | {after:.3f} | {ratios[-1]:.3f}"
                print(f"| {variant.name} | {case.name} | {row} |", flush=True)
            if ratios:
                print(f"| {variant.name} | geometric mean | | | {statistics.geometric_mean(ratios):.3f} |")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
