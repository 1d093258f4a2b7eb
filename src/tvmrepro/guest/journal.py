"""What is known of this execution: fields of `Outcome`, on disk whenever the process dies."""

from __future__ import annotations

import json
import os
import threading
from typing import Any

_OF_PROCESS = ("phase", "device")
_facts: dict[str, Any] = {}
_paths: dict[int, str] = {}
_writing = threading.RLock()


def start(path: str) -> None:
    _paths[os.getpid()] = path
    add(phase="setup")


def add(**facts: Any) -> None:
    path = _paths.get(os.getpid())
    if path is None:
        return  # A child that the script forked does not speak for it.
    with _writing:
        _facts.update(facts)
        with open(path + ".new", "w", encoding="utf-8") as file:
            file.write(json.dumps(_facts, default=vars))
        os.replace(path + ".new", path)


def get(name: str, default: Any) -> Any:
    return _facts.get(name, default)


def take_own_facts() -> dict[str, Any]:
    """Those that belong to the test that just ended, and not to the process."""
    with _writing:
        return {name: _facts.pop(name) for name in list(_facts) if name not in _OF_PROCESS}
