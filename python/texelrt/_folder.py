"""What a language model's folder says, as optimum, Transformers.js and onnxruntime-genai write it."""

import json
from pathlib import Path
from typing import Any

from texelrt._library import Error, Status

USUAL_FILES = ("model.onnx", "decoder_model_merged.onnx")
CONTEXT_KEYS = ("context_length", "max_position_embeddings", "n_positions")
SAMPLING_DEFAULTS = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}  # those of Transformers


def read_object(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        found = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise Error(f"'{path}' is not JSON: {error}", Status.MALFORMED) from None
    if not isinstance(found, dict):
        raise Error(f"'{path}' does not hold a JSON object", Status.MALFORMED)
    return found


class Folder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise Error(f"'{path}' is not a folder", Status.IO)
        self.path = path
        genai, config = read_object(path / "genai_config.json"), read_object(path / "config.json")
        self.generation = read_object(path / "generation_config.json") | (genai.get("search") or {})
        self.model = config | (config.get("text_config") or {}) | (genai.get("model") or {})
        self.tokenizer = read_object(path / "special_tokens_map.json") | read_object(
            path / "tokenizer_config.json"
        )

    def model_file(self, name: str | None) -> Path:
        if name := name or (self.model.get("decoder") or {}).get("filename"):
            return self.path / name
        files = sorted([*self.path.glob("*.onnx"), *self.path.glob("onnx/*.onnx")])
        usual = [file for name in USUAL_FILES for file in files if file.name == name]
        if usual or len(files) == 1:
            return (usual or files)[0]
        names = [file.relative_to(self.path).as_posix() for file in files]
        problem = f"several models; choose one of {names}" if files else "no .onnx file"
        raise Error(f"'{self.path}' has {problem}", Status.IO)

    def context_length(self) -> int | None:
        return next((int(self.model[key]) for key in CONTEXT_KEYS if self.model.get(key)), None)

    def stop_tokens(self) -> set[int]:
        given = [source.get("eos_token_id") for source in (self.generation, self.model)]
        return {
            token for ids in given if ids is not None for token in (ids if isinstance(ids, list) else [ids])
        }

    def sampling(self) -> dict[str, Any]:
        """The keywords of a generator's methods."""
        given = {key: value for key, value in self.generation.items() if value is not None}
        drawn = {key: given.get(key, usual) for key, usual in SAMPLING_DEFAULTS.items()}
        return (drawn if given.get("do_sample") else {}) | {
            "repetition_penalty": given.get("repetition_penalty", 1)
        }

    def named_tokens(self) -> dict[str, str]:
        """Such as eos_token, with their text."""
        named = {key: value for key, value in self.tokenizer.items() if key.endswith("_token")}
        texts = {
            key: value.get("content") if isinstance(value, dict) else value for key, value in named.items()
        }
        return {key: text for key, text in texts.items() if isinstance(text, str)}

    def chat_template(self) -> str | None:
        file = self.path / "chat_template.jinja"
        if file.exists():
            try:
                return file.read_text(encoding="utf-8-sig")
            except UnicodeError as error:
                raise Error(f"'{file}' is not UTF-8: {error}", Status.MALFORMED) from None
        found = (self.tokenizer | read_object(self.path / "chat_template.json")).get("chat_template")
        if isinstance(found, list):
            return next((entry["template"] for entry in found if entry["name"] == "default"), None)
        return found
