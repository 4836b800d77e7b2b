"""The benchmark's Markdown report: times, ratios, launches and errors."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean

from command import Record
from results import Results, error_text, table
from suite import BATCH_1, NAMES, OTHERS, TOLERANCE

OURS = "texelrt "


def time_text(record: Record) -> str:
    is_right = record["error"] is not None and record["error"] <= TOLERANCE["f16"]
    return f"{record['median_ms']:.3f}{'' if is_right else ' (!)'}"


def floor_text(record: Record) -> str:
    return f"{record['floor_ms']:.3f} ({record['layers']} layers)" if "floor_ms" in record else ""


def by_model(results: Results, engines: Sequence[str], text: Callable[[Record], str]) -> str:
    def cell(record: Record | None) -> str:
        return "" if record is None else "failed" if "failure" in record else text(record)

    rows = [[model, *(cell(results.records[e].get(model)) for e in engines)] for model in results.models()]
    return table(["Model", *engines], rows)


def times(results: Results, engines: Sequence[str]) -> dict[str, float]:
    """For each model, the best time that any of the engines has."""
    best: dict[str, float] = {}
    for engine in engines:
        for model, record in results.records[engine].items():
            if "failure" not in record:
                best[model] = min(record["median_ms"], best.get(model, float("inf")))
    return best


def ratio_text(ours: dict[str, float], theirs: dict[str, float]) -> str:
    ratios = [theirs[model] / ours[model] for model in ours if model in theirs]
    if not ratios:
        return ""
    return f"{geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}, {len(ratios)} models)"


def ratio_table(results: Results, ours: Sequence[str], peers: Sequence[str]) -> str:
    rivals = {peer: times(results, [peer]) for peer in peers}
    mnn_modes = [peer for peer in peers if peer.startswith("mnn-")]
    if len(mnn_modes) > 1:
        rivals["mnn, better mode"] = times(results, mnn_modes)
    if "torch" in rivals:
        groups = {"batch 1": BATCH_1, "batch 32": NAMES[len(BATCH_1) :], "other models": OTHERS}
        for label, group in groups.items():
            rivals[f"torch, {label}"] = {name: ms for name, ms in rivals["torch"].items() if name in group}
    rows = [
        [peer, *(ratio_text(times(results, [e]), theirs) for e in ours)] for peer, theirs in rivals.items()
    ]
    return table(["Peer", *ours], rows)


def render(results: Results) -> str:
    ours = [engine for engine in results.records if engine.startswith(OURS)]
    peers = [engine for engine in results.records if engine not in ours]
    parts = [
        f"Median ms of one inference on {results.device}, inputs on the device, waiting after each. "
        f"(!) marks a peer whose error is above {TOLERANCE['f16']:.0e}.",
        by_model(results, ours + peers, time_text),
    ]
    if ours and peers:
        parts += ["Peer's time over texelrt's: geometric mean and range.", ratio_table(results, ours, peers)]
    if ours:
        parts += ["Launches in one inference.", by_model(results, ours, lambda r: str(r["launches"]))]
    floored = [e for e in ours if any("floor_ms" in record for record in results.records[e].values())]
    if floored:
        parts += ["Sum of the layers' floors, in ms.", by_model(results, floored, floor_text)]
    parts += ["Norm of the error over norm of the reference.", by_model(results, ours + peers, error_text)]
    versions = {r["version"] for peer in peers for r in results.records[peer].values() if "version" in r}
    if versions:
        parts.append(f"Peers: {', '.join(sorted(versions))}.")
    if results.failures():
        parts += ["Failures:", "\n".join(results.failures())]
    return "\n\n".join(parts)
