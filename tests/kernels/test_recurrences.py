"""Recurrent cells against ONNX Runtime: in one group, and with their weights resident in several."""

import numpy as np
import pytest

from flow import check, expect, parse
from harness import hopper_profile
from sessions import Session

full = pytest.mark.full
CELLS = {
    "lstm": (4, "y, h, c = LSTM<{}, clip = 2.0>(x, w, r, b, lengths, first, first, p)"),
    "gru": (3, "y, h = GRU<{}>(x, w, r, b, lengths, first) c = Neg(h)"),
    "late gru": (3, "y, h = GRU<{}, linear_before_reset = 1>(x, w, r, b, lengths, first) c = Neg(h)"),
    "rnn": (
        1,
        """y, h = RNN<{}, activations = ["LeakyRelu", "HardSigmoid"], activation_alpha = [0.3, 0.4],
            activation_beta = [0.1, 0.1]>(x, w, r, b, lengths, first) c = Neg(h)""",
    ),
}


def recurrence(rng, cell, units, batch):
    gates, text = CELLS[cell]
    shapes = {
        "w": (2, gates * units, 5),
        "r": (2, gates * units, units),
        "b": (2, gates * 2 * units),
        "p": (2, 3 * units),
        "first": (2, batch, units),
    }
    state = f"2, {batch}, {units}"
    return parse(
        f"""g (float[T, {batch}, 5] x, int32[{batch}] lengths)
                => (float[T, {state}] y, float[{state}] h, float[{state}] c) {{
            {text.format(f'hidden_size = {units}, direction = "bidirectional"')} }}""",
        **{name: rng.normal(0, 0.9 / units**0.5, shape) for name, shape in shapes.items()},
    )


def sequences(rng, batch, *steps):
    return [
        {
            "x": rng.standard_normal((n, batch, 5), np.float32),
            "lengths": np.resize(np.int32([n, n // 2, 0]), batch),
        }
        for n in steps
    ]


@pytest.mark.parametrize("storage", ["buffer", pytest.param("image", marks=full)])
@pytest.mark.parametrize("cell", CELLS)
def test_cells_need_no_plan_for_each_length(rng, cell, storage):
    runs = sequences(rng, 3, 4, 9, 30, 2, 17)
    assert check(recurrence(rng, cell, 19, 3), *runs, storage=storage).plans_made == 1


@pytest.mark.parametrize(
    ("cell", "units", "batch", "ending", "schedule"),
    [
        ("gru", 19, 3, None, "resident 1 parts"),
        ("lstm", 99, 1, "-two-groups", "resident 2 parts"),
        ("gru", 150, 11, "", "resident "),
        ("late gru", 150, 2, "-impatient", "resident "),
        pytest.param("rnn", 700, 3, "", "resident ", marks=full),
        pytest.param("lstm", 300, 40, "-many-groups", "resident ", marks=full),
        pytest.param("lstm", 200, 1, "-one-group", "resident ", marks=full),
    ],
)
def test_resident_weights_whichever_groups_answer_the_roll(
    rng,
    cell,
    units,
    batch,
    ending,
    schedule,
):
    model, target = (
        recurrence(rng, cell, units, batch),
        "amd" if ending is None else hopper_profile() + ending,
    )
    runs = sequences(rng, batch, 6, 6)
    with Session(model, target=target) as session:
        for feeds in runs:
            expect(session, model, 1e-5, **feeds)
        assert any(schedule in launch.schedule for launch in session.inner.profile(runs[0]))
