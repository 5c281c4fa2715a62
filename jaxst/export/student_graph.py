"""The ONNX graph of a static student. It computes what `Student.alone` does."""

import numpy as np
import onnx

from jaxst.models.onnx_graph import Graph
from jaxst.serving.student import BUCKETS, MULTIPLIER, Student


def build_student_graph(student: Student) -> onnx.ModelProto:
    graph, tables = Graph(), student.tables
    op, blank = graph.op, len(tables.weights) - 1  # The last feature's weight and logits are 0.
    is_token = op("Greater", "attention_mask", 0)

    def shifted(value: str, start: int, stop: int) -> str:
        return op("Slice", value, [start], [stop], [1])

    def total(table: np.ndarray, features: str) -> str:
        return op("ReduceSum", op("Gather", table, features), [1], keepdims=0)

    end = np.iinfo(np.int64).max
    mixed = op(
        "Add", op("Mul", shifted("input_ids", 0, -1), MULTIPLIER), shifted("input_ids", 1, end)
    )
    pairs = op("Gather", student.of_buckets, op("Mod", mixed, BUCKETS))
    is_pair = op("And", shifted(is_token, 0, -1), shifted(is_token, 1, end))
    masked = op("Where", is_token, "input_ids", blank), op("Where", is_pair, pairs, blank)
    features = op("Concat", *masked, axis=1)
    length = op("Sqrt", op("Add", total(tables.weights[:, None] ** 2, features), 1.0))
    logits = op("Add", op("Div", total(tables.logits, features), length), tables.bias)
    words = op("Where", is_token, "input_ids", len(tables.vectors))
    embeddings = op("Div", total(np.pad(tables.vectors, [(0, 1), (0, 0)]), words), length)
    return graph.classifier(
        (logits, len(tables.bias)),
        (embeddings, student.width),
        with_types=student.spec.is_pair,
        multi_label=student.spec.space.multi_label,
    )
