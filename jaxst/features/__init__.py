"""What the labeler reads of a text: an encoder's vector, its words, and whether it is a repeat.

embeddings, tokens = Encoder("intfloat/e5-small-v2").encode(["I was charged twice"])
"""

from jaxst.features.encoder import Encoded, Encoder
from jaxst.features.repeats import first_copies
from jaxst.features.words import word_features

__all__ = ["Encoded", "Encoder", "first_copies", "word_features"]
