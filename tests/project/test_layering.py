"""The shape of the code: a folder includes only from those above it in the table of docs/architecture.md."""

import graphlib
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ROOT

PUBLIC = {path.name for path in (ROOT / "include").iterdir()}
ORDER = re.findall(r"^\| `src/([\w/]+)/`", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)


def layer_of(name: str) -> str | None:
    """The innermost folder of the table that holds a path under src/."""
    return max((folder for folder in ORDER if name.startswith(f"{folder}/")), key=len, default=None)


def includes(folder: str) -> list[tuple[Path, str]]:
    return [
        (path, name)
        for path in sorted((ROOT / folder).rglob("*.[ch]"))
        for name in re.findall(r'^\s*#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)
        if name not in PUBLIC
    ]


def below_src(path: Path) -> str:
    return path.relative_to(ROOT / "src").as_posix()


def test_the_table_lists_every_folder():
    assert {layer_of(below_src(path)) for path in (ROOT / "src").rglob("*.*")} == set(ORDER)


def test_the_library_includes_only_downwards():
    found = includes("src")
    assert found
    assert [
        (path, name)
        for path, name in found
        if ".." in name or ORDER.index(layer_of(name)) > ORDER.index(layer_of(below_src(path)))
    ] == []


def test_the_command_the_provider_and_the_examples_use_only_the_public_api():
    for folder in "cli", "provider", "examples":
        own = {path.relative_to(ROOT / folder).as_posix() for path in (ROOT / folder).rglob("*.h")}
        assert [(path, name) for path, name in includes(folder) if name not in own] == []


def test_the_command_includes_only_downwards():
    order = [*re.findall(r"^\| `cli/(\w+)/`", (ROOT / "docs" / "architecture.md").read_text(), re.M), "cli"]
    found = includes("cli")
    assert found
    assert [
        (path, name)
        for path, name in found
        if order.index(Path(name).parent.name) > order.index(path.parent.name)
    ] == []


@pytest.mark.parametrize(
    ("folder", "barred"),
    [
        ("src/module", ("ir/graph/", "onnx/", "compiler/", "opencl/")),
        ("src/runtime", ("ir/graph/", "onnx/", "compiler/")),
        ("src/opencl", ("ir/", "onnx/", "compiler/")),
    ],
)
def test_what_runs_knows_nothing_of_graphs(folder, barred):
    found = includes(folder)
    assert found and [(path, name) for path, name in found if name.startswith(barred)] == []


def sources_with(pattern: str) -> set[str]:
    """The folders under src/ whose code matches, comments aside."""
    texts = {path: re.sub(r"(?s)/\*.*?\*/", "", path.read_text()) for path in (ROOT / "src").rglob("*.*")}
    return {below_src(path.parent) for path, text in texts.items() if re.search(pattern, text)}


def test_one_folder_calls_the_operating_system():
    standard = (
        "assert|cpuid|ctype|errno|[a-z]mmintrin|float|inttypes|limits|math|signal|std[a-z]+|string|time"
    )
    assert sources_with(rf"#include <(?!({standard})\.h|CL/|xxhash)|\bpthread_") == {"base/os"}


def test_one_folder_calls_opencl():
    assert {folder.split("/")[0] for folder in sources_with(r"api->[A-Z]")} == {"opencl"}


def test_ptx_stays_in_folders_named_nvidia():
    assert {Path(folder).name for folder in sources_with(r'__asm__( volatile)?\(\s*"[^"]')} == {"nvidia"}


def test_no_folder_is_crowded():
    folders = [folder for top in ("src", "cli", "tests") for folder in [ROOT / top, *(ROOT / top).rglob("*")]]
    kept = [folder for folder in folders if folder.is_dir() and folder.name != "__pycache__"]
    assert [folder for folder in kept if sum(path.is_file() for path in folder.iterdir()) > 30] == []


@pytest.mark.parametrize("folder", ["onnx", "compiler/kernels"])
def test_no_files_call_each_other_in_a_cycle(folder):
    objects = BINARY.parent / "CMakeFiles" / "texelrt_objects.dir" / "src"
    defined, used = {}, {}
    for name in map(below_src, (ROOT / "src" / folder).rglob("*.c")):
        listing = subprocess.check_output(["nm", "-gP", objects / f"{name}.o"], text=True)
        symbols = [line.split()[:2] for line in listing.splitlines()]
        defined |= {symbol: name for symbol, kind in symbols if kind != "U"}
        used[name] = [symbol for symbol, kind in symbols if kind == "U"]
    needs = {name: {defined[symbol] for symbol in used[name] if symbol in defined} for name in used}
    assert any(needs.values())
    graphlib.TopologicalSorter(needs).prepare()
