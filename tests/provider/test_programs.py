"""Whole programs: texelrt.install(), published clients, the oldest ONNX Runtime, and its C API."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import missing

from flow import parse
from harness import ROOT, environment, model_file
from package import execute, python, texelrt
from providing import CPU, NAME, ort
from starting import LAYER

HEADERS = ROOT / ".venv" / "onnxruntime-cpp" / "include" / "onnxruntime" / "core" / "session"
OLDEST = ROOT / ".venv" / "oldest-onnxruntime"
SUPPORT = ROOT / "tests" / "support"

PROGRAM = """
import sys, warnings, numpy, texelrt
from onnxruntime import InferenceSession, SessionOptions
warnings.simplefilter("always")
warnings.showwarning = lambda message, *_: print(message)
print(texelrt.install(), texelrt.install())
class Client(InferenceSession):
    pass
reused, saving = SessionOptions(), SessionOptions()
saving.optimized_model_filepath, saving.log_severity_level = sys.argv[1] + ".saved", 3
cpu = ["CPUExecutionProvider"]
for session in [InferenceSession(sys.argv[1]), Client(sys.argv[1], reused, cpu),
                Client(sys.argv[1], reused, cpu, [{}]),
                InferenceSession(sys.argv[1], sess_options=saving, providers=cpu)]:
    assert abs(session.run(None, {"x": numpy.ones((1, 2, 24), "f")})[0].sum() - 2) < 1e-5
    print(*session.get_providers())
"""


@pytest.fixture(params=["newest", "oldest"])
def search_path(request):
    if request.param == "oldest" and not OLDEST.is_dir():
        missing("scripts/setup test installs the oldest ONNX Runtime")
    return os.pathsep.join(map(str, [ROOT / "python", *([OLDEST] if request.param == "oldest" else [])]))


def test_install_puts_it_first(tmp_path, search_path):
    env = environment(PYTHONPATH=search_path, TEXELRT_DEVICE="0")
    lines = execute(sys.executable, "-c", PROGRAM, model_file(LAYER, tmp_path), env=env).splitlines()
    assert lines == ["True True", *[f"{NAME} {CPU}"] * 3, CPU]


@pytest.mark.parametrize("has_driver", [True, False])
def test_install_without_a_gpu_says_so_and_changes_nothing(tmp_path, monkeypatch, has_driver):
    if any(info.is_gpu for info in texelrt.devices()):
        pytest.skip("needs a machine without a GPU")
    if not has_driver:
        monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    warning, _, *lines = python("-c", PROGRAM, model_file(LAYER, tmp_path)).splitlines()
    assert "found no GPU" in warning and ("TEXELRT_DEVICE=0" if has_driver else "RUSTICL_ENABLE") in warning
    assert lines == ["False False", *[CPU] * 4]


def test_install_refuses_bad_options():
    with pytest.raises(texelrt.Error, match="abacus"):
        texelrt.install("abacus")
    with pytest.raises(ValueError, match="f8"):
        texelrt.install(0, precision="f8")


def test_control_flow_on_the_oldest_onnxruntime():
    env = environment(PYTHONPATH=str(OLDEST))
    report = execute(
        sys.executable,
        SUPPORT / "provider_cases.py",
        "^test_(if|loop11|scan9_sum|sequence_map_add.*)$",
        env=env,
    )
    assert "onnxruntime 1.23.1" in report


@pytest.mark.parametrize("client", ["piper", "fastembed"])
def test_a_published_client_runs_unchanged(client, monkeypatch):
    monkeypatch.delenv("TEXELRT_START")
    assert NAME in python(SUPPORT / "clients.py", client)


@pytest.fixture
def headers():
    if not HEADERS.is_dir():
        missing("scripts/setup test installs ONNX Runtime's headers, if it finds micromamba")
    return "-isystem", HEADERS


def test_the_declared_entries_are_onnxruntimes(headers):
    execute("cc", "-std=c11", "-fsyntax-only", *headers, Path(__file__).with_name("check_entries.c"))


def test_a_c_program_selects_it(headers, tmp_path):
    library = next((Path(ort.__file__).parent / "capi").glob("libonnxruntime.so.*"))
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    flags = "-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "program"
    execute("cc", ROOT / "examples" / "in_onnxruntime.c", library, *headers, *flags)
    model = parse(
        "g (float[1, 3, 224, 224] x) => (float[1, 3, 224, 224] y) { y = Add(x, w) }", w=np.array(2.5)
    )
    for start in "quick", "full":
        words = tmp_path / "program", texelrt.provider.get_library_path(), model_file(model, tmp_path)
        assert execute(*words, env=environment(TEXELRT_START=start)) == "class 0 scores 2.5\n"


def test_it_exports_only_its_two_entries():
    names = execute(
        "nm", "-D", "--defined-only", "--format=just-symbols", texelrt.provider.get_library_path()
    )
    assert names.split() == ["CreateEpFactories", "ReleaseEpFactory"]
