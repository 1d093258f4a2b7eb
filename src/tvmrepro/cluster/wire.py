"""What passes between the user's machine and a worker. All of it is plain data."""

from __future__ import annotations

import getpass
import hashlib
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import msgspec

import tvmrepro
from tvmrepro.errors import InstallError, TvmreproError, UsageError
from tvmrepro.install.guests import GUEST
from tvmrepro.records.runs import Machine
from tvmrepro.settings import Settings, load_settings
from tvmrepro.store import home
from tvmrepro.text import without_credentials

T = TypeVar("T")

POLL_SECONDS = 0.02
MOST_LOSSES = 3
"""Workers that may be lost over one piece of work, before it is given up."""
INSTALL_THE_SAME = "install the same tvmrepro on every machine, and start it again"

# A list of what may go, so that a new setting stays here until someone has thought about it.
_SENT = (
    *("timeout", "memory", "python", "sandbox", "sandbox_remote", "trusts_changes"),
    *("sandbox_disk", "sandbox_processes", "unguarded"),
    *("build_cmd", "build_key", "build_timeout", "submodules"),
    *("remote_target", "remote_cc", "remote_cc_options"),
)


class ClusterError(TvmreproError):
    """The cluster failed, and no script or commit is to blame."""


class Unreachable(ClusterError):
    """No scheduler answers at the address."""


class WorkerLost(ClusterError):
    """It left while it had the task."""


class NoGpu(UsageError):
    """No worker declares one."""


@dataclass(frozen=True)
class Worker:
    address: str
    machine: Machine
    threads: int
    gpus: int

    @property
    def name(self) -> str:
        return self.machine.name


@dataclass(frozen=True)
class WorkerError:
    message: str
    hint: str
    usage: bool = False

    def as_exception(self, worker: str) -> TvmreproError:
        kind = UsageError if self.usage else InstallError
        return kind(f"On the worker {worker}: {self.message}", self.hint)


@dataclass(frozen=True)
class Reply:
    answer: bytes = b""
    error: WorkerError | None = None


@dataclass(frozen=True)
class Greeting:
    source: str
    machine: Machine


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=os.fspath)


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=lambda wanted, text: wanted(text))


def types_of(function: Callable[..., object]) -> tuple[Any, Any]:
    """Of the request and the answer. A worker's function takes a request and a `Notify`."""
    request, _, answer = get_type_hints(function).values()
    return request, answer


@cache
def source_hash() -> str:
    """Two checkouts of one version may still judge a run differently."""
    package, mark = Path(tvmrepro.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if path.parent != package / "recipes":
            mark.update(path.read_bytes())
    return mark.hexdigest()[:10]


def this_machine(name: str) -> Machine:
    user = ""
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    places = (os.path.expanduser("~"), str(home.cache()), str(GUEST))
    return Machine(name, socket.gethostname(), user, *places)


def greeted(name: str, version: object, greeting: Any) -> Machine:
    """The worker that gave these answers, if it has the very tvmrepro that this machine has."""
    has = f"tvmrepro {version}" if isinstance(version, str) else "no tvmrepro"
    if version == tvmrepro.__version__:
        has = f"other source code for tvmrepro {version}"
        with suppress(msgspec.MsgspecError, TypeError):
            if (answer := decode(greeting, Greeting)).source == source_hash():
                return answer.machine
    raise ClusterError(
        f"The worker {name} has {has}, and this is version {tvmrepro.__version__}.",
        INSTALL_THE_SAME,
    )


def for_workers(settings: Settings) -> Settings:
    """Those that decide a verdict or a build, and no credential."""
    settings.require_trust("repo", "build-cmd", "python")
    repo = settings.repo
    if repo and Path(repo).expanduser().exists():
        repo = str(Path(repo).expanduser().resolve())
    elif repo and repo.startswith("ssh://"):  # Its user is no secret, and is needed.
        repo = re.sub(r"^(ssh://[^/:@]*):[^/]*@", r"\1@", repo)
    elif repo and "://" in repo:
        repo = without_credentials(re.sub(r"://[^/]*@", "://", repo)).partition("?")[0]
    return Settings(repo=repo, **{key: getattr(settings, key) for key in _SENT})


def on_this_worker(sent: Settings) -> Settings:
    """Over the worker's own, which has its index, its cache's size and perhaps its own clone."""
    own, repo = load_settings(Path("/")), sent.repo
    if own.repo and (not repo or _is_missing(repo)):
        repo = own.repo
    chosen = {key: getattr(sent, key) for key in _SENT}
    # Its own `writable` is for its owner's scripts, and not for those that it is sent.
    chosen |= {"writable": (), "cluster": None, "withheld": (), "from_files": ()}
    settings = msgspec.structs.replace(own, repo=repo, on_worker=True, **chosen)
    if settings.sandbox:
        from tvmrepro.process.sandbox import require_sandbox

        require_sandbox()
    return settings


def require_repository(settings: Settings) -> None:
    if settings.repo and _is_missing(settings.repo):
        raise UsageError(
            f"the repository {settings.repo} is not there, and each worker makes its own clone.",
            "give --repo a URL, or a path that every worker has; or set `repo` in that worker's "
            "own settings.toml",
        )


def _is_missing(repo: str) -> bool:
    return os.path.isabs(repo) and not os.path.exists(repo)
