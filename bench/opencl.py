"""Makes an environment in which an OpenCL peer sees only the platform of a given device.

Peers take the first device of the first platform, which is often PoCL, and NVIDIA's driver is often listed in
no ICD file. Run as a script, this prints the device that a peer would get.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path

from suite import Failure, call

LOADER = "libOpenCL.so"
UNLISTED_DRIVERS = ["libnvidia-opencl.so.1"]
CL_DEVICE_TYPE_ALL = 0xFFFFFFFF
CL_DEVICE_NAME = 0x102B


def first_device() -> str:
    """The name of the first platform's first device."""
    cl = ctypes.CDLL(LOADER)
    platform, device, name = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.create_string_buffer(1024)
    if (
        cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
        or cl.clGetDeviceIDs(platform, ctypes.c_uint64(CL_DEVICE_TYPE_ALL), 1, ctypes.byref(device), None)
        or cl.clGetDeviceInfo(device, CL_DEVICE_NAME, ctypes.c_size_t(len(name)), name, None)
    ):
        raise Failure("OpenCL shows no device")
    return name.value.decode().strip()


def drivers() -> list[str]:
    listed = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd")
    return list(dict.fromkeys([*UNLISTED_DRIVERS, *(file.read_text().strip() for file in sorted(listed))]))


def library_path() -> list[str]:
    return [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]


def loaders() -> list[Path]:
    """Every OpenCL loader here. A CUDA toolkit brings its own, and not all heed the same variables."""
    files = [file for folder in library_path() for file in Path(folder).glob(LOADER + "*")]
    known = call(shutil.which("ldconfig") or "/sbin/ldconfig", "-p").splitlines()
    files += [Path(line.rpartition("=> ")[2]) for line in known if LOADER in line]
    return list(dict.fromkeys(file.resolve() for file in files))


def environment_for(device: str, folder: Path) -> dict[str, str]:
    """Variables under which `device` comes first. They refer to files made in `folder`."""
    folder.mkdir(exist_ok=True)
    for loader in loaders():
        (folder / LOADER).unlink(missing_ok=True)
        (folder / LOADER).symlink_to(loader)
        for driver in drivers():
            (folder / "only.icd").write_text(driver + "\n")
            env = {
                "OCL_ICD_VENDORS": f"{folder}/",
                "OCL_ICD_FILENAMES": driver,
                "LD_LIBRARY_PATH": ":".join([str(folder), *library_path()]),
            }
            try:
                if call(sys.executable, __file__, timeout=60, env=env).strip() == device.strip():
                    return env
            except Failure:
                continue
    raise Failure(f"no OpenCL loader and driver here list '{device}' first")


if __name__ == "__main__":
    print(first_device())
