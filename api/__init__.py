"""Compile NumPy functions to fused OpenCL kernels."""
