"""What the user docs of a release showed keeps working, and its checkpoints keep their names."""

from pathlib import Path

from tests.stored import surface


def listed(name):
    return set(Path(__file__).with_name(name).read_text().splitlines())


def test_what_the_docs_showed_still_exists():
    missing = listed("surface.txt") - surface.facts()
    assert not missing, "Bring these back, or give the upgrade step in CHANGELOG.md."


def test_methods_store_their_state_under_the_listed_names():
    assert set(surface.states()) == listed("states.txt"), "Old checkpoints need a migration."
