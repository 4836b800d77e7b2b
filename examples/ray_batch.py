"""Batch inference with Ray Data, and a session in each worker. Needs ray[data].

    python examples/ray_batch.py model.onnx rows.npy results.npy --workers 2 --gpus 1

The model has one input with an open first dimension, and its first output has a row for each of the input's.
The session is pickled to the workers, so other machines of a cluster need no copy of the model's file.
"""

import argparse
import os
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import texelrt

Batch = dict[str, NDArray[Any]]


class Predictor:
    """Ray makes one in each worker. Its session opens the device there, and compiles at the first batch."""

    def __init__(self, session: texelrt.InferenceSession) -> None:
        self.session = session
        self.input, self.output = session.get_inputs()[0].name, session.get_outputs()[0].name

    def __call__(self, batch: Batch) -> Batch:
        (results,) = self.session.run([self.output], {self.input: batch["row"]})
        return {"index": batch["index"], "result": results, "worker": np.full(len(results), os.getpid())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "rows", "results":
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", type=float, default=0, help="for each worker; Ray hides the others from it")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--address", help="of a cluster; by default Ray starts on this machine")
    args = parser.parse_args()
    if args.address:
        ray.init(args.address)
    else:
        ray.init("local", num_cpus=args.workers + 1, include_dashboard=False)

    rows = [{"index": index, "row": row} for index, row in enumerate(np.load(args.rows))]
    done = ray.data.from_items(rows, override_num_blocks=-(-len(rows) // args.batch)).map_batches(
        Predictor,
        fn_constructor_args=(texelrt.InferenceSession(args.model),),
        compute=ray.data.ActorPoolStrategy(size=args.workers),
        batch_size=args.batch,
        num_gpus=args.gpus,
    )
    results = sorted(done.take_all(), key=lambda row: row["index"])
    np.save(args.results, np.stack([row["result"] for row in results]))
    print(f"{len(results)} rows on {len({row['worker'] for row in results})} workers")


if __name__ == "__main__":
    main()
