"""Graph to graph rewrites, one a file. `pipeline` lists them in order."""
