"""Runs each program in examples/. tests/package/test_install.py runs first.c."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from PIL import Image
from test_trained import MINILM, tokenize
from test_trained_exports import exported
from tokenizers import Tokenizer, models, pre_tokenizers

import resnet18
from harness import BINARY, ROOT, environment, make_model, model_file, reference, relative_error
from package import execute, python

BUILT, SCRIPTS = BINARY.parent / "examples", ROOT / "examples"


def test_classify(tmp_path):
    resnet18.write(tmp_path)
    printed = execute(BUILT / "classify", "resnet18.onnx", "chelsea.png", "labels.txt", cwd=tmp_path)
    assert any(cat in printed for cat in ("tabby cat", "tiger cat", "Egyptian cat")), printed


def test_custom_operator():
    assert execute(BUILT / "custom_operator") == "2 5 5 7\n4 4 6 6\n"


def upscale(folder, *model):
    photograph = Image.open(resnet18.packaged_file("scikit-image", "skimage/data/chelsea.png"))
    frame = photograph.convert("RGB").crop((100, 80, 201, 147))
    frame.save(folder / "frame.png")
    execute(BUILT / "upscale", "frame.png", "larger.png", *model, cwd=folder)
    return frame, np.asarray(Image.open(folder / "larger.png").convert("RGB"), int)


def test_upscale_matches_pillow(tmp_path):
    frame, got = upscale(tmp_path)
    want = np.asarray(frame.resize((202, 134), Image.Resampling.BICUBIC), int)
    assert np.abs(got - want)[4:-4, 4:-4].max() <= 1  # Pillow rounds between passes, and has other borders


def test_upscale_with_a_network(tmp_path, rng):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["wide"], pads=[1] * 4),
        helper.make_node("DepthToSpace", ["wide"], ["y"], blocksize=2),
    ]
    weights = {"w": rng.random((12, 3, 3, 3), np.float32) / 16}
    model = make_model(nodes, {"x": (np.float32, [1, 3, "h", "w"])}, {"y": (np.float32, None)}, weights)
    frame, got = upscale(tmp_path, model_file(model, tmp_path))
    want = reference(model, {"x": np.asarray(frame, np.float32).transpose(2, 0, 1)[None] / 255})["y"]
    assert np.abs(got - 255 * want[0].transpose(1, 2, 0)).max() < 0.501


def test_search():
    query, sentences = (
        "Which animal is resting?",
        ["The ferry is late again.", "A cat sleeps.", "Rates rose."],
    )
    lines = [line.split(maxsplit=1) for line in python(SCRIPTS / "search.py", query, *sentences).splitlines()]
    assert lines[0][1] == "A cat sleeps."
    model = hf_hub_download(MINILM, "onnx/model.onnx")
    means = [
        reference(model, tokenize([text]))["last_hidden_state"][0].mean(0) for text in (query, lines[0][1])
    ]
    assert float(lines[0][0]) == pytest.approx(
        means[0] @ means[1] / np.prod(np.linalg.norm(means, axis=1)), abs=1e-3
    )


def continuation(model, words: Tokenizer, prompt: str, count: int) -> str:
    """By ONNX Runtime, from the whole text at each step, so that no cache is involved."""
    oracle, tokens = onnxruntime.InferenceSession(model), words.encode(prompt).ids
    shapes = {
        port.name: [0 if size == "past" else size for size in port.shape] for port in oracle.get_inputs()[1:]
    }
    empty = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for _ in range(count):
        tokens.append(int(oracle.run(["logits"], {"tokens": np.array([tokens]), **empty})[0][0, -1].argmax()))
    return words.decode(tokens)


# Its logits depend on every token so far.
DECODER = """<ir_version: 9, opset_import: ["": 17]>
decoder (int64[1, length] tokens, float[1, past, 8] past_sum)
    => (float[1, 1, 26] logits, float[1, all, 8] present_sum) {
    new = Gather(embedding, tokens)
    present_sum = Concat<axis=1>(past_sum, new)
    mean = ReduceMean<axes=[1]>(present_sum)
    logits = MatMul(mean, head)
}"""


def test_generate(tmp_path, rng):
    model, embedding = onnx.parser.parse_model(DECODER), rng.standard_normal((26, 8), np.float32)
    weights = {"embedding": embedding, "head": np.ascontiguousarray(-embedding.T)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    words = Tokenizer(models.WordLevel({chr(ord("a") + i): i for i in range(26)}, "z"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.save(str(tmp_path / "words.json"))
    path = model_file(model, tmp_path)
    got = python(SCRIPTS / "generate.py", path, tmp_path / "words.json", "c a b", "--tokens", 12).strip()
    assert got == continuation(path, words, "c a b", 12) and len(set(got.split())) > 5


@pytest.mark.full
def test_generate_with_distilgpt2():
    model, words = exported("distilgpt2.onnx"), hf_hub_download("distilbert/distilgpt2", "tokenizer.json")
    prompt = "The lighthouse keeper said that"
    got = python(SCRIPTS / "generate.py", model, words, prompt, "--tokens", 12)
    assert got == continuation(model, Tokenizer.from_file(words), prompt, 12) + "\n"


@pytest.mark.full
def test_two_ray_workers(tmp_path, rng):
    """Ray gets a network of loopback alone. It is also told not to look for its own address, and given a
    cluster's description, without which it asks cloud providers' metadata services where it is."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    weights, rows = (
        {"w": rng.standard_normal((16, 4), np.float32)},
        rng.standard_normal((2048, 16), np.float32),
    )
    model = make_model(nodes, {"x": (np.float32, ["n", 16])}, {"y": (np.float32, None)}, weights)
    np.save(tmp_path / "rows.npy", rows)
    files = model_file(model, tmp_path), tmp_path / "rows.npy", tmp_path / "results.npy"
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    local = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    offline = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
    env = environment(PYTHONPATH=str(ROOT / "python"), **local)
    printed = execute(*offline, sys.executable, SCRIPTS / "ray_batch.py", *files, env=env)
    assert "2048 rows on 2 workers" in printed
    assert relative_error(np.load(files[2]), reference(model, {"x": rows})["y"]) < 1e-5
