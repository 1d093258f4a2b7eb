"""Keep all that this process and its children write in scratch. `execute/guard.py` says how."""

from __future__ import annotations

import os
import sys
from typing import Any

from tvmrepro.guest import fallbacks


def enter(request: dict[str, Any]) -> None:
    """Where the system refuses this kind of guard, it says why in the file `failed`, and exits."""
    try:
        if request["kind"] == "overlay":
            from tvmrepro.guest import landlock, overlay

            overlay.enter(request)
            # /proc/PID/root leads out of any table of mounts. Version 1 would forbid renames.
            if landlock.version() > 1:
                landlock.restrict(["/"])
        elif request["kind"] == "landlock":
            from tvmrepro.guest import landlock

            landlock.enter(request)
    except OSError as error:
        with open(request["failed"], "w", encoding="utf-8") as file:
            file.write(ascii(error))
        sys.exit(1)
    fallbacks.install(request["writable"], links=request["kind"] != "overlay")
    os.chdir(request["start"])
    os.environ.update(request["variables"], PWD=request["start"])
