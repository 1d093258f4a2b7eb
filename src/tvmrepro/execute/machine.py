"""The machine, as it is when a run happens."""

from __future__ import annotations

import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from tvmrepro.process.supervisor import output_of


@cache
def describe_machine() -> dict[str, str]:
    system = os.uname()
    facts = {"os": f"{system.sysname} {system.release}", "machine": system.machine}
    with suppress(OSError):
        facts["os"] = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {facts['os']}"
    with suppress(OSError, ValueError):
        facts["libc"] = os.confstr("CS_GNU_LIBC_VERSION") or ""
    with suppress(OSError), Path("/proc/cpuinfo").open() as cpuinfo:
        if model := re.search(r"model name\s*: (.+)", cpuinfo.read(4096)):
            facts["cpu"] = model[1]
    return facts


@cache
def describe_cuda() -> dict[str, str]:
    """What TVM cannot tell about CUDA: the versions of the driver and the toolkit."""
    questions = {
        "cuda_driver": (
            ["nvidia-smi", "--query-gpu=driver_version", "--format=csv"],
            r"(\d[\d.]+)",
        ),
        "cuda_toolkit": (["nvcc", "--version"], r"release ([\d.]+)"),
    }
    facts = {}
    for key, (command, pattern) in questions.items():
        if found := re.search(pattern, output_of(*command, seconds=20) or ""):
            facts[key] = found[1]
    return facts
