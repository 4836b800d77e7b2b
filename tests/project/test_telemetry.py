"""Recent versions of ONNX Runtime report their use unless ORT_DISABLE_TELEMETRY is set before they start."""

import os
import re
import subprocess
import sys

from harness import ROOT

NAME = "ORT_DISABLE_TELEMETRY"
SETS = re.compile(rf'^os\.environ\["{NAME}"\] = "1"', re.MULTILINE)
IMPORTS = re.compile(r"^\s*(import|from) (\w+, )*onnxruntime", re.MULTILINE)
FOLDERS = "bench", "examples", "python", "scripts", "tests"

# Prints the variable at the moment of the import, and ends before ONNX Runtime starts.
WATCH = f"""
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            os.write(2, os.environ.get("{NAME}", "unset").encode())
            os._exit(0)
sys.meta_path.insert(0, Watch())
"""


def test_every_script_sets_it_before_the_import():
    """Files of tests run only after conftest.py, which the next test covers."""
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    texts = {path: path.read_text() for path in paths if not path.name.startswith("test_")}
    heads = {path: text[: found.start()] for path, text in texts.items() if (found := IMPORTS.search(text))}
    assert ROOT / "bench" / "decode.py" in heads
    assert [path for path, head in heads.items() if not SETS.search(head)] == []


def test_it_is_set_when_onnx_runtime_is_imported_under_pytest():
    env = {name: value for name, value in os.environ.items() if name != NAME}
    env["PYTHONPATH"] = os.pathsep.join(str(ROOT / folder) for folder in (*FOLDERS, "tests/support"))
    command = [sys.executable, "-c", f"{WATCH}import conftest"]
    assert subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr == "1"
