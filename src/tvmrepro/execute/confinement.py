"""The sandbox for one subject, install and device."""

from __future__ import annotations

from dataclasses import replace

from tvmrepro.execute.devices import Device
from tvmrepro.execute.visible_files import VisibleFiles, visible_to
from tvmrepro.install.confinement import confined
from tvmrepro.install.model import Install
from tvmrepro.install.sandbox import sandbox_for
from tvmrepro.process.mounts import installation_of
from tvmrepro.process.sandbox import DISK, NoSandbox, Sandbox, find_bubblewrap
from tvmrepro.progress import Notice
from tvmrepro.recipe.subject import Subject
from tvmrepro.settings import Context, Settings
from tvmrepro.units import parse_size


def sandboxed(
    subject: Subject, install: Install, device: Device, context: Context
) -> tuple[Install, Sandbox, VisibleFiles]:
    """What a case has in place of its install and its launcher, and the files that it gets."""
    settings = context.settings
    require_reachable(device, settings)
    install, visible = confined(install, settings), visible_to(subject)
    sandbox = sandbox_for(install)
    readable = [*sandbox.readable, *visible.mounted]
    if device.remote and settings.remote_cc:
        readable += installation_of(settings.remote_cc)
    if kept := [path for path in visible.withheld if not any(map(path.is_relative_to, readable))]:
        more = f" and {len(kept) - 1} more" if kept[1:] else ""
        context.notify(
            Notice(
                f"The sandbox keeps {kept[0]}{more} from {subject.recipe.name}, which names it. "
                "A script gets what lies in its own folder, and what --args or --env name."
            )
        )
    given = sum(path.stat().st_size for path in visible.linked if path.is_file())
    launcher = replace(
        sandbox,
        readable=tuple(readable),
        network=device.remote,
        # A library holds its model's weights, and is made from files that do too.
        disk=parse_size(settings.sandbox_disk) if settings.sandbox_disk else DISK + 4 * given,
        processes=settings.sandbox_processes or sandbox.processes,
    )
    return install, launcher, visible


def require_reachable(device: Device, settings: Settings) -> None:
    """Raises `NoSandbox` for what can be seen to be impossible, before anything is installed."""
    find_bubblewrap()
    if device.remote and not settings.sandbox_remote:
        settings.require_trust("sandbox-remote")
        raise NoSandbox(
            f"A confined script has no network, so it cannot reach {device.name}. That server "
            "would also run the script's code, outside any sandbox.",
            "use --device rpc; or set `sandbox-remote = true`, which gives it this machine's "
            "network and keeps your files from it; or pass --no-sandbox",
        )
