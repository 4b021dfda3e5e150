"""Reads OpenVINO's IR: layers and edges in an `.xml` file, and weights in the `.bin` file beside it."""

from fusecl.importers.openvino.reader import read

__all__ = ["read"]
