"""A script that gives TVM a model must go on giving it a valid one, and checking the result."""

from __future__ import annotations

import re

from tvmrepro.reduce.usage import checks_in
from tvmrepro.source.script import Script

_FRONTEND = re.compile(r"tvm\.rela[xy]\.frontend\.(?!nn\b|detach_params)")


def imports_a_model(script: Script) -> bool:
    return any(_FRONTEND.match(reference.path) for _, reference in script.references())


def checks_a_result(script: Script) -> bool:
    runs = any(re.search("VirtualMachine|executor", each.path) for _, each in script.references())
    return runs and bool(checks_in(script))
