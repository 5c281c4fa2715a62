import json
from pathlib import Path

from jaxst.labeler import Constants


def test_the_constants_are_those_that_the_script_found_on_all_the_sets():
    tuned = Path(__file__).parents[2] / "scripts" / "labeler" / "constants.json"
    assert Constants()._asdict() == json.loads(tuned.read_text())["all"]
