"""What a release offered stays, and nothing becomes public by accident."""

from pathlib import Path

from tests.stored import surface


def test_the_public_surface_is_the_listed_one():
    listed = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    found = surface.facts()
    assert not listed - found, "Programs or stored runs rely on these. Bring them back."
    assert not found - listed, "Make these private, or add them to surface.txt."
