"""Fits the cost model's prices to measured times, and can write them to src/compiler/cost/prices.h.

Each LOG is the error output of `texelrt tune MODEL --verbose`, all from one kind of device. The fit lowers
the squared logarithm of estimate over time. It keeps prices that the logs say little about near their values.
"""

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PRICES = Path(__file__).resolve().parent.parent / "src" / "compiler" / "cost" / "prices.h"
ROW = re.compile(r"X\((?P<name>[A-Z_]+), (?P<role>[A-Z_]+), [A-Z]+, (?P<price>[\d.e-]+)\)")
STIFFNESS = 0.3  # of the pull towards the old prices, in measurements
STEPS = 60

Array = NDArray[Any]


@dataclass(frozen=True)
class Measurements:
    """A column for each word of the logs' lines, with zeros where a line lacks it."""

    columns: dict[str, Array]
    count: int

    def __getitem__(self, name: str) -> Array:
        return self.columns.get(name, np.zeros(self.count))


def read_logs(logs: list[Path]) -> Measurements:
    lines = [line for log in logs for line in re.findall(r"counted (ns=.*)", log.read_text(errors="replace"))]
    rows = [{name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)} for line in lines]
    rows = [row for row in rows if row["ns"] > 0]
    names = {name for row in rows for name in row}
    return Measurements({name: np.array([row.get(name, 0) for row in rows]) for name in names}, len(rows))


def overlap(*times: Array) -> Array:
    return np.asarray(sum(time**4 for time in times) ** 0.25)


def estimate_ns(m: Measurements, roles: dict[str, str], prices: Array) -> Array:
    """The formula of src/compiler/cost/model.c."""
    cycles = {role: np.zeros(m.count) for role in roles.values()}
    for (name, role), price in zip(roles.items(), prices, strict=True):
        cycles[role] += m[name] * price

    def busy(slowness: Array | float) -> Array:
        pipes = overlap(slowness * cycles["ARITHMETIC"], cycles["LOCAL"], cycles["GLOBAL"])
        return np.asarray(pipes + slowness * cycles["SERIAL"])

    steps = busy(m["slowness"]) + cycles["STEP_WAIT"]
    stall = np.maximum(0, cycles["LATENCY"] / np.maximum(1, m["ahead"]) - steps / np.maximum(1, m["steps"]))
    alone = steps + np.maximum(0, m["steps"] - m["ahead"]) * stall + cycles["EPILOGUE"] + cycles["WAIT"]
    total = np.ceil(m["turns"] / m["resident"]) * alone
    shared = overlap(total, m["turns"] * (busy(1) + cycles["EPILOGUE"]))
    return np.asarray(np.where(m["resident"] > 1, shared, total) * 1e3 / m["mhz"])


def fit(m: Measurements, roles: dict[str, str], old: Array) -> Array:
    """Damped Gauss-Newton steps on the logarithms of the prices."""

    def errors(change: Array) -> Array:
        return np.append(np.log(estimate_ns(m, roles, old * np.exp(change)) / m["ns"]), STIFFNESS * change)

    change, nudge = np.zeros(len(old)), 1e-4
    for _ in range(STEPS):
        now = errors(change)
        slopes = np.stack([(errors(change + nudge * unit) - now) / nudge for unit in np.eye(len(old))], 1)
        change -= np.clip(np.linalg.lstsq(slopes, now)[0], -0.5, 0.5) / 2
    return np.asarray(old * np.exp(change))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG")
    parser.add_argument(
        "--prices", type=Path, default=PRICES, metavar="FILE", help="another copy of the header"
    )
    parser.add_argument("--write", action="store_true", help="write the new prices to the header")
    args = parser.parse_args()
    header, m = args.prices.read_text(), read_logs(args.logs)
    if not m.count:
        print("refit_costs: the logs hold no measurement", file=sys.stderr)
        return 1
    rows = list(ROW.finditer(header))
    roles, old = {row["name"]: row["role"] for row in rows}, np.array([float(row["price"]) for row in rows])
    new = fit(m, roles, old)
    changed = {name: f"{price:.4g}" for name, price in zip(roles, new, strict=True) if name in m.columns}
    for name, price in zip(roles, old, strict=True):
        if name in changed:
            print(f"{name:20} {price:10.4g} -> {changed[name]}")
    before, after = (np.median(abs(np.log(estimate_ns(m, roles, p) / m["ns"]))) for p in (old, new))
    print(f"{m.count} measurements; median error {np.expm1(before):.1%} -> {np.expm1(after):.1%}")
    if args.write:

        def rewrite(row: re.Match[str]) -> str:
            return f"{row[0].rpartition(' ')[0]} {changed.get(row['name'], row['price'])})"

        args.prices.write_text(ROW.sub(rewrite, header))
    return 0


if __name__ == "__main__":
    sys.exit(main())
