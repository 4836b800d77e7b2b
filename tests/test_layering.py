"""A folder includes only from those above it in the table of docs/architecture.md."""

import re
from pathlib import Path

from harness import ROOT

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


def test_the_command_and_the_examples_use_only_the_public_api():
    for folder in "cli", "examples":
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
