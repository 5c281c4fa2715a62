"""Runs a method: the warm start, then the loop of rounds. It knows no method by name."""
