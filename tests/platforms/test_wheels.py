"""The wheels of scripts/wheels, used outside the checkout and with no compiler."""

import os
import shutil
import sys
import zipfile

import numpy as np
import pytest
from conftest import missing
from PIL import Image

from flow import parse
from harness import ROOT, environment, model_file
from package import execute

pytestmark = pytest.mark.full

PROGRAM = """
import numpy, onnxruntime, texelrt
feeds = {"x": numpy.ones((1, 3, 8, 8), "f")}
print(texelrt.InferenceSession("model.onnx", device=0).run(None, feeds)[0].max())
texelrt.install(0)
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"], enable_fallback=0)
print(session.get_providers()[0], session.run(None, feeds)[0].max())
"""
PRINTED = ["3.5", "TexelrtExecutionProvider", "3.5"]


def build(target, folder):
    execute(ROOT / "scripts" / "wheels", target, "--out", folder, timeout=3000)
    model_file(
        parse("g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Add(x, w) }", w=np.array(2.5)), folder
    )
    for ending in "png", "jpg":
        Image.new("RGB", (8, 8), "white").save(folder / f"white.{ending}")
    (wheel,) = folder.glob("*.whl")
    return wheel


def bare_environment(**changes):
    env = environment(**changes)
    return {
        name: value for name, value in env.items() if name not in ("TEXELRT_LIBRARY", "PYTHONPATH", "TEXELRT")
    }


def reads_pictures(*command, **options):
    for ending in "png", "jpg":
        execute(*command, "run", "model.onnx", "-i", f"white.{ending}", "-o", "y.npy", **options)
        assert np.load(options["cwd"] / "y.npy").max() == 3.5


def test_x86_64(tmp_path):
    wheel, tools = build("x86_64", tmp_path), tmp_path / "venv" / "bin"
    execute(sys.executable, "-m", "venv", tmp_path / "venv")
    execute(
        tools / "pip", "install", "--only-binary", ":all:", f"{wheel}[onnxruntime]", env=bare_environment()
    )
    (tools / "ld").symlink_to(shutil.which("ld"))  # which PoCL calls
    options = {"cwd": tmp_path, "env": bare_environment(PATH=str(tools))}
    assert execute(tools / "python", "-c", PROGRAM, **options).split() == PRINTED
    reads_pictures(tools / "texelrt", **options)


def test_aarch64_under_emulation(tmp_path):
    """There is no OpenCL driver for it here, so it only compiles a model."""
    if not shutil.which("qemu-aarch64"):
        missing("scripts/setup aarch64 installs qemu")
    with zipfile.ZipFile(build("aarch64", tmp_path)) as archive:
        archive.extractall(tmp_path)
    (command,) = tmp_path.glob("*.data/scripts/texelrt")
    command.chmod(0o755)
    words = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", command, "emit", "model.onnx", "--target", "mali"
    assert "kernel" in execute(*words, cwd=tmp_path)


def test_windows_under_wine(tmp_path):
    if not shutil.which("wine") or not shutil.which("micromamba"):
        missing("needs Wine, and micromamba for Windows' Python")
    wheel, home = build("windows", tmp_path), tmp_path / "python"
    execute(
        "micromamba", "create", "-qy", "-p", home, "--platform", "win-64", "-c", "conda-forge", "python=3.11"
    )
    foreign = "--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"
    packages = home / "Lib" / "site-packages"
    # Wine 8 lacks functions that NumPy 2 and Python 3.12 call.
    execute(
        sys.executable,
        "-m",
        "pip",
        "install",
        *foreign,
        "--target",
        packages,
        f"{wheel}[onnxruntime]",
        "numpy<2",
    )
    prefix = os.environ.get("WINEPREFIX", str(ROOT / "build" / "cross" / "wine"))
    options = {"cwd": tmp_path, "env": bare_environment(WINEPREFIX=prefix, WINEDEBUG="-all"), "input": ""}
    assert execute("wine", home / "python.exe", "-c", PROGRAM, **options).split() == PRINTED
    reads_pictures("wine", packages / "bin" / "texelrt.exe", **options)


def test_macos_compiles(tmp_path):
    with zipfile.ZipFile(build("macos", tmp_path)) as archive:
        assert b"OpenCL.framework" in archive.read("texelrt/libtexelrt.dylib")
        assert b"_CreateEpFactories" in archive.read("texelrt/libtexelrt_provider.dylib")
