"""scripts/compare_emitted.py, on the command and on stand-ins that edit what it prints."""

import subprocess
import sys

import pytest

from cases import make_cases
from harness import BINARY, ROOT
from nets import Net

RENAME = r"s/_[0-9a-f]{12}/&0/g; s/_[0-9a-f]([0-9a-f]{12})/_\1/g; s/\bt([0-9]+)\b/value\1/g; s/\bNAME\b/OWN/g"


@pytest.fixture
def compare(tmp_path):
    model, feeds = Net("s = Sin(x) c = Cos(z) y = Sub(s, c)", {"x": (3, 5), "z": (3, 5)}).build()
    make_cases.save(tmp_path / "models" / "waves", model, {}, **{"in": feeds})

    def run(edit, *options):
        edited = tmp_path / "edited"
        edited.write_text(f"#!/bin/sh\n'{BINARY}' \"$@\" | sed -E '{edit}'\n")
        edited.chmod(0o755)
        script = [
            sys.executable,
            ROOT / "scripts" / "compare_emitted.py",
            BINARY,
            edited,
            tmp_path / "models",
        ]
        narrow = ["--only-folders", "--target", "mali", "nvidia", "--storage", "buffer", "--precision", "f32"]
        return subprocess.run([*script, *narrow, *options], capture_output=True, text=True, check=False)

    return run


def test_equal_builds_agree(compare):
    result = compare("")
    assert result.returncode == 0 and result.stdout.startswith("0 of 1 models differ; both builds refuse 0")


def test_names_are_ignored_only_on_request(compare):
    assert "waves: 4 of 4 differ" in compare(RENAME).stdout
    assert compare(RENAME, "--ignore-names").returncode == 0


@pytest.mark.parametrize(
    ("edit", "stage"),
    [
        (r"s/\bcos\(/tan(/", "source"),
        (r"s/\ba1\[/a0[/; s/, a1\)/, a0)/", "source"),
        ("s/ bytes/0 bytes/", "plan"),
    ],
)
def test_a_real_difference_is_shown_among_new_names(compare, edit, stage):
    result = compare(f"{RENAME}; {edit}", "--ignore-names")
    assert (
        result.returncode == 1
        and f"waves: 2 of 4 differ (mali nvidia; f32; buffer; {stage})" in result.stdout
    )
    assert "\n-" in result.stdout.partition("@@")[2] and "\n+" in result.stdout
