"""The Python package, from the checkout, on the library that lies beside the built command."""

import os
import subprocess
import sys

from harness import BINARY, ROOT, TIMEOUT_SECONDS, cache_home, environment

os.environ["TEXELRT_LIBRARY"] = str(BINARY.parent / "libtexelrt.so")
sys.path.append(str(ROOT / "python"))

import texelrt  # noqa: E402

DEVICE = texelrt.Device(cache=os.path.join(cache_home(), "texelrt"))


def execute(*words: object, **options) -> str:
    """Runs a program, which must end with status 0, and returns what it printed."""
    options = {"env": environment(), "timeout": TIMEOUT_SECONDS} | options
    result = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert result.returncode == 0, f"status {result.returncode}: {result.stdout}{result.stderr}"
    return result.stdout


def python(*words: object) -> str:
    """Runs another interpreter that can import the package."""
    return execute(sys.executable, *words, env=environment(PYTHONPATH=str(ROOT / "python")))
