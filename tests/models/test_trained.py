"""Published, trained models from huggingface.co, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

import resnet18
from harness import reference, relative_error, run_model, succeed
from suite import TOLERANCE

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = {
    "short": ["Hello!"],
    "medium": ["A tabby cat sleeps on the windowsill while the rain keeps falling."],
    "long": [
        "When the ferry finally reached the island, three hours late and listing a little to port, the "
        "passengers found that the only hotel had closed for the winter, so they spent the night in the "
        "schoolhouse, playing cards by candlelight and arguing about whose idea the journey had been."
    ],
    "padded_batch": [
        "How tall is the Eiffel Tower?",
        "Yes.",
        "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    ],
}


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet18")
    resnet18.write(folder)
    return folder


def normalized_photograph(path: Path) -> np.ndarray:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC)) / 255
    normalized = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)


def tokenize(sentences: list[str]) -> dict[str, np.ndarray]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest sentence, where the file asks for a fixed length
    rows = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}


def test_resnet18_names_the_cat(classifier):
    printed = succeed(
        "run", classifier / "resnet18.onnx", "-i", classifier / "chelsea.png",
        "--normalize", "imagenet", "--top", 1, "--labels", classifier / "labels.txt",
    )  # fmt: skip
    assert any(cat in printed for cat in ("tabby cat", "tiger cat", "Egyptian cat")), printed


@pytest.mark.parametrize("precision", TOLERANCE)
def test_resnet18_matches_onnx_runtime(classifier, precision):
    model, feeds = classifier / "resnet18.onnx", {"image": normalized_photograph(classifier / "chelsea.png")}
    got = run_model(model, feeds, "--precision", precision)["logits"]
    assert relative_error(got, reference(model, feeds)["logits"]) <= TOLERANCE[precision]


@pytest.mark.parametrize(
    ("text", "precision"),
    [("short", "f32"), ("long", "f32"), ("padded_batch", "f32"), ("medium", "f16"), ("padded_batch", "f16")],
)
def test_minilm_matches_onnx_runtime(text, precision):
    model, feeds = hf_hub_download(MINILM, "onnx/model.onnx"), tokenize(SENTENCES[text])
    assert feeds["attention_mask"].all() == (text != "padded_batch")
    got = run_model(model, feeds, "--precision", precision)["last_hidden_state"]
    assert relative_error(got, reference(model, feeds)["last_hidden_state"]) <= TOLERANCE[precision]


@pytest.mark.full
def test_minilm_with_its_norms_in_its_products():
    model, feeds = hf_hub_download(MINILM, "onnx/model.onnx"), tokenize(SENTENCES["medium"])
    options = "--precision", "f16", "--target", "emulated-chains"
    got = run_model(model, feeds, *options)["last_hidden_state"]
    assert relative_error(got, reference(model, feeds)["last_hidden_state"]) <= TOLERANCE["f16"]
