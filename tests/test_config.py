import re

import pytest

from jaxst import JaxstError, config
from jaxst.common.options import setting_names


def from_yaml(tmp_path, text, *later, encoding="utf-8"):
    (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
    return config.parse(tmp_path / "run.yaml", *later)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metod": "nest"}, "Unknown setting 'metod'. Did you mean 'method'?"),
        ({"nest": {"gama": 1}}, "Did you mean 'nest.gamma'?"),
        ({"nets": {"k": 1}}, "Did you mean 'nest'?"),
        ({"learning_rat": 1}, "'optimizer.learning_rate'"),
        ({"c_bar": 1}, "Did you mean 'auto.c_bar' or 'gnc.c_bar'?"),
        ({"method": "nets"}, "Did you mean 'nest'?"),
        ({"template": "sst"}, "Did you mean 'sst2'?"),
        ({"template": {"hypothesis": "About {lable}."}}, "Did you mean 'label'?"),
        ({"nest": {"gamma": 1.5}}, "nest.gamma is 1.5, which should be less than 1."),
        ({"nest": {"k": 0}}, "nest.k is 0, which should be greater than or equal to 1."),
        ({"nest": {"k": True}}, "should be a number"),
        ({"nest": {"k": 2.5}}, "should be a valid integer"),
        ({"gnc": {"c_bar": "nan"}}, "should be a finite number"),
        ({"seed": -1}, "seed is -1"),
        ({"compute": {"dtype": "float16"}}, "'float32' or 'bfloat16'"),
        ({"nest": 3}, "should be a section of settings"),
        ({"classes": [None, "a"]}, "Put it in quotes"),
        ({"classes": "a,b,a"}, "repeated name"),
        ({"classes": "a=one, two,b=three"}, "in a config file"),
    ],
)
def test_mistakes_are_named_with_their_fix(settings, message):
    with pytest.raises(JaxstError, match=re.escape(message)):
        config.parse(settings)


def test_later_layers_override_single_keys(tmp_path):
    text = "nest:\n  k: 3\n  c: 4\nclasses: [a, b]\ntemplate: sst2\n"
    parsed = from_yaml(tmp_path, text, {"nest.k": "7", "classes": "x,y", "template.form": "pair"})
    assert (parsed.nest.k, parsed.nest.c, list(parsed.classes)) == (7, 4, ["x", "y"])
    assert (parsed.template.name, parsed.template.form) == ("sst2", "pair")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_yaml_values_stay_as_typed(tmp_path, encoding):
    text = (
        "classes: [yes, no, 007, 1.10, café]\r\ngnc:\r\nOptimizer:\r\n"
        "  learning-rate: 1e-5\r\n  freeze_words: no\r\n  clip_norm: null\r\n"
    )
    parsed = from_yaml(tmp_path, text, encoding=encoding)
    assert list(parsed.classes) == ["yes", "no", "007", "1.10", "café"]
    optimizer = parsed.optimizer
    assert (optimizer.learning_rate, optimizer.freeze_words) == (1e-5, False)
    assert optimizer.clip_norm is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "'seed' is set twice"),
        ("nest:\n\tk: 1\n", "line 2 is not valid YAML"),
        ("text,label\nhello,a\n", "is not a config"),
        ("seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
        ("seed: !!int x\n", "not valid YAML"),
        ("classes: " + "[" * 5000, "levels deep"),
        ("a: &a [x]\nb: [" + "*a," * 50 + "]", "by alias"),
    ],
    ids=["twice", "tab", "table", "python", "tag", "deep", "aliases"],
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    with pytest.raises(JaxstError, match=message):
        from_yaml(tmp_path, text)


def test_another_template_name_drops_the_old_patterns():
    resolved = {"template": {"name": None, "hypothesis": "About {label}."}}
    assert config.parse(resolved, {"template": "sst2"}).template.hypothesis is None


def test_case_is_forgiven_except_in_a_users_own_options():
    parsed = config.parse({"Method": "GNC", "Nest.K": 3, "method_options.topK": 1})
    assert (parsed.method, parsed.nest.k, parsed.method_options) == ("gnc", 3, {"topK": 1})


def test_classes_may_have_descriptions():
    expected = {"a": "about a", "b": "about b"}
    assert config.parse({"classes": "a=about a, b=about b"}).classes == expected
    assert config.parse({"classes": expected}).classes == expected


def test_shipped_configs_parse_and_survive_a_round_trip(pytestconfig):
    files = sorted((pytestconfig.rootpath / "configs").glob("*.yaml"))
    assert files
    for parsed in map(config.parse, files):
        assert config.parse(config.as_dict(parsed)) == parsed


def test_every_setting_is_documented(pytestconfig):
    docs = pytestconfig.rootpath / "docs"
    names = "settings.md", "auto.md", "report.md", "methods.md", "comparison-methods.md"
    pages = "".join((docs / name).read_text() for name in names)
    for name in setting_names(config.Config):
        section, _, leaf = name.rpartition(".")
        assert f"`{leaf if section in config.SECTIONS.values() else name}`" in pages
