"""The folders from which this Python and its TVM load anything, so that a sandbox can show them."""

from __future__ import annotations

import importlib
import os
import re
import sys
from typing import Any


def main(_: dict[str, Any]) -> list[str]:
    importlib.import_module("tvm")
    folders = set(sys.path)
    # An editable install's package is on no path.
    for name, module in list(sys.modules.items()):
        if "." not in name and name != "tvmrepro":
            folders.update(getattr(module, "__dict__", {}).get("__path__") or ())
    with open("/proc/self/maps", errors="replace") as maps:
        mapped = (line.split(None, 5)[-1].strip() for line in maps)
        folders.update(os.path.dirname(path) for path in mapped if re.search(r"\.so\b", path))
    return sorted(folder for folder in folders if os.path.isabs(folder))
