"""T5's trained encoder, whose squares and masks are far beyond the range of a half.

It comes from `python scripts/export_trained.py DIR t5`, with TEXELRT_EXPORTS=DIR.
"""

import re

import numpy as np
import pytest
from test_trained_exports import exported, tokenizer

from harness import input_options, reference, relative_error, texelrt

pytestmark = pytest.mark.full
SENTENCES = [
    "translate English to German: The lighthouse keeper said that the ferry would be late.",
    "summarize: It rained.",
]


@pytest.fixture
def feeds() -> dict[str, np.ndarray]:
    words = tokenizer("google-t5/t5-small")
    words.enable_padding()
    rows = words.encode_batch(SENTENCES)
    return {
        "tokens": np.array([row.ids for row in rows]),
        "mask": np.array([row.attention_mask for row in rows]),
    }


@pytest.mark.parametrize("target", [None, "emulated-wgmma"])
def test_it_is_right_in_half_precision(target, feeds, tmp_path):
    model, result = exported("t5_encoder.onnx"), tmp_path / "states.npy"
    options = ["--precision", "f16", "--verbose", *(["--target", target] if target else [])]
    ran = texelrt("run", model, *input_options(feeds, tmp_path), "-o", result, *options)
    assert ran.returncode == 0, ran.stderr
    error = relative_error(np.load(result), reference(model, feeds)["states"])
    print(error, re.findall("widening.*", ran.stderr))
    assert error <= 1e-2


def test_check_finds_no_departure(feeds, tmp_path):
    ran = texelrt("check", exported("t5_encoder.onnx"), *input_options(feeds, tmp_path), "--precision", "f16")
    print(ran.stdout)
    assert ran.returncode == 0, ran.stderr
