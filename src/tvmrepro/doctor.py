"""What this machine can and cannot do for tvmrepro."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tvmrepro.errors import TvmreproError
from tvmrepro.execute.case import Case
from tvmrepro.execute.execution import execute
from tvmrepro.execute.guard import kind_for
from tvmrepro.install import cuda
from tvmrepro.install.confinement import confined
from tvmrepro.install.model import Identity, Install
from tvmrepro.install.probe import ask_afresh
from tvmrepro.install.releases import list_releases
from tvmrepro.install.revision import Patch
from tvmrepro.install.spec import default_spec, find_install, find_patches
from tvmrepro.install.strangers import context_for_patches
from tvmrepro.process.limits import Limits
from tvmrepro.process.sandbox import NoSandbox, require_sandbox
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import subject_of
from tvmrepro.records import runs
from tvmrepro.settings import Context, Settings, load_settings
from tvmrepro.store import files, home
from tvmrepro.units import format_size

_PROGRAMS = (
    (("git",), "commits and bisect"),
    (("c++", "g++", "clang++"), "RPC devices, to link what is uploaded"),
    (("gdb", "lldb"), "native frames where TVM prints none"),
    (("ccache",), "faster rebuilds"),
)


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    commands: tuple[str, ...] = ()
    """Shell commands that mend it."""

    def document(self) -> dict[str, object]:
        return dict(vars(self))


def examine(
    tvm: str | None = None,
    notify: Notify = silent,
    *,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    **flags: object,
) -> list[Finding]:
    """Only a TVM that is named, or already installed by the user, is looked into."""
    findings = []

    def check(subject: str, look: Callable[[], str], bad: Literal["warning", "problem"]) -> None:
        try:
            findings.append(Finding(subject, "ok", look()))
        except TvmreproError as error:
            commands = error.commands if isinstance(error, NoSandbox) else ()
            findings.append(Finding(subject, bad, f"{error.message} Next: {error.hint}.", commands))

    check("settings", _settings, "problem")
    try:
        settings = load_settings().override(**flags)
    except TvmreproError:
        settings = Settings().override(**flags)
    check("storage", _storage, "problem")
    check("records", _records, "warning")
    notify("Asking the package index")
    check("releases", lambda: _releases(settings), "warning")
    broken: dict[str, str] = {}
    context = Context(settings, notify)
    patches = find_patches(patch, revert, context)
    context = context_for_patches(patches, context)
    check("TVM", lambda: _tvm(tvm, patches, context, broken), "problem")
    findings += [Finding(kind, "warning", reason) for kind, reason in broken.items()]
    check("guard", _guard, "warning")
    check("sandbox", _sandbox, "problem" if context.settings.sandbox else "warning")
    for names, purpose in _PROGRAMS:
        path = next(filter(None, map(shutil.which, names)), None)
        detail = path or f"not installed; needed only for {purpose}"
        findings.append(Finding(names[0], "ok" if path else "warning", detail))
    return findings


def _settings() -> str:
    settings = load_settings()
    settings.require_trust(*settings.withheld)
    return settings.source or "no .tvmrepro.toml here; the defaults apply"


def _storage() -> str:
    for folder in (home.data(), home.cache()):
        trial = folder / f".doctor-{os.getpid()}"
        files.write_atomically(trial, b"trial")
        trial.unlink()
    return f"{home.cache()}, {format_size(shutil.disk_usage(home.cache()).free)} free"


def _guard() -> str:
    """By running an empty script here, under the Python that runs tvmrepro."""
    subject = subject_of(parse_recipe("", "doctor"))
    install = Install(sys.executable, Identity("none", "none"))
    case = Case(subject, "", install, Limits(60), unedited="")
    execute(case)
    if (kind := kind_for(case)) == "none":
        raise TvmreproError(
            "Neither user namespaces nor Landlock can keep a script's writes from your files.",
            "use Linux 5.13 or later; until then `reduce` needs --unguarded",
        )
    if kind == "overlay":
        return "an overlay makes every write of a script private"
    return "Landlock refuses a script's writes by absolute path; user namespaces would allow them"


def _sandbox() -> str:
    return f"{require_sandbox()} confines scripts here"


def _records() -> str:
    damaged: list[TvmreproError] = []
    count = sum(1 for _ in runs.history(damaged.append))
    if damaged:
        raise damaged[0]
    return f"{count} runs in {home.data()}"


def _releases(settings: Settings) -> str:
    return ", ".join(release.version for release in list_releases(settings, refresh=True))


def _tvm(
    tvm: str | None, patches: tuple[Patch, ...], context: Context, broken: dict[str, str]
) -> str:
    """Each GPU that this TVM was built for and cannot use goes into `broken`, with the reason."""
    if not (tvm or patches) and (spec := default_spec(context.settings)).kind not in (
        "environment",
        "checkout",
    ):
        return f"the default is {spec.name}; `doctor --tvm {spec.name}` looks into it"
    install = confined(find_install(tvm, context, patches=patches), context.settings)
    facts = install.identity.facts
    features = [name for name, present in facts.features.items() if present]
    pending = cuda.is_yet_to_fetch(install)
    if not pending:
        install = cuda.with_cuda(install, {}, context)
    devices = ask_afresh(install, "devices", {})
    broken |= devices["broken"]
    if pending and "cuda" in broken:
        broken["cuda"] += " The first `--device cuda` fetches NVIDIA's runtime and compiler."
    return (
        f"{install.identity.label} on Python {facts.python}, with {', '.join(features)}"
        f"; devices: {', '.join(devices['usable'])}"
    )
