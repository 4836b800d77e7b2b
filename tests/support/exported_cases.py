"""Compares the models that scripts/export_architectures.py wrote with ONNX Runtime.

All sizes of a model go through one session, so that the later ones run on symbolic plans.
"""

import re
import sys
from pathlib import Path

import numpy as np
import onnx

import batch
import sessions
from harness import reference, relative_error

TOLERANCE = 1e-4


def check(path: Path, **options) -> None:
    model = onnx.load(path)
    sets = sorted(path.parent.glob(f"{path.stem.rsplit('-', 1)[0]}.*.npz"))
    assert sets, "it has no inputs"
    with sessions.Session(model, **options) as session:
        for file in sets:
            feeds = {port.name: np.load(file)[port.name] for port in model.graph.input}
            results = session.run(feeds)
            for name, want in reference(model, feeds).items():
                assert np.ptp(want) > 0, f"the reference for {name} is constant"
                error = relative_error(results[name], want)
                assert error <= TOLERANCE, f"{name} is off by {error:.2g} for {file.name}"


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    args = parser.parse_args()
    paths = sorted(path for path in args.folder.glob("*.onnx") if re.search(args.pattern, path.stem))
    passed = 0
    for path, fault in batch.check_all(check, paths, args):
        passed += not fault
        print(f"{path.stem}: {fault or 'matches'}", flush=True)
    print(f"{passed} of {len(paths)} match")
    return 0 if paths and passed == len(paths) else 1


if __name__ == "__main__":
    sys.exit(main())
