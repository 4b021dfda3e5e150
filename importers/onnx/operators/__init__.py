"""ONNX operators, written in NumPy and `fusecl.nn`."""
