"""Mesa's compilers for Adreno and Mali, which run on a stand-in for the GPU, and what their listings say.

They are not the makers' own, which only a phone has. They are unpacked as vendor_compilers.py does it, and
need Debian's bubblewrap and qemu-user: Debian builds the driver for Mali only for Arm.
"""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vendor_compilers import TOOLS, CompileError, Kernel, fetch, hottest_loop, lock_tools, number

PACKAGES = ["mesa-opencl-icd", "mesa-drm-shim", "python3"]
NEXT = "texelrt: next program"

# It runs on the tree's own Python, and builds each file that it is given.
BUILDER = f"""
import ctypes as c, os, sys
cl, log = c.CDLL("libOpenCL.so.1"), c.create_string_buffer(1 << 16)
platform, device = c.c_void_p(), c.c_void_p()
cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c.c_void_p
cl.clGetPlatformIDs(1, c.byref(platform), None)
cl.clGetDeviceIDs(platform, c.c_uint64(4), 1, c.byref(device), None)
context = c.c_void_p(cl.clCreateContext(None, 1, c.byref(device), None, None, None))
for path in sys.argv[1:]:
    c.CDLL(None).fflush(None)
    os.write(1, b"{NEXT}")
    source = c.c_char_p(open(path, "rb").read())
    program = c.c_void_p(cl.clCreateProgramWithSource(context, 1, c.byref(source), None, None))
    if cl.clBuildProgram(program, 1, c.byref(device), b"-cl-std=CL3.0 -w", None, None):
        cl.clGetProgramBuildInfo(program, device, 0x1183, c.c_size_t(len(log)), log, None)
        sys.exit(log.value.decode())
"""

# Mesa gives Mali no sub-groups, as Arm's driver does. With these, a group is one.
NO_SUBGROUPS = """
#ifndef __opencl_c_subgroups
#define get_num_sub_groups() 1
#define get_sub_group_id() 0
#define get_sub_group_local_id() 0
#define sub_group_any(x) (x)
#define sub_group_reduce_add(x) (x)
#define sub_group_reduce_min(x) (x)
#define sub_group_reduce_max(x) (x)
#endif
"""


def adreno_kinds(line: str) -> Counter[str]:
    instruction = re.match(r"((?:\(\w+\))*) ?([a-z][\w.]*)( |$)", line)
    if not instruction or instruction[2] == "nop":
        return Counter()
    patterns = {
        "all": "",
        "fma": r"(mad\.f\d+|mul\.f)$",
        "half": r"mad\.f16",
        "dot": r"dp4acc",
        "local": r"(ld|st)l",
    }
    repeats = 1 + number("rpt", instruction[1])
    found = Counter(
        {kind: repeats for kind, pattern in patterns.items() if re.match(pattern, instruction[2])}
    )
    return Counter(all=repeats, fma=4 * repeats, dot=4 * repeats) if found["dot"] else found


def read_adreno(name: str, log: str) -> Kernel:
    listing = log.replace("MESA: info: ", "").rpartition("Native code for")[2]
    loop = hottest_loop(listing, r"(l\d+):", r"(?:br|jump)\w* .*#(l\d+)", adreno_kinds)
    registers = 4 * int(re.findall(r"(\d+) full", listing)[0])
    spills = 4 * len(re.findall(r"\bstp\.u32", listing))
    lanes = 128 if "1 double_threadsize" in listing else 64
    return Kernel(name, lanes, registers, spills, number("shared_size:", log), loop)


def mali_kinds(line: str) -> Counter[str]:
    """An instruction on a pair of halves is two multiply-adds, and one on bytes is four."""
    if not re.match(r"   [A-Z]", line) or line.startswith("   NOP"):
        return Counter()
    if line.startswith("   IDP"):
        return Counter(all=1, fma=4, dot=4)
    pairs = 2 * line.startswith("   FMA.v2f16")
    return Counter(all=1, fma=pairs or line.startswith("   FMA.f32"), half=pairs)


def read_mali(name: str, log: str) -> Kernel:
    """Branches count instructions, so the listing is given labels."""
    *_, before, summary = log.split("MESA_SHADER_KERNEL shader:")
    lines = re.findall(r"(?m)^   [A-Z].*", before.rpartition("\n}\n")[2])
    listing = ""
    for place, line in enumerate(lines):
        branch = re.search(r"BRANCH.*offset:(-?\d+)", line)
        target = f"{line} l{place + 1 + int(branch[1])}" if branch else line
        listing += f"l{place}:\n{target}\n"
    loop = hottest_loop(listing, r"(l\d+):", r"BRANCH.* (l\d+)", mali_kinds)
    spills, registers = re.findall(r"(\d+):\d+ spills.* (\d+) registers", summary)[0]
    return Kernel(name, 16, int(registers), 4 * int(spills), number("shared_size:", log), loop)


@dataclass(frozen=True)
class Chip:
    driver: str
    architecture: str
    variables: dict[str, str]
    read: Callable[[str, str], Kernel]


CHIPS = {
    "a740": Chip(
        "freedreno",
        "amd64",
        {"FD_GPU_ID": "740", "IR3_SHADER_DEBUG": "cs", "FD_MESA_DEBUG": "serialc"},
        read_adreno,
    ),
    "g610": Chip(
        "panfrost", "arm64", {"PAN_GPU_ID": "a867", "BIFROST_MESA_DEBUG": "shaders,shaderdb"}, read_mali
    ),
}


def build(chip: Chip, tree: Path, folder: Path, files: Sequence[Path]) -> str:
    variables = {
        "PATH": "/usr/bin",
        "RUSTICL_ENABLE": chip.driver,
        "MESA_SHADER_CACHE_DIR": str(folder / "cache"),
    }
    shim = f"lib{chip.driver}_noop_drm_shim.so"
    mounts = [
        "--bind",
        tree,
        "/",
        "--tmpfs",
        "/tmp",
        "--bind",
        folder,
        folder,
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    python = {
        "amd64": ["bwrap", *mounts, "--setenv", "LD_PRELOAD", shim, "/usr/bin/python3"],
        "arm64": ["qemu-aarch64", "-L", tree, "-E", f"LD_PRELOAD={shim}", tree / "usr/bin/python3"],
    }
    done = subprocess.run(
        [str(word) for word in (*python[chip.architecture], "-c", BUILDER, *files)],
        env=variables | chip.variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600,
        check=False,
    )
    if done.returncode:
        raise CompileError(done.stdout[-2000:])
    return done.stdout


def prepare(chip: Chip, tree: Path) -> None:
    """Mesa's own library takes a minute to compile under qemu, so a cache with only that is kept."""
    fetch(PACKAGES, chip.architecture, tree)
    for name in "lib", "lib64":
        if not (tree / name).is_symlink():
            (tree / name).symlink_to(f"usr/{name}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "first.cl"
        source.write_text("kernel void first(global float *x) { *x = exp(*x); }")
        build(chip, tree, Path(folder), [source])
        shutil.copytree(Path(folder) / "cache", tree / "cache")


def compile_with_mesa(name: str, source: str) -> Iterator[Kernel]:
    """Listings name no kernel, so each is a program of its own."""
    chip = CHIPS[name]
    tree = TOOLS / f"mesa-{chip.architecture}"
    with lock_tools():
        if not (tree / "cache").exists():
            prepare(chip, tree)
    prelude, *kernels = re.split(r"(?m)^(?=#define KERNEL )", source)
    helpers = "".join(text.rpartition("#undef KERNEL\n")[2] for text in kernels)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(tree / "cache", Path(folder) / "cache")
        files = [Path(folder) / f"{text.split()[2]}.cl" for text in kernels]
        for path, text in zip(files, kernels, strict=True):
            path.write_text(NO_SUBGROUPS + prelude + helpers + text)
        logs = build(chip, tree, Path(folder), files).split(NEXT)[1:]
    for path, log in zip(files, logs, strict=True):
        yield chip.read(path.stem, log)
