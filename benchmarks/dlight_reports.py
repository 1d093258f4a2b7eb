"""Which dlight rule `diagnose` names for real CUDA reports, beside what their tracebacks show.

    git clone https://github.com/XYZboom/AIFuzzerData
    python benchmarks/dlight_reports.py AIFuzzerData [--tvm 0.25.0.post1] [--only 20047]

The clone, which may be bare, is only read. Each `report.md` is imported and diagnosed, with no GPU.
Where its script fails inside a rule under plain Python, the traceback's file must be that rule's.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tvmrepro import api
from tvmrepro.install.model import Install
from tvmrepro.install.spec import find_install
from tvmrepro.settings import Context, load_settings

REPORTS = ("20036", "20047", "20047/variant", "20048", "20060", "20061")


def rule_in_traceback(install: Install, script: Path) -> str:
    """As `gpu.generalreduction`: TVM names a rule's file after it."""
    command = [install.python, script]
    done = subprocess.run(command, env=install.environment(), capture_output=True, text=True)
    called = re.search(r'/dlight/(\w+)/(\w+)\.py", line \d+, in apply\n', done.stderr)
    return f"{called[1]}.{called[2].replace('_', '')}" if called else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clone", type=Path)
    parser.add_argument("--tvm", default="0.25.0.post1")
    parser.add_argument("--only", nargs="+", default=REPORTS)
    given = parser.parse_args()
    install = find_install(given.tvm, Context(load_settings()))
    print(f"On TVM {install.identity.label}")
    print("| Report | Pass | Rule | Function | Its traceback | Workaround | Time |")
    wrong = 0
    for name in given.only:
        show = ["git", "-C", given.clone, "show", f"HEAD:tvm/{name}/report.md"]
        text = subprocess.run(show, capture_output=True)
        if text.returncode:
            sys.exit(f"{given.clone} cannot be read: {text.stderr.decode().strip()}")
        with tempfile.TemporaryDirectory() as folder:
            report, script = Path(folder, "report.md"), Path(folder, "report.py")
            report.write_bytes(text.stdout)
            api.import_report(report, script)
            started = time.monotonic()
            try:
                found = api.diagnose(script, tvm=given.tvm).diagnosis
            except api.TvmreproError as error:
                print(f"| {name} | {error.message} |")
                continue
            seconds = time.monotonic() - started
            shown = rule_in_traceback(install, script)
        rule = found.rule
        agrees = not shown or bool(rule and rule.at_fault and str(rule).lower() == shown)
        wrong += not agrees
        named = f"{rule}{'' if rule.at_fault else ', a suspect'}" if rule else ""
        way = found.workaround.text.partition(",")[0] if found.workaround else "none"
        check = "DIFFERS" if not agrees else "agrees" if shown else "has no rule"
        cells = (name, found.culprit or "", named, rule.function if rule else "", check, way)
        print(f"| {' | '.join(cells)} | {seconds:.0f} s |", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
