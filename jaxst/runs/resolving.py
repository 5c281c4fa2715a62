"""Fills in the settings whose defaults depend on the model and on the number of labels."""

import dataclasses

from jaxst.config import Config
from jaxst.engine.job import Job
from jaxst.methods import Auto
from jaxst.task import heads
from jaxst.task.checking import CheckedTask

# Fewer labels than this would distort the whole encoder, so they train only its top third.
_PLENTY_OF_LABELS = 1000


def resolved(
    task: CheckedTask, start: heads.StartingModel, labeled: int, continues: bool
) -> Config:
    """The settings for reading the rows and for the warm start. The optimizer follows later."""
    config, defaults, spec = task.config, task.needs.defaults, start.spec
    architecture, entailment = start.pretrained.architecture, spec.entailment is not None
    if continues or spec.judges_suppositions:
        defaults = defaults._replace(folds=1)  # The model may have trained on the held-out rows.
    asked = config.finetune
    is_plain = asked.head_init == "probe" and not asked.steps and (asked.folds or 1) == 1
    only_probes = defaults.probe_only and (
        task.needs_probe or (_embeds_rows(start) and start.new_head and is_plain)
    )
    if only_probes:
        defaults = defaults._replace(folds=1, epochs=0, min_steps=0)
    new_cls_head = start.new_head and architecture.pooler_activation is not None
    return dataclasses.replace(
        config,
        revision=start.pretrained.revision,
        prefix=spec.wording.prefix,
        head="entailment" if entailment else "linear",
        data=dataclasses.replace(
            config.data,
            max_length=spec.wording.max_length,
            truncation=spec.wording.truncation,
            windows=spec.wording.windows,
            overlap=spec.wording.overlap,
        ),
        finetune=config.finetune.for_task(labeled, new_cls_head, defaults),
    )


def _embeds_rows(start: heads.StartingModel) -> bool:
    """Pairs need fine-tuning, because a sentence encoder was not trained to compare two texts."""
    is_one_text = not (start.spec.entailment or start.spec.is_pair)
    return is_one_text and start.pretrained.architecture.is_sentence_encoder


def with_recipe(job: Job, task: CheckedTask, start: heads.StartingModel) -> Job:
    """Decides whether the rounds are contrastive, and fills in the optimizer to match."""
    architecture, spec, defaults = start.pretrained.architecture, start.spec, task.needs.defaults
    if isinstance(method := job.method, Auto):  # Its loss cannot see the task.
        method = dataclasses.replace(method, contrastive=method.is_contrastive(job.task))
    if isinstance(method, Auto) and method.contrastive:
        has_plenty = job.task.labeled + _voted(task) >= _PLENTY_OF_LABELS
        optimizer = job.optimizer.for_prototypes(architecture, has_plenty or spec.is_pair)
    else:
        has_nli_head = bool(spec.entailment or (spec.judges_suppositions and not start.new_head))
        frozen = architecture.num_layers // 2 if defaults.probe_only and _embeds_rows(start) else 0
        optimizer = job.optimizer.for_model(
            architecture, has_nli_head, defaults.rate_factor, frozen
        )
    return dataclasses.replace(job, method=method, optimizer=optimizer)


def _voted(task: CheckedTask) -> int:
    """How many pool rows have a weak label, or will get one from an LLM."""
    llm, pool = task.config.llm, len(task.inputs.pool or ())
    asked = min(llm.budget, pool) if llm.model else 0
    return asked + (int(task.votes.pool.any(axis=(1, 2)).sum()) if task.votes else 0)
