"""Judges a trained model: its scores, the verdict and the audit, as one `Results` value."""
