"""Names from a model stay text wherever they go, and the caller's locale changes nothing."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

from harness import ROOT, environment, make_model, model_file, succeed, texelrt

MARK = "zqz"
HOSTILE = f'{MARK}*/\n#error "\\\x1b[2J\x9b\u202e</script><!--%s%n/../'
RAW = "\x1b", "\x9b", "\u202e", "\n#error"


def hostile_model(op_type: str = "Softmax"):
    x, w, h, y = (HOSTILE + part for part in "xwhy")
    nodes = [
        helper.make_node("MatMul", [x, w], [h], name=HOSTILE + "first"),
        helper.make_node(op_type, [h], [y], name=HOSTILE + "second"),
    ]
    return make_model(nodes, {x: ("f4", [HOSTILE, 3])}, {y: ("f4", None)}, {w: np.ones((3, 5), "f4")})


def assert_harmless(text: str) -> None:
    assert MARK in text
    assert [part for part in RAW if part in text] == []


@pytest.fixture
def model(tmp_path):
    return model_file(hostile_model(), tmp_path)


@pytest.mark.parametrize("words", [["inspect"], ["check"], ["emit", "--stage", "graph"]], ids=" ".join)
def test_names_on_the_terminal(model, words):
    assert_harmless(succeed(words[0], model, *words[1:]))


def test_names_in_messages(model, tmp_path):
    assert_harmless(texelrt("run", model).stderr)
    assert_harmless(texelrt("run", model, "-o", "other=y.npy", "-o", "more=z.npy").stderr)
    unknown = model_file(hostile_model(HOSTILE), tmp_path)
    assert_harmless(texelrt("bench", unknown).stderr)
    assert_harmless(succeed("inspect", unknown))


def test_names_reach_no_source_and_no_file_name(model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 3), "f4"))
    folders = "--dump", tmp_path / "dump", "--cache", tmp_path / "cache"
    assert_harmless(succeed("run", model, "-i", tmp_path / "x.npy", *folders))
    sources = [file.read_text() for file in (tmp_path / "dump").iterdir()]
    assert sources
    assert not any(MARK in source for source in sources)
    assert not any(MARK in file.name for file in tmp_path.rglob("*"))


def test_names_in_json(model):
    text = succeed("inspect", model, "--json")
    assert_harmless(text)
    assert "</script>" not in text
    assert json.loads(text)["inputs"][0]["name"] == HOSTILE + "x"


IN_LOCALE = """
import locale
import numpy as np
import sessions
from harness import reference
from nets import Net

text = 'h = LeakyRelu<alpha=0.25>(x) n = LayerNormalization<epsilon=0.5>(h, g) m = MatMul(n, w)'
text += ' y = RNN<hidden_size=2, activations=["Sigmoid"]>(m, a, b)'
model, feeds = Net(text, {"x": (3, 1, 6)}, {"g": (6,), "w": (6, 4), "a": (1, 2, 4), "b": (1, 2, 2)}).build()
want = reference(model, feeds)["y"]
model.graph.node[-1].attribute[-1].strings[0] = b"SIGMOID"
locale.setlocale(locale.LC_ALL, "tr_TR.ISO-8859-9")
assert locale.localeconv()["decimal_point"] == ","
np.testing.assert_allclose(sessions.run(model, feeds)["y"], want, rtol=1e-4)
"""


@pytest.mark.skipif(
    not shutil.which("localedef") or not os.path.exists("/usr/share/i18n/locales/tr_TR"),
    reason="needs locales",
)
def test_a_locale_with_a_decimal_comma_and_a_dotless_i(tmp_path):
    subprocess.run(
        ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr_TR.ISO-8859-9"], check=True
    )
    env = environment(LOCPATH=str(tmp_path), PYTHONPATH=str(ROOT / "tests" / "support"))
    subprocess.run([sys.executable, "-c", IN_LOCALE], env=env, check=True)
