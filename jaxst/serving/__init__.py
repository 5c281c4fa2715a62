"""Applies a saved model to new texts."""
