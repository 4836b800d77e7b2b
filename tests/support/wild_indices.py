"""Gives operators indices, lengths and coordinates far out of range. Each run must end in a result or in a
refusal. Run under Oclgrind, it also shows that no access leaves its buffer."""

import re
import sys
import zlib

import numpy as np

import batch
import node_cases
import operator_cases
import sessions

INDEXED = re.compile(
    r"Gather.*|Scatter.*|TensorScatter|OneHot|MaxUnpool|.*Loss|ReverseSequence|RotaryEmbedding|.*Attention|"
    r"LSTM|GRU|RNN|TopK|Trilu|CumSum|Slice|TfIdfVectorizer|.*EmbedLayerNormalization|MatMulNBits|Unique"
)
LOCATED = re.compile(r"GridSample|RoiAlign|MaxRoiPool|DeformConv|NonMaxSuppression")
INTEGERS = [-1, 1, 77, -77, 5000, 2**31 - 1, -(2**31), 2**32 + 1, 2**62, 2**63 - 1, -(2**63)]
COORDINATES = [np.nan, np.inf, -np.inf, 3e38, -3e38, 3e9, -3e9, 70.0, -70.0]
REFUSALS = 1, 2, 5  # malformed, unsupported, misuse
DRAWS = 4


def build(name: str) -> tuple:
    if name in operator_cases.cases():
        return operator_cases.cases()[name].build()
    case = node_cases.cases()[name]
    values = map(node_cases.as_array, case.data_sets[0][0])
    return case.model, dict(zip([port.name for port in case.model.graph.input], values, strict=False))


def wild_inputs(model, feeds: dict) -> dict[str, list]:
    """The values to try in each input that steers an access."""
    found = {}
    for node in model.graph.node:
        for name in set(node.input) & set(feeds):
            is_located = LOCATED.fullmatch(node.op_type)
            if feeds[name].dtype in (np.int32, np.int64) and (is_located or INDEXED.fullmatch(node.op_type)):
                found[name] = INTEGERS
            elif feeds[name].dtype == np.float32 and is_located:
                found[name] = COORDINATES
    return dict(sorted(found.items()))


def check(name: str, **options) -> None:
    model, feeds = build(name)
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with sessions.Session(model, **options) as session:
        session.run(feeds)
        for draw in range(DRAWS):
            changed = dict(feeds)
            for key, values in wild_inputs(model, feeds).items():
                wild = rng.choice(values, feeds[key].shape).astype(feeds[key].dtype)
                changed[key] = np.where(rng.random(wild.shape) < (1, 0.4)[draw % 2], wild, feeds[key])
            try:
                session.run(changed)
            except sessions.Error as failure:
                assert failure.status in REFUSALS and "internal" not in str(failure), failure


def main() -> int:
    parser = batch.make_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--most", type=int, default=sys.maxsize, help="cases for each operator")
    args = parser.parse_args()
    by_operator, listed = {}, node_cases.listed_failures(node_cases.FAILURES, args.start)
    for name in sorted([*node_cases.cases(), *operator_cases.cases()]):
        if re.search(args.pattern, name) and "expanded" not in name and name not in listed:
            model, feeds = build(name)
            if wild_inputs(model, feeds):
                by_operator.setdefault(tuple(node.op_type for node in model.graph.node), []).append(name)
    return batch.report(check, [name for names in by_operator.values() for name in names[: args.most]], args)


if __name__ == "__main__":
    sys.exit(main())
