"""The models of cases/make_cases.py, each of a kind that some runtime has got wrong."""

from pathlib import Path

import numpy as np
import pytest

from agreement import assert_agree
from cases import make_cases
from harness import relative_error, run_model

SETTINGS = {
    "buffers": ["--storage", "buffer"],
    "images": ["--storage", "image"],
    "adreno": ["--storage", "image", "--target", "adreno"],
    "adreno-f16": ["--storage", "image", "--target", "adreno", "--precision", "f16"],
    "minimal": ["--target", "minimal"],
    "f16": ["--precision", "f16"],
}
LAYOUT_CASES = ("image_", "lanes_", "channels_")
LAYOUT_SETTINGS = ["adreno", "adreno-f16", "minimal"]
HALF_CASES = ("fp16_", "cast_large_to_int64")
NAMES = [
    item.name
    for family in make_cases.FAMILIES
    for item in family(make_cases.Draw(family.__name__))
    if isinstance(item, make_cases.Case)
]


def settings_of(name: str) -> list[str]:
    special = ["f16"] if name.startswith(HALF_CASES) else LAYOUT_SETTINGS * name.startswith(LAYOUT_CASES)
    return ["buffers", "images", *special]


def runs():
    """Without --full, each case runs once: in halves if it is about them, else in one of its settings."""
    for row, name in enumerate(NAMES):
        settings = settings_of(name)
        chosen = "f16" if "f16" in settings else settings[row % len(settings)]
        for setting in settings:
            yield pytest.param(name, setting, marks=[pytest.mark.full] * (setting != chosen))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    make_cases.write_all(root)
    return root


def test_all_72_are_among_the_short_tests():
    assert len({run.values[0] for run in runs() if not run.marks}) == len(NAMES) == 72


def check(case, options):
    feeds, want = ({f.stem: np.load(f) for f in (case / part).glob("*.npy")} for part in ("in", "out"))
    got = run_model(case / "model.onnx", feeds, *options)
    assert got.keys() == want.keys()
    if "f16" in options:
        assert max(relative_error(got[output], value) for output, value in want.items()) < 1e-2
    else:
        assert_agree(got, want, 1e-4)


@pytest.mark.parametrize(("name", "setting"), list(runs()))
def test_case(folder, name, setting):
    check(folder / name, SETTINGS[setting])


@pytest.mark.parametrize(
    "case", sorted((Path(make_cases.__file__).parent / "reported").iterdir()), ids=lambda p: p.name
)
def test_a_reported_fault(case):
    """Small models that a release got wrong or refused, with their right outputs."""
    half = case.name.startswith("fp16_")
    check(case, ["--precision", "f16"] * half)
