"""A real `dask scheduler` and real `dask worker` processes, all on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

# Even with no dashboard, each serves HTTP at that address, by default on every interface.
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_SHARED = ("installs", "packages", "answers", "uv")


class LocalCluster:
    def __init__(self, folder, wheels=None, variables=None, flags=()):
        """`wheels` is a cache of releases, so that no worker installs its own."""
        self.folder, self.workers = Path(folder), {}
        self._wheels, self._variables = wheels, variables or {}
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "scheduler.json"
        self._scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file, *flags)
        self._await(self._scheduler, lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, role, *arguments, name="scheduler", variables=None):
        (self.folder / name / "tmp").mkdir(parents=True, exist_ok=True)
        own = {"TVMREPRO_HOME": str(self.home(name)), "TMPDIR": str(self.folder / name / "tmp")}
        own |= {"GIT_ALLOW_PROTOCOL": "file", "UV_PYTHON_DOWNLOADS": "never"}
        # Idle processes would otherwise spend their time watching themselves.
        own["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
        own["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "1s"
        own["DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL"] = "10s"
        own["DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL"] = "10s"
        own["ORT_DISABLE_TELEMETRY"] = "1"
        environment = os.environ | own | self._variables | (variables or {})
        for each in ("PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "GITHUB_TOKEN", "GH_TOKEN"):
            environment.pop(each, None)
        words = [sys.executable, "-m", "dask", role, *arguments, *_LOOPBACK]
        with (self.folder / name / "log").open("w") as log:
            return subprocess.Popen(
                list(map(str, words)), cwd=self.folder / name, env=environment, stderr=log
            )

    def _await(self, process, condition):
        deadline = time.monotonic() + 120
        while not condition():
            if process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise AssertionError(f"Dask did not start: see the logs in {self.folder}")
            time.sleep(0.05)

    def home(self, name):
        return self.folder / name / "home"

    def add(self, *names, flags=("--no-nanny",), variables=None):
        """Each has a home of its own, and its name in $WORKER."""
        for name in names:
            (self.home(name) / "cache").mkdir(parents=True, exist_ok=True)
            for kind in _SHARED if self._wheels else ():
                (self._wheels / kind).mkdir(parents=True, exist_ok=True)
                if not (link := self.home(name) / "cache" / kind).exists():
                    link.symlink_to(self._wheels / kind)
            arguments = (self.address, "--name", name, "--nthreads", "1", *flags)
            own = {"WORKER": name} | (variables or {})
            self.workers[name] = self._start("worker", *arguments, name=name, variables=own)
        for name in names:
            log = self.folder / name / "log"
            self._await(self.workers[name], lambda log=log: "Registered to" in log.read_text())

    def kill(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self.workers):
            self.kill(name)
        self._scheduler.kill()
        self._scheduler.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
