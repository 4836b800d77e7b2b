"""What the command writes never costs the user a file, or its privacy."""

import io
import os
import signal
import stat
import struct
import subprocess

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from harness import command_line, environment, make_model

X = np.float32([1, -2, 3, -4])
RUN = "run model.onnx -i x.npy"
NO_DEVICE = "--device no-such-device"  # so a refusal that names a file came before any work
NOBODY, ACCESS_LIST = 65534, "system.posix_acl_access"
HEADERS = "dlfcn", "errno", "signal", "stdio", "string"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    nodes = [make_node("Mul", ["x", "w"], ["y"]), make_node("Neg", ["x"], ["z"])]
    model = make_model(nodes, {"x": ("f4", [4])}, {"y": ("f4", [4]), "z": ("f4", [4])}, {"w": X})
    folder = tmp_path / "work"
    (folder / "sub").mkdir(parents=True)
    monkeypatch.chdir(folder)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    np.save("x.npy", X)
    (folder / "labels.txt").write_text("a\nb\nc\nd\n")
    (folder / "old.npy").write_text("old")
    return folder


def run(words, before=(), stdout=subprocess.PIPE, env=None, **options):
    command = [*before, *command_line(*words.split())]
    options = {"stderr": subprocess.PIPE, "umask": 0o022, "timeout": 120, **options}
    return subprocess.run(command, env=environment(**(env or {})), stdout=stdout, check=False, **options)


def written(words, **options):
    result = run(words, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def refusal(folder, words, **options):
    before = contents(folder)
    result = run(f"{words} {NO_DEVICE}", **options)
    assert result.returncode == 1 and contents(folder) == before
    return result.stderr.decode()


def shim(folder, source):
    """An environment in which the given C functions stand in for the C library's."""
    head = "#define _GNU_SOURCE\n" + "".join(f"#include <{name}.h>\n" for name in HEADERS)
    library = folder.parent / "shim.so"
    build = ["cc", "-shared", "-fPIC", "-w", "-o", library, "-x", "c", "-", "-ldl"]
    subprocess.run(build, input=head + source, text=True, check=True)
    return {"LD_PRELOAD": str(library)}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


# ---- Refusals ----

READ = {"model.onnx": "model", "weights.bin": "external data", "x.npy": "input", "labels.txt": "labels"}


@pytest.mark.parametrize("name", READ)
def test_a_file_that_is_read_is_not_written(folder, name):
    os.symlink(name, "soft")
    os.link(name, "hard")
    os.symlink(".", "here")
    for path in name, f"sub/../{name}", folder / name, "soft", "hard", f"here/{name}":
        assert f"-o would write {path}, which is the {READ[name]}" in refusal(
            folder, f"{RUN} --labels labels.txt -o z=new.npy -o y={path}"
        )
    with open(name, "ab") as appended:
        assert f"output goes to the {READ[name]}" in refusal(
            folder, f"{RUN} --labels labels.txt", stdout=appended
        )


@pytest.mark.parametrize("option", ["bench -o=y", "profile --trace", "profile --html"])
def test_every_option_that_writes_is_checked(folder, option):
    assert "which is the model" in refusal(folder, f"{option}=./model.onnx model.onnx")
    with open("x.npy") as x:
        assert "which is the input" in refusal(folder, f"{option}=x.npy model.onnx -i /dev/stdin", stdin=x)
    with open("old.npy", "ab") as old:
        assert "standard output goes too" in refusal(folder, f"{option}=old.npy model.onnx", stdout=old)
    assert "cannot write no/such: No such" in refusal(folder, f"{option}=no/such model.onnx")
    assert "cannot write sub: Is a directory" in refusal(folder, f"{option}=sub model.onnx")


@pytest.mark.parametrize("command", ["run", "bench", "tune", "profile", "check", "emit"])
def test_a_dump_spares_what_is_read(folder, command):
    os.symlink("../model.onnx", "sub/program7.cl")
    assert "--dump would write sub/program7.cl" in refusal(folder, f"{command} model.onnx --dump sub")


def test_one_file_is_not_written_twice(folder):
    os.symlink("sub/new", "dangling")
    os.link("old.npy", "hard")
    os.mkfifo("fifo")
    pairs = ["new new", "new ./sub/../new", "dangling sub/new", "old.npy hard", "fifo fifo"]
    for first, second in map(str.split, [*pairs, "/dev/stdout /dev/fd/1"]):
        assert "the same file" in refusal(folder, f"{RUN} -o y={first} -o z={second}")
        assert "the same file" in refusal(folder, f"profile model.onnx --trace {first} --html {second}")
    assert "the same file" in refusal(folder, f"{RUN} -o y=sub/program0.cl --dump ./sub")


IGNORING_CASE = """
static const char *lower(const char *path, char *out) {
    strcpy(out, path);
    for (char *c = strrchr(out, '/'); strstr(path, ".texelrt-") && *c; c++)
        *c |= *c >= 'A' && *c <= 'Z' ? 32 : 0;
    return out;
}
#define WRAP(f) int f(const char *path, int mode) { \\
    char room[4096]; return ((int (*)())dlsym(RTLD_NEXT, #f))(lower(path, room), mode); }
WRAP(mkdir) WRAP(access)
"""


def test_case_matters_where_the_file_system_says_so(folder):
    words = f"{RUN} -o y=new.npy -o z=NEW.npy"
    assert "the same file" in refusal(folder, words, env=shim(folder, IGNORING_CASE))
    written(words)
    assert np.array_equal(np.load("new.npy"), X * X) and np.array_equal(np.load("NEW.npy"), -X)


# ---- Writing ----


def test_links_are_written_through(folder):
    os.symlink("../old.npy", "sub/link")
    os.symlink("sub/" + "n" * 255, "dangling")
    written(f"{RUN} -o y=sub/link -o z=dangling")
    assert os.path.islink("sub/link") and np.array_equal(np.load("old.npy"), X * X)
    assert os.path.islink("dangling") and np.array_equal(np.load("sub/" + "n" * 255), -X)


def test_streams(folder):
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as fifo:
        printed = written(f"{RUN} -o y=/dev/stdout -o z=fifo")
        assert np.array_equal(np.load(io.BytesIO(fifo.read())), -X)
    assert np.array_equal(np.load(io.BytesIO(printed)), X * X)
    with open("old.npy", "ab") as log:
        written(f"{RUN} -o y=/dev/stdout", stdout=log)
    assert (folder / "old.npy").read_bytes() == b"old" + printed
    written(f"{RUN} -o y=/dev/null -o z=/dev/null")


def test_an_output_can_go_beside_the_dump(folder):
    written(f"{RUN} --dump new -o y=new/y.npy")
    assert {"program0.cl", "y.npy"} <= set(os.listdir("new"))


@pytest.mark.parametrize(("trouble", "status"), [("-1", 1), ("raise(SIGTERM)", -signal.SIGTERM)])
def test_outputs_are_replaced_together_or_not_at_all(folder, trouble, status):
    """The second output meets the trouble as its header is written."""
    source = f"""long write(int file, const void *bytes, unsigned long size) {{
        static int headers;
        if (size > 6 && !memcmp(bytes + 1, "NUMPY", 5) && ++headers == 2)
            return errno = ENOSPC, {trouble};
        return ((long (*)())dlsym(RTLD_NEXT, "write"))(file, bytes, size); }}"""
    before = contents(folder)
    result = run(f"{RUN} -o y=old.npy -o z=new.npy", env=shim(folder, source))
    assert result.returncode == status and contents(folder) == before, result.stderr


# ---- Permissions ----


@pytest.mark.parametrize("old_mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode(folder, old_mode):
    os.chmod("old.npy", old_mode)
    spy = """#include <sys/stat.h>
    long write(int file, const void *bytes, unsigned long size) {
        struct stat info;
        if (size > 6 && !memcmp(bytes + 1, "NUMPY", 5) && !fstat(file, &info))
            dprintf(1, "%o ", info.st_mode & 0777);
        return ((long (*)())dlsym(RTLD_NEXT, "write"))(file, bytes, size); }"""
    while_written = written(f"{RUN} -o y=old.npy -o z=new.npy", env=shim(folder, spy))
    assert while_written.split() == [b"600", b"644"]
    assert (mode("old.npy"), mode("new.npy")) == (old_mode, 0o644)


def test_access_lists_are_kept_and_not_gained(folder):
    owner, user, group, mask, other = (1, 6, -1), (2, 4, NOBODY), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    entries = struct.pack("<I", 2) + b"".join(
        struct.pack("<HHi", *e) for e in (owner, user, group, mask, other)
    )
    (folder / "sub" / "plain.npy").touch(0o640)
    try:
        os.setxattr("old.npy", ACCESS_LIST, entries)
    except OSError:
        pytest.skip("the file system has no access lists")
    os.setxattr("sub", "system.posix_acl_default", entries)
    written(f"{RUN} -o y=old.npy -o z=sub/plain.npy")
    assert os.getxattr("old.npy", ACCESS_LIST) == entries
    assert ACCESS_LIST not in os.listxattr("sub/plain.npy") and mode("sub/plain.npy") == 0o640


@needs_root
def test_owner_and_group_are_kept_where_allowed(folder):
    os.chown("old.npy", NOBODY, NOBODY)
    os.chmod("old.npy", 0o640)
    written(f"{RUN} -o y=old.npy")
    assert (os.stat("old.npy").st_uid, os.stat("old.npy").st_gid, mode("old.npy")) == (NOBODY, NOBODY, 0o640)
    written(f"{RUN} -o y=old.npy", before=["setpriv", "--bounding-set=-chown"])
    assert (os.stat("old.npy").st_gid, mode("old.npy")) == (os.getegid(), 0o600)


def test_a_read_only_file_is_not_replaced(folder):
    os.chmod("old.npy", 0o444)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    assert "Permission denied" in refusal(folder, f"{RUN} -o y=old.npy", before=as_anyone)
