"""From a `--tvm` spec to an install: an interpreter, its variables and its identity."""
