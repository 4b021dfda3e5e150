"""Reads ONNX files. Every module here but `deferral` imports the `onnx` package."""
