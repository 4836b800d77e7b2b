"""Compiles models' kernels with Intel's, AMD's and Mesa's compilers, and says how they use each chip.

It needs no GPU. Its first use on a Debian system fetches the compilers, which are about 700 MB for each set.
Shares are of the multiply-adds of one run. The exit status is 1 if a kernel spills registers or does not
compile.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mesa_compilers import CHIPS, compile_with_mesa
from vendor_compilers import CompileError, Kernel, compile_for

PROFILES = {
    "tgllp": "intel",
    "mtl": "intel",
    "dg2": "intel-xmx",
    "lnl": "intel-xe2",
    "bmg": "intel-xe2",
    "gfx90c": "amd",
    "gfx1030": "amd-rdna2",
    "gfx1100": "amd-rdna3",
    "gfx1201": "amd-rdna4",
    "gfx90a": "amd-cdna",
    "gfx942": "amd-cdna",
    "a740": "adreno",
    "g610": "mali",
}
PRODUCTS = ("conv_", "matmul_", "product_", "matvec_", "depthwise_", "attention_")
COUNTED = ("all", "fma", "half", "dot", "matrix", "local")


@dataclass(frozen=True)
class Statistics:
    kernels: list[Kernel]
    schedules: dict[str, str]
    work: Counter[str]

    def share(self, has: Callable[[Kernel], object]) -> float:
        return sum(self.work[kernel.name] for kernel in self.kernels if has(kernel)) / (
            self.work.total() or 1
        )

    def loop_length(self) -> float:
        """The instructions of the hot loops for 128 multiply-adds, weighted by work."""
        looping = [kernel for kernel in self.kernels if kernel.loop["fma"]]
        total = sum(self.work[k.name] * 128 * k.loop["all"] / k.loop["fma"] for k in looping)
        return total / (sum(self.work[kernel.name] for kernel in looping) or 1)

    def spilling(self) -> list[Kernel]:
        return [kernel for kernel in self.kernels if kernel.spill_bytes]


def measure(texelrt: Path, model: Path, chip: str, precision: str) -> Statistics:
    def emit(stage: str) -> str:
        options = ["--target", PROFILES[chip], "--precision", precision, "--stage", stage]
        return subprocess.check_output([texelrt, "emit", model, *options], text=True, timeout=300)

    launches = re.findall(r"(?m)^launch \d+: (\w+) \((.*?)\), axes .*?, (\d+) operations", emit("plan"))
    work: Counter[str] = Counter()
    for name, _, operations in launches:
        work[name] += int(operations) * any(product in name for product in PRODUCTS)
    kernels = list((compile_with_mesa if chip in CHIPS else compile_for)(chip, emit("source")))
    return Statistics(kernels, {name: text for name, text, _ in launches}, work)


def print_kernels(found: Statistics, kernels: list[Kernel]) -> None:
    for k in kernels:
        loop = ", ".join(f"{k.loop[kind]} {kind}" for kind in COUNTED if k.loop[kind]) or "none"
        print(
            f"  {k.name} ({found.schedules.get(k.name)}): {found.share(k.__eq__):.1%}, {k.lanes} lanes,"
            f" {k.registers} registers, {k.spill_bytes} B spilt, {k.local_bytes} B local; loop: {loop}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL")
    add("--chips", nargs="+", choices=PROFILES, required=True, metavar="CHIP", help=" ".join(PROFILES))
    add("--precision", choices=("f16", "f32"), default="f16", help="default: f16")
    add("--kernels", action="store_true", help="list all kernels, and not only those that spill")
    add(
        "--texelrt",
        type=Path,
        default=Path(__file__).resolve().parent.parent / "build" / "texelrt",
        metavar="BIN",
    )
    args = parser.parse_args()
    spills = 0
    for model in args.models:
        for chip in args.chips:
            try:
                found = measure(args.texelrt, model, chip, args.precision)
            except (CompileError, subprocess.SubprocessError, OSError) as error:
                print(f"vendor_stats: {model} for {chip}: {error}", file=sys.stderr)
                return 1
            spills += len(found.spilling())
            use = f"matrix units {found.share(lambda k: k.loop['matrix']):.1%}"
            if chip in CHIPS:
                use = f"{found.loop_length():.0f} instructions for 128 multiply-adds"
            print(
                f"{model} {chip}: {len(found.spilling())} of {len(found.kernels)} kernels spill,"
                f" with {found.share(lambda k: k.spill_bytes):.1%} of the work; {use},"
                f" packed halves {found.share(lambda k: k.loop['half']):.1%}",
                flush=True,
            )
            print_kernels(found, found.kernels if args.kernels else found.spilling())
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main())
