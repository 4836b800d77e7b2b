"""Ranks sentences by how near they are in meaning to a query. Needs huggingface_hub and tokenizers.

python examples/search.py "Which animal is resting?" [SENTENCE]...
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import texelrt

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry reached the island three hours late.",
    "A tabby cat sleeps on the windowsill.",
    "Photosynthesis turns light and water into sugar.",
    "The central bank raised interest rates again.",
]


def embed(session: texelrt.InferenceSession, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """A unit vector for each text: the direction of its tokens' mean."""
    rows = tokenizer.encode_batch(texts)
    feeds = {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }
    (states,) = session.run(["last_hidden_state"], feeds)
    sums = states.sum(axis=1, where=feeds["attention_mask"][..., None] == 1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest text, where the file asks for a fixed length
    session = texelrt.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    vectors = embed(session, tokenizer, [args.query, *args.sentences])
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], args.sentences, strict=True), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
