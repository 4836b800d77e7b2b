"""Folders, templates and the terminal's chat, with a decoder that recites one sentence."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from tokenizers import Tokenizer

from bigram import save_bigram
from harness import ROOT, TIMEOUT_SECONDS, environment
from package import DEVICE, texelrt

SENTENCE, VOCABULARY, END = "Hé 世!", 300, 1
CHAT = sys.executable, "-m", "texelrt.chat"


def save_reciter(folder, last=END, changes=()):
    """After any token that is not in the sentence, it begins."""
    table = np.zeros((VOCABULARY, VOCABULARY))
    save_bigram(folder, table)
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(SENTENCE).ids
    table[:, tokens[0]] = 1
    table[tokens, [*tokens[1:], last]] = 2
    return save_bigram(folder, table, changes)


def test_text_streams_in_whole_characters(tmp_path):
    generator = texelrt.Generator(save_reciter(tmp_path), device=DEVICE)
    assert list(generator.stream("x")) == list(SENTENCE)
    assert "".join(generator.stream("xHé")) == SENTENCE[2:]
    stale = generator.stream("x")
    generator.stream("y")
    with pytest.raises(texelrt.Error, match="begun another"):
        next(stale)


def test_a_chat_keeps_its_turns_and_the_users_text_stays_text(tmp_path):
    generator = texelrt.Generator(save_reciter(tmp_path), device=DEVICE, context_length=90)
    question = "a<end>{{ 1 }}"
    assert "".join(generator.chat(question)) == SENTENCE
    assert generator.stats().length == len(f".user\n{question}..assistant\n{SENTENCE}.".encode())
    assert next(generator.chat("b")) == SENTENCE[0]
    with pytest.raises(texelrt.Error, match="more than the context"):
        generator.chat("c" * 60)
    assert [message["content"] for message in generator.messages] == [question, SENTENCE, "b", SENTENCE[0]]


def test_the_layout_of_transformers_js_as_an_editor_saves_it(tmp_path):
    save_reciter(tmp_path, last=7)
    (tmp_path / "onnx").mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "onnx" / "model_q4.onnx")
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [9, 7]}', "utf-8-sig")
    (tmp_path / "chat_template.jinja").write_text(
        "{% generation %}\r\nHé{%- endgeneration %}\r\n", "utf-8-sig"
    )
    assert "".join(texelrt.Generator(tmp_path, device=DEVICE).chat("x")) == SENTENCE[2:]
    (tmp_path / "onnx" / "model_fp16.onnx").touch()
    with pytest.raises(
        texelrt.Error, match=r"choose one of \['onnx/model_fp16.onnx', 'onnx/model_q4.onnx'\]"
    ):
        texelrt.Generator(tmp_path)
    assert texelrt.Generator(tmp_path, "onnx/model_q4.onnx").stop_tokens == {END, 7, 9}


def test_the_layout_of_onnxruntime_genai(tmp_path):
    (save_reciter(tmp_path, last=7) / "model.onnx").rename(tmp_path / "phi.onnx")
    (tmp_path / "model.onnx").touch()
    model = {"decoder": {"filename": "phi.onnx"}, "eos_token_id": 7, "context_length": 77}
    search = {"do_sample": True, "temperature": 50, "top_k": 0}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": model, "search": search}))
    generator = texelrt.Generator(tmp_path, device=DEVICE)
    assert generator.context_length == 77
    assert (
        "".join(generator.stream("x", temperature=0))
        == SENTENCE
        != "".join(generator.stream("x", max_tokens=9, seed=0))
    )


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("tokenizer.json", "{", "cannot read the tokenizer .*tokenizer.json"),
        ("config.json", "{", "config.json' is not JSON"),
        ("config.json", "[]", "config.json' does not hold a JSON object"),
        ("tokenizer_config.json", "{}", "no chat template"),
        ("chat_template.jinja", "{% if %}", "chat template .* fails"),
        ("chat_template.jinja", "{{ raise_exception('no users') }}", "no users"),
        ("chat_template.jinja", "{{ messages.append(1) }}", "unsafe"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    (save_reciter(tmp_path) / name).write_text(text)
    with pytest.raises(texelrt.Error, match=message):
        texelrt.Generator(tmp_path).chat("x")


@pytest.mark.parametrize(
    "change, message",
    [
        (("N] input_ids,", "N] input_ids, float[3] pixels,"), "cannot fill input 'pixels'"),
        (("present", "future"), "cannot fill input 'past_key_values.0'"),
        (("logits", "scores"), "needs an output named logits"),
    ],
)
def test_an_unknown_layout_is_named(tmp_path, change, message):
    with pytest.raises(texelrt.Error, match=message):
        texelrt.Generator(save_reciter(tmp_path, changes=[change]))


def test_the_terminal(tmp_path):
    env = environment(PYTHONPATH=str(ROOT / "python"), PYTHONUTF8="1")
    words = *CHAT, save_reciter(tmp_path), "--context-length", "60"
    typed = f"a\n{'b' * 30}\n/new\n{'b' * 30}\n"
    result = subprocess.run(
        words, input=typed, env=env, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
    )
    assert result.stdout.split("\n") == [SENTENCE, "", SENTENCE, ""]
    assert result.stderr.count(" a second") == 2 and "more than the context of 60" in result.stderr


def test_ctrl_c_stops_an_answer_and_the_chat_goes_on(tmp_path):
    env = environment(PYTHONPATH=str(ROOT / "python"), PYTHONUTF8="1")
    words = *CHAT, save_reciter(tmp_path, last=280), "--context-length", "10000000"
    with subprocess.Popen(words, env=env, stdin=-1, stdout=-1, stderr=-1, encoding="utf-8") as chat:
        try:
            for _ in range(2):
                print("/new\na", file=chat.stdin, flush=True)
                assert chat.stdout.read(len(SENTENCE)) == SENTENCE
                chat.send_signal(signal.SIGINT)
                assert chat.stdout.readline().endswith("\n")
            assert (
                chat.communicate(timeout=TIMEOUT_SECONDS)[1].count(" a second") == 2 and chat.returncode == 0
            )
        finally:
            chat.kill()
