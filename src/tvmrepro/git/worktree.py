"""The clone's one work tree, where builds happen. Its path never changes, for ccache's sake."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from tvmrepro.git.client import Git, GitFailed
from tvmrepro.git.model import SUBMODULE_MODE, File
from tvmrepro.git.repository import Repository
from tvmrepro.progress import Notify
from tvmrepro.store import files
from tvmrepro.store.locks import Lock


class WorkTree:
    """Held by one process at a time: use it in a `with` block."""

    def __init__(self, repository: Repository, notify: Notify) -> None:
        self.tree = repository.tree
        self._repository = repository
        self._git = repository.git
        self._local = repository.local
        self._notify = notify
        self._lock = Lock(self.tree)

    def __enter__(self) -> WorkTree:
        self._lock.acquire(waiting=lambda: self._notify("Waiting for another build to finish"))
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def check_out(self, commit: str, submodules: Sequence[str] | None) -> list[str]:
        """Leave only this commit and `build/` in the tree. Returns submodules that are missing."""
        git_folder = self._git.folder
        for stale in [*git_folder.glob("*.lock"), *git_folder.glob("modules/**/index.lock")]:
            stale.unlink()  # From a tvmrepro that was killed.
        self._repository.complete(commit)
        with self._repository.watching_for_damage():
            self._git.run("checkout", "--quiet", "--force", "--detach", commit)
            self._git.run("clean", "-qffdx", "--exclude=/build")
        return self._update_submodules(self._git, submodules)

    def _submodule(self, relative: Path | str) -> Git:
        return Git(self._git.folder / "modules" / files.digest(str(relative)), self.tree / relative)

    def _update_submodules(self, parent: Git, wanted: Sequence[str] | None) -> list[str]:
        assert parent.tree is not None
        missing = []
        for file in parent.files("HEAD"):
            if file.mode != SUBMODULE_MODE:
                continue
            folder = parent.tree / file.path
            relative = folder.relative_to(self.tree)
            chosen = wanted is None or any(w.strip("/") in (file.path, folder.name) for w in wanted)
            if chosen and self._update_submodule(parent, file, relative):
                missing += self._update_submodules(self._submodule(relative), None)
                continue
            # Another commit's copy must not be built in its place.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            missing += [str(relative)] if chosen else []
        return missing

    def _update_submodule(self, parent: Git, file: File, relative: Path) -> bool:
        """Take the pinned commit from what is here, from the user's copy, or from its URL."""
        git, folder = self._submodule(relative), self.tree / relative
        folder.mkdir(parents=True, exist_ok=True)
        if not git.opens():
            shutil.rmtree(git.folder, ignore_errors=True)
            git.folder.mkdir(parents=True)
            Git(git.folder).run("init", "--quiet", "--bare")
            git.run("config", "core.bare", "false")
        (folder / ".git").write_text(f"gitdir: {git.folder}\n")
        sources: list[Path | str | None] = (
            [self._local / relative]
            if self._local and (self._local / relative / ".git").exists()
            else []
        )
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        if git.commit_of(file.blob) is None:
            self._notify(f"Fetching submodule {relative}")
            sources.append(self._submodule_url(parent, file.path))
            for source, wanted in product(filter(None, sources), (refs, [file.blob])):
                git.run("config", "remote.origin.url", str(source))
                with suppress(GitFailed):
                    git.fetch(source, wanted)
                if git.commit_of(file.blob):
                    break
        if git.ask("checkout", "--quiet", "--force", "--detach", file.blob) is None:
            return False
        git.run("clean", "-qffdx")
        return True

    def _submodule_url(self, parent: Git, path: str) -> str | None:
        listing = parent.ask("config", "-z", "-f", ".gitmodules", "--list") or ""
        table = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
        key = next((k for k, value in table.items() if k.endswith(".path") and value == path), "")
        url = table.get(key.removesuffix("path") + "url")
        if url and url.startswith(("./", "../")):
            base = parent.run("config", "remote.origin.url").rstrip("/")
            while url.startswith("../"):
                base, url = base.rpartition("/")[0], url[3:]
            return f"{base}/{url.removeprefix('./')}"
        return url

    def submodule_tags(self, path: str) -> list[str]:
        """The tags at a checked-out submodule's commit."""
        if not (self.tree / path / ".git").exists():
            return []
        return self._submodule(path).run("tag", "--points-at", "HEAD").split()

    def untracked(self, folder: str) -> list[str]:
        listing = self._git.run("ls-files", "-z", "--others", "--", folder)
        return [path for path in listing.split("\0") if path]

    def edits(self, pattern: str) -> str:
        """A patch of what has been changed in the tree's matching files."""
        self._git.ask("update-index", "-q", "--refresh")
        return self._git.run("diff-files", "-p", "--", pattern)
