"""`profile` in each of its forms, and `devices --check`."""

import json
import re
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import helper

from harness import make_model, model_file, succeed, texelrt

ROWS, WIDTH, WORDS = 24, 64, 4000
AWKWARD = '</script><b id="injected">\x1b[31m'


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """A look-up and three equal layers, profiled once into every form."""
    folder, rng = tmp_path_factory.mktemp("profile"), np.random.default_rng(0)
    nodes = [helper.make_node("Gather", ["table", "ids"], ["x0"], name=AWKWARD)]
    weights = {"table": rng.standard_normal((WORDS, WIDTH), np.float32)}
    for i in range(3):
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], name=f"layer{i}"))
        weights[f"w{i}"] = rng.standard_normal((WIDTH, WIDTH), np.float32)
    outputs = {"x0": (np.float32, None), "x3": (np.float32, None)}
    path = model_file(make_model(nodes, {"ids": (np.int64, [ROWS])}, outputs, weights), folder)
    files = "--trace", folder / "trace.json", "--html", folder / "page.html"
    return path, json.loads(succeed("profile", path, "--json", *files))


def test_figures_agree(profiled):
    _, report = profiled
    for rows in report["launches"], report["kernels"]:
        assert sum(row["share"] for row in rows) == pytest.approx(1, abs=1e-3)
        assert sum(row["us"] for row in rows) == pytest.approx(report["total_us"], abs=0.01)
        assert sum(row["floor_us"] for row in rows) == pytest.approx(report["floor_us"], abs=0.01)
        assert sorted(node for row in rows for node in row["nodes"]) == [
            AWKWARD,  # the check of its indices
            AWKWARD,
            "layer0",
            "layer1",
            "layer2",
        ]
        for row in rows:
            assert row["gflop_per_s"] == pytest.approx(row["operations"] / row["us"] / 1e3, rel=1e-2)
            assert row["gb_per_s"] == pytest.approx(row["bytes"] / row["us"] / 1e3, rel=1e-2)
    for row in report["launches"]:
        floor = max(row["operations"] / report["peak_gflop_per_s"], row["bytes"] / report["peak_gb_per_s"])
        assert row["floor_us"] == pytest.approx(floor / 1e3, abs=1e-3, rel=1e-3)
    times = [kernel["us"] for kernel in report["kernels"]]
    assert times == sorted(times, reverse=True)
    assert len(times) == len({launch["kernel"] for launch in report["launches"]})


def test_work_is_counted_as_by_hand(profiled):
    check, look_up, *layers = profiled[1]["launches"]
    assert check["bytes"] == 8 * ROWS
    assert look_up["bytes"] == 8 * ROWS + 2 * 4 * ROWS * WIDTH, "only the rows that it reads"
    assert [layer["operations"] for layer in layers] == [2 * ROWS * WIDTH * WIDTH] * 3
    assert [layer["bytes"] for layer in layers] == [4 * (2 * ROWS + WIDTH) * WIDTH] * 3


@pytest.mark.parametrize(
    ("options", "rows", "first"), [((), "kernels", "count"), (("--launches",), "launches", "#")]
)
def test_table(profiled, options, rows, first):
    path, report = profiled
    table = succeed("profile", path, *options)
    header, *lines, total = table.splitlines()
    assert header.split() == [first, "kernel", "schedule", "us", "floor", "share", "GFLOP/s", "GB/s", "nodes"]
    assert sorted(line.split()[1] for line in lines) == sorted(row["kernel"] for row in report[rows])
    assert total.startswith("total:") and "\x1b" not in table


def test_trace(profiled):
    path, report = profiled
    events = json.loads((path.parent / "trace.json").read_text())["traceEvents"]
    slices, end = [event for event in events if event["ph"] == "X"], 0
    for event, launch in zip(slices, report["launches"], strict=True):
        assert (event["name"], event["args"]["nodes"]) == (launch["kernel"], launch["nodes"])
        assert event["ts"] == pytest.approx(end, abs=1e-6)
        assert event["dur"] == pytest.approx(launch["us"], abs=2e-3)
        end += event["dur"]


# Clicks the table's last row, and leaves the page as XML, which Python can parse.
PROBE = """<script>
document.querySelector("#table tr:last-child td").click();
const xml = new XMLSerializer().serializeToString(document.body);
document.body.textContent = "@@" + encodeURIComponent(xml) + "@@";
</script>"""


@pytest.mark.full
def test_page_in_a_browser(profiled, tmp_path):
    path, report = profiled
    page = (path.parent / "page.html").read_text()
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(", page), "it must be self-contained"
    (tmp_path / "page.html").write_text(page + PROBE)
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/data"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    words = [*browser, *offline, "--dump-dom", (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    body = ElementTree.fromstring(unquote(shown.split("@@")[1]).replace("\x1b", ""))
    parts = {part.get("id"): part for part in body.iter() if part.get("id")}

    assert "injected" not in parts
    bars = [float(bar.get("width")) for bar in parts["timeline"].findall("{*}rect[@data-kernel]")]
    assert bars == pytest.approx([1200 * launch["share"] for launch in report["launches"]], abs=1)
    dots = parts["roofline"].findall("{*}circle")
    assert len(dots) == len(parts["table"]) == len(report["kernels"])
    assert all(0 < float(dot.get("cx")) < 580 and 0 < float(dot.get("cy")) < 370 for dot in dots)
    assert parts["kernel"].text.startswith(report["kernels"][-1]["kernel"])
    assert report["kernels"][-1]["kernel"] in parts["source"].text
    assert parts["source"].text in succeed("emit", path)


def test_a_report_that_cannot_be_written(profiled, tmp_path):
    result = texelrt("profile", profiled[0], "--html", tmp_path / "absent" / "page.html")
    assert result.returncode == 1 and "page.html" in result.stderr


def test_a_mistyped_input_gets_a_suggestion(profiled):
    assert "did you mean 'ids'?" in texelrt("profile", profiled[0], "--shape", "dis=24").stderr


def test_the_self_test():
    report = json.loads(succeed("devices", "--check", "--json", "--target", "minimal"))
    assert [(test["precision"], test["passed"]) for test in report["tests"]][:2] == [
        ("f32", True),
        ("f16", True),
    ]
    assert 0 < report["tests"][0]["error"] < 1e-5 < report["tests"][1]["error"] < 1e-2
    assert all(rate > 0 for peaks in report["peaks"].values() for rate in peaks.values())
    assert report["device"]["driver"] and report["machine"]


@pytest.mark.full
def test_the_self_test_reports_a_compiler_that_fails():
    """A macro that PoCL adds to each build breaks every kernel."""
    if "Portable" not in json.loads(succeed("devices", "--json"))[0]["platform"]:
        pytest.skip("needs PoCL")
    result = texelrt("devices", "--check", "--cache", "off", env={"POCL_EXTRA_BUILD_FLAGS": "-Dscratch=1"})
    assert result.returncode == 1 and "FAILED" in result.stdout
