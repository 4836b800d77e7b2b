"""What differs between drivers: their libraries' names, their limits on arguments, and their watchdogs."""

import re

from harness import ROOT


def test_the_android_manifest_names_every_library_that_the_loader_tries():
    source = "".join((ROOT / "src/opencl" / name).read_text() for name in ("loader.c", "nvidia/driver.h"))
    tried = re.findall(r'["/](lib[\w.-]+\.so[.\d]*)"', source)
    named = re.findall(r'<uses-native-library android:name="(.+?)"', (ROOT / "docs/mobile.md").read_text())
    assert "libOpenCL.so" in tried and set(named) == set(tried)
