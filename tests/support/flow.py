"""Models in ONNX's text syntax, run many times in one session and compared with ONNX Runtime."""

import numpy as np
import onnx

import sessions
from harness import reference


def parse(text: str, opset: int = 18, **weights: object) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "own" : 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(typed(v), k) for k, v in weights.items())
    return model


def typed(value: object) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def expect(
    session: sessions.Session, model: onnx.ModelProto, tolerance: float = 1e-5, **feeds: object
) -> None:
    arrays = {name: typed(value) for name, value in feeds.items()}
    got = session.run(arrays)
    for name, want in reference(model, arrays).items():
        np.testing.assert_allclose(got[name], want, tolerance, tolerance, err_msg=name, strict=True)


def check(model: onnx.ModelProto, *runs: dict, tolerance: float = 1e-5, **options) -> sessions.Stats:
    with sessions.Session(model, **options) as session:
        for feeds in runs:
            expect(session, model, tolerance, **feeds)
        return session.stats()


def feed_back(session: sessions.Session, pairs: dict[str, str]) -> None:
    session.inner.feed_back(pairs)
