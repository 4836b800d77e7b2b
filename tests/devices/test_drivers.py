"""What differs between drivers: their libraries' names, their limits on arguments, and their watchdogs."""

import re

import pytest

from harness import ROOT
from nets import Net


def test_the_android_manifest_names_every_library_that_the_loader_tries():
    source = "".join((ROOT / "src/opencl" / name).read_text() for name in ("loader.c", "nvidia/driver.h"))
    tried = re.findall(r'["/](lib[\w.-]+\.so[.\d]*)"', source)
    named = re.findall(r'<uses-native-library android:name="(.+?)"', (ROOT / "docs/mobile.md").read_text())
    assert "libOpenCL.so" in tried and set(named) == set(tried)


LONG = {
    "tiles": ("minimal", Net("y = MatMul(x, w)", {"x": (4000, 1800)}, {"w": (1800, 2100)})),
    "box": ("mali", Net("y = Conv<pads=[2,2,2,2]>(x, w)", {"x": (1, 50, 270, 270)}, {"w": (90, 50, 5, 5)})),
}


@pytest.mark.parametrize("name", LONG)
def test_a_launch_that_a_watchdog_might_reset_is_queued_in_slices(name, tmp_path):
    target, net = LONG[name]
    options = "--target", target
    found = re.search(r"(\d+) groups of (\d+).* in slices of (\d+)", net.plan(tmp_path, *options))
    assert found and int(found[1]) * int(found[2]) > 2 * int(found[3])
    net.check("f32", *options)


def test_a_short_launch_is_whole(tmp_path):
    assert "slices of" not in LONG["tiles"][1].plan(tmp_path, "--target", "nvidia")
