"""Runs ONNX's node tests through the provider, wherever they pass on ONNX Runtime's CPU.

A test is claimed if no node of it runs on the CPU. The status is 1 if one fails whose expected values ONNX
has not since corrected, or if under 95% are claimed.
"""

import fnmatch
import random
import re
import sys

import numpy as np
import onnx

import batch
import node_cases
import providing

LEAST_CLAIMED = 0.95


class NotOnCpu(Exception):
    pass


class Unclaimed(Exception):
    pass


def as_value(value: object) -> object:
    return (
        [as_value(item) for item in value]
        if isinstance(value, list)
        else value
        if value is None
        else node_cases.as_array(value)
    )


def compare(got: object, want: object, case) -> None:
    if isinstance(want, np.ndarray) and want.dtype.kind not in "OUS":
        node_cases.compare(got, want, case.rtol, case.atol)
    elif isinstance(want, list):
        for pair in zip(got, want, strict=True):
            compare(*pair, case)
    else:
        np.testing.assert_array_equal(got, want)


def check(name: str, device: str | None, start: str, **_) -> None:
    case, left = node_cases.all_cases()[name], set()
    for inputs, outputs in case.data_sets:
        feeds = dict(
            zip((port.name for port in case.model.graph.input), as_value(list(inputs)), strict=False)
        )
        try:
            compare(providing.on_cpu(case.model).run(None, feeds), as_value(list(outputs)), case)
        except Exception as error:
            raise NotOnCpu from error
        results, ran = providing.run_profiled(case.model, feeds, device=device, start=start, cache="off")
        compare(results, as_value(list(outputs)), case)
        left |= set(ran) - {providing.NAME}
    if left:
        raise Unclaimed(", ".join(sorted(left)))


def is_corrected(name: str) -> bool:
    lines = map(str.split, node_cases.FAILURES.read_text().splitlines())
    return any(
        words[1:2] == ["before"]
        and fnmatch.fnmatch(name, words[0])
        and node_cases.release(onnx.__version__) < node_cases.release(words[2])
        for words in lines
    )


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--sample", type=int, help="run so many, always the same, and do not judge the share")
    args = parser.parse_args()
    names = sorted(name for name in node_cases.all_cases() if re.search(args.pattern, name))
    names = sorted(random.Random(0).sample(names, args.sample)) if args.sample else names
    tried = claimed = failed = 0
    for name, fault in batch.check_all(check, names, args):
        if (fault or "").startswith("NotOnCpu") or (fault and is_corrected(name)):
            continue
        tried += 1
        claimed += not fault
        failed += bool(fault) and not fault.startswith("Unclaimed")
        if fault:
            print(f"{name}: {fault}", flush=True)
    versions = f"onnxruntime {providing.ort.__version__}, onnx {onnx.__version__}"
    print(f"{versions}: of {tried}, {failed} fail and {claimed} are claimed")
    is_whole = not args.sample and not args.pattern
    return int(failed > 0 or claimed == 0 or (is_whole and claimed < LEAST_CLAIMED * tried))


if __name__ == "__main__":
    sys.exit(main())
