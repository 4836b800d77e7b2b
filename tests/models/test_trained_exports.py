"""Trained detectors, speech and language models, against ONNX Runtime.

Those that PyTorch has to export come from `python scripts/export_trained.py DIR`, with TEXELRT_EXPORTS=DIR.
"""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from test_trained import MINILM, normalized_photograph
from tokenizers import Tokenizer

import sessions
from dynamic_cases import is_steady, sweep
from flow import feed_back, typed
from harness import reference, relative_error
from resnet18 import packaged_file

pytestmark = pytest.mark.full
TOLERANCE = 1e-4


def exported(name: str) -> Path:
    assert "TEXELRT_EXPORTS" in os.environ, __doc__
    return Path(os.environ["TEXELRT_EXPORTS"]) / name


def tokenizer(repository: str) -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))


def compare(model: onnx.ModelProto, feeds: dict, tolerance: float = TOLERANCE) -> dict[str, np.ndarray]:
    got = sessions.run(model, feeds)
    errors = {name: relative_error(got[name], want) for name, want in reference(model, feeds).items()}
    print(errors)
    assert max(errors.values()) <= tolerance
    return got


def decode(path: Path, prompt: list[int], count: int, others: dict, end: int | None = None) -> list[int]:
    """Greedy tokens, each of which ONNX Runtime also chooses. Our cache never leaves the device."""
    model, oracle = onnx.load(path), onnxruntime.InferenceSession(path)
    caches = [port for port in model.graph.input if port.name.startswith("past")]
    pairs = {port.name.replace("past", "present"): port.name for port in caches}
    past = {
        port.name: np.zeros([d.dim_value for d in port.type.tensor_type.shape.dim], np.float32)
        for port in caches
    }
    feeds, chosen = {"tokens": np.array([prompt]), **past, **others}, []
    with sessions.Session(model) as session:
        session.outputs = ["logits"]
        while len(chosen) < count and end not in chosen:
            got = session.run({"tokens": feeds["tokens"]} if chosen else feeds)["logits"]
            want, *present = oracle.run(["logits", *pairs], feeds)
            assert relative_error(got, want) <= TOLERANCE
            assert got[0, -1].argmax() == want[0, -1].argmax()
            chosen.append(int(got[0, -1].argmax()))
            feed_back(session, pairs)
            feeds |= {"tokens": np.array([chosen[-1:]]), **dict(zip(pairs.values(), present, strict=True))}
        assert session.stats().plans_made == 2
        assert relative_error(session.output(next(iter(pairs))), present[0]) <= TOLERANCE
    return chosen


@pytest.mark.parametrize("name", ["distilgpt2", "distilgpt2_4bit"])
def test_distilgpt2_chooses_the_same_tokens(name):
    words = tokenizer("distilbert/distilgpt2")
    tokens = decode(exported(f"{name}.onnx"), words.encode("The lighthouse keeper said that").ids, 32, {})
    print(words.decode(tokens))
    assert len(tokens) == 32


def test_whisper_transcribes_a_recording():
    words = tokenizer("openai/whisper-tiny")
    heard = compare(
        onnx.load(exported("whisper_encoder.onnx")), {"features": np.load(exported("whisper_features.npy"))}
    )
    prompt = [
        words.token_to_id(f"<|{name}|>") for name in ("startoftranscript", "en", "transcribe", "notimestamps")
    ]
    text = words.decode(
        decode(exported("whisper_decoder.onnx"), prompt, 30, heard, words.token_to_id("<|endoftext|>"))
    )
    print(text)
    assert text.strip().lower().startswith("he was not") and "young man" in text


def test_detr_finds_the_cat():
    image = normalized_photograph(packaged_file("scikit-image", "skimage/data/chelsea.png"))
    logits = compare(onnx.load(exported("detr.onnx")), {"image": image})["logits"][0]
    labels = json.loads(Path(hf_hub_download("facebook/detr-resnet-50", "config.json")).read_text())[
        "id2label"
    ]
    assert "cat" in [labels[str(best)] for best in logits.argmax(1) if best < len(labels)]


def test_piper_speaks_without_noise():
    voice = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    numbers = json.loads(Path(hf_hub_download(voice[0], f"{voice[1]}.json")).read_text())["phoneme_id_map"]
    phonemes = [numbers[sound][0] for sound in "^_" + "_".join("həlˈoʊ wˈɜːld.") + "_$"]
    feeds = {
        "input": np.array([phonemes]),
        "input_lengths": np.array([len(phonemes)]),
        "scales": typed([0.0, 1, 0]),
    }
    sound = compare(onnx.load(hf_hub_download(*voice)), feeds)["output"]
    assert sound.size > 10000 and sound.std() > 0.01


def test_kokoro_speaks_in_a_seeded_style(rng):
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 4, 0]]),
        "style": typed(rng.normal(0, 0.1, (1, 256))),
        "speed": typed([1.0]),
    }
    # The published file has no random operator: its noise was left out. But its excitation takes sines of
    # thousands of radians, and then the angles of a nearly empty spectrum, which makes rounding into noise.
    # So the model is cut at those two places, and each part starts from the reference's values.
    assert not [node for node in model.graph.node if node.op_type.startswith("Random")]
    phases, spectrum, angles = (
        f"/decoder/decoder/generator/{node}_output_0"
        for node in ("m_source/l_sin_gen/Transpose_3", "STFT", "Concat_3")
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (phases, spectrum, angles))
    want = reference(model, feeds)
    nudged = reference(model, {**feeds, "style": np.nextafter(feeds["style"], np.float32(1))})
    assert relative_error(nudged["waveform"], want["waveform"]) > 0.1, "the cuts are no longer needed"
    for cut in phases, angles:
        for node in model.graph.node:
            node.input[:] = [f"given {cut}" if name == cut else name for name in node.input]
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(f"given {cut}", onnx.TensorProto.FLOAT, None)
        )
        feeds[f"given {cut}"] = want[cut]
    got = sessions.run(model, feeds)
    errors = {name: relative_error(got[name], want[name]) for name in (phases, spectrum, "waveform")}
    (sizes, turns), (wanted_sizes, wanted_turns) = (np.split(x[angles], 2, axis=1) for x in (got, want))
    as_points = sizes * np.exp(1j * turns), wanted_sizes * np.exp(1j * wanted_turns)
    errors[angles] = np.linalg.norm(as_points[0] - as_points[1]) / np.linalg.norm(wanted_sizes)
    print(errors)
    assert all(error <= TOLERANCE for error in errors.values())


def test_two_hundred_sentence_lengths_cause_few_builds():
    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    with sessions.Session(model) as session:
        assert is_steady(*sweep(session, model, "1xN", range(8, 208)))
