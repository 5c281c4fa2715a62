"""One run, from settings and files to a folder with a model.

`pipeline.py` calls the stages in order: the task, `setup`, the engine and `finishing`.
"""
