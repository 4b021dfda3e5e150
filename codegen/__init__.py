"""Turns a planned graph into OpenCL C kernels and a launch plan."""
