"""Measurements by engine and model, mirrored in a JSON file, and Markdown tables."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from command import Record, note
from suite import Failure

FORMAT = 1


class Results:
    """Starts from what the file holds, so that several runs on one device add up to one table."""

    def __init__(self, kind: str, device: str, file: Path | None) -> None:
        self.device, self.file = device, file
        self.header = {"kind": kind, "format": FORMAT, "device": device}
        self.records: dict[str, dict[str, Record]] = {}
        if file and file.exists():
            self.load(file)
        self.save()

    def load(self, file: Path) -> None:
        try:
            saved = json.loads(file.read_text())
            header, self.records = {key: saved[key] for key in self.header}, saved["records"]
        except (OSError, ValueError, KeyError, TypeError):
            raise Failure(f"{file} holds no benchmark results") from None
        for key, value in self.header.items():
            if header[key] != value:
                raise Failure(f"cannot add to {file}: its {key} is '{header[key]}', not '{value}'")

    def save(self) -> None:
        if self.file is None:
            return
        unfinished = self.file.with_name(self.file.name + ".part")
        try:
            unfinished.write_text(json.dumps({**self.header, "records": self.records}, indent=1) + "\n")
            unfinished.replace(self.file)
        except OSError as error:
            raise Failure(f"cannot write {self.file}: {error.strerror}") from None

    def add(self, engine: str, model: str, record: Record) -> None:
        self.records.setdefault(engine, {})[model] = record
        self.save()
        outcome = record.get("failure") or f"{record['median_ms']:.3f} ms, error {error_text(record)}"
        note(f"{engine}, {model}: {outcome}")

    def models(self) -> list[str]:
        return list(dict.fromkeys(model for records in self.records.values() for model in records))

    def failures(self) -> list[str]:
        """Markdown list items."""
        return [
            f"- {engine}, {model}: {record['failure']}"
            for engine, records in self.records.items()
            for model, record in records.items()
            if "failure" in record
        ]


def error_text(record: Record) -> str:
    return "invalid" if record["error"] is None else f"{record['error']:.1e}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
