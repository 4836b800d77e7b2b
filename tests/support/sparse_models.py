"""A model whose constants are sparse tensors."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from agreement import assemble


def sparse_model(indices: list, dims: tuple = (3, 4)) -> onnx.ModelProto:
    """Adds a sparse initializer, and a sparse Constant that has rows of coordinates."""

    def sparse(name, at):
        values = numpy_helper.from_array(np.float32([1.5, -2, 7]), name)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(at)), dims)

    nodes = [helper.make_node("Constant", [], ["c"], sparse_value=sparse("", [[0, 2], [1, 1], [2, 0]]))]
    nodes += [helper.make_node("Sum", ["x", "c", "w"], ["y"])]
    model = assemble(nodes, {"x": np.ones(4, np.float32)}, {}, ["y"], 17)
    model.graph.sparse_initializer.append(sparse("w", indices))
    return model
