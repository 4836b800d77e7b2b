"""The benchmark's report compares like with like, and only right outputs."""

import re

import report
from results import Results

OURS = {"median_ms": 1.0, "with_copies_ms": 4.0, "launches": 1, "error": 1e-6}
PLACED = {"device": "a GPU", "device_nodes": 5, "cpu_nodes": {"Cast": 1}}


def ratios(**peers):
    """The first word of the ratio in each peer's row."""
    results = Results("speed", "a GPU", None)
    results.records = {"texelrt f32": {"a": OURS, "b": OURS}, **peers}
    return dict(re.findall(rf"^\| ({'|'.join(peers)}) \| (\S+)[^|]*\|$", report.render(results), re.M))


def test_a_peer_that_copies_is_compared_with_the_time_with_copies():
    record = {"median_ms": 8.0, "error": 1e-6}
    assert ratios(tinygrad={"a": record}, webgpu={"a": record | PLACED}) == {
        "tinygrad": "8.00",
        "webgpu": "2.00",
    }


def test_a_wrong_output_is_in_no_ratio():
    right, rough, invalid = ({"median_ms": ms, "error": e} for ms, e in [(2, 0), (8, 1e-3), (9, None)])
    assert ratios(tinygrad={"a": right, "b": rough}) == {"tinygrad": "2.00"}
    assert ratios(tinygrad={"a": invalid, "b": rough}) == {"tinygrad": "none"}
    assert ratios(torch={"a": right, "b": rough}) == {"torch": "4.00"}  # in halves, 1e-3 is right
