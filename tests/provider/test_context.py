"""EPContext models, which hold compiled models."""

import shutil

import numpy as np
import onnx
import pytest

from harness import model_file, relative_error, succeed
from providing import on_cpu, open_session, settings
from starting import LAYER

X = {"x": np.random.default_rng(0).normal(size=(1, 7, 24)).astype(np.float32)}


def write_context(folder, model=LAYER, embeds=0, dims="length=2..8"):
    config = {"ep.context_enable": 1, "ep.context_embed_mode": embeds}
    open_session(model_file(model, folder), settings(config, dims=dims))
    (folder / "model.onnx").unlink()
    return folder / "model_ctx.onnx"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_context(tmp_path_factory.mktemp("context"))


def builds(path, cache, model=LAYER, **options):
    """Whether a run, which must be right, adds to an empty cache."""
    (got,) = open_session(path, settings(cache=cache, **options)).run(None, X)
    assert relative_error(got, on_cpu(model).run(None, X)[0]) < 1e-5
    return any(path.stat().st_size > 1000 for path in cache.glob("*.txcache"))


def test_machine_code_is_used_only_if_it_is_trusted(written, tmp_path):
    moved = shutil.copytree(written.parent, tmp_path / "elsewhere") / written.name
    assert "length" in succeed("inspect", moved.with_name("model_ctx_0.texelrt"))
    assert not builds(moved, tmp_path / "trusting", trust_compiled=1)
    assert builds(moved, tmp_path / "default")


def test_an_embedded_model_in_two_parts(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
        g (float[batch, length, 24] x) => (float[batch, length, 24] y) {
            a = Sin(x) b = ai.onnx.ml.Binarizer(a) y = Sub(b, a) }"""
    )
    (tmp_path / "files").mkdir()
    path = write_context(tmp_path / "files", model, embeds=1, dims="length=7")
    assert list(path.parent.iterdir()) == [path]
    loaded = onnx.load(path)
    assert sorted(node.op_type for node in loaded.graph.node) == ["Binarizer", "EPContext", "EPContext"]
    assert not builds(loaded, tmp_path / "cache", model, trust_compiled=1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../model_ctx_0.texelrt", "must be a relative path inside"),
        ("/model_ctx_0.texelrt", "must be a relative path inside"),
        ("absent.texelrt", "cannot read .*absent.texelrt"),
        ("cut.texelrt", "cut.texelrt.*damaged"),
    ],
)
def test_a_bad_file_is_named(written, tmp_path, name, message):
    (tmp_path / "cut.texelrt").write_bytes(written.with_name("model_ctx_0.texelrt").read_bytes()[:-100])
    model = onnx.load(written)
    next(a for a in model.graph.node[0].attribute if a.name == "ep_cache_context").s = name.encode()
    with pytest.raises(Exception, match=message):
        open_session(model_file(model, tmp_path))


@pytest.mark.parametrize(
    ("dims", "message"), [("length=2..", "dims is 'length=2..'"), ("lenght=3", "lenght")]
)
def test_bad_ranges_are_named(tmp_path, dims, message):
    with pytest.raises(Exception, match=message):
        write_context(tmp_path, dims=dims)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
