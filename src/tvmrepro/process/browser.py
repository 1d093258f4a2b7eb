"""The one child that may outlive tvmrepro: the user's browser."""

from __future__ import annotations

import subprocess
import sys

from tvmrepro.process.launcher import inherited_variables


def open_in_browser(url: str) -> bool:
    # From a child, so that the browser gets neither the token nor standard output.
    opener = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
    command = [sys.executable, "-I", "-c", opener, url]
    return subprocess.run(command, env=inherited_variables(), stdout=2).returncode == 0
