"""The models of cases/make_cases.py, each of a kind that some runtime has got wrong."""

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
HALF_CASES = ("fp16_", "cast_large_to_int64")
NAMES = [
    item.name
    for family in make_cases.FAMILIES
    for item in family(make_cases.Draw(family.__name__))
    if isinstance(item, make_cases.Case)
]


def runs():
    """Without --full, one in five of the combinations."""
    for row, name in enumerate(NAMES):
        for column, setting in enumerate(SETTINGS):
            if name.startswith(HALF_CASES if setting == "f16" else LAYOUT_CASES) or column < 2:
                yield pytest.param(name, setting, marks=[pytest.mark.full] * ((row + column) % 5 != 0))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    make_cases.write_all(root)
    return root


def test_there_are_72():
    assert len(set(NAMES)) == 72


@pytest.mark.parametrize(("name", "setting"), list(runs()))
def test_case(folder, name, setting):
    feeds, want = (
        {f.stem: np.load(f) for f in (folder / name / part).glob("*.npy")} for part in ("in", "out")
    )
    got = run_model(folder / name / "model.onnx", feeds, *SETTINGS[setting])
    assert got.keys() == want.keys()
    if "f16" in SETTINGS[setting]:
        assert max(relative_error(got[output], value) for output, value in want.items()) < 1e-2
    else:
        assert_agree(got, want, 1e-4)
