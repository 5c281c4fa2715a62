"""Exports a saved model to ONNX. Everything here needs the `onnx` extra."""
