"""Regenerates the PyTorch outputs that tests/models/test_parity.py compares jaxst with.

    python -m scripts.make_references [NAME ...]

A NAME is a tiny model's kind or a checkpoint's name; the default is all of them.
Needs torch and sentence-transformers. Nothing here imports jaxst.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

from tests.models import cases
from tests.tiny import KINDS, write_checkpoint

SAMPLES = 24  # How many entries of each gradient are stored, besides its norm.


def run(
    source: str, pairs: list[tuple[str, str]]
) -> tuple[torch.nn.Module, transformers.BatchEncoding, torch.Tensor]:
    """The model, its padded batch, and its logits or, if it has no head, its pooled vectors."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    batch = tokenizer(pairs, padding=True, return_token_type_ids=True, return_tensors="pt")
    if "nli" in source:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
        return model, batch, model(**batch).logits
    if "sentence" in source or "/e5-" in source:
        modules = SentenceTransformer(source, device="cpu").eval()
        # The Dense modules' weights join the encoder's, under the names that jaxst gives them.
        encoder = modules[0].auto_model
        for index, linear in enumerate(m.linear for m in modules if hasattr(m, "linear")):
            encoder.add_module(f"projection_{index}", linear)
        return encoder, batch, modules(dict(batch))["sentence_embedding"]
    model = transformers.AutoModel.from_pretrained(source).eval()
    return model, batch, model(**batch).pooler_output


def sample_positions(gradient: np.ndarray) -> np.ndarray:
    """The indices of the largest entries, and as many evenly spaced ones."""
    largest = np.argpartition(-abs(gradient), min(SAMPLES, gradient.size) - 1)[: SAMPLES // 2]
    spread = np.linspace(0, gradient.size - 1, SAMPLES - len(largest))
    return np.concatenate([largest, spread]).astype(np.int32)


def write_reference(name: str, source: str, pairs: list[tuple[str, str]]) -> None:
    model, batch, outputs = run(source, pairs)
    (outputs * torch.from_numpy(cases.cotangent(outputs.shape))).sum().backward()
    gradients = {
        name: weight.grad.numpy().ravel()
        for name, weight in model.named_parameters()
        if weight.grad is not None
    }
    positions = [sample_positions(gradient) for gradient in gradients.values()]
    np.savez_compressed(
        cases.reference_path(name),
        ids=batch["input_ids"].numpy(),
        types=batch["token_type_ids"].numpy(),
        mask=batch["attention_mask"].numpy(),
        outputs=outputs.detach().numpy(),
        names=list(gradients),
        norms=[np.linalg.norm(np.float64(gradient)) for gradient in gradients.values()],
        positions=positions,
        samples=[g[where] for g, where in zip(gradients.values(), positions, strict=True)],
    )
    print("wrote", name)


def main() -> None:
    cases.reference_path("buckets").parent.mkdir(exist_ok=True)
    buckets = make_log_bucket_position(torch.arange(-512, 512), 256, 512)
    # MPNet's argument is the key's position minus the query's.
    mpnet = MPNetEncoder.relative_position_bucket(-torch.arange(-512, 512)).numpy()
    np.savez_compressed(
        cases.reference_path("buckets"), buckets=buckets.long().numpy(), mpnet=mpnet
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or [*KINDS, *cases.HUB_MODELS]:
            if name in KINDS:
                source = write_checkpoint(Path(folder, name), name)
                write_reference(name, str(source), cases.TINY_PAIRS)
            else:
                write_reference(name, name, cases.HUB_PAIRS)


if __name__ == "__main__":
    main()
