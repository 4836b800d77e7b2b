"""What every test needs: the built command, and seeded random numbers."""

import numpy as np
import pytest

from harness import BINARY


def pytest_report_header() -> str:
    return f"texelrt: {BINARY}"


@pytest.fixture(scope="session", autouse=True)
def built_command() -> None:
    if not BINARY.is_file():
        pytest.exit(f"{BINARY} is missing: run `cmake -B build && cmake --build build`, or set TEXELRT", 1)


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long tests, marked full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
