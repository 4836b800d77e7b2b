"""What `cmake --install` and `pip install` give, used from outside the checkout."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest
from onnx import helper

from harness import BINARY, ROOT, environment, make_model, model_file
from package import execute, texelrt

MOST_LIBRARY_BYTES = 1_500_000


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """The folder of the installed libraries."""
    prefix = tmp_path_factory.mktemp("prefix")
    execute("cmake", "--install", BINARY.parent, "--prefix", prefix)
    assert execute(prefix / "bin" / "texelrt", "--version") == f"texelrt {texelrt.__version__}\n"
    return next(prefix.rglob("libtexelrt.so")).parent


@pytest.fixture
def project(tmp_path):
    """A user's sources, and a model that scores each class 2.5 for a black image."""
    shutil.copytree(ROOT / "tests" / "package" / "consumer", tmp_path, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples" / "first.c", tmp_path)
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["most"], keepdims=0),
        helper.make_node("Add", ["most", "b"], ["y"]),
    ]
    bias = {"b": np.full((1, 1000), 2.5, np.float32)}
    model_file(
        make_model(nodes, {"x": (np.float32, [1, 3, 224, 224])}, {"y": (np.float32, None)}, bias), tmp_path
    )
    return tmp_path


def test_find_package_from_c_and_cpp(libraries, project):
    execute("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={libraries / 'cmake'}")
    execute("cmake", "--build", project / "build")
    assert execute("build/first", cwd=project) == "class 0 scores 2.5\n"
    assert execute(project / "build" / "fused") == "7 0 2 14 in 1\n"


def test_pkg_config(libraries, project):
    env = environment(PKG_CONFIG_PATH=str(libraries / "pkgconfig"), LD_LIBRARY_PATH=str(libraries))
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", "texelrt", env=env))
    execute("cc", "first.c", *flags, "-o", "first", cwd=project)
    assert execute("./first", cwd=project, env=env) == "class 0 scores 2.5\n"
    assert "[libtexelrt.so.0]" in execute("readelf", "-d", project / "first")


def test_the_first_program_is_short_and_in_the_manual():
    program = (ROOT / "examples" / "first.c").read_text()
    assert len(program.splitlines()) < 30
    assert program in (ROOT / "docs" / "c-api.md").read_text()


def test_exported_symbols_are_the_listed_ones(libraries):
    listed = (ROOT / "tests" / "package" / "exported_symbols.txt").read_text().split()
    exported = execute(
        "nm", "-D", "--defined-only", "--format=just-symbols", libraries / "libtexelrt.so"
    ).split()
    headers = "".join(path.read_text() for path in (ROOT / "include").iterdir())
    assert (
        sorted(exported) == listed == sorted(re.findall(r"^TX_API [^(]*?(tx_\w+)\(", headers, re.MULTILINE))
    )


def test_the_static_library_keeps_to_its_prefix(libraries):
    names = execute("nm", "-g", "--defined-only", "--format=just-symbols", libraries / "libtexelrt.a").split()
    assert names and [name for name in names if not name.startswith("tx_")] == []


def test_size_and_dependencies(libraries, tmp_path):
    execute("strip", "-o", tmp_path / "stripped.so", libraries / "libtexelrt.so")
    assert (tmp_path / "stripped.so").stat().st_size < MOST_LIBRARY_BYTES
    needed = re.findall(r"NEEDED.*\[(\w+)", execute("readelf", "-d", tmp_path / "stripped.so"))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}


@pytest.mark.full
def test_pip_installs_from_a_git_url_and_from_its_wheel(project):
    """It builds the last commit. For a URL, pip makes this same wheel and installs it."""
    env = {
        name: value for name, value in environment().items() if name not in ("TEXELRT_LIBRARY", "PYTHONPATH")
    }
    execute(sys.executable, "-m", "venv", project / "venv")
    tools, commit = project / "venv" / "bin", execute("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    execute(tools / "pip", "wheel", "--no-deps", "-w", project, f"git+{ROOT.as_uri()}@{commit}", env=env)
    execute(tools / "pip", "install", *project.glob("texelrt-*-py3-none-*.whl"), env=env)
    script = """
import numpy, pathlib, texelrt
assert pathlib.Path(texelrt.__file__).with_name("py.typed").exists()
assert pathlib.Path(texelrt.provider.get_library_path()).is_file()
print(texelrt.InferenceSession("model.onnx").run(None, {"x": numpy.ones((1, 3, 224, 224), "f")})[0][0, 0])
"""
    assert execute(tools / "python", "-c", script, cwd=project, env=env) == "3.5\n"
    assert "median" in execute(tools / "texelrt", "bench", "model.onnx", cwd=project, env=env)
