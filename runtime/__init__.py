"""Devices, their memory, built programs and launches. Nothing else imports pyopencl."""
