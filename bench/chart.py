"""Draws the results of run.py as an SVG chart: chart.py results.json chart.svg. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

from report import OURS, times
from results import Results
from suite import NAMES

# Label, engines of which the best counts, colour and marker.
SERIES = [
    ("texelrt f16", [OURS + "f16"], "#c2410c", "o"),
    ("torch.compile + CUDA graph f16", ["torch"], "#1d4ed8", "s"),
    ("texelrt f32 --portable", [OURS + "f32-portable"], "#f59e0b", "o"),
    ("MNN OpenCL f32", ["mnn-buffer", "mnn-image"], "#047857", "D"),
    ("tinygrad CL f32", ["tinygrad"], "#6b7280", "^"),
]


def draw(results: Results) -> Figure:
    models = [name for name in NAMES if name in results.models()]
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    for label, engines, colour, marker in SERIES:
        found = times(results, [engine for engine in engines if engine in results.records])
        rows = [row for row, name in enumerate(models) if name in found]
        if rows:
            axes.plot([found[models[row]] for row in rows], rows, marker, color=colour, label=label)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.grid(color="#e5e7eb")
    axes.set_xlabel(f"Median ms of one inference on {results.device}; left is faster")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    results = Results("speed", json.loads(args.results.read_text())["device"], None)
    results.load(args.results)
    rcParams["svg.fonttype"] = "none"
    draw(results).savefig(args.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
