"""Measures the time from an open device to a first result, and device memory.

The driver's own cache is off throughout. A cold start has an empty texelrt cache, and a warm one has what an
earlier start left there. A compiled model gets no cache. A wrong output gives exit status 1.
"""

import json
import sys
import tempfile
from pathlib import Path

from command import ROOT, Record, Texelrt, attempt, make_parser, note
from results import Results, table
from suite import TOLERANCE, Case, Failure, call, write_missing

NO_DRIVER_CACHE = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0"}
COLUMNS = [
    "Model", "Cold ms", "Warm ms", "Compiled ms", "Quick run ms", "Final run ms",
    "Programs built warm, compiled", "Device MB", "Device / (weights + live)",
]  # fmt: skip


def start_cold(texelrt: Texelrt, case: Case, precision: str) -> Record:
    env = NO_DRIVER_CACHE | {
        "TEXELRT_LIBRARY": str(texelrt.binary.resolve().with_name("libtexelrt.so")),
        "PYTHONPATH": str(ROOT / "python"),
    }
    with tempfile.TemporaryDirectory(prefix="texelrt-cold-", ignore_cleanup_errors=True) as cache:
        words = ROOT / "bench" / "first_result.py", case.folder, precision, cache, texelrt.device or ""
        record: Record = json.loads(call(sys.executable, *words, timeout=texelrt.timeout, env=env))
    if record["error"] is None or record["error"] > TOLERANCE["f32"]:
        raise Failure(f"wrong first result: error {record['error']}")
    return record


def measure(texelrt: Texelrt, case: Case, precision: str) -> Record:
    """The report of the warm start, with those of the others inside."""
    cold = start_cold(texelrt, case, precision)
    with tempfile.TemporaryDirectory(prefix="texelrt-startup-") as folder:
        cache, file = ["--cache", Path(folder) / "cache"], Path(folder) / "model.texelrt"
        texelrt.on_case("run", case, ["--precision", precision, "--start", "full", *cache])
        warm = texelrt.bench(case, precision, ["--runs", 100, *cache], NO_DRIVER_CACHE)
        texelrt.on_case("compile", case, ["--precision", precision, "-o", file, *cache])
        compiled = texelrt.bench(case, precision, ["--runs", 1, "--cache", "off"], NO_DRIVER_CACHE, file)
    return {**warm, "cold": cold, "compiled": compiled}


def row(model: str, warm: Record) -> list[str]:
    cold, compiled = warm["cold"], warm["compiled"]
    return [
        model,
        *(f"{start['first_ms']:.0f}" for start in (cold, warm, compiled)),
        *(f"{ms:.3f}" for ms in (cold["quick_ms"], warm["median_ms"])),
        f"{warm['programs_built']}, {compiled['programs_built']}",
        f"{warm['device_bytes'] / 1e6:.1f}",
        f"{warm['device_bytes'] / (warm['weight_bytes'] + warm['peak_live_bytes']):.2f}",
    ]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--precision", nargs="+", choices=TOLERANCE, default=["f32"], help="default: f32")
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
