"""One run, from settings and files to a folder with a model.

`pipeline.py` calls the stages in order: `inputs`, `task`, `setup`, the engine, the evaluation and
the report.
"""
