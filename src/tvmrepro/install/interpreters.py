"""The interpreter that the user names, or has activated."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from tvmrepro.process.supervisor import output_of


def interpreter_at(text: str) -> str | None:
    """The interpreter that a path, an environment's folder or a command's name stands for."""
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if path.is_dir():
        path = path / "bin" / "python"
    if path.is_file() and os.access(path, os.X_OK):
        return str(path)
    return shutil.which(text) if text.startswith("python") and "/" not in text else None


def active_interpreter() -> str | None:
    """The active environment's interpreter, if it has a TVM."""
    prefix = _active_prefix()
    if prefix and Path(prefix) != Path(sys.prefix) and (python := interpreter_at(prefix)):
        question = "import importlib.util as u; print(u.find_spec('tvm').origin[-3:])"
        if output_of(python, "-c", question):
            return python
    spec = importlib.util.find_spec("tvm")
    return sys.executable if spec is not None and spec.origin else None


def active_or_own_interpreter() -> str:
    prefix = _active_prefix()
    return (prefix and interpreter_at(prefix)) or sys.executable


def _active_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
