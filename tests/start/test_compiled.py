"""Compiled models: what they are ready for, and what they do anywhere else."""

import json
import pickle
import shutil
import stat

import numpy as np
import onnx
import pytest

import compiled_format
import harness
from flow import parse
from harness import ROOT, model_file, reference, relative_error, succeed
from package import texelrt
from starting import LAYER, SEGMENTS, WEIGHTS, assert_ready, open_session, request

RANGES = "--dim", "batch=1..4", "--dim", "x:1=2..100"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Its weights were external data, which is gone."""
    source, path = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("compiled") / "layer.texelrt"
    onnx.save(
        onnx.load_from_string(LAYER.SerializeToString()),
        source / "m.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )
    succeed("compile", source / "m.onnx", *RANGES, "-o", path)
    shutil.rmtree(source)
    return path


def ready_for(path) -> list[dict]:
    return json.loads(succeed("inspect", path, "--json"))["ready_for"]


@pytest.mark.parametrize("start", ["quick", "full"])
def test_no_size_in_the_ranges_needs_a_cache_or_a_build(compiled, start, rng):
    for batch, length in (
        (1, 2),
        (4, 100),
        (3, 3),
        *zip(rng.integers(1, 5, 6), rng.integers(2, 101, 6), strict=True),
    ):
        assert_ready(request(open_session(compiled, False, start=start), LAYER, batch, length, 24))


def test_a_size_outside_the_ranges_starts_without_a_build(compiled, tmp_path):
    stats = request(open_session(compiled, tmp_path), LAYER, 1, 1, 24)
    assert stats.is_quick and stats.programs_built == 0


def test_a_model_of_several_segments(tmp_path):
    path = tmp_path / "segments.texelrt"
    sample = np.random.default_rng(0).normal(size=(7, 24)).astype(np.float32)
    open_session(SEGMENTS, False).compile(path, {"length": (20, 150)}, sample={"x": sample})
    for length in 20, 37, 64, 150:
        assert_ready(request(open_session(path, False), SEGMENTS, length, 24))


@pytest.mark.full
def test_the_steps_of_a_cache_that_was_fed_back(tmp_path, rng):
    model = parse(
        """g (float[2, new, 24] x, float[2, old, 24] past)
                => (float[2, new, 24] y, float[2, all, 24] present) {
            k = MatMul(x, w) present = Concat<axis = 1>(past, k)
            m = ReduceMax(present, axes) y = Add(x, m) }""",
        w=WEIGHTS,
        axes=[1],
    )

    def decode(session, prompt, steps):
        feeds = whole = {"past": np.zeros((2, 0, 24), np.float32)}
        for new in prompt, *[1] * steps:
            x = {"x": rng.normal(size=(2, new, 24)).astype(np.float32)}
            want = reference(model, whole | x)
            assert relative_error(session.run(["y"], feeds | x)[0], want["y"]) < 1e-5
            session.feed_back({"present": "past"})
            feeds, whole = {}, {"past": want["present"]}
            yield session.stats()

    source, path = open_session(model, False), tmp_path / "decoder.texelrt"
    list(decode(source, 3, 0))
    source.compile(path, {"new": (1, 8), "old": (0, 100)})
    for stats in decode(open_session(path, False), 5, 90):
        assert_ready(stats)


def test_tuning_goes_into_the_file(tmp_path):
    model = parse("g (float[40, 24] x) => (float[40, 24] y) { y = MatMul(x, w) }", w=WEIGHTS)
    path, feeds = tmp_path / "tuned.texelrt", {"x": np.ones((40, 24), np.float32)}
    tuner = open_session(model, tmp_path / "cache")
    tuner.compile(path, tune_seconds=0.5)
    session = open_session(path, False)
    assert_ready(request(session, model, 40, 24))
    assert [launch.schedule for launch in session.profile(feeds)] == [
        launch.schedule for launch in tuner.profile(feeds)
    ]


def test_another_device_compiles_anew_and_can_be_added(compiled, tmp_path):
    path = shutil.copy(compiled, tmp_path / "both.texelrt")
    path.chmod(0o600)
    assert request(open_session(path, tmp_path, "minimal", start="full"), LAYER, 2, 9, 24).programs_built
    succeed("compile", path, "--target", "minimal", "--dim", "batch=2", "--dim", "length=2..9", "-o", path)
    assert [code["dims"] for code in ready_for(path)] == [
        {"batch": [1, 4], "x:1": [2, 100]},
        {"batch": [2, 2], "length": [2, 9]},
    ]
    for target in None, "minimal":
        assert_ready(request(open_session(path, False, target), LAYER, 2, 5, 24))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_compiling_again_keeps_only_what_is_of_the_same_model(tmp_path):
    path = tmp_path / "m.texelrt"
    negation = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    for precision in "f32", "f16", "f32":
        open_session(negation, False, precision=precision).compile(path)
    assert [code["precision"] for code in ready_for(path)] == ["f16", "f32"]
    open_session(parse("g (float[3] x) => (float[3] y) { y = Abs(x) }"), False).compile(path)
    assert len(ready_for(path)) == 1


def test_inspect_says_what_it_is_ready_for(compiled):
    assert "precision f32, storage auto, batch=1..4, x:1=2..100" in succeed("inspect", compiled)


def test_it_is_known_by_its_name_alone(compiled, tmp_path):
    with pytest.raises(texelrt.Error, match="it is a compiled model, which holds machine code"):
        open_session(shutil.copy(compiled, tmp_path / "download.onnx"), False)
    with pytest.raises(texelrt.Error, match="it is a compiled model, which holds machine code"):
        texelrt.InferenceSession(compiled.read_bytes())
    with pytest.raises(texelrt.Error, match="it is not a compiled model"):
        open_session(shutil.copy(model_file(LAYER, tmp_path), tmp_path / "m.texelrt"), False)


def test_any_damage_is_refused(compiled, tmp_path, rng):
    whole, path = compiled.read_bytes(), tmp_path / "damaged.texelrt"
    for place in (
        *range(0, 24, 3),
        *range(len(whole) - 600, len(whole), 7),
        *rng.integers(len(whole), size=40),
    ):
        for damaged in whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(texelrt.Error, match="damaged|not a compiled model"):
                open_session(path, False)


def test_a_file_in_the_documented_format_from_elsewhere(tmp_path):
    code = compiled_format.Code("a \x1b[31m device", {"batch": (1, 2)}, {7: "tiled"}, {1: bytes(70000)})
    path = tmp_path / "m.texelrt"
    path.write_bytes(compiled_format.write(LAYER.SerializeToString(), {}, [code]))
    assert ready_for(path)[0]["device"] == code.device and "\x1b" not in succeed("inspect", path)
    request(open_session(path, False), LAYER, 2, 3, 24)
    path.write_bytes(compiled_format.write(LAYER.SerializeToString(), {}, [code], version=2))
    with pytest.raises(texelrt.Error, match="its format is version 2"):
        open_session(path, False)


def test_the_first_format_still_opens():
    """The file was written by release 0.1.0, and must never be replaced."""
    path = ROOT / "tests" / "start" / "version-1.texelrt"
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    (y,) = open_session(path, False).run(None, {"x": x})
    assert y.tolist() == (x @ np.arange(8).reshape(4, 2)).tolist()
    assert ready_for(path)[0]["dims"] == {"n": [2, 8]}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (
            "--dim rows=1..4 -o m.texelrt",
            "'rows' is no open dimension of an input; the model has x:0 (batch)",
        ),
        ("--dim x:2=1..4 -o m.texelrt", "'x:2' is no open dimension"),
        ("--dim batch=4..1 -o m.texelrt", "a rising range"),
        ("--dim batch=1 --dim batch=2 -o m.texelrt", "'batch' has two ranges"),
        ("-o model.onnx", "a compiled model's name ends in .texelrt"),
        ("-o missing/m.texelrt", "cannot write 'missing/m.texelrt'"),
        ("-o link.texelrt", "it is the model's own"),
        ("", "compile needs -o"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = model_file(LAYER, tmp_path)
    (tmp_path / "link.texelrt").symlink_to(path)
    result = harness.texelrt("compile", path, *words.split())
    assert result.returncode != 0 and cause in result.stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["link.texelrt", "model.onnx"]
    assert path.read_bytes() == LAYER.SerializeToString()


def test_a_pickled_session_names_the_file(compiled, tmp_path):
    path = shutil.copy(compiled, tmp_path / "m.texelrt")
    pickled = pickle.dumps(open_session(path, False))
    feeds = {"x": np.ones((2, 3, 24), np.float32)}
    assert relative_error(pickle.loads(pickled).run(None, feeds)[0], reference(LAYER, feeds)["y"]) < 1e-5
    path.write_bytes(compiled_format.write(SEGMENTS.SerializeToString(), {}, []))
    with pytest.raises(texelrt.Error, match="has changed since"):
        pickle.loads(pickled)
