"""What this machine can and cannot do for tvmrepro."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tvmrepro.errors import TvmreproError
from tvmrepro.install import cuda
from tvmrepro.install.confinement import confined
from tvmrepro.install.probe import ask_afresh
from tvmrepro.install.releases import list_releases
from tvmrepro.install.revision import Patch
from tvmrepro.install.spec import default_spec, find_install, find_patches
from tvmrepro.install.strangers import settings_for_patches
from tvmrepro.process.sandbox import require_sandbox
from tvmrepro.progress import Notify, silent
from tvmrepro.records import runs
from tvmrepro.settings import Settings, load_settings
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
            findings.append(Finding(subject, bad, f"{error.message} Next: {error.hint}."))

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
    patches = find_patches(patch, revert, settings, notify)
    settings = settings_for_patches(patches, settings, notify)
    check("TVM", lambda: _tvm(tvm, patches, settings, notify, broken), "problem")
    findings += [Finding(kind, "warning", reason) for kind, reason in broken.items()]
    check("sandbox", _sandbox, "problem" if settings.sandbox else "warning")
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
    tvm: str | None,
    patches: tuple[Patch, ...],
    settings: Settings,
    notify: Notify,
    broken: dict[str, str],
) -> str:
    """Each GPU that this TVM was built for and cannot use goes into `broken`, with the reason."""
    if not (tvm or patches) and (spec := default_spec(settings)).kind not in (
        "environment",
        "checkout",
    ):
        return f"the default is {spec.name}; `doctor --tvm {spec.name}` looks into it"
    install = confined(find_install(tvm, settings, notify, patches=patches), settings)
    facts = install.identity.facts
    features = [name for name, present in facts.features.items() if present]
    pending = cuda.is_yet_to_fetch(install)
    if not pending:
        install = cuda.with_cuda(install, {}, settings, notify)
    devices = ask_afresh(install, "devices", {})
    broken |= devices["broken"]
    if pending and "cuda" in broken:
        broken["cuda"] += " The first `--device cuda` fetches NVIDIA's runtime and compiler."
    return (
        f"{install.identity.label} on Python {facts.python}, with {', '.join(features)}"
        f"; devices: {', '.join(devices['usable'])}"
    )
