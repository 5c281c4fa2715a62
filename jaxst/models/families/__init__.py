"""The supported model families. To add one, define its `Family` in a file here and list it."""

from jaxst.errors import JaxstError
from jaxst.models.architecture import Architecture
from jaxst.models.families import bert, deberta, distilbert, modernbert, mpnet, roberta
from jaxst.models.families.base import Config

FAMILIES = {
    family.model_type: family
    for family in (
        bert.BERT,
        roberta.ROBERTA,
        roberta.XLM_ROBERTA,
        deberta.V1,
        deberta.V2,
        mpnet.MPNET,
        distilbert.DISTILBERT,
        modernbert.MODERNBERT,
    )
}


def read_architecture(config: Config) -> Architecture:
    """The architecture that a `config.json` describes, without a head."""
    model_type = str(config.get("model_type"))
    if model_type not in FAMILIES:
        raise JaxstError(
            f"The architecture {model_type!r} is not supported. "
            f"Choose a model of one of these types: {', '.join(FAMILIES)}."
        )
    # transformers writes null for a setting that has its default.
    config = {key: value for key, value in config.items() if value is not None}
    try:
        for name in config.get("architectures", ()):
            # These heads have a sequence classifier's weight names, so they would load as one.
            if name.endswith(("ForTokenClassification", "ForMultipleChoice")):
                raise JaxstError(
                    f"The architecture {name} is not supported. "
                    "Choose a plain encoder or a sequence classifier."
                )
        return FAMILIES[model_type].read_config(config)
    except (LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        cause = "lacks" if isinstance(error, KeyError) else "has an invalid value:"
        raise JaxstError(f"config.json {cause} {error}. Restore it from the original.") from error
