"""Each test has its own records, settings and temporary folder, and shares one cache of wheels.

That cache outlasts the test run; TVMREPRO_TEST_CACHE names another folder for it. A test that needs
a wheel is `slow`, and no other can reach a wheel.
"""

import compileall
import gc
import itertools
import json
import os
import shutil
import socketserver
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import pytest
from github_mock import github  # noqa: F401 (a fixture)

import tvmrepro
from tvmrepro.github import token
from tvmrepro.install.spec import find_install
from tvmrepro.process.sandbox import NoSandbox, require_sandbox
from tvmrepro.settings import Context, Settings

RELEASES = ("0.25.0", "0.26.0", "0.27.0.post1")
OLDEST, MIDDLE, NEWEST = RELEASES
CASES = Path(__file__).parent / "cases"
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="RPC links what it uploads")
TVMREPRO = (sys.executable, "-m", "tvmrepro")


def wait_until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def result(self):
        (only,) = self.json["results"]
        return only


def pytest_sessionstart():
    """As an install does. A guarded run can store no bytecode, so each would compile the guest."""
    compileall.compile_dir(Path(tvmrepro.__file__).parent, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        marks = {each.name for each in item.iter_markers()}
        if {"cli", "wheel"} & set(item.fixturenames) or marks & {"long", "extended"}:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def shared_cache():
    chosen = os.environ.get("TVMREPRO_TEST_CACHE")
    folder = Path(chosen or platformdirs.user_cache_path("tvmrepro-tests")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def home(tmp_path, shared_cache, monkeypatch, request):
    """TVMREPRO_HOME. The test runs in an empty folder, and only wheels and packages are shared."""
    slow = request.node.get_closest_marker("slow")
    if not slow:
        # Each draft would start `gh`, to ask for the developer's own login.
        monkeypatch.setattr(token, "_from_gh", lambda api: None)
    return make_home(tmp_path, shared_cache if slow else None, monkeypatch)


def make_home(tmp_path, shared_cache, monkeypatch):
    folder = tmp_path / "home"
    (folder / "cache").mkdir(parents=True)
    if shared_cache:
        for kind in ("installs", "packages", "answers", "uv"):
            (shared_cache / kind).mkdir(exist_ok=True)
            (folder / "cache" / kind).symlink_to(shared_cache / kind)
    else:
        monkeypatch.setenv("UV_OFFLINE", "1")
    for name in ("cwd", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setenv("TVMREPRO_HOME", str(folder))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("TVMREPRO_DEBUG", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin as NumPy is imported.
    # Each of the many processes would compile the source again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name in ("GITHUB_TOKEN", "GH_TOKEN", "FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def sandbox():
    """Skips the test where nothing can be confined, unless CI has promised that it can."""
    try:
        require_sandbox()
    except NoSandbox as error:
        if os.environ.get("TVMREPRO_TEST_SANDBOX"):
            raise
        pytest.skip(error.message)


@pytest.fixture
def cli():
    """Runs the real command line: `cli("run", "x", "--json").json`."""

    def run(*arguments, env=None, input="", cwd=None):
        done = subprocess.run(
            [*TVMREPRO, *map(str, arguments)],
            capture_output=True,
            text=True,
            input=input,
            cwd=cwd,
            env=os.environ | (env or {}),
            timeout=900,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def script():
    """Writes a script in the test's folder, and gives its path."""

    def write(text, name="case.py"):
        path = Path(name).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def run_number():
    """An expression that is 1 in a script's first run, then 2, and so on. No file could count."""
    numbers = itertools.count(1)

    class Counting(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"%d" % next(numbers))

    with socketserver.TCPServer(("127.0.0.1", 0), Counting) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"int(__import__('socket').create_connection({server.server_address}).recv(9))"
        server.shutdown()


@pytest.fixture
def wheel():
    """The `Install` of a real release: `wheel(NEWEST).python`."""
    return lambda version=NEWEST: find_install(version, Context(Settings()))
