"""What is private about some runs, and about the user and the machine that publish them."""

from __future__ import annotations

import os
import pwd
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.execute.devices import Device, parse_device
from tvmrepro.install.guests import GUEST
from tvmrepro.markdown.redact import Private, Redactor, code_tokens
from tvmrepro.markdown.secret_names import secrets_among
from tvmrepro.records.hiding import known_secrets
from tvmrepro.records.runs import Run
from tvmrepro.store import home


def redactor_for_runs(runs: Sequence[Run], script: str = "", token: str | None = None) -> Redactor:
    """The names that `script` uses are not taken for the user's or the host's."""
    secrets = [*known_secrets(), token or ""]
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    paths = {}
    with suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        users.append(account.pw_name)
        paths[account.pw_dir] = "~"
    devices: list[Device] = []
    words = [word for _, word in code_tokens(script)]
    workers = [run.worker for run in runs if run.worker]
    for worker in workers:
        users.append(worker.user)
        paths |= {worker.home: "~", worker.cache: "<cache>", worker.guest: "<tvmrepro>"}
    for run in runs:
        secrets += run.secrets
        secrets += secrets_among(run.extras.variables.items(), run.extras.arguments)
        paths |= _paths(run)
        with suppress(UsageError):
            devices.append(parse_device(run.asked_device))
        words += re.findall(r"\w+", " ".join(run.failure.frames)) if run.failure else []
    paths[str(GUEST)] = "<tvmrepro>"
    paths |= {str(home.data()): "<cache>", str(home.cache()): "<cache>"}
    # Replacing /tmp would hide nothing, and break a script that writes there.
    paths = {path: name for path, name in paths.items() if path.count("/") > 1}
    paths[os.path.expanduser("~").rstrip("/")] = "~"
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", ""), *(d.host for d in devices)]
    hosts += [name for worker in workers for name in (worker.host, worker.address)]
    hosts = [host for host in hosts if not host.startswith("127.")]
    hosts += [host.partition(".")[0] for host in hosts if not host[:1].isdigit()]
    # A key is often the board's name, and too short to be taken for a secret.
    hosts += [device.key for device in devices]
    names = (tuple(dict.fromkeys(each)) for each in (users, hosts))
    return Redactor(Private(tuple(secrets), paths, *names), words)


def _paths(run: Run) -> dict[str, str]:
    paths: dict[str, str] = {}
    if run.path:
        paths |= {str(Path(run.path).parent): "<folder>", run.path: Path(run.path).name}
    if run.python and not run.python.startswith("/usr/"):
        paths[str(Path(run.python).parent.parent)] = "<environment>"
    if run.tvm.kind == "checkout":
        paths[run.tvm.spec] = "<tvm>"
    elif run.tvm.kind == "wheel":
        paths[run.tvm.spec] = Path(run.tvm.spec).name
    elif run.tvm.facts.file and Path(run.tvm.facts.file).match("python/tvm/__init__.py"):
        paths[str(Path(run.tvm.facts.file).parents[2])] = "<tvm>"
    return paths
