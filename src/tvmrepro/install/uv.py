"""uv, which makes every environment and is the only client of the package index."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tvmrepro.errors import InstallError
from tvmrepro.install.index_settings import index_settings
from tvmrepro.process.launcher import Command, inherited_variables
from tvmrepro.process.supervisor import supervise
from tvmrepro.settings import Settings
from tvmrepro.store import cache
from tvmrepro.store.locks import Lock
from tvmrepro.text import without_credentials


class UvFailed(InstallError):
    def __init__(self, output: str) -> None:
        text = output[output.find("error:") :] if "error:" in output else output
        text = without_credentials(text).removeprefix("error:")
        self.cause = " ".join(text.split())[:700]
        self.unsatisfiable = "No solution found" in output and "network" not in output
        if "No space left" in output:
            super().__init__("The disk is full.", "free some space (`tvmrepro cache prune`)")
        elif re.search("Failed to (fetch|download)|Request failed|network was disabled", output):
            super().__init__(
                f"The package index cannot be reached: {self.cause}",
                "check the network and your pip or uv index settings; "
                "`tvmrepro cache list` shows what works offline",
            )
        else:
            super().__init__(
                f"uv could not install the packages: {self.cause}",
                "check their names and versions, or try another Python with --python",
            )


class Uv:
    def __init__(self, settings: Settings | None = None) -> None:
        if settings is not None:
            settings.require_trust("index")
        self._index_variables, self._index_flags = index_settings(
            settings.index if settings else None
        )

    def run(self, *arguments: str, **variables: str) -> str:
        from uv import find_uv_bin

        own_cache = cache.folder("uv", "downloads")
        inherited = {
            k: v for k, v in inherited_variables().items() if k not in ("PYTHONPATH", "UV_PYTHON")
        }
        with Lock(own_cache).acquire(shared=True):
            finished = supervise(
                Command(
                    [find_uv_bin(), "--color", "never", "--no-progress", *arguments],
                    # Elsewhere uv would obey the uv.toml of whatever folder the user is in.
                    cwd="/",
                    variables={"UV_CACHE_DIR": str(own_cache)}
                    | inherited
                    | self._index_variables
                    | variables,
                )
            )
        if finished.returncode != 0:
            raise UvFailed(finished.output)
        return finished.output

    def pip(self, command: str, python: str, *arguments: str, **variables: str) -> str:
        return self.run(
            "pip", command, "--python", python, *self._index_flags, *arguments, **variables
        )

    def create_environment(self, folder: Path, python: str) -> str:
        """A new, empty virtual environment. Returns its interpreter."""
        self.run("venv", "--clear", "--no-project", "--python", python, str(folder))
        return str(folder / "bin" / "python")

    def install(
        self, python: str, requirements: Sequence[str], *flags: str, as_of: str | None = None
    ) -> None:
        dated = ["--exclude-newer", as_of] if as_of else []
        self.pip("install", python, "--compile-bytecode", *dated, *flags, "--", *requirements)
