"""Continues a text greedily, with the key/value cache kept on the device. Needs tokenizers.

    python examples/generate.py distilgpt2.onnx tokenizer.json "The lighthouse keeper said that"

The model takes `tokens` and tensors named `past...`, and gives `logits` and tensors named `present...`.
scripts/export_trained.py writes one. texelrt.Generator has such a loop for published decoders.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from tokenizers import Tokenizer

import texelrt


def generate(session: texelrt.InferenceSession, prompt: list[int], count: int) -> Iterator[int]:
    caches = [port for port in session.get_inputs() if port.name.startswith("past")]
    pairs = {port.name.replace("past", "present", 1): port.name for port in caches}
    # A cache's one open dimension is its length, which starts at 0.
    empty = {
        port.name: np.zeros([size if isinstance(size, int) else 0 for size in port.shape], np.float32)
        for port in caches
    }
    feeds: dict[str, ArrayLike] = {"tokens": np.array([prompt], np.int64), **empty}
    for _ in range(count):
        (logits,) = session.run(["logits"], feeds)  # nothing else is copied to the host
        token = int(logits[0, -1].argmax())
        yield token
        session.feed_back(pairs)
        feeds = {"tokens": np.array([[token]], np.int64)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "tokenizer", "prompt":
        parser.add_argument(name)
    parser.add_argument("--tokens", type=int, default=32)
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(args.tokenizer)
    prompt = tokenizer.encode(args.prompt).ids
    print(tokenizer.decode([*prompt, *generate(texelrt.InferenceSession(args.model), prompt, args.tokens)]))


if __name__ == "__main__":
    main()
