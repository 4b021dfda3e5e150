"""From a planned graph to OpenCL C and the order of its launches."""
