"""The benchmark's batch-1 models against their references.

Writing them needs PyTorch, so these tests run only when TEXELRT_SUITE names a folder that holds them:

    python bench/models.py build/suite && TEXELRT_SUITE=build/suite scripts/test -k suite
"""

import os
from pathlib import Path

import pytest

from harness import relative_error, run_model
from suite import BATCH_1, TOLERANCE, Case

FOLDER = os.environ.get("TEXELRT_SUITE")


@pytest.mark.skipif(not FOLDER, reason="TEXELRT_SUITE names no folder written by bench/models.py")
@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("name", BATCH_1)
def test_matches_reference(name, precision):
    case = Case(Path(FOLDER) / name)
    got = run_model(case.model, case.inputs(), "--precision", precision)["output"]
    assert relative_error(got, case.reference()) <= TOLERANCE[precision]
