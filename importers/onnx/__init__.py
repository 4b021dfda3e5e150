"""ONNX models. Every module here but the operators needs the `onnx` package."""
