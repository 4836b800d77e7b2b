"""Draws the results of run.py as an SVG chart: chart.py results.json chart.svg. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

from peers import WITH_COPIES
from report import HEADINGS, OURS, times
from results import Results
from suite import NAMES

# Label, engines of which the best counts, colour and marker.
SERIES = [
    ("texelrt f16", [OURS + "f16"], "#c2410c", "o"),
    ("texelrt f32 (the default)", [OURS + "f32"], "#111827", "o"),
    ("texelrt f32 --portable", [OURS + "f32-portable"], "#f59e0b", "x"),
    ("torch.compile + CUDA graph f16", ["torch"], "#1d4ed8", "s"),
    ("ONNX Runtime WebGPU f32", ["webgpu"], "#7e22ce", "v"),
    ("MNN OpenCL f32", ["mnn-buffer", "mnn-image"], "#047857", "D"),
    ("tinygrad CL f32", ["tinygrad"], "#6b7280", "^"),
]


def draw(results: Results) -> Figure:
    """One panel without copies and one with. A time whose output was wrong is left out."""
    models = [name for name in NAMES if name in results.models()]
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    panels = figure.subplots(1, len(HEADINGS), sharex=True, sharey=True)
    legend = {}
    for axes, (copies, heading) in zip(panels, HEADINGS.items(), strict=True):
        shown = [e for e in results.records if e.startswith(OURS) or (e in WITH_COPIES) == copies]
        for label, engines, colour, marker in SERIES:
            found = times(results, [engine for engine in engines if engine in shown], copies)
            rows = [row for row, name in enumerate(models) if name in found]
            if rows:
                (legend[label],) = axes.plot([found[models[row]] for row in rows], rows, marker, color=colour)
        axes.set_title(heading, fontsize="medium")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="#e5e7eb")
    panels[0].set_yticks(range(len(models)), models)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Median ms of one inference on {results.device}; left is faster", fontsize="medium")
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=3, frameon=False)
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
