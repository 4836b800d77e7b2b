"""Measures the time to a first result, from cold and from warm caches, and device memory.

Cold means an empty texelrt cache and no driver cache. Warm is what a user's second start finds: both caches,
filled by an earlier run. Outputs are checked, and a wrong one gives exit status 1.
"""

import sys
import tempfile

from command import Record, Texelrt, attempt, make_parser, note
from results import Results, table
from suite import TOLERANCE, Case, Failure, write_missing

NO_DRIVER_CACHE = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0"}
COLUMNS = [
    "Model", "Cold ready ms", "Cold context ms", "Warm ready ms", "Warm context ms",
    "Programs built cold, warm", "Device MB", "Weights MB", "Peak live MB", "Device / (weights + live)",
]  # fmt: skip


def measure(texelrt: Texelrt, case: Case, precision: str) -> Record:
    """The report of the warm start, with that of the cold start inside."""
    with tempfile.TemporaryDirectory(prefix="texelrt-startup-") as cache:
        options = ["--runs", 1, "--cache", cache]
        cold = texelrt.bench(case, precision, options, NO_DRIVER_CACHE)
        texelrt.bench(case, precision, options)  # fills the driver's cache, which the cold start left alone
        return {**texelrt.bench(case, precision, options), "cold": cold}


def row(model: str, warm: Record) -> list[str]:
    starts = (warm["cold"], warm)
    device, weights, live = (warm[key] for key in ("device_bytes", "weight_bytes", "peak_live_bytes"))
    return [
        model,
        *(f"{start[key]:.0f}" for start in starts for key in ("ready_ms", "context_ms")),
        ", ".join(str(start["programs_built"]) for start in starts),
        *(f"{size / 1e6:.1f}" for size in (device, weights, live)),
        f"{device / (weights + live):.2f}",
    ]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--precision", nargs="+", choices=TOLERANCE, default=["f16"], help="default: f16")
    args = parser.parse_args()
    texelrt = Texelrt(args.texelrt, args.device, args.timeout)
    results = Results("startup", texelrt.device_name(), args.json)
    note(f"device: {results.device}")
    all_right = True
    for case in write_missing(args.dir, args.models, args.jobs):
        for precision in args.precision:
            record = attempt(measure, texelrt, case, precision)
            results.add(precision, case.name, record)
            all_right &= "failure" not in record
    for precision, records in results.records.items():
        rows = [row(model, record) for model, record in records.items() if "failure" not in record]
        print(f"Start-up and memory on {results.device}, {precision}.\n\n{table(COLUMNS, rows)}\n")
    if results.failures():
        print("Failures:\n", *results.failures(), sep="\n")
    return 0 if all_right else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
