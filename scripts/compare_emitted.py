"""Compares the source and the plans that two builds emit, for many models in every setting.

OLD and NEW each name a texelrt command, its build folder, or a commit, which is built in a temporary folder.
The models are the regression cases, the test networks, seeded random graphs, and every model.onnx under each
FOLDER, with its inputs in in/NAME.npy. No device is needed. The exit status is 1 if anything differs.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from emitted_text import difference

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = {
    "target": ["adreno", "mali", "intel", "amd", "nvidia", "minimal"],
    "precision": ["f32", "f16"],
    "storage": ["auto", "buffer", "image"],
    "stage": ["plan", "source"],
}
REFUSED = "refused: "


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("old", metavar="OLD")
    add("new", metavar="NEW")
    add("folders", nargs="*", type=Path, metavar="FOLDER")
    add("--only-folders", action="store_true", help="leave out the tests' models")
    add("--graphs", type=int, default=40, metavar="N", help="random graphs; default: 40")
    for name, values in SETTINGS.items():
        add(f"--{name}", nargs="+", default=values, help=f"default: {' '.join(values)}")
    add(
        "--ignore-names",
        action="store_true",
        help="allow renamed kernels and identifiers, and other comments",
    )
    add("--diffs", type=int, default=3, metavar="N", help="models to show a diff for; default: 3")
    add("--lines", type=int, default=60, metavar="N", help="of each diff; default: 60")
    add("--jobs", type=int, default=os.cpu_count() or 1, metavar="N", help="default: one a core")
    return parser.parse_args()


def call(*words: object) -> None:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(done.args)} failed:\n{(done.stdout + done.stderr)[-2000:].strip()}")


def find_command(name: str, folder: Path, jobs: int) -> Path:
    for path in Path(name), Path(name) / "texelrt":
        if path.is_file():
            return path.resolve()
    print(f"building {name}", file=sys.stderr)
    folder.mkdir()
    call("git", "-C", ROOT, "archive", "--output", folder / "tree.tar", name)
    call("tar", "-x", "-f", folder / "tree.tar", "-C", folder)
    call("cmake", "-S", folder, "-B", folder / "build", "-DTEXELRT_TESTS=OFF", "-DTEXELRT_EXAMPLES=OFF")
    call("cmake", "--build", folder / "build", "--target", "texelrt", "--parallel", jobs)
    return folder / "build" / "texelrt"


def find_models(args: argparse.Namespace, corpus: Path) -> dict[str, Path]:
    """Each model's folder, by the name under which it is reported."""
    models: dict[str, Path] = {}
    for folder in args.folders:
        found = sorted(folder.rglob("model.onnx"))
        if not found:
            raise RuntimeError(f"{folder} holds no model.onnx")
        models |= {str(file.parent): file.parent for file in found}
    if not args.only_folders:
        call(sys.executable, ROOT / "tests" / "support" / "corpus.py", corpus, "--graphs", args.graphs)
        models |= {str(f.parent.relative_to(corpus)): f.parent for f in sorted(corpus.rglob("model.onnx"))}
    if not models:
        raise RuntimeError("--only-folders needs a FOLDER")
    return models


def emit(command: Path, model: Path, setting: tuple[str, ...]) -> str:
    """A refusal is text to compare like any other."""
    inputs = [f"-i={file.stem}={file}" for file in sorted(model.glob("in/*.npy"))]
    options = [f"--{name}={value}" for name, value in zip(SETTINGS, setting, strict=True)]
    words = [str(command), "emit", str(model / "model.onnx"), *inputs, *options]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    return done.stdout if done.returncode == 0 else f"{REFUSED}status {done.returncode}\n{done.stderr}"


def compare(old: Path, new: Path, models: dict[str, Path], args: argparse.Namespace) -> int:
    """Prints each model that differs and the counts, and returns the exit status."""
    settings = list(itertools.product(*(getattr(args, name) for name in SETTINGS)))

    def compare_one(model: Path, setting: tuple[str, ...]) -> tuple[bool, Iterator[str] | None]:
        before, after = emit(old, model, setting), emit(new, model, setting)
        diff = difference(before, after, ignore_names=args.ignore_names, is_source=setting[-1] == "source")
        return before.startswith(REFUSED) and after.startswith(REFUSED), diff

    differing = refused = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for name, model in models.items():
            outcomes = list(pool.map(compare_one, itertools.repeat(model), settings))
            refused += all(both_refuse for both_refuse, _ in outcomes)
            diffs = {setting: diff for setting, (_, diff) in zip(settings, outcomes, strict=True) if diff}
            if not diffs:
                continue
            differing += 1
            where = "; ".join(" ".join(dict.fromkeys(values)) for values in zip(*diffs, strict=True))
            print(f"{name}: {len(diffs)} of {len(settings)} differ ({where})", flush=True)
            if differing <= args.diffs:
                setting, diff = next(iter(diffs.items()))
                print(f"--- {name}, {' '.join(setting)}", *itertools.islice(diff, args.lines), sep="\n")
    print(f"{differing} of {len(models)} models differ; both builds refuse {refused} in every setting")
    return 1 if differing else 0 if refused < len(models) else 2


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="texelrt-compare-") as work:
        try:
            models = find_models(args, Path(work) / "models")
            old, new = (find_command(vars(args)[s], Path(work) / s, args.jobs) for s in ("old", "new"))
            return compare(old, new, models, args)
        except (RuntimeError, OSError) as error:
            print(f"compare_emitted: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
