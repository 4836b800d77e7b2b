"""Writes the tests' models as DIR/NAME/model.onnx and DIR/NAME/in/TENSOR.npy."""

import argparse
from pathlib import Path

import nets
import random_graphs
from cases import make_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--graphs", type=int, default=0, help="seeded random graphs")
    args = parser.parse_args()
    make_cases.write_all(args.folder / "cases")
    for name, net in {**nets.FAMILIES, "mixed": nets.MIXED}.items():
        model, feeds = net.build()
        make_cases.save(args.folder / "nets" / name, model, {}, **{"in": feeds})
    for seed in range(args.graphs):
        graph, model = random_graphs.grow(seed)
        make_cases.save(args.folder / "graphs" / f"{seed:04}", model, {}, **{"in": graph.feeds})


if __name__ == "__main__":
    main()
