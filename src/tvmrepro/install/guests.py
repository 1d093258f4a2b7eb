"""Commands that call a module of `tvmrepro.guest` beside one install."""

from __future__ import annotations

import json
from pathlib import Path

from tvmrepro.install.model import Install
from tvmrepro.process.launcher import Command

GUEST = Path(__file__).parents[1] / "guest"


def guest_command(install: Install, module: str, request: object, scratch: Path) -> Command:
    """The command that calls a guest module's `main`. Its answer goes to `answer.json`."""
    (scratch / "request.json").write_text(json.dumps(request))
    paths = (scratch / "request.json", scratch / "answer.json")
    variables = install.environment() | {
        "TMPDIR": str(scratch / "tmp"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        # Relay downloads tuning logs while it compiles unless it is told not to.
        "TOPHUB_LOCATION": "NONE",
        # onnxruntime reports each session to its maker.
        "ORT_DISABLE_TELEMETRY": "1",
        "NO_COLOR": "1",
    }
    words = [install.python, str(GUEST / "launch.py"), module, *map(str, paths)]
    return Command(words, scratch / "work", variables, scratch=scratch, writes=(scratch,))
