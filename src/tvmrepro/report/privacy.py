"""What is private about one run, and about the user and the machine that report it."""

from __future__ import annotations

import os
import pwd
import re
import socket
from contextlib import suppress
from pathlib import Path

from tvmrepro.execute.devices import parse_device
from tvmrepro.install.guests import GUEST
from tvmrepro.markdown.redact import Private, Redactor, code_tokens
from tvmrepro.records.runs import Run
from tvmrepro.store import home

_SECRET_VARIABLE = re.compile(r"TOKEN(?!IZER)|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:API)?KEY$|_PAT$")


def redactor_for(run: Run, script: str, token: str | None = None) -> Redactor:
    """For this run, and for the user and the machine that are drafting its report."""
    variables = [*os.environ.items(), *run.extras.variables.items()]
    secrets = [value for name, value in variables if _SECRET_VARIABLE.search(name.upper())]
    device = parse_device(run.environment.get("asked_device", run.device))
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER")]
    paths = {}
    with suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        users.append(account.pw_name)
        paths[account.pw_dir] = "~"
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
    paths[str(GUEST)] = "<tvmrepro>"
    paths |= {str(home.data()): "<cache>", str(home.cache()): "<cache>"}
    # Replacing /tmp would hide nothing, and break a script that writes there.
    paths = {path: name for path, name in paths.items() if path.count("/") > 1}
    paths[os.path.expanduser("~").rstrip("/")] = "~"
    hosts = [socket.gethostname(), os.environ.get("HOSTNAME", ""), device.host]
    hosts = [host for host in hosts if not host.startswith("127.")]
    hosts += [host.partition(".")[0] for host in hosts if not host[:1].isdigit()]
    # A key is often the board's name, and too short to be taken for a secret.
    hosts.append(device.key)
    frames = re.findall(r"\w+", " ".join(run.failure.frames)) if run.failure else []
    private = Private((*secrets, token or ""), paths, tuple(users), tuple(hosts))
    return Redactor(private, [*frames, *(word for _, word in code_tokens(script))])


def fit_to_publish(text: str, *runs: Run) -> str:
    """`text` without what is private about these runs, this user or this machine."""
    for run in runs:
        text = redactor_for(run, "").text(text)
    return Redactor(Private()).text(text)
