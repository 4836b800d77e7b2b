"""scripts/refit_costs.py, on what the tuner logs."""

import re
import sys

import numpy as np
import pytest

import refit_costs
from harness import model_file, texelrt
from nets import Net
from package import execute

ROWS = list(refit_costs.ROW.finditer(refit_costs.PRICES.read_text()))
ROLES, PRICES = {row["name"]: row["role"] for row in ROWS}, np.array([float(row["price"]) for row in ROWS])


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refit")
    model, _ = Net("y = MatMul(x, w)", {"x": (64, 96)}, {"w": (96, 64)}).build()
    options = "--target", "amd", "--cache", "off", "--seconds", 0.1, "--verbose"
    (folder / "log").write_text(texelrt("tune", model_file(model, folder), *options).stderr)
    return folder / "log"


def test_the_script_has_the_formula_of_the_library(log):
    m = refit_costs.read_logs([log])
    assert m.count >= 3
    np.testing.assert_allclose(refit_costs.estimate_ns(m, ROLES, PRICES), m["estimate_ns"], rtol=1e-4)


def test_a_device_half_as_fast_gets_twice_the_estimates(log, tmp_path):
    def slower(line):
        return f"counted ns={2 * float(re.search(r'estimate_ns=([^ ]+)', line[0])[1])}{line[1]}"

    slow, header = tmp_path / "log", tmp_path / "prices.h"
    slow.write_text(re.sub(r"counted ns=\S+(.*)", slower, log.read_text()) * 20)
    header.write_text(refit_costs.PRICES.read_text())
    execute(sys.executable, refit_costs.__file__, slow, "--prices", header, "--write")
    fitted = np.array([float(row["price"]) for row in refit_costs.ROW.finditer(header.read_text())])
    m = refit_costs.read_logs([slow])
    np.testing.assert_allclose(refit_costs.estimate_ns(m, ROLES, fitted), m["ns"], rtol=0.03)
    assert all(
        new == old for name, new, old in zip(ROLES, fitted, PRICES, strict=True) if name not in m.columns
    )
