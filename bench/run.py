"""Writes the suite, checks and times texelrt on it beside its peers, and prints Markdown tables.

A variant is a precision, f16 or f32, and any of -portable, -image, -buffer and -tuned: f16-portable-tuned.
An empty --variants or --peers leaves that side out. Runs that name the same --json file add up to one report.
The exit status is 1 if texelrt failed or gave a wrong output; a peer's failure is only reported.
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import peers
import report
from command import Texelrt, attempt, make_parser, note, positive
from results import Results
from suite import TOLERANCE, Case, Failure, write_missing

DEFAULT_VARIANTS = ("f16", "f32", "f32-portable")
MODIFIERS = {
    "portable": ["--portable"],
    "image": ["--storage", "image"],
    "buffer": ["--storage", "buffer"],
    "tuned": [],
}


@dataclass(frozen=True)
class Variant:
    name: str
    precision: str
    options: list[str]
    tuned: bool


def parse_variant(name: str) -> Variant:
    precision, *modifiers = name.split("-")
    if precision not in TOLERANCE or not set(modifiers) <= set(MODIFIERS):
        raise argparse.ArgumentTypeError(f"'{name}' is no variant; see --help")
    return Variant(name, precision, [word for m in modifiers for word in MODIFIERS[m]], "tuned" in modifiers)


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add(
        "--variants",
        nargs="*",
        type=parse_variant,
        default=[parse_variant(name) for name in DEFAULT_VARIANTS],
        metavar="VARIANT",
        help=f"default: {' '.join(DEFAULT_VARIANTS)}",
    )
    add("--tune", type=positive, default=10, metavar="S", help="tuning for each model of a -tuned variant")
    add("--runs", type=positive, metavar="N", help="texelrt's timed runs; default: a second's worth")
    add(
        "--floors",
        action="store_true",
        help="also profile the first variant, for the sum of its layers' floors",
    )
    add("--peers", nargs="*", choices=peers.NAMES, help="default: those found")
    add("--mnn", type=Path, metavar="PATH", help="an install with bin/MNNConvert, include and lib/libMNN.so")
    add("--adapter", metavar="NAME", help="the device's name in Vulkan, if it is not its name in OpenCL")
    args = parser.parse_args()
    if args.mnn is None and any(peer.startswith("mnn") for peer in args.peers or []):
        parser.error("MNN needs --mnn")
    if args.mnn and not (args.mnn / "bin" / "MNNConvert").is_file():
        parser.error(f"{args.mnn} has no bin/MNNConvert")
    return args


def measure_texelrt(
    texelrt: Texelrt, cases: Sequence[Case], results: Results, work: Path, args: argparse.Namespace
) -> bool:
    """Builds and tunes side by side, then times one at a time. True if every output was right."""

    def options(variant: Variant) -> list[object]:
        # With a fresh cache for each variant, no tuning reaches one that is called untuned.
        return [*variant.options, "--cache", work / f"cache-{variant.name}"]

    def fill_cache(variant: Variant, case: Case) -> None:
        tuning = ["--tune", args.tune] if variant.tuned else ["--start", "full"]
        with contextlib.suppress(Failure):  # the timed run will report it
            texelrt.on_case("run", case, ["--precision", variant.precision, *options(variant), *tuning])

    pairs = [(variant, case) for variant in args.variants for case in cases]
    with ThreadPoolExecutor(args.jobs) as pool:
        for future in [pool.submit(fill_cache, *pair) for pair in pairs]:
            future.result()
    all_right = True
    for variant, case in pairs:
        runs = ["--runs", args.runs] if args.runs else []
        record = attempt(texelrt.bench, case, variant.precision, [*options(variant), *runs])
        if args.floors and variant == args.variants[0] and "failure" not in record:
            record |= attempt(texelrt.floor, case, variant.precision, options(variant))
        results.add(report.OURS + variant.name, case.name, record)
        all_right &= "failure" not in record
    return all_right


def main() -> int:
    args = parse_arguments()
    texelrt = Texelrt(args.texelrt, args.device, args.timeout)
    results = Results("speed", texelrt.device_name(), args.json)
    names = peers.find(results.device, args.mnn) if args.peers is None else args.peers
    note(f"device: {results.device}; peers: {', '.join(names) or 'none'}")
    cases = write_missing(args.dir, args.models, args.jobs) if names or args.variants else []
    note(f"{len(cases)} models are ready in {args.dir}")
    with tempfile.TemporaryDirectory(prefix="texelrt-bench-") as folder:
        work = Path(folder)
        all_right = measure_texelrt(texelrt, cases, results, work, args)
        peers.measure(
            names,
            cases,
            results,
            work=work,
            mnn=args.mnn,
            adapter=args.adapter,
            jobs=args.jobs,
            timeout=args.timeout,
        )
    print(report.render(results))
    return 0 if all_right else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
