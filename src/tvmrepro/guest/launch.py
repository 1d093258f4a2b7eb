"""The entry point beside TVM: `python launch.py MODULE REQUEST_FILE ANSWER_FILE`.

Calls `main(request)` of one module in this folder and writes down what it returns.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys


def _import_own_package() -> None:
    """Make `tvmrepro.guest` importable without exposing the tool's other packages."""
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__init__.py")
    spec = importlib.util.spec_from_file_location("tvmrepro", path)
    assert spec is not None and spec.loader is not None
    package = sys.modules["tvmrepro"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def _main() -> None:
    name, request_file, answer_file = sys.argv[1:]
    if sys.path and os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    _import_own_package()
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    answer = importlib.import_module(f"tvmrepro.guest.{name}").main(request)
    if answer is not None:
        with open(answer_file, "w", encoding="utf-8") as file:
            json.dump(answer, file)


if __name__ == "__main__":
    _main()
