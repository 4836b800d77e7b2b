"""What every test needs: the built command, seeded random numbers, and a choice of runtimes."""

import json
import os
import platform
import shutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for every test, and every process that one starts
os.environ["TEXELRT_START"] = "full"  # a test of the general kernels asks for them

import numpy as np
import pytest

import harness
from harness import BINARY, ROOT, succeed

INTEL = ROOT / ".venv" / "intel-opencl"


def missing(reason: str) -> None:
    """Skips a test that lacks a tool, except in CI, where nobody would notice."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_report_header() -> str:
    return f"texelrt: {BINARY}"


@pytest.fixture(scope="session", autouse=True)
def built_command() -> None:
    if not BINARY.is_file():
        pytest.exit(f"{BINARY} is missing: run `cmake -B build && cmake --build build`, or set TEXELRT", 1)


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


@pytest.fixture
def on_a_cpu():
    if any(device["is_gpu"] for device in json.loads(succeed("devices", "--json"))):
        pytest.skip("a GPU does not emulate another's matrix units")


@pytest.fixture
def intel(monkeypatch):
    """Makes Intel's runtime the only one. It vanishes silently if its libraries are not found."""
    if platform.machine() != "x86_64":
        pytest.skip("Intel's OpenCL runtime is only for x86-64")
    if not INTEL.is_dir():
        missing("scripts/setup test installs Intel's OpenCL runtime, if it finds micromamba")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(INTEL / "etc" / "OpenCL" / "vendors"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(INTEL / "lib"))
    assert [device["platform"] for device in json.loads(succeed("devices", "--json"))] == ["Intel(R) OpenCL"]


@pytest.fixture
def oclgrind(monkeypatch, tmp_path):
    """Runs the command in the simulator, and fails on any access out of bounds and any race."""
    if not shutil.which("oclgrind"):
        missing("needs oclgrind")
    plain, logs = harness.command_line, []

    def simulated(verb, *args):
        logs.append(tmp_path / f"oclgrind{len(logs)}.log")
        logs[-1].touch()
        return ["oclgrind", "--data-races", "--log", logs[-1], *plain(verb, "--device", "oclgrind", *args)]

    monkeypatch.setattr(harness, "command_line", simulated)
    yield
    assert logs and "".join(log.read_text() for log in logs)[:2000] == ""


@pytest.fixture(params=["default", "oclgrind", "intel"])
def runtime(request):
    """Repeats a test on each OpenCL runtime."""
    if request.param != "default":
        request.getfixturevalue(request.param)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long tests, marked full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
