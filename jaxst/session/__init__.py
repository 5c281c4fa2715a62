"""Labeling with a model that learns from each label, and the discovery of classes."""
