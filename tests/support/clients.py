"""Runs published programs as their own manuals show, before and after texelrt.install(), and compares.

    python tests/support/clients.py piper fastembed rapidocr silero-vad optimum

Each must be installed. By ONNX Runtime's profile, no node of theirs may run on the CPU after it.
"""

import argparse
import atexit
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import providing
from package import DEVICE, texelrt

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXTS = ["The kettle is on.", "A longer sentence needs more tokens than a short one does."]


def piper() -> list:
    from piper import PiperVoice, SynthesisConfig

    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + ending) for ending in ("", ".json"))
    voice, quiet = PiperVoice.load(model, config), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize("Good day. The kettle is on.", quiet)]


def minilm_folder() -> Path:
    """With the model's file at the top, where both clients look for it."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    for (
        name
    ) in "onnx/model.onnx config.json tokenizer.json tokenizer_config.json special_tokens_map.json".split():
        (folder / Path(name).name).symlink_to(hf_hub_download(MINILM, name))
    return folder


def fastembed() -> list:
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=str(minilm_folder()))
    return [*model.embed(TEXTS), *model.embed(TEXTS[:1])]


def optimum() -> list:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    folder = minilm_folder()
    model, tokenizer = (
        ORTModelForFeatureExtraction.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    return [
        model(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state.numpy()
        for texts in (TEXTS, TEXTS[:1])
    ]


def rapidocr() -> list:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (960, 320), "white")
    ImageDraw.Draw(page).text((30, 60), "\n".join(TEXTS), "black", ImageFont.load_default(30), spacing=60)
    result = RapidOCR()(np.asarray(page))
    assert "kettle" in result.txts[0], result.txts
    return [result.boxes, np.float32(result.scores), np.float32([*"".join(result.txts).encode()])]


def silero_vad() -> list:
    import torch
    from silero_vad import load_silero_vad

    time = np.arange(32000) / 16000
    voiced = sum(np.sin(2 * np.pi * k * (120 * time + 8 * np.sin(9 * time))) / k for k in range(1, 25))
    sound = torch.from_numpy(np.float32(0.1 * voiced * (np.sin(7 * time) > 0)))
    model = load_silero_vad(onnx=True)
    return [model.audio_forward(sound, 16000).numpy(), model.audio_forward(sound[::2], 8000).numpy()]


# Piper turns its durations into whole samples, and then makes a waveform in some hundred layers.
CLIENTS = {"piper": (piper, 1e-3), "fastembed": (fastembed, 1e-5), "optimum": (optimum, 1e-5),
           "rapidocr": (rapidocr, 1e-4), "silero-vad": (silero_vad, 1e-4)}  # fmt: skip


def profile_all(folder: str, sessions: list) -> None:
    plain = providing.ort.InferenceSession.__init__

    def start(self, model, sess_options=None, *args, **more):
        made = sess_options or providing.ort.SessionOptions()
        made.enable_profiling, made.profile_file_prefix = True, f"{folder}/{len(sessions)}"
        plain(self, model, made, *args, **more)
        sessions.append(self)

    providing.ort.InferenceSession.__init__ = start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", nargs="+", choices=CLIENTS)
    parser.add_argument("--device", default="0")
    args = parser.parse_args()
    wanted = {name: CLIENTS[name][0]() for name in args.clients}
    assert texelrt.install(args.device, cache=DEVICE.cache)
    is_right, sessions = True, []
    with tempfile.TemporaryDirectory() as folder:
        profile_all(folder, sessions)
        for name in args.clients:
            client, tolerance = CLIENTS[name]
            pairs = zip(client(), wanted[name], strict=True)
            error = np.max([np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in pairs])
            ran = sum((providing.read_profile(session.end_profiling()) for session in sessions), Counter())
            print(f"{name}: error {error:.1e}, {len(sessions)} sessions, {dict(ran)}", flush=True)
            is_right &= bool(error <= tolerance) and set(ran) == {providing.NAME}
            sessions.clear()
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
