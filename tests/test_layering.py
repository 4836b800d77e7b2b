"""A folder includes only from those above it in the table of docs/architecture.md."""

import re
from pathlib import Path

from harness import ROOT

PUBLIC = {path.name for path in (ROOT / "include").iterdir()}
ORDER = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)


def includes(folder: str) -> list[tuple[Path, str]]:
    return [
        (path, name)
        for path in sorted((ROOT / folder).rglob("*.[ch]"))
        for name in re.findall(r'^\s*#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)
        if name not in PUBLIC
    ]


def test_the_table_lists_every_folder():
    assert sorted(ORDER) == sorted(path.name for path in (ROOT / "src").iterdir())


def test_the_library_includes_only_downwards():
    for place, folder in enumerate(ORDER):
        found = includes(f"src/{folder}")
        assert found
        assert [
            (path, name)
            for path, name in found
            if name.split("/")[0] not in ORDER[: place + 1] or ".." in name
        ] == []


def test_the_command_and_the_examples_use_only_the_public_api():
    found = includes("cli") + includes("examples")
    assert [(path, name) for path, name in found if "/" in name or not (path.parent / name).is_file()] == []
