"""Cross-builds with Zig's C compiler, into build/cross.

    cross.py wheels [TARGET...]   self-contained wheels, in dist/
    cross.py build TARGET         a build folder as CMake makes it, with the unit tests for Windows

The command's picture libraries are built from Debian's sources, and linked in. scripts/wheels and
scripts/test-windows install what this needs, and call it.
"""

import argparse
import importlib
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "cross"


class Target(NamedTuple):
    triple: str
    system: str
    tag: str  # of its wheel


TARGETS = {
    "x86_64": Target("x86_64-linux-gnu.2.17", "Linux", "manylinux_2_17_x86_64"),
    "aarch64": Target("aarch64-linux-gnu.2.17", "Linux", "manylinux_2_17_aarch64"),
    "windows": Target("x86_64-windows-gnu", "Windows", "win_amd64"),
    "macos": Target("aarch64-macos.13.0", "Darwin", "macosx_13_0_arm64"),
}
RELEASED = ["x86_64", "aarch64", "windows"]
PICTURE_PACKAGES = ["zlib", "libpng1.6", "libjpeg-turbo"]


def call(*words: object, cwd: Path | None = None) -> None:
    subprocess.run([str(word) for word in words], cwd=cwd, check=True)


def debian_source(package: str) -> Path:
    """Unpacked, with Debian's patches. It leaves the system's own lists of packages alone."""
    folder = WORK / "sources" / package
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    state, suite = WORK / "apt", platform.freedesktop_os_release()["VERSION_CODENAME"]
    apt = ["apt-get", "-qq", "-oDir::Etc::SourceList=/dev/null", f"-oDir::Etc::SourceParts={state}"]
    apt += [f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}", "-oAPT::Sandbox::User=root"]
    if not state.is_dir():
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {suite}", "Component: main"]
        mirror = subprocess.check_output(query, text=True).split()[0]
        (state / "lists" / "partial").mkdir(parents=True)
        (state / "sources.list").write_text(f"deb-src {mirror} {suite} main\n")
        call(*apt, "update")
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        call(*apt, "source", "--download-only", package, cwd=Path(scratch))
        unpack = "dpkg-source", "-q", "--no-copy", "--no-check", "-x"  # apt has checked the files
        call(*unpack, *Path(scratch).glob("*.dsc"), "tree", cwd=Path(scratch))
        (Path(scratch) / "tree").rename(folder)
    return folder


def write_toolchain(target: Target, folder: Path) -> Path:
    """Only the headers that the library needs are taken from this system."""
    zig = Path(importlib.import_module("ziglang").__file__ or "").with_name("zig")
    prefix = folder / "prefix"
    shutil.copytree("/usr/include/CL", prefix / "include" / "CL", dirs_exist_ok=True)
    shutil.copy2("/usr/include/xxhash.h", prefix / "include")
    for tool in "cc", "ar", "ranlib", "rc":
        options = f"-target {target.triple} -g0" if tool == "cc" else ""
        (folder / tool).write_text(f'#!/bin/sh\nexec {shlex.quote(str(zig))} {tool} {options} "$@"\n')
        (folder / tool).chmod(0o755)
    settings = {
        "SYSTEM_NAME": target.system,
        "SYSTEM_PROCESSOR": target.triple.partition("-")[0],
        "C_COMPILER": folder / "cc",
        "AR": folder / "ar",
        "RANLIB": folder / "ranlib",
        "RC_COMPILER": folder / "rc",
        "RC_COMPILE_OBJECT": "<CMAKE_RC_COMPILER> /:output-format coff /fo <OBJECT> -- <SOURCE>",
        "INSTALL_NAME_TOOL": "true",
        "CROSSCOMPILING_EMULATOR": "wine" if target.system == "Windows" else "",
        "FIND_ROOT_PATH": prefix,
        "FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        "FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
        "FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        "PREFIX_PATH": "/",
    }
    file = folder / "toolchain.cmake"
    file.write_text(
        "".join(f'set(CMAKE_{name} "{value}" CACHE STRING "")\n' for name, value in settings.items())
    )
    return file


def configure(source: Path, build: Path, toolchain: Path, *defines: str) -> None:
    quiet, folders = ["--log-level=ERROR", "-Wno-dev"], ["-S", source, "-B", build]
    options = [f"-D{define}" for define in ("CMAKE_BUILD_TYPE=Release", *defines)]
    call("cmake", "-GNinja", *quiet, *folders, "--toolchain", toolchain, *options)


def compile_library(
    folder: Path, name: str, sources: list[Path], headers: list[Path], *flags: object
) -> None:
    prefix = folder / "prefix"
    for header in headers:
        shutil.copy2(header, prefix / "include")
    (prefix / "lib").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for source in sources:
            output = Path(scratch) / f"{source.stem}.o"
            call(
                folder / "cc", "-c", "-O2", "-w", "-fPIC", f"-I{prefix}/include", *flags, source, "-o", output
            )
        call(folder / "ar", "rcs", prefix / "lib" / f"lib{name}.a", *sorted(Path(scratch).iterdir()))


def build_picture_libraries(toolchain: Path) -> None:
    folder, prefix = toolchain.parent, toolchain.parent / "prefix"
    if (prefix / "lib" / "libjpeg.a").exists():
        return
    zlib, png, jpeg = map(debian_source, PICTURE_PACKAGES)
    compile_library(
        folder,
        "z",
        [path for path in zlib.glob("*.c") if not path.name.startswith("gz")],
        [zlib / "zlib.h", zlib / "zconf.h"],
        "-Dfdopen=fdopen",  # which zlib would define away on macOS
    )
    shutil.copy2(png / "scripts" / "pnglibconf.h.prebuilt", prefix / "include" / "pnglibconf.h")
    sources = [path for path in png.glob("png*.c") if path.name != "pngtest.c"]
    without_fp_h = ["-includemath.h", "-D__cmath__"]  # which libpng would ask macOS for
    compile_library(
        folder, "png", sources, [png / "png.h", png / "pngconf.h"], "-DPNG_ARM_NEON_OPT=0", *without_fp_h
    )
    configure(
        jpeg,
        folder / "jpeg",
        toolchain,
        "ENABLE_SHARED=0",
        f"CMAKE_INSTALL_PREFIX={prefix}",
        "WITH_SIMD=0",
        "WITH_TURBOJPEG=0",
        "CMAKE_C_FLAGS=-w",
        "CMAKE_POSITION_INDEPENDENT_CODE=1",
    )
    call("cmake", "--build", folder / "jpeg", "--target", "jpeg-static", "--", "--quiet")
    for name in "jpeglib.h", "jmorecfg.h", "jerror.h", "jconfig.h":
        shutil.copy2(
            next(path for path in [folder / "jpeg" / name, *jpeg.rglob(name)] if path.exists()),
            prefix / "include",
        )
    shutil.copy2(folder / "jpeg" / "libjpeg.a", prefix / "lib")


def prepare(name: str) -> Path:
    """Gives the toolchain's file."""
    toolchain = write_toolchain(TARGETS[name], WORK / name)
    build_picture_libraries(toolchain)
    return toolchain


def build(name: str) -> None:
    toolchain = prepare(name)
    folder = toolchain.parent
    if name == "windows" and not (folder / "prefix" / "lib" / "libcmocka.a").exists():
        cmocka = debian_source("cmocka")
        flags = [f"-DHAVE_{feature}" for feature in ("SIGNAL_H", "INTTYPES_H", "MALLOC_H", "STRINGS_H")]
        compile_library(
            folder,
            "cmocka",
            [cmocka / "src" / "cmocka.c"],
            [cmocka / "include" / "cmocka.h"],
            f"-I{cmocka}/include",
            *flags,
        )
    configure(ROOT, folder / "build", toolchain, "TEXELRT_WERROR=ON", "TEXELRT_EXAMPLES=OFF")
    call("cmake", "--build", folder / "build", "--", "--quiet")


def make_wheel(name: str, out: Path) -> None:
    toolchain, target = prepare(name), TARGETS[name]
    notices = toolchain.with_name("notices")
    notices.mkdir(exist_ok=True)
    for package in PICTURE_PACKAGES:
        shutil.copy(debian_source(package) / "debian" / "copyright", notices / f"{package}.txt")
    shutil.copy("/usr/share/doc/libxxhash-dev/copyright", notices / "xxhash.txt")
    defines = {
        "CMAKE_TOOLCHAIN_FILE": toolchain,
        "TEXELRT_WERROR": "ON",
        "TEXELRT_NOTICES": notices,
        "CMAKE_EXE_LINKER_FLAGS": "-s",
        "CMAKE_SHARED_LINKER_FLAGS": "-s",
        "CMAKE_REQUIRE_FIND_PACKAGE_PNG": "ON",
        "CMAKE_REQUIRE_FIND_PACKAGE_JPEG": "ON",
    }
    settings = [f"cmake.define.{key}={value}" for key, value in defines.items()]
    settings += [f"build-dir={toolchain.with_name('wheel')}", "install.strip=false"]
    with tempfile.TemporaryDirectory() as scratch:
        call(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "--no-build-isolation",
            "-w",
            scratch,
            ROOT,
            *(f"--config-settings={setting}" for setting in settings),
        )
        call(
            sys.executable,
            "-m",
            "wheel",
            "tags",
            "--remove",
            "--platform-tag",
            target.tag,
            *Path(scratch).iterdir(),
        )
        (wheel,) = Path(scratch).iterdir()
        if target.system == "Linux":
            report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
            if f'platform tag: "{target.tag}"' not in " ".join(report.split()):
                sys.exit(f"auditwheel does not agree with {target.tag}:{report}")
        out.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["wheels", "build"])
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"of {list(TARGETS)}; default: {RELEASED}"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="for wheels; default: dist")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    for name in args.targets or RELEASED:
        if args.what == "wheels":
            make_wheel(name, args.out)
        else:
            build(name)


if __name__ == "__main__":
    main()
