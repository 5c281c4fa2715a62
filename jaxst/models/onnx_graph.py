"""Builds an ONNX graph that computes what `Transformer` does, for one text in each row.

The graph is written directly from the `Architecture`, with the operators that ONNX Runtime has
fast kernels for, such as LayerNormalization and Gelu. It drops the padding at once: hidden states
are `[tokens, hidden]`, and only attention spreads them over `[rows, heads, length, width]`.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jaxst.models.architecture import Architecture
from jaxst.models.relative import distance_rows, rotary_frequencies
from jaxst.models.weights import Params

OPSET = 20  # The first that has Gelu.
_MASKED = -1e30
_ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
    "identity": ("Identity", {}),
    "relu": ("Relu", {}),
    "tanh": ("Tanh", {}),
}

Value = str  # The name of a tensor in the graph.
Operand = Value | np.ndarray | float | Sequence[int]


def build_graph(
    arch: Architecture,
    params: Params,
    readout: np.ndarray,
    *,
    with_types: bool,
    multi_label: bool = False,
) -> tuple[onnx.ModelProto, list[str]]:
    """Converts a classifier to an ONNX model that gives probabilities, embeddings and logits.

    Args:
        arch: The model's architecture.
        params: Its parameters, head included.
        readout: The matrix `[views * num_labels, classes]` that turns the head's outputs for
            `views` consecutive rows into the class logits of one text.
        with_types: Whether the graph takes `token_type_ids`, after `input_ids` and
            `attention_mask`. All are int64 `[rows, length]`.
        multi_label: Whether each class has a probability of its own.

    Returns:
        The model, and the names of the nodes that are worth quantising: the layers' products
        with weights, and the look-up of word vectors.
    """
    graph = _Classifier(arch, params)
    hidden = graph.embeddings("token_type_ids" if with_types else None)
    for index in range(arch.num_layers):
        hidden = graph.layer(index, hidden)
    large = list(graph.weight_nodes)
    embeddings = graph.project(graph.pool(hidden))
    logits = graph.op("Reshape", graph.head(embeddings), [-1, len(readout)])
    class_logits = graph.op("MatMul", logits, readout.astype(np.float32))
    outputs = (class_logits, readout.shape[1]), (embeddings, arch.embedding_size)
    return graph.classifier(*outputs, with_types=with_types, multi_label=multi_label), large


class Graph:
    """Collects nodes and constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *operands: Operand, **attributes: object) -> Value:
        """Adds a node, and returns the name that it shares with its output."""
        name = f"{kind}_{len(self.nodes)}"
        node = helper.make_node(kind, [self.value(each) for each in operands], [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def value(self, operand: Operand) -> Value:
        """Stores an array as a float32 or int64 constant. A `Value` is returned as it is."""
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def classifier(
        self,
        logits: tuple[Value, int],
        embeddings: tuple[Value, int],
        *,
        with_types: bool,
        multi_label: bool,
    ) -> onnx.ModelProto:
        """Finishes the graph. `logits` and `embeddings` each come with their width."""
        activation = "Sigmoid" if multi_label else "Softmax"
        self.nodes.append(helper.make_node(activation, [logits[0]], ["probabilities"]))
        self.nodes.append(helper.make_node("Identity", [embeddings[0]], ["embeddings"]))
        self.nodes.append(helper.make_node("Identity", [logits[0]], ["logits"]))
        names = ["input_ids", "attention_mask", *["token_type_ids"] * with_types]
        inputs = [
            helper.make_tensor_value_info(n, TensorProto.INT64, ["rows", "length"]) for n in names
        ]
        shapes = {"probabilities": ("texts", logits[1]), "embeddings": ("rows", embeddings[1])}
        shapes["logits"] = shapes["probabilities"]
        outputs = [
            helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()
        ]
        proto = helper.make_graph(self.nodes, "classifier", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model_gen_version(proto, opset_imports=opsets, producer_name="jaxst")


class _Classifier(Graph):
    """The stages of `Transformer`, each of which adds its nodes to the graph."""

    def __init__(self, arch: Architecture, params: Params) -> None:
        super().__init__()
        self.arch, self.params = arch, params
        self.weight_nodes: list[str] = []
        self.length = self.op("Gather", self.op("Shape", "input_ids"), 1)
        self.columns = self.op("Range", 0, self.length, 1)
        # The key's column minus the query's: [length, length].
        self.offsets = self.op("Sub", self.columns, self.op("Unsqueeze", self.columns, [1]))
        mask = self.op("Cast", "attention_mask", to=TensorProto.FLOAT)
        self.is_token = self.op("Unsqueeze", mask, [2])
        padding = self.op("Unsqueeze", self.op("Sub", 1.0, mask), [1, 2])
        self.score_bias = self.op("Mul", padding, _MASKED)
        self._index_tokens()
        self.distances: Value | None = None
        if (rows := distance_rows(arch, arch.max_length)) is not None:
            self._embed_distances(rows)

    def _index_tokens(self) -> None:
        """Computes the indices that move values between the padded rows and the list of tokens."""
        mask, heads = self.op("Reshape", "attention_mask", [-1]), np.arange(self.arch.num_heads)
        # Where each token is in the flattened rows, and which token each place in the rows holds.
        # A place of padding gets some token too, which the mask hides.
        self.places = self.op("Reshape", self.op("NonZero", mask), [-1])
        tokens = self.op("Sub", self.op("CumSum", mask, 0), 1)
        self.tokens = self.op("Reshape", tokens, self.op("Shape", "input_ids"))
        counts = self.op("ReduceSum", "attention_mask", [1], keepdims=0)
        self.first_tokens = self.op("CumSum", counts, 0, exclusive=1)
        # The same for each head, so that one Gather also does the work of a Transpose.
        first_heads = self.op("Unsqueeze", self.op("Mul", self.tokens, len(heads)), [1])
        self.head_tokens = self.op("Add", first_heads, heads[:, None])
        places = self.op("Unsqueeze", self.places, [1])
        rows, columns = (self.op(kind, places, self.length) for kind in ("Div", "Mod"))
        head_rows = self.op("Add", self.op("Mul", rows, len(heads)), heads)
        self.head_places = self.op("Add", self.op("Mul", head_rows, self.length), columns)

    def _unpad(self, padded: Value, *width: int) -> Value:
        """From `[rows, length, *width]` to `[tokens, *width]`."""
        return self.op("Gather", self.op("Reshape", padded, [-1, *width]), self.places)

    def _pad(self, hidden: Value) -> Value:
        """From `[tokens, hidden]` to `[rows, length, hidden]`, with zeros as padding."""
        return self.op("Mul", self.op("Gather", hidden, self.tokens), self.is_token)

    def embeddings(self, types: Value | None) -> Value:
        arch, params = self.arch, self.params["embeddings"]
        hidden = self.op("Gather", params["words"]["embedding"], self._unpad("input_ids"))
        self.weight_nodes.append(hidden)
        if arch.num_positions:
            table = params["positions"]["embedding"][arch.position_offset :]
            positions = self._unpad(self.op("CumSum", "attention_mask", 1, exclusive=1))
            hidden = self.op("Add", hidden, self.op("Gather", table, positions))
        if arch.num_types:
            table = params["types"]["embedding"]
            vectors = self.op("Gather", table, self._unpad(types)) if types else table[0]
            hidden = self.op("Add", hidden, vectors)
        return self._norm(hidden, params["norm"])

    def layer(self, index: int, inputs: Value) -> Value:
        params = self.params[f"layer_{index}"]
        if self.arch.pre_norm:
            return self._pre_norm_layer(index, inputs, params)
        mixed = self._pooled_tokens(index, self._attention(index, inputs, params["attention"]))
        mixed = self._dense(mixed, params["attention_output"])
        hidden = self.op("Add", mixed, self._pooled_tokens(index, inputs))
        hidden = self._norm(hidden, params["attention_norm"])
        wide = self._activate(self._dense(hidden, params["expand"]), self.arch.activation)
        hidden = self.op("Add", self._dense(wide, params["contract"]), hidden)
        hidden = self._norm(hidden, params["output_norm"])
        if "convolution" in params:
            local = self._pooled_tokens(index, self._convolve(inputs, params["convolution"]))
            hidden = self._norm(self.op("Add", hidden, local), params["convolution_norm"])
        return hidden

    def pool(self, hidden: Value) -> Value:
        if self.arch.pooling == "first":
            return hidden  # The last layer has already dropped the other tokens.
        sums = self.op("ReduceSum", self._pad(hidden), [1], keepdims=0)
        counts = self.op("ReduceSum", self.is_token, [1], keepdims=0)
        return self.op("Div", sums, self.op("Max", counts, 1.0))

    def project(self, vectors: Value) -> Value:
        """Turns pooled vectors into the embeddings that the head reads."""
        arch, params = self.arch, self.params
        if arch.pooler_activation:
            vectors = self._activate(self._dense(vectors, params["pooler"]), arch.pooler_activation)
        if arch.pooler_norm:
            vectors = self._norm(vectors, params["pooler_norm"])
        for index, projection in enumerate(arch.projections):
            vectors = self._dense(vectors, params[f"projection_{index}"])
            vectors = self._activate(vectors, projection.activation)
        if arch.normalize:
            vectors = self.op(
                "Div", vectors, self.op("Max", self.op("ReduceL2", vectors, [1]), 1e-6)
            )
        return vectors

    def head(self, embeddings: Value) -> Value:
        return self._dense(embeddings, self.params["head"])

    def _pre_norm_layer(self, index: int, inputs: Value, params: Params) -> Value:
        normalized = self._norm(inputs, params["attention_norm"]) if index else inputs
        mixed = self._pooled_tokens(index, self._attention(index, normalized, params["attention"]))
        mixed = self._dense(mixed, params["attention_output"])
        hidden = self.op("Add", self._pooled_tokens(index, inputs), mixed)
        wide = self._dense(self._norm(hidden, params["expand_norm"]), params["expand"])
        activated, gate = self._halves(wide, self.arch.intermediate_size)
        wide = self.op("Mul", self._activate(activated, self.arch.activation), gate)
        hidden = self.op("Add", hidden, self._dense(wide, params["contract"]))
        return self._norm(hidden, params["final_norm"]) if "final_norm" in params else hidden

    def _pooled_tokens(self, index: int, hidden: Value) -> Value:
        """Keeps only the first token in the last layer, if pooling reads no other."""
        if self.arch.pooling == "first" and index == self.arch.num_layers - 1:
            return self.op("Gather", hidden, self.first_tokens)
        return hidden

    def _attention(self, index: int, hidden: Value, params: Params) -> Value:
        arch, relative = self.arch, self.arch.relative
        width = arch.hidden_size // arch.num_heads
        terms = 1 + relative.to_position + relative.from_position if relative else 1
        scale = (terms * width) ** -0.5

        def project(x: Value, role: str) -> Value:
            own = params[role] if role in params else params[role.removeprefix("position_")]
            factor = scale if role.endswith("query") else 1
            return self._dense(x, {name: factor * array for name, array in own.items()})

        def heads(role: str) -> Value:
            by_head = self.op("Reshape", project(hidden, role), [-1, width])
            return self.op("Gather", by_head, self.head_tokens)

        def distance_heads(role: str) -> Value:
            assert self.distances
            x = self.op("Reshape", project(self.distances, role), [1, -1, arch.num_heads, width])
            return self.op("Transpose", x, perm=[0, 2, 1, 3])

        queries, keys, values = heads("query"), heads("key"), heads("value")
        bias = self.score_bias
        if arch.rotary:
            theta, window = arch.rotary[index].theta, arch.rotary[index].window
            queries, keys = (self._rotate(x, theta, width) for x in (queries, keys))
            if window is not None:
                is_far = self.op("Greater", self.op("Abs", self.offsets), window)
                bias = self.op("Where", is_far, _MASKED, bias)
        scores = self.op("MatMul", queries, self._transpose(keys))
        if relative:
            places = self.op("Add", self.offsets, self.op("Sub", self.length, 1))
            if relative.to_position:
                term = self._by_distance(queries, distance_heads("position_key"), places)
                scores = self.op("Add", scores, term)
            if relative.from_position:
                places = self.op("Transpose", places)
                term = self._by_distance(keys, distance_heads("position_query"), places)
                scores = self.op("Add", scores, self._transpose(term))
        weights = self.op("Softmax", self.op("Add", scores, bias))
        mixed = self.op("Reshape", self.op("MatMul", weights, values), [-1, width])
        return self.op("Reshape", self.op("Gather", mixed, self.head_places), [0, arch.hidden_size])

    def _embed_distances(self, rows: np.ndarray) -> None:
        """Looks up DeBERTa's vector for each distance, or adds MPNet's bias to the scores."""
        arch, params = self.arch, self.params["embeddings"]
        offsets = self.offsets
        if arch.relative:
            offsets = self.op("Range", self.op("Sub", 1, self.length), self.length, 1)
        places = self.op("Clip", self.op("Add", offsets, arch.max_length - 1), 0, len(rows) - 1)
        vectors = self.op(
            "Gather", params["distances"]["embedding"], self.op("Gather", rows, places)
        )
        if arch.relative is None:
            bias = self.op("Transpose", vectors, perm=[2, 0, 1])
            self.score_bias = self.op("Add", self.score_bias, bias)
        elif arch.relative.normalized:
            self.distances = self._norm(vectors, params["distance_norm"])
        else:
            self.distances = vectors

    def _by_distance(self, tokens: Value, distances: Value, places: Value) -> Value:
        """`out[..., i, j] = tokens[..., i, :] . distances[..., places[i, j], :]`."""
        scores = self.op("MatMul", tokens, self._transpose(distances))
        shape = self.op("Concat", self.op("Shape", scores, end=3), [1], axis=0)
        return self.op("GatherElements", scores, self.op("Expand", places, shape), axis=3)

    def _rotate(self, x: Value, theta: float, width: int) -> Value:
        positions = self.op("Cast", self.columns, to=TensorProto.FLOAT)
        frequencies = np.tile(rotary_frequencies(theta, width), 2)
        angles = self.op("Mul", self.op("Unsqueeze", positions, [1]), frequencies)
        first, second = self._halves(x, width // 2)
        turned = self.op("Concat", self.op("Neg", second), first, axis=-1)
        along = self.op("Mul", x, self.op("Cos", angles))
        return self.op("Add", along, self.op("Mul", turned, self.op("Sin", angles)))

    def _convolve(self, hidden: Value, params: Params) -> Value:
        size, width = self.arch.convolution_size, self.arch.hidden_size
        kernel = params["kernel"].reshape(size, width, width).T
        channels = self.op("Transpose", self._pad(hidden), perm=[0, 2, 1])
        local = self.op("Conv", channels, kernel, params["bias"], pads=[size // 2] * 2)
        local = self._unpad(self.op("Transpose", local, perm=[0, 2, 1]), width)
        return self._activate(local, self.arch.convolution_activation)

    def _dense(self, x: Value, params: Params) -> Value:
        x = self.op("MatMul", x, params["kernel"])
        self.weight_nodes.append(x)
        return self.op("Add", x, params["bias"]) if "bias" in params else x

    def _norm(self, x: Value, params: Params) -> Value:
        weights = [params[name] for name in ("scale", "bias") if name in params]
        return self.op("LayerNormalization", x, *weights, epsilon=float(self.arch.layer_norm_eps))

    def _activate(self, x: Value, name: str) -> Value:
        if name == "silu":  # This opset has no operator for it.
            return self.op("Mul", x, self.op("Sigmoid", x))
        kind, attributes = _ACTIVATIONS[name]
        return self.op(kind, x, **attributes)

    def _halves(self, x: Value, half: int) -> list[Value]:
        return [self.op("Slice", x, [start], [start + half], [-1]) for start in (0, half)]

    def _transpose(self, x: Value) -> Value:
        return self.op("Transpose", x, perm=[0, 1, 3, 2])
