"""RoBERTa (Liu et al., 2019) and XLM-R: BERT with shifted positions and another head."""

import dataclasses

from jaxst.models.architecture import Architecture
from jaxst.models.families import base, bert


def read_config(config: base.Config) -> Architecture:
    arch = bert.read_config(config)
    # The position embeddings up to the padding token's id are reserved.
    offset = config.get("pad_token_id", 1) + 1
    length, rate = arch.num_positions - offset, arch.head_dropout
    return dataclasses.replace(arch, position_offset=offset, max_length=length, pooler_dropout=rate)


ROBERTA = bert.BERT._replace(
    model_type="roberta",
    class_prefix="Roberta",
    weight_prefix="roberta.",
    read_config=read_config,
    pooler="classifier.dense",
    head="classifier.out_proj",
)
XLM_ROBERTA = ROBERTA._replace(model_type="xlm-roberta", class_prefix="XLMRoberta")
