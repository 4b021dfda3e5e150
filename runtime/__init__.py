"""Devices, memory and launching: the only package that talks to OpenCL."""
