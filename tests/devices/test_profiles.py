"""Proof without the hardware: the six profiles on Intel's CPU runtime, under Oclgrind and under clang."""

import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nets
from batch import run_script
from harness import dumped, model_file, reference, relative_error, run_model, succeed, texelrt
from nets import Net
from suite import BATCH_1, TOLERANCE, Case

PROFILES = ["adreno", "mali", "intel", "amd", "nvidia", "minimal"]
CLANG = shutil.which("clang") or next(iter(glob.glob("/usr/bin/clang-[0-9]*")), None)
SUITE = os.environ.get("TEXELRT_SUITE")

needs_suite = pytest.mark.skipif(not SUITE, reason="TEXELRT_SUITE names no folder written by bench/models.py")


def test_native_half_and_uneven_groups(intel, tmp_path):
    nets.WINDOWS.check("f16", "--target", "adreno", "--dump", tmp_path)
    source = dumped(tmp_path)
    for call in ("read_native(a", "write_native(a", "= widen_native("):
        assert call in source
    assert re.search(r"int item = (?!min)|int id0 = .*\n *int id1 = ", source)
    nets.CONVOLUTIONS.check("f16", "--target", "mali", "--dump", tmp_path)
    assert "= load_native(" in dumped(tmp_path) or "? load_native(" in dumped(tmp_path)


def test_sub_group_reductions_pass_nan_on(intel, tmp_path, rng):
    x = rng.standard_normal((4, 3001)).astype(np.float32)
    x[1, 2222], x[2, 5] = np.nan, -np.inf
    net = Net("s = Softmax(x) low = ReduceMin<axes=[1]>(x) high = ReduceMax<axes=[1]>(x)", {"x": x})
    got = run_model(*net.build(), "--target", "mali", "--dump", tmp_path)
    powers = np.exp(x - x.max(1, keepdims=True))
    wanted = {"s": powers / powers.sum(1, keepdims=True), "low": x.min(1)[:, None], "high": x.max(1)[:, None]}
    assert max(relative_error(got[name], want) for name, want in wanted.items()) <= TOLERANCE["f32"]
    assert set(re.findall(r"= group_reduce_(\w+)", dumped(tmp_path))) == {"add", "min", "max"}


def test_replayed_runs_give_the_same_result(intel, tmp_path):
    model, feeds = nets.PRODUCTS.build()
    paths = {name: tmp_path / f"{name}.npy" for name in [*feeds, "y"]}
    for name, value in feeds.items():
        np.save(paths[name], value)
    ports = [f"-{'o' if name == 'y' else 'i'}={name}={path}" for name, path in paths.items()]
    succeed("bench", model_file(model, tmp_path), *ports, "--runs", 12, "--anonymous", "--dump", tmp_path)
    assert relative_error(np.load(paths["y"]), reference(model, feeds)["y"]) <= TOLERANCE["f32"]
    assert {name[:2] for name in re.findall(r"#define KERNEL (\w+)", dumped(tmp_path))} == {"k_"}


# Broadcasts, a pixel shuffle, a resize, a concatenation, a pool and a norm, each between two kernels.
MOVES = Net(
    """a = Conv(x, w0) s = DepthToSpace<blocksize=2, mode="CRD">(a) p = PRelu(s, slope) scaled = Mul(p, half)
    b = Conv(x, w1) big = Resize<mode="linear">(b, , scales) joined = Concat<axis=1>(scaled, big)
    mean = AveragePool<kernel_shape=[3,2], pads=[1,0,1,1]>(joined) n = InstanceNormalization(mean, g, g)
    y = ConvTranspose<strides=[2,1]>(n, w2)""",
    {"x": (2, 3, 5, 7)},
    {
        "w0": (20, 3, 1, 1),
        "slope": (5, 1, 1),
        "half": 0.5,
        "w1": (6, 3, 1, 1),
        "scales": [1.0, 1.0, 2.0, 2.0],
        "g": (11,),
        "w2": (11, 3, 2, 2),
    },
)
EVERY_FAMILY = {**nets.FAMILIES, "moves": MOVES}


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["default", "intel"], indirect=True)
@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", EVERY_FAMILY)
def test_every_family_in_every_setting(name, profile, precision, storage, runtime):
    EVERY_FAMILY[name].check(precision, "--target", profile, "--storage", storage)


@pytest.mark.full
@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("profile", ["adreno", "mali", "intel"])
def test_random_graphs_under_oclgrind(profile, storage):
    run_script("random_graphs.py", "--count", 40, "--target", profile, "--storage", storage, simulated=True)


@pytest.mark.full
@needs_suite
@pytest.mark.parametrize(
    "options",
    ["f32 --target adreno --storage image", "f16 --target adreno --storage image", "f32 --target minimal"],
)
@pytest.mark.parametrize("name", BATCH_1)
def test_the_suite_on_a_phone(name, options):
    case = Case(Path(SUITE) / name)
    got = run_model(case.model, case.inputs(), "--precision", *options.split())["output"]
    assert relative_error(got, case.reference()) <= TOLERANCE[options[:3]]


# What clang may assume of each profile's compiler.
PHONE = "-all,+cl_khr_fp16,+cl_khr_subgroups"
LANGUAGES = {
    "adreno": ("spir64", "2.0", PHONE),
    "mali": ("spir", "2.0", PHONE),
    "intel": ("spir64", "3.0", PHONE + ",+__opencl_c_images,+__opencl_c_subgroups"),
    "amd": ("spir64", "2.0", PHONE + ",+cl_khr_fp64"),
    "nvidia": ("nvptx64-nvidia-nvcl", "1.2", "-all,+cl_khr_fp64"),
    "minimal": ("spir", "1.2", "-all"),
}


def compile_with_clang(model: object, profile: str, precision: str, version: str | None = None) -> None:
    if not CLANG:
        pytest.skip("needs clang")
    source = succeed("emit", model, "--target", profile, "--precision", precision)
    triple, own_version, extensions = LANGUAGES[profile]
    command = [CLANG, "-x", "cl", f"--target={triple}", f"-cl-std=CL{version or own_version}", "-Xclang"]
    command += [f"-cl-ext={extensions}", "-c", "-emit-llvm", "-O0", "-o", os.devnull, "-"]
    command += ["-Wno-everything", "-Werror=macro-redefined", "-Werror=implicit-function-declaration"]
    if "fp16" not in extensions:  # clang's quick table of built-ins wrongly ties vload_half to that
        command += ["-cl-no-stdinc", "-include", "opencl-c.h"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[:2000]
    assert "kernel __attribute__" in source and "cl_khr_fp64" not in source


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("profile", PROFILES)
def test_kernels_compile_under_clang(profile, precision, tmp_path):
    for net in *EVERY_FAMILY.values(), nets.MIXED:
        compile_with_clang(model_file(net.build()[0], tmp_path), profile, precision)


def test_minimal_kernels_are_opencl_c_1_1_too(tmp_path):
    compile_with_clang(model_file(nets.WINDOWS.build()[0], tmp_path), "minimal", "f16", "1.1")


@needs_suite
@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("profile", PROFILES)
def test_the_suite_compiles_under_clang(profile, precision):
    for name in BATCH_1:
        compile_with_clang(Case(Path(SUITE) / name).model, profile, precision)


STAND_IN = """#include <dlfcn.h>
static void *real;
void enableOpenCL(void) { real = dlopen(REAL, RTLD_LAZY); }
void *loadOpenCLPointer(const char *name) { return real ? dlsym(real, name) : 0; }
"""


@pytest.mark.parametrize("name", ["libOpenCL-pixel.so", "libGLES_mali.so", "libPVROCL.so", "libunknown.so"])
def test_a_driver_is_found_by_its_vendors_name(name, tmp_path):
    """The system's loader plays the driver, and is hidden under its usual names."""

    def build(output: str, source: str, *options: str) -> None:
        command = ["cc", "-shared", "-fPIC", *options, "-o", tmp_path / output, "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)

    real = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    for usual in ("libOpenCL.so.1", "libOpenCL.so"):
        build(usual, "int nothing;")
    if "pixel" in name:
        build(name, STAND_IN, f'-DREAL="{real}"')
    else:
        (tmp_path / name).symlink_to(real)
    result = texelrt("devices", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert ("Portable Computing Language" in result.stdout) == ("unknown" not in name), result.stderr
