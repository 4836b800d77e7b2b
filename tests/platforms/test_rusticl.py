"""The command on Mesa's rusticl, with llvmpipe. scripts/test-rusticl makes the system that holds it."""

import json

import pytest
from conftest import missing

import harness
import nets

pytestmark = pytest.mark.full
SYSTEM = harness.ROOT / "build" / "rusticl"


@pytest.fixture(autouse=True)
def rusticl(monkeypatch):
    if not (SYSTEM / "etc" / "OpenCL" / "vendors" / "rusticl.icd").exists():
        missing("scripts/test-rusticl installs Mesa")
    inside = ["bwrap", "--dev-bind", "/", "/"]
    inside += [word for name in ("usr", "etc") for word in ("--ro-bind", str(SYSTEM / name), f"/{name}")]
    plain = harness.command_line
    monkeypatch.setattr(harness, "command_line", lambda *args: inside + plain(*args))
    monkeypatch.setenv("RUSTICL_ENABLE", "llvmpipe")


def test_no_device_names_the_variable(monkeypatch):
    monkeypatch.delenv("RUSTICL_ENABLE")
    assert "RUSTICL_ENABLE" in harness.texelrt("devices").stderr


def test_the_device_passes_its_check():
    assert [device["platform"] for device in json.loads(harness.succeed("devices", "--json"))] == ["rusticl"]
    harness.succeed("devices", "--check")


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("name", nets.FAMILIES)
def test_final_kernels(name, precision, storage):
    nets.FAMILIES[name].check(precision, "--storage", storage)


@pytest.mark.parametrize("name", nets.FAMILIES)
def test_general_kernels(name, tmp_path):
    model, feeds = nets.FAMILIES[name].build()
    words = harness.model_file(model, tmp_path), *harness.input_options(feeds, tmp_path)
    steps = harness.texelrt("run", *words, "--start", "quick", "--cache", "off", "--verbose").stderr
    assert [line for line in steps.splitlines() if "building" in line] == ["0/1 building", "1/1 building"]
    nets.FAMILIES[name].check("f32", "--start", "quick", "--cache", "off")
