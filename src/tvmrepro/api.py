"""Each command as a typed function. These names are stable; other modules' are not.

They print nothing, and raise `TvmreproError` where the command would show an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tvmrepro.bisect.commit_search import Plan
from tvmrepro.bisect.session import bisect
from tvmrepro.check.checker import check
from tvmrepro.check.news import Checkup
from tvmrepro.check.tables import status_table
from tvmrepro.diagnose.diagnosis import Diagnosed, diagnose
from tvmrepro.doctor import Finding, examine
from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.matrix import run_matrix
from tvmrepro.github.client import connect as connect_github
from tvmrepro.importing.importer import Imported, import_report
from tvmrepro.install.spec import find_install
from tvmrepro.port.file import PortedFile, port_file
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import all_recipes, find_recipe, find_subject
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.findings import Bisection
from tvmrepro.records.runs import Run, history, log_of
from tvmrepro.reduce.reduction import Reduced, reduce
from tvmrepro.report.draft import Draft, draft_report
from tvmrepro.report.duplicates import find_duplicates
from tvmrepro.report.form import prefilled_form
from tvmrepro.report.submit import submit as submit_report
from tvmrepro.settings import Settings, load_settings, trust, write_example
from tvmrepro.store.cache import entries as cache_entries
from tvmrepro.store.cache import prune as prune_cache
from tvmrepro.verdict.model import Failure, Verdict

__all__ = [
    "Bisection",
    "Checkup",
    "Diagnosed",
    "Draft",
    "Failure",
    "Finding",
    "Imported",
    "Plan",
    "PortedFile",
    "Recipe",
    "Reduced",
    "Run",
    "Settings",
    "TvmreproError",
    "UsageError",
    "Verdict",
    "all_recipes",
    "bisect",
    "cache_entries",
    "check",
    "connect_github",
    "diagnose",
    "draft_report",
    "examine",
    "find_duplicates",
    "find_recipe",
    "history",
    "import_report",
    "load_settings",
    "log_of",
    "port",
    "prefilled_form",
    "prune_cache",
    "reduce",
    "run",
    "status_table",
    "submit_report",
    "trust",
    "write_example",
]


def run(
    *recipes: str | Path,
    tvms: Sequence[str] = (),
    devices: Sequence[str] = (),
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> list[Run]:
    """`tvmrepro run`: one stored run for each recipe, TVM and device."""
    settings = settings or load_settings()
    found = [find_subject(name, settings) for name in recipes]
    options = RunOptions(repeat, timeout, memory, port)
    results = run_matrix(found, tvms, devices, settings, options, notify)
    for result in results:
        if result.unsaved:
            raise result.unsaved
    return [result.run for result in results]


def port(
    script: str | Path,
    *,
    tvm: str | None = None,
    output: Path | None = None,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> PortedFile:
    """`tvmrepro port`: the script as this TVM spells it, also written to `output` if given."""
    return port_file(Path(script), find_install(tvm, settings or load_settings(), notify), output)
