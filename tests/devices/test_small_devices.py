"""A device that reports small limits, and refuses whatever passes them. The values are ONNX Runtime's."""

import pytest
from test_stress import CONVOLUTIONS, Subject, stress  # noqa: F401

EMBEDDED = {"bytes": 256, "read": 8, "written": 1, "side": 2048}  # the least that OpenCL allows
ROOMY = {"bytes": 4096}
PICTURE = (1, 8, 4, 5)


def picture_model(body: str, weights: dict, shape: tuple = PICTURE) -> Subject:
    return Subject(f"main (float{list(shape)} x) => (float[a, b, c, d] y) {{ {body} }}", [shape], weights)


def branches(count: int) -> str:
    """Tensors t0, t1... that no fusion removes."""
    steps = (f"t{i} = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(u{i})" for i in range(count))
    turns = (f"u{i + 1} = Neg(t{i})" for i in range(count))
    return "u0 = Abs(x) " + " ".join(f"{step} {turn}" for step, turn in zip(steps, turns, strict=True))


def names(prefix: str, count: int) -> str:
    return ", ".join(f"{prefix}{i}" for i in range(count))


SCALES = picture_model(
    "h0 = Conv(x, w) "
    + " ".join(f"m{i} = Abs(h{i}) h{i + 1} = Add(m{i}, s{i})" for i in range(20))
    + " y = Identity(h20)",
    {"w": (8, 8, 1, 1), **{f"s{i}": (8, 1, 1) for i in range(20)}},
)
CONCAT = picture_model(f"{branches(16)} y = Concat<axis=1>({names('t', 16)})", {})
SUM = picture_model(
    f"{branches(16)} s = Sum({names('t', 16)}) y = Conv<pads=[1,1,1,1]>(s, w)", {"w": (8, 8, 3, 3)}
)
STORES = picture_model(
    """c = Conv(x, w) p = Sin(c) q = Cos(c)
       e = Conv<pads=[1,1,1,1]>(c, u) f = Conv<pads=[1,1,1,1]>(p, v) g = Conv<pads=[1,1,1,1]>(q, z)
       y = Sum(e, f, g)""",
    {"w": (8, 8, 1, 1), **dict.fromkeys("uvz", (8, 8, 3, 3))},
)
TABLE = Subject(
    """main (float[6, 5] x) => (float[6, 5, 16] y) {
        a = Abs(x) n = Constant<value_float=800.0>() m = Mul(a, n)
        i = Cast<to=7>(m) y = Gather(table, i) }""",
    [(6, 5)],
    {"table": (800, 16)},
)


@pytest.mark.parametrize(
    ("subject", "settings"),
    [(SCALES, {}), (CONCAT, {}), (TABLE, {"allocation": 4096})],
    ids=["epilogue", "concat", "pieces"],
)
def test_few_bytes_of_arguments(stress, subject, settings):  # noqa: F811
    roomy, small = (stress("arguments", subject, **limits, **settings) for limits in (ROOMY, EMBEDDED))
    assert small["launches"] > roomy["launches"]


@pytest.mark.parametrize(
    "limits", [EMBEDDED, pytest.param({**EMBEDDED, "read": 1}, marks=pytest.mark.full)], ids=["8", "1"]
)
@pytest.mark.parametrize("subject", [SCALES, SUM, STORES], ids=["constants", "read", "written"])
def test_few_images(stress, subject, limits):  # noqa: F811
    assert stress("arguments", subject, target="adreno", **limits)["images"] > 0


@pytest.mark.full
def test_small_images(stress):  # noqa: F811
    assert stress("arguments", CONVOLUTIONS, target="adreno", **EMBEDDED | {"side": 20})["images"] > 0


@pytest.mark.full
def test_a_persistent_kernel_takes_few_arguments(stress):  # noqa: F811
    assert stress("arguments", STORES, target="emulated-chains", **EMBEDDED)["launches"] == 1
