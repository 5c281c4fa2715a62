"""A description of a model: its sizes and design choices, without its weights."""

from dataclasses import dataclass
from typing import Literal

Pooling = Literal["first", "mean"]


@dataclass(frozen=True)
class RelativePositions:
    """The settings of DeBERTa's disentangled attention (He et al., 2021, equation 4).

    Attributes:
        span: The embedding table has one vector for each distance from `-span` to `span - 1`.
        log_limit: If set, the distances from `span / 2` up to this one share the outer half of
            the table, in logarithmic buckets.
        to_position: Whether the attention scores have a content-to-position term.
        from_position: Whether they have a position-to-content term.
        shared: Whether positions use the same query and key projections as contents.
        normalized: Whether the table passes through a LayerNorm.
    """

    span: int
    log_limit: int | None
    to_position: bool
    from_position: bool
    shared: bool
    normalized: bool


@dataclass(frozen=True)
class RotaryLayer:
    """How one layer with rotary position embeddings (Su et al., 2021) attends.

    Attributes:
        theta: The base of the rotation's wavelengths.
        window: The greatest distance at which a token attends to another; None for no limit.
    """

    theta: float
    window: int | None


@dataclass(frozen=True)
class Projection:
    """A Dense module of sentence-transformers: a linear layer of `size` outputs, after pooling."""

    size: int
    activation: str
    bias: bool = True


@dataclass(frozen=True)
class Architecture:
    """Everything that `Transformer` needs to know about a model, apart from its parameters.

    Attributes:
        family: Hugging Face's `model_type`, a key of `families.FAMILIES`.
        max_length: The most tokens that one text may have, special tokens included.
        num_positions: The number of absolute position embeddings; 0 if there are none.
        position_offset: The index of the position embedding of a text's first token.
        num_types: The number of token type embeddings; 0 if there are none.
        pre_norm: Whether the layers are ModernBERT's, which normalise their inputs, not their sums.
        bias: Whether the LayerNorms, and the dense layers below the head, have biases.
        key_bias: Whether attention's key projection has a bias.
        distance_buckets: For how many ranges of distances MPNet's attention has a learned bias.
        rotary: The settings of each layer, if the model has rotary position embeddings.
        convolution_size: The kernel size of the convolution that DeBERTa-v2 adds to its first
            layer; 0 if there is none.
        pooling: Whether a text's vector is that of its first token, or the mean over its tokens.
        pooler_activation: The activation of the pooler, a dense layer that follows pooling. It is
            None for sentence-transformers models, which have no pooler.
        pooler_norm: Whether a LayerNorm follows the pooler.
        projections: The dense layers that a sentence-transformers model applies after pooling.
        normalize: Whether a text's vector is scaled to unit length.
        num_labels: The number of the head's outputs; 0 if there is no head.
        attention_output_dropout: The rate after attention's output projection, if it differs from
            `hidden_dropout`.
        gated_dropout: The rate inside a gated feed-forward block.
    """

    family: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_layers: int
    num_heads: int
    max_length: int
    num_positions: int
    position_offset: int = 0
    num_types: int = 0
    activation: str = "gelu"
    layer_norm_eps: float = 1e-12
    pre_norm: bool = False
    bias: bool = True
    key_bias: bool = True
    relative: RelativePositions | None = None
    distance_buckets: int = 0
    rotary: tuple[RotaryLayer, ...] = ()
    convolution_size: int = 0
    convolution_activation: str = "tanh"
    pooling: Pooling = "first"
    pooler_activation: str | None = "tanh"
    pooler_norm: bool = False
    projections: tuple[Projection, ...] = ()
    normalize: bool = False
    num_labels: int = 0
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
    attention_output_dropout: float | None = None
    gated_dropout: float = 0.0
    pooler_dropout: float = 0.0
    head_dropout: float = 0.1

    @property
    def embedding_size(self) -> int:
        """The width of a text's vector, which the head reads."""
        return self.projections[-1].size if self.projections else self.hidden_size

    @property
    def is_sentence_encoder(self) -> bool:
        """Whether this is a sentence-transformers model with mean pooling."""
        return self.pooling == "mean" and self.pooler_activation is None
