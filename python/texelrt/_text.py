"""Turns text and conversations into tokens, and tokens into text."""

import datetime
import functools
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

try:
    import jinja2.sandbox
    import tokenizers.decoders
except ImportError as error:
    raise ImportError(f"{error}; generating text needs: pip install 'texelrt[text]'") from None

from texelrt._folder import Folder
from texelrt._library import Error, Status

# Transformers' own tag, which marks the assistant's words for training and adds no text.
GENERATION_TAG = re.compile(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})")


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def compile_template(source: str) -> jinja2.Template:
    """A template comes with a download, so it runs in a sandbox."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    helpers = {"raise_exception": refuse, "strftime_now": lambda form: datetime.datetime.now().strftime(form)}
    return environment.from_string(GENERATION_TAG.sub(r"\1with\2", source), helpers)


class Text:
    def __init__(self, folder: Folder) -> None:
        path = folder.path / "tokenizer.json"
        try:
            self.tokenizer = tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        except Exception as error:  # tokenizers raises nothing narrower
            status = Status.IO if isinstance(error, OSError) else Status.MALFORMED
            raise Error(f"cannot read the tokenizer '{path}': {error}", status) from None
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.folder, self.named = folder, folder.named_tokens()
        last = self.tokenizer.token_to_id(self.named.get("eos_token", ""))
        self.stop_tokens = folder.stop_tokens() | ({last} if last is not None else set())
        added = self.tokenizer.get_added_tokens_decoder().values()
        self.special_starts = re.compile(
            f"(?={'|'.join(re.escape(t.content) for t in added if t.special) or '(?!)'})."
        )

    @functools.cached_property
    def template(self) -> jinja2.Template:
        if (source := self.folder.chat_template()) is None:
            raise Error(
                f"'{self.folder.path}' has no chat template; the model can only continue a text",
                Status.UNSUPPORTED,
            )
        return compile_template(source)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """Only the template gives special tokens. Where a message spells one, it is encoded in two pieces."""
        cut = uuid.uuid4().hex
        marked = [{**m, "content": self.special_starts.sub(rf"\g<0>{cut}", m["content"])} for m in messages]
        try:
            text = self.template.render(messages=marked, add_generation_prompt=True, **self.named)
        except jinja2.TemplateError as error:
            raise Error(
                f"the chat template of '{self.folder.path}' fails: {error}", Status.MALFORMED
            ) from None
        return [
            t for piece in text.split(cut) for t in self.tokenizer.encode(piece, add_special_tokens=False).ids
        ]

    def decode(self, before: list[int], tokens: Iterable[int]) -> Iterator[str]:
        """Whole characters. The tokens `before` decide whether the first piece begins with a space."""
        stream = tokenizers.decoders.DecodeStream(before, skip_special_tokens=True)
        return filter(None, (stream.step(self.tokenizer, token) for token in tokens))
