"""The folder of a decoder whose logits are a row of a table, chosen by the last token."""

import numpy as np
import onnx

from flow import parse
from llama import save_tokenizer

TEXT = """g (int64[B, N] input_ids, float[B, P] past_key_values.0)
        => (float[B, N, {width}] logits, float[B, T] present.0) {{
    row = Mod(input_ids, rows) logits = Gather(table, row)
    seen = Cast<to = 1>(input_ids) present.0 = Concat<axis = 1>(past_key_values.0, seen) }}"""


def save_bigram(folder, table, changes=()):
    text = TEXT.format(width=table.shape[1])
    for name in "past_key_values.0", "present.0":
        text = text.replace(name, f'"{name}"')
    for old, new in changes:
        text = text.replace(old, new)
    onnx.save(parse(text, table=table.astype(np.float32), rows=len(table)), folder / "model.onnx")
    save_tokenizer(folder, table.shape[1])
    return folder
