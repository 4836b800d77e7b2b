"""Rewrites the tables of docs/operators.md from the operator tables in src/onnx."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "operators.md"
MARKER = "<!-- The rest is written by scripts/operators_doc.py. -->\n"
TABLES = [
    ("Computing", "operators.h", "TX_OPERATORS"),
    ("Control flow, sequences, recurrence and selection", "flow_operators.h", "TX_FLOW_OPERATORS"),
    ("Earlier forms", "early_operators.h", "TX_EARLY_OPERATORS"),
    ("Withdrawn from ONNX, or added by ONNX Runtime", "early_operators.h", "TX_NONSTANDARD_OPERATORS"),
    ("com.microsoft", "contrib_operators.h", "TX_MICROSOFT_OPERATORS"),
    ("ai.onnx.preview", "operators.h", "TX_PREVIEW_OPERATORS"),
]
ROW = re.compile(r'X\((\w+), *(\d+), *"([^"]*)",')
KINDS = {"a": "any", "n": "number", "f": "float", "r": "float", "z": "integer", "b": "bool"}


def describe_inputs(letters: str) -> str:
    required, _, optional = letters.rstrip("+").partition("|")
    words = [KINDS[letter.lower()] for letter in required]
    words += [f"[{KINDS[letter.lower()]}]" for letter in optional]
    return ", ".join(words + ["..."] * letters.endswith("+"))


def read_rows(header: str, macro: str) -> list[tuple[str, str, str]]:
    text = (ROOT / "src" / "onnx" / "ops" / "table" / header).read_text()
    body = re.search(rf"#define {macro}\(X\)(.*\\\n)+.*", text)
    if not body:
        raise ValueError(f"{header} does not define {macro}")
    return sorted(ROW.findall(body[0]))


def render() -> str:
    """The page as it should be."""
    page = PAGE.read_text().partition(MARKER)[0] + MARKER
    for title, header, macro in TABLES:
        page += f"\n### {title}\n\n| Operator | From opset | Inputs |\n|---|---|---|\n"
        for name, since, letters in read_rows(header, macro):
            page += f"| {name} | {since} | {describe_inputs(letters)} |\n"
    return page


if __name__ == "__main__":
    PAGE.write_text(render())
