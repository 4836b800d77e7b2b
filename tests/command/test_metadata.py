"""What a model's file says about itself, in Python and in the command."""

import dataclasses
import json

import onnxruntime
import pytest
from onnx import helper

from harness import identity_model, model_file, succeed
from package import DEVICE, texelrt

PROPERTIES = {"names": "{0: 'person'}", "é\x1b[31m": 'two\n"lines"', "empty": "", "long": "x" * 100_000}


@pytest.fixture
def model():
    made = identity_model({"x": ("f4", [2])})
    made.producer_name, made.producer_version, made.domain = "maker", "2.1", "org.example"
    made.doc_string, made.graph.doc_string, made.model_version = "a\x07model", "a graph", -7
    helper.set_model_props(made, PROPERTIES)
    return made


def test_python_gives_what_onnx_runtime_does(model):
    model.metadata_props.add(key="names", value="the later\0wins")
    for source in model.SerializeToString(), identity_model({"x": ("f4", [2])}).SerializeToString():
        ours = dataclasses.asdict(texelrt.InferenceSession(source, device=DEVICE).get_modelmeta())
        theirs = onnxruntime.InferenceSession(source).get_modelmeta()
        assert ours == {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}


def test_inspect_escapes_it(model, tmp_path):
    path = model_file(model, tmp_path)
    text, report = succeed("inspect", path), succeed("inspect", path, "--json")
    assert not {"\x1b", "\x07"} & set(text + report)
    assert '  é\\x1b[31m: two\\x0a"lines"\n' in text and "  producer_name: maker\n" in text
    assert json.loads(report)["metadata"] == {
        "ir_version": 9,
        "version": -7,
        "producer_name": "maker",
        "producer_version": "2.1",
        "domain": "org.example",
        "description": "a\x07model",
        "graph_name": "test",
        "graph_description": "a graph",
        "properties": PROPERTIES,
    }
