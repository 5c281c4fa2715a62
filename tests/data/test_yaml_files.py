import pytest

from jaxst.data.yaml_files import read_yaml
from jaxst.errors import JaxstError


def test_deep_nesting_gets_its_own_message(save):
    with pytest.raises(JaxstError, match=r"^\S+ nests over 32 levels.*write its values out\.$"):
        read_yaml(save("a: " + "[" * 40 + "]" * 40, "deep.yaml"))
