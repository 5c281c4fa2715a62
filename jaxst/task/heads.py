"""Fitting a checkpoint to a task: keep its head, read it as entailment, or give it a new one."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxst.config import Config
from jaxst.data.tables import label_key, label_keys
from jaxst.data.templates import Form, Template, Text, describe
from jaxst.data.tokenizing import Wording, for_whole_texts
from jaxst.errors import JaxstError, suggest
from jaxst.models import Pretrained, with_new_head
from jaxst.models.nli import CONTRADICTION, ENTAILMENT_MODEL, NOT_ENTAILMENT, nli_indices
from jaxst.store.saved_model import Spec
from jaxst.task.classes import find_class
from jaxst.training.model import Entailment

SENTENCE_MODEL = "intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_LENGTH = 128
_HYPOTHESIS_TOKENS = 32


class Base(NamedTuple):
    """A model as it was loaded, with its `jaxst.json` if jaxst saved it."""

    pretrained: Pretrained
    saved: Spec | None

    @property
    def prefix(self) -> str:
        """The prefix that the encoder was last trained with, whatever the task was."""
        return self.saved.wording.prefix if self.saved else self.pretrained.prefix


class StartingModel(NamedTuple):
    """The model that a run starts from. `new_head` says that its last layer is random."""

    pretrained: Pretrained
    spec: Spec
    new_head: bool


def are_words(descriptions: Sequence[str]) -> bool:
    return any(character.isalpha() for text in descriptions for character in text)


def fit_to_task(
    base: Base,
    config: Config,
    is_pair: bool,
    texts: Sequence[Text],
    seen: set[int],
    key: jax.Array,
    has_teacher: bool = False,
    needs_probe: bool = False,
) -> StartingModel:
    """Chooses the head for the classes in `config`.

    Args:
      texts: a sample of the training rows, which sets how many tokens are read at once.
      seen: the indices of the classes that have labeled rows.
      key: initialises a new head.
      has_teacher: whether a new head can be made from the classes' descriptions.
      needs_probe: whether the head must be new and linear, whatever the model has.
    """
    classes, (pretrained, saved) = tuple(config.classes or ()), base
    # The wording that a model was saved with applies only to the same task.
    if saved and (label_keys(saved.classes), saved.is_pair) != (label_keys(classes), is_pair):
        saved = None
    prefix = base.prefix if config.prefix is None else config.prefix
    own_head = label_keys(pretrained.labels or ()) == label_keys(classes)
    own_head = own_head and not needs_probe and not (saved and saved.thresholds)
    can_fit_head = bool(seen) or has_teacher
    is_entailment = not needs_probe and _uses_entailment(
        base, config, is_pair, can_fit_head, own_head, saved
    )
    has_windows = not (is_entailment or is_pair)
    usual = _usual_wording(base, config, saved, prefix, texts if has_windows else [])
    wording = _wording(pretrained, config, usual, prefix, has_windows)
    if wording.windows > 1 and not has_windows:
        raise JaxstError(
            "--windows needs single texts and a linear head. Remove it, and raise --max-length or "
            "use --truncation head-tail."
        )

    if is_entailment:
        return StartingModel(
            pretrained, _entailment_spec(base, config, is_pair, wording, saved), False
        )
    spec = Spec(classes, is_pair, wording, none_class=find_class(config.none_class, classes))
    if own_head:
        if saved and saved.judges_suppositions:
            spec = spec.with_template(saved.wording.template)
        return StartingModel(_in_order(pretrained, classes), spec, False)
    if has_teacher:
        _require_words(classes, describe(config.classes or {}))
        return StartingModel(with_new_head(pretrained, classes, key), spec, True)
    if not seen and not needs_probe:
        raise JaxstError(
            "Without labels, the teacher must be an entailment model, and head is 'linear'. "
            "Remove that setting, or give labeled rows with --labeled."
        )
    if missing := [name for number, name in enumerate(classes) if number not in seen]:
        votes = " and no usable weak labels" * bool(config.weak_labels)
        raise JaxstError(
            f"The class {missing[0]!r} has no labeled rows{votes}. Label some, or drop it from "
            "--classes."
            + f" An entailment model needs none: --model {ENTAILMENT_MODEL}."
            * (not needs_probe)
        )
    return StartingModel(with_new_head(pretrained, classes, key), spec, True)


def asks_entailment(config: Config) -> bool:
    if config.head:
        return config.head == "entailment"
    return config.template != Template() or config.nli_labels is not None


def _uses_entailment(
    base: Base,
    config: Config,
    is_pair: bool,
    can_fit_head: bool,
    own_head: bool,
    saved: Spec | None,
) -> bool:
    if config.head or asks_entailment(config):
        return asks_entailment(config)
    if own_head:
        return False
    # Pairs have no default template, so with labels they get a linear head.
    has_template = not is_pair or bool(saved and saved.entailment)
    return not can_fit_head or (has_template and _nli_indices(base) is not None)


def _usual_wording(
    base: Base, config: Config, saved: Spec | None, prefix: str, texts: Sequence[Text]
) -> Wording:
    """Texts are read to their end, unless the user says where or how to cut them."""
    limit = base.pretrained.architecture.max_length
    usual = saved.wording if saved else Wording(min(_MAX_LENGTH, limit), overlap=False)
    if config.data.max_length or config.data.truncation:
        return usual if usual.overlap else dataclasses.replace(usual, windows=1)
    if saved:
        return usual
    prefixed = dataclasses.replace(usual, prefix=prefix)
    return for_whole_texts(prefixed, texts, base.pretrained.tokenizer, limit)


def _wording(
    pretrained: Pretrained, config: Config, usual: Wording, prefix: str, has_windows: bool
) -> Wording:
    limit = pretrained.architecture.max_length
    max_length = config.data.max_length or usual.max_length
    if max_length > limit:
        raise JaxstError(
            f"--max-length is {max_length}, but {pretrained.name} takes at most {limit} tokens. "
            "Lower it; --truncation head-tail keeps both ends of a long text."
        )
    truncation = config.data.truncation or usual.truncation
    windows = config.data.windows or (usual.windows if has_windows else 1)
    overlap = usual.overlap if config.data.overlap is None else config.data.overlap
    return Wording(max_length, truncation, prefix=prefix, windows=windows, overlap=overlap)


def _entailment_spec(
    base: Base, config: Config, is_pair: bool, wording: Wording, saved: Spec | None
) -> Spec:
    given = config.classes or {}
    classes = tuple(given)
    template, described = config.template, {}
    if saved and saved.entailment and saved.wording.template:
        described = dict(zip(_key_list(saved.classes), saved.wording.descriptions, strict=True))
        if template == Template(form=template.form):
            usual = saved.wording.template
            template = dataclasses.replace(usual, form=template.form or usual.form)
    template = template.completed(_usual_form(base.saved))
    template.check(is_pair)
    descriptions = describe({name: given[name] or described.get(label_key(name)) for name in given})
    if template.names_label:
        _require_words(classes, descriptions)
    wording = dataclasses.replace(wording, template=template, descriptions=descriptions)
    indices = _named_indices(base.pretrained, config) or _nli_indices(base)
    if indices is None:
        raise _not_an_entailment_model(base.pretrained)
    return Spec(classes, is_pair, wording, Entailment(*indices, _true_class(template, classes)))


def _usual_form(saved: Spec | None) -> Form:
    """The form of template that the model was saved with. It applies to any later task too."""
    template = saved and saved.wording.template
    return (template and template.form) or "pair"


def _require_words(classes: Sequence[str], descriptions: Sequence[str]) -> None:
    if not are_words(descriptions):
        raise JaxstError(
            f"No model can tell what classes named {', '.join(classes[:3])} mean. "
            f"Describe them, as in --classes '{classes[0]}=sports,{classes[1]}=politics'."
        )


def teacher_spec(base: Base, config: Config) -> Spec:
    """Says how the teacher's entailment model reads a text and a class's description."""
    teacher = base.pretrained
    if _nli_indices(base) is None:
        raise JaxstError(
            f"teacher.model is {teacher.name}, whose labels do not include entailment and "
            f"contradiction. Use one such as {ENTAILMENT_MODEL}, or null for no such teacher."
        )
    length = config.data.max_length or _MAX_LENGTH
    # The user's limit is for the text, and the hypothesis needs room besides.
    room = min(length + _HYPOTHESIS_TOKENS, teacher.architecture.max_length)
    wording = Wording(room, config.data.truncation or "head", prefix=base.prefix)
    usual = dataclasses.replace(config, template=Template(), nli_labels=None)
    return _entailment_spec(base, usual, False, wording, None)


def _true_class(template: Template, classes: Sequence[str]) -> int | None:
    if template.true_class is None:
        return None
    if len(classes) != 2 or label_key(template.true_class) not in label_keys(classes):
        raise JaxstError(
            f"The template's statement is true for {template.true_class!r} and false for one other "
            f"class, but the classes are {', '.join(classes)}. Give two classes, and name the one "
            "for which it is true with --template.true_class."
        )
    return _key_list(classes).index(label_key(template.true_class))


def _named_indices(pretrained: Pretrained, config: Config) -> tuple[int, int] | None:
    labels = pretrained.labels
    if config.nli_labels is None or not labels:
        return None
    for name in config.nli_labels:
        if name not in labels:
            raise JaxstError(f"{pretrained.name} has no label {name!r}. {suggest(name, labels)}")
    entailment, contradiction = (labels.index(name) for name in config.nli_labels)
    if entailment == contradiction:
        raise JaxstError("--nli-labels names one label twice. Give entailment, then contradiction.")
    return entailment, contradiction


def _nli_indices(base: Base) -> tuple[int, int] | None:
    """The head's outputs for entailment and contradiction, by `jaxst.json` or by their names."""
    pretrained, saved = base
    if saved and saved.entailment:
        return saved.entailment.entailment, saved.entailment.contradiction
    return nli_indices(pretrained.labels or (), (*CONTRADICTION, *NOT_ENTAILMENT))


def _not_an_entailment_model(pretrained: Pretrained) -> JaxstError:
    otherwise = f"give labeled rows and no template, or use one such as --model {ENTAILMENT_MODEL}."
    if len(pretrained.labels or ()) in (2, 3):
        return JaxstError(
            f"The labels of {pretrained.name} ({', '.join(pretrained.labels or ())}) do not say "
            "which is entailment and which contradiction. Name them in that order, as in "
            f"--nli-labels LABEL_2,LABEL_0. If it is not an entailment model, {otherwise}"
        )
    return JaxstError(f"{pretrained.name} is not an entailment model. Either {otherwise}")


def _in_order(pretrained: Pretrained, classes: tuple[str, ...]) -> Pretrained:
    """Reorders the head's outputs to match `classes`."""
    own = _key_list(pretrained.labels or ())
    order = [own.index(key) for key in _key_list(classes)]
    head = {name: value[..., order] for name, value in pretrained.params["head"].items()}
    return dataclasses.replace(
        pretrained, params=pretrained.params | {"head": head}, labels=classes
    )


def _key_list(names: Sequence[str]) -> list[str]:
    return [label_key(name) for name in names]
