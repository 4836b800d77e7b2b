"""The benchmark's Markdown report: times, ratios, launches and errors."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean

from command import Record
from peers import IN_HALVES, WITH_COPIES
from results import Results, error_text, table
from suite import BATCH_1, LARGE, NAMES, OTHERS, TOLERANCE

OURS = "texelrt "
GROUPS = {
    "batch 1": BATCH_1,
    "batch 32": NAMES[len(BATCH_1) :],
    "other models": OTHERS,
    "large models": LARGE,
}
# By whether copies are timed.
HEADINGS = {False: "Inputs and outputs on the device", True: "With copies from and to host memory"}


def is_right(engine: str, record: Record) -> bool:
    """A peer is held to the tolerance that texelrt has in the same precision."""
    tolerance = TOLERANCE["f16" if engine in IN_HALVES or engine.startswith(OURS + "f16") else "f32"]
    return "failure" not in record and record["error"] is not None and record["error"] <= tolerance


def time_of(engine: str, record: Record, copies: bool) -> float:
    """texelrt has a time with copies and one without; a peer has one or the other."""
    return float(record["with_copies_ms" if copies and engine.startswith(OURS) else "median_ms"])


def placement_text(record: Record) -> str:
    on_cpu = ", ".join(f"{count} {operator}" for operator, count in record["cpu_nodes"].items())
    return f"{record['device_nodes']} on {record['device']}; {on_cpu or 'none'} on the CPU"


def floor_text(record: Record) -> str:
    return f"{record['floor_ms']:.3f} ({record['layers']} layers)" if "floor_ms" in record else ""


def by_model(results: Results, engines: Sequence[str], text: Callable[[str, Record], str]) -> str:
    def cell(engine: str, model: str) -> str:
        record = results.records[engine].get(model)
        return "" if record is None else "failed" if "failure" in record else text(engine, record)

    rows = [[model, *(cell(engine, model) for engine in engines)] for model in results.models()]
    return table(["Model", *engines], rows)


def time_table(results: Results, engines: Sequence[str], copies: bool) -> str:
    def text(engine: str, record: Record) -> str:
        return f"{time_of(engine, record, copies):.3f}{'' if is_right(engine, record) else ' (!)'}"

    return by_model(results, engines, text)


def times(results: Results, engines: Sequence[str], copies: bool = False) -> dict[str, float]:
    """For each model, the best time in which any of the engines gave a right output."""
    best: dict[str, float] = {}
    for engine in engines:
        for model, record in results.records[engine].items():
            if is_right(engine, record):
                best[model] = min(time_of(engine, record, copies), best.get(model, float("inf")))
    return best


def ratio_text(ours: dict[str, float], theirs: dict[str, float]) -> str:
    ratios = [theirs[model] / ours[model] for model in ours if model in theirs]
    if not ratios:
        return "none"
    return f"{geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}, {len(ratios)} models)"


def ratio_table(results: Results, ours: Sequence[str], peers: Sequence[str], copies: bool) -> str:
    rivals = {peer: times(results, [peer]) for peer in peers}
    mnn_modes = [peer for peer in peers if peer.startswith("mnn-")]
    if len(mnn_modes) > 1:
        rivals["mnn, better mode"] = times(results, mnn_modes)
    for peer in [peer for peer in peers if peer.startswith(("torch", "webgpu"))]:
        for label, group in GROUPS.items():
            if within := {name: ms for name, ms in rivals[peer].items() if name in group}:
                rivals[f"{peer}, {label}"] = within
    rows = [
        [peer, *(ratio_text(times(results, [e], copies), theirs) for e in ours)]
        for peer, theirs in rivals.items()
    ]
    return table(["Peer", *ours], rows)


def render(results: Results) -> str:
    ours = [engine for engine in results.records if engine.startswith(OURS)]
    peers = [engine for engine in results.records if engine not in ours]
    parts = [
        f"Median ms of one inference on {results.device}, waiting after each. texelrt's default is f32. "
        "(!) marks a wrong output, whose time is in no ratio."
    ]
    for copies, heading in HEADINGS.items():
        rivals = [peer for peer in peers if (peer in WITH_COPIES) == copies]
        if ours or rivals:
            parts += [f"{heading}.", time_table(results, ours + rivals, copies)]
        if ours and rivals:
            parts.append("Peer's time over texelrt's: geometric mean and range.")
            parts.append(ratio_table(results, ours, rivals, copies))
    if "webgpu" in peers:
        parts += ["Where the nodes ran.", by_model(results, ["webgpu"], lambda _, r: placement_text(r))]
    if ours:
        parts += ["Launches in one inference.", by_model(results, ours, lambda _, r: str(r["launches"]))]
    floored = [e for e in ours if any("floor_ms" in record for record in results.records[e].values())]
    if floored:
        parts += ["Sum of the layers' floors, in ms.", by_model(results, floored, lambda _, r: floor_text(r))]
    parts.append("Norm of the error over norm of the reference.")
    parts.append(by_model(results, ours + peers, lambda _, r: error_text(r)))
    versions = {r["version"] for peer in peers for r in results.records[peer].values() if "version" in r}
    if versions:
        parts.append(f"Peers: {', '.join(sorted(versions))}.")
    if results.failures():
        parts += ["Failures:", "\n".join(results.failures())]
    return "\n\n".join(parts)
