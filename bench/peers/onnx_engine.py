# mypy: disable-error-code="import-not-found"
"""ONNX Runtime's GRU and LSTM, with the weights as constants, which it packs once."""

import os
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from .engines import Runner
from .workloads import Array, Row, reorder_gates

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

# The operator, where ONNX's gates are among PyTorch's, and the attributes.
OPERATORS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru_selu": (
        "GRU",
        [1, 0, 2],
        {
            "linear_before_reset": 1,
            "activations": ["Sigmoid", "Elu"],
            "activation_alpha": [SELU_ALPHA],
        },
    ),
}


def make_model(row: Row, feeds: dict[str, Array], weights: list[Array]) -> Any:
    operator, order, attributes = OPERATORS[row.cell]
    w_ih, w_hh, b_ih, b_hh = (reorder_gates(weight, order) for weight in weights)
    constants = {"w": w_ih, "r": w_hh, "b": np.concatenate((b_ih, b_hh))}
    _, *states = feeds
    inputs, outputs = ["x", *constants, "", *states], ["y", *(f"{name}_n" for name in states)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, outputs, hidden_size=row.sizes["H"], **attributes)],
        row.cell,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, a.shape) for n, a in feeds.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array[None], name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def prepare(row: Row, arguments: list[Array], variant: str) -> Runner:
    # SELU is a scale times ELU. With the state divided by that scale, and the weights that read the
    # state multiplied by it, the cell needs only ELU. The next layer's weights would undo it.
    scale = SELU_SCALE if row.cell == "gru_selu" else 1
    x, *states, w_ih, w_hh, b_ih, b_hh = arguments
    feeds = {"x": x} | {name: s[None] / scale for name, s in zip("hc", states, strict=False)}
    model = make_model(row, feeds, [w_ih, w_hh * scale, b_ih, b_hh])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return Runner(lambda: session.run(None, feeds), lambda results: (r * scale for r in results))
