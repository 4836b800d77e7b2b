"""Intel's and AMD's OpenCL compilers, which need no GPU, and what their listings say of each kernel.

They come from Debian sid. They are unpacked into $VENDOR_TOOLS, by default ~/.cache/vendor-compilers, and are
never installed.
"""

import fcntl
import os
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(os.environ.get("VENDOR_TOOLS", Path.home() / ".cache/vendor-compilers"))
PACKAGES = ["intel-ocloc", "libigc2", "libigdfcl2", "clang-21", "rocm-device-libs-21"]


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Kernel:
    name: str
    lanes: int
    registers: int
    spill_bytes: int
    local_bytes: int
    loop: Counter[str]  # kinds of instruction in the shortest loop that has the most products


@contextmanager
def lock_tools() -> Iterator[None]:
    """Keeps other processes from unpacking the tools, or from using half of them."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(packages: Sequence[str], architecture: str, tree: Path) -> None:
    """Uses an apt state of its own, so the machine's packages and lists stay as they are."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        for folder in ("lists/partial", "cache/archives/partial", "none"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
        mirror = subprocess.check_output(query, text=True).split()[0]  # known after `apt-get update`
        (state / "sources").write_text(f"deb [signed-by={keyring}] {mirror} sid main\n")
        places = {
            "Etc::sourcelist": "sources",
            "Etc::sourceparts": "none",
            "State::lists": "lists",
            "State::status": "status",
            "Cache": "cache",
        }
        apt = ["apt-get", "-qq", "-y", *(f"-oDir::{key}={state / place}" for key, place in places.items())]
        apt += [f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures={architecture}"]
        subprocess.run([*apt, "update"], check=True, timeout=300)
        subprocess.run([*apt, "install", "-d", "--no-install-recommends", *packages], check=True, timeout=600)
        for package in state.glob("cache/archives/*.deb"):
            tree.mkdir(parents=True, exist_ok=True)
            subprocess.run(["dpkg", "-x", package, tree], check=True, timeout=300)


def run_tool(pattern: str, arguments: Sequence[str], folder: Path, **variables: str) -> None:
    """Runs a program of the unpacked tree on that tree's own C library."""
    libraries = TOOLS / "usr/lib/x86_64-linux-gnu"
    loader = [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries)]
    done = subprocess.run(
        [*loader, max(TOOLS.glob(pattern)), *arguments],
        cwd=folder,
        env=os.environ | variables,
        text=True,
        capture_output=True,
        timeout=1200,
        check=False,
    )
    if done.returncode:
        raise CompileError((done.stdout + done.stderr)[-2000:])


def hottest_loop(
    listing: str, label: str, jump: str, kinds_of: Callable[[str], Counter[str]]
) -> Counter[str]:
    lines = listing.splitlines()
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}  # a loop ends at its last jump back
    for place, line in enumerate(lines):
        if found := re.match(label, line):
            labels[found[1]] = place
        elif found := re.search(jump, line):
            ends |= {labels[word]: place for word in found[1].split() if word in labels}
    loops = [sum(map(kinds_of, lines[start : end + 1]), Counter[str]()) for start, end in ends.items()]
    return max(
        loops,
        key=lambda loop: (
            loop["matrix"],
            loop["dot"],
            loop["matrix"] or loop["dot"] or loop["fma"],
            -loop["all"],
        ),
        default=Counter(),
    )


def amd_kinds(line: str) -> Counter[str]:
    if not re.match(r"\t[a-z]", line) or re.match(r"\ts_(wait|delay|nop|clause)", line):
        return Counter()
    patterns = {
        "all": "",
        "fma": r"v_(dual_|pk_)?(fma|mac|mad_mix|dot2)\w*_(f16|f32)",
        "half": r"v_(pk_\w+_f16|dot2)",
        "dot": r"v_dot4",
        "matrix": r"v_(wmma|mfma)",
        "local": r"\tds_",
    }
    return Counter(kind for kind, pattern in patterns.items() if re.search(pattern, line))


def intel_kinds(line: str) -> Counter[str]:
    instruction = re.match(r"(?:\(\S+\))?\s+([a-z][\w.]*\s.*)", line)
    if not instruction or instruction[1].startswith("sync"):
        return Counter()
    patterns = {
        "all": "",
        "fma": r"^mad\s.*:h?f\b",
        "half": r"^mad\s.*:hf\b",
        "dot": r"^dp4a",
        "matrix": r"^dpas",
        "local": r"\.slm|0x\w{6}FE ",
    }
    return Counter(kind for kind, pattern in patterns.items() if re.search(pattern, instruction[1]))


def number(pattern: str, text: str) -> int:
    found = re.search(pattern + r"\s*(\d+)", text)
    return int(found[1]) if found else 0


def compile_for_amd(chip: str, source: Path) -> Iterator[Kernel]:
    resources = TOOLS / "usr/lib/llvm-21/lib/clang/21"
    options = [
        "-cl-std=CL2.0",
        "-w",
        "-O3",
        "--target=amdgcn-amd-amdhsa",
        f"-mcpu={chip}",
        "-fintegrated-cc1",
    ]
    options += [f"-resource-dir={resources}", f"--rocm-device-lib-path={resources}/amdgcn/bitcode"]
    run_tool("usr/lib/llvm-21/bin/clang", [*options, "-S", source.name], source.parent)
    for text in source.with_suffix(".s").read_text().split("; -- Begin function ")[1:]:
        if ".amdhsa_kernel" in text:
            yield Kernel(
                text.split()[0],
                32 if number("wavefront_size32", text) else 64,
                number("; TotalNumVgprs:", text) or number("; NumVgprs:", text),
                number("; ScratchSize:", text),
                number("; LDSByteSize:", text),
                hottest_loop(text, r"(\.LBB\w+):", r"s_c?branch\w*\s+(\S+)", amd_kinds),
            )


def compile_for_intel(chip: str, source: Path) -> Iterator[Kernel]:
    dump = source.parent / "dump"
    options = ["compile", "-file", source.name, "-device", chip, "-options", "-cl-std=CL3.0 -w"]
    run_tool(
        "usr/bin/ocloc*", options, source.parent, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=str(dump)
    )
    listings = [(number("_simd", path.name), path.read_text()) for path in sorted(dump.glob("*.asm"))]
    for text in next(dump.glob("*.zeinfo")).read_text().split("\n  - name:")[1:]:
        if (lanes := number("simd_size:", text)) and "Intel_Symbol_Table" not in text:
            name, spill = text.split()[0], number("spill_size:", text)
            # A kernel may be compiled several times. Its width and its spills tell which one was kept.
            tries = [own for width, own in listings if width == lanes and f"//.kernel {name}\n" in own]
            distances = [abs(number(r"\.spill size", own) - spill) for own in tries]
            listing = tries[distances.index(min(distances))] if tries else ""
            loop = hottest_loop(listing, r"(\w+):", r"(?:jmpi|goto|while)\S*\s+([^/]*)", intel_kinds)
            yield Kernel(name, lanes, number("grf_count:", text), spill, number("slm_size:", text), loop)


def compile_for(chip: str, source: str) -> list[Kernel]:
    with lock_tools():
        if not (TOOLS / "usr").exists():
            fetch(PACKAGES, "amd64", TOOLS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.cl"
        path.write_text(source)
        return list((compile_for_amd if chip.startswith("gfx") else compile_for_intel)(chip, path))
