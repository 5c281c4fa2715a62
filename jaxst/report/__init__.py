"""Turns the `Results` of a run into `report.html` and CSV tables. It runs no model."""
