"""Which words a text holds. Sentence embeddings blur single words that decide a class."""

from collections.abc import Sequence

import numpy as np

WORDS = 1024


def word_features(tokens: Sequence[np.ndarray]) -> np.ndarray:
    """Unit vectors [rows, `WORDS`] that mark the commonest tokens, and favour the rarer of them.

    Args:
      tokens: each row's token ids.
    """
    present = [np.unique(ids) for ids in tokens]
    rows = np.repeat(np.arange(len(present)), [len(ids) for ids in present])
    _, words, counts = np.unique(np.concatenate(present), return_inverse=True, return_counts=True)
    # A token of one row cannot carry a label to another, and one of every row says nothing.
    weights = np.sqrt(np.log(len(present) / counts)) * (counts > 1)
    columns = np.argsort(np.argsort(-counts, kind="stable"))[words]
    is_kept = columns < WORDS
    features = np.zeros((len(present), WORDS), np.float32)
    features[rows[is_kept], columns[is_kept]] = weights[words[is_kept]]
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-9)
