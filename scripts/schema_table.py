"""Writes src/onnx/import/schema_table.h from the schemas of the installed onnx and onnxruntime."""

import os
import textwrap
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = Path(__file__).resolve().parent.parent / "src" / "onnx" / "import" / "schema_table.h"
DOMAINS = ["", "ai.onnx.preview", "com.microsoft"]
HEAD = """\
/* The attributes that operators define. scripts/schema_table.py writes this file. */
#ifndef TX_ONNX_IMPORT_SCHEMA_TABLE_H
#define TX_ONNX_IMPORT_SCHEMA_TABLE_H

/* Operator, first opset and names. A row holds until the operator's next. NULL stands for any names, and an
 * operator without a row has no attributes. */
/* clang-format off */
#define TX_SCHEMAS(X)"""
TAIL = "\n/* clang-format on */\n\n#endif\n"


def takes_any_attribute(schema: Any) -> bool:
    """Schemas do not show this to Python, so ONNX Runtime is given a node with a made-up attribute."""
    inputs = [f"x{i}" for i in range(schema.min_input)]
    outputs = [f"y{i}" for i in range(max(schema.min_output, 1))]
    graph = helper.make_graph(
        [helper.make_node(schema.name, inputs, outputs, domain=schema.domain, made_up=1)],
        "probe",
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    opsets = [helper.make_opsetid(*pair) for pair in {"": 17, schema.domain: schema.since_version}.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # attributes are checked before the types, which are wrong for many
        return "Unrecognized attribute" not in str(error)
    return True


def read_schemas() -> dict[tuple[str, int], list[str] | None]:
    """The names for each operator and version. Where both packages have a schema, ONNX Runtime's counts."""
    found: dict[tuple[str, int], list[str] | None] = {}
    for schemas, probed in (
        (onnx.defs.get_all_schemas_with_history(), False),
        (get_all_operator_schema(), True),
    ):
        for schema in schemas:
            if schema.domain in DOMAINS and not (probed and schema.deprecated):
                key = f"{schema.domain}.{schema.name}".lstrip("."), schema.since_version
                found[key] = None if probed and takes_any_attribute(schema) else sorted(schema.attributes)
    return found


def render() -> str:
    """The file as it should be."""
    schemas = read_schemas()
    with_attributes = {name for (name, _), names in schemas.items() if names != []}
    lines, previous = [HEAD], None
    for (name, since), names in sorted(schemas.items()):
        if name in with_attributes and (name, names) != previous:
            start = f'    X("{name}", {since}, '
            parts = textwrap.wrap(", ".join(names or []), 102 - len(start), drop_whitespace=False) or [""]
            listed = f" \\\n{' ' * len(start)}".join(f'"{part}"' for part in parts)
            lines.append(f"{start}{'NULL' if names is None else listed})")
        previous = name, names
    return " \\\n".join(lines) + TAIL


if __name__ == "__main__":
    TABLE.write_text(render())
