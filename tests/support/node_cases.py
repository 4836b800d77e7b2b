"""Runs ONNX's node tests with their own tolerances, feeding every input at run time.

Left out are the tests with a sequence, an optional or a string among their inputs or outputs, and those whose
result is random. The status is 1 unless the tests that fail are exactly those in node_failures.txt.
"""

import fnmatch
import functools
import random
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import batch
import sessions

FAILURES = Path(__file__).with_name("node_failures.txt")
RANDOM = re.compile(r"test_bernoulli.*|test_randomuniformlike.*|test_training_dropout(_default)?(_mask)?")


def is_plain(port: onnx.ValueInfoProto) -> bool:
    return port.type.HasField("tensor_type") and port.type.tensor_type.elem_type != onnx.TensorProto.STRING


def read_value(path: Path, port: onnx.ValueInfoProto) -> object:
    if port.type.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if port.type.HasField("optional_type"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return onnx.load_tensor(path)


def read_files(case) -> None:
    """A release that publishes its tests as files is judged by those, as in ONNX's own runner."""
    folder = Path(case.model_dir)
    case.model = onnx.load(folder / "model.onnx")
    ports = {"input": case.model.graph.input, "output": case.model.graph.output}
    case.data_sets = [
        [
            [
                read_value(data / f"{side}_{i}.pb", ports[side][i])
                for i in range(len(list(data.glob(f"{side}_*.pb"))))
            ]
            for side in ports
        ]
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    assert case.data_sets, f"{folder} has no data"


@functools.cache
def all_cases() -> dict:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    for case in found:
        if case.model is None:
            read_files(case)
    return {case.name: case for case in found if not RANDOM.fullmatch(case.name)}


@functools.cache
def cases() -> dict:
    return {
        name: case
        for name, case in all_cases().items()
        if all(map(is_plain, [*case.model.graph.input, *case.model.graph.output]))
    }


def release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def listed_failures(path: Path, start: str) -> set[str]:
    listed = set()
    for words in map(str.split, path.read_text().splitlines()):
        match words:
            case [] | ["#", *_]:
                pass
            case [pattern]:
                listed.update(fnmatch.filter(cases(), pattern))
            case [pattern, "before", corrected]:
                if release(onnx.__version__) < release(corrected):
                    listed.update(fnmatch.filter(cases(), pattern))
            case [pattern, "when", "generated"]:
                listed.update(
                    name for name in fnmatch.filter(cases(), pattern) if not cases()[name].model_dir
                )
            case [pattern, "when", "quick"]:
                listed.update(fnmatch.filter(cases(), pattern) if start == "quick" else [])
            case _:
                sys.exit(f"{path}: cannot read the line '{' '.join(words)}'")
    return listed


def as_array(value: object) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compare(got: np.ndarray, want: np.ndarray, rtol: float, atol: float) -> None:
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{got.dtype} {got.shape}, expected {want.dtype} {want.shape}"
    )
    if "float" not in want.dtype.name:
        assert got.tobytes() == want.tobytes(), f"{got.ravel()}, expected {want.ravel()}"
        return
    rtol = max(rtol, 2**-6) if want.dtype.name == "bfloat16" else rtol  # as in ONNX's own runner
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol)


def check(name: str, **options) -> None:
    case = cases()[name]
    with sessions.Session(case.model, **options) as session:
        for inputs, outputs in case.data_sets:
            names = [port.name for port in case.model.graph.input]
            results = session.run(dict(zip(names, map(as_array, inputs), strict=False)))
            for port, want in zip(case.model.graph.output, outputs, strict=True):
                compare(results[port.name], as_array(want), case.rtol, case.atol)


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--sample", type=int, help="run so many, always the same, and the listed failures")
    parser.add_argument("--failures", type=Path, default=FAILURES, help="the list of tests that must fail")
    args = parser.parse_args()
    names = sorted(name for name in cases() if re.search(args.pattern, name))
    listed = listed_failures(args.failures, args.start)
    if args.sample:
        names = sorted({*random.Random(0).sample(names, args.sample), *listed.intersection(names)})
    passed = surprises = 0
    for name, fault in batch.check_all(check, names, args):
        passed += not fault
        if bool(fault) != (name in listed):
            surprises += 1
            print(f"{name}: {fault or 'passes, but is listed as a failure'}", flush=True)
    print(f"onnx {onnx.__version__}: {passed} of {len(names)} pass; {surprises} unexpected")
    return 1 if surprises or not names else 0


if __name__ == "__main__":
    sys.exit(main())
