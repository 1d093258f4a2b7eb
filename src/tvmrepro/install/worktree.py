"""The clone's one work tree, where builds happen. Its path never changes, for ccache's sake."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tvmrepro.install.git import ask_git, list_files, run_git
from tvmrepro.install.repository import Repository
from tvmrepro.install.sources import SUBMODULE_MODE, File
from tvmrepro.progress import Notify
from tvmrepro.store import files
from tvmrepro.store.locks import Lock


class WorkTree:
    """Held by one process at a time: use it in a `with` block."""

    def __init__(self, repository: Repository, notify: Notify) -> None:
        self.tree = repository.tree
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
        git_folder = self.tree / ".git"
        for stale in [*git_folder.glob("*.lock"), *git_folder.glob("modules/**/index.lock")]:
            stale.unlink()  # From a tvmrepro that was killed.
        run_git(self.tree, "checkout", "--quiet", "--force", "--detach", commit)
        run_git(self.tree, "clean", "-qffdx", "--exclude=/build")
        return self._update_submodules(self.tree, submodules)

    def _update_submodules(self, parent: Path, wanted: Sequence[str] | None) -> list[str]:
        missing = []
        for file in list_files(parent, "HEAD"):
            if file.mode != SUBMODULE_MODE:
                continue
            folder = parent / file.path
            chosen = wanted is None or any(w.strip("/") in (file.path, folder.name) for w in wanted)
            if chosen and self._update_submodule(parent, file):
                missing += self._update_submodules(folder, None)
                continue
            # Another commit's copy must not be built in its place.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            missing += [str(folder.relative_to(self.tree))] if chosen else []
        return missing

    def _update_submodule(self, parent: Path, file: File) -> bool:
        """Take the pinned commit from what is here, from the user's copy, or from its URL."""
        folder = parent / file.path
        relative = folder.relative_to(self.tree)
        store = self.tree / ".git" / "modules" / files.digest(str(relative))
        if not (store / "config").exists():
            run_git(self.tree, "init", "--quiet", "--bare", str(store))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".git").write_text(f"gitdir: {store}\n")
        run_git(store, "config", "core.bare", "false")
        sources = (
            [self._local / relative]
            if self._local and (self._local / relative / ".git").exists()
            else []
        )
        flags = ["--quiet", "--update-head-ok", "--update-shallow", "--no-recurse-submodules", "--"]
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        for source in filter(None, [*sources, self._submodule_url(parent, file.path)]):
            for wanted in (refs, [file.blob]):
                if ask_git(folder, "cat-file", "-e", f"{file.blob}^{{commit}}") is None:
                    self._notify(f"Fetching submodule {relative}")
                    run_git(store, "config", "remote.origin.url", str(source))
                    ask_git(folder, "fetch", *flags, str(source), *wanted)
        if ask_git(folder, "checkout", "--quiet", "--force", "--detach", file.blob) is None:
            return False
        run_git(folder, "clean", "-qffdx")
        return True

    def _submodule_url(self, parent: Path, path: str) -> str | None:
        listing = ask_git(parent, "config", "-z", "-f", ".gitmodules", "--list") or ""
        table = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
        key = next((k for k, value in table.items() if k.endswith(".path") and value == path), "")
        url = table.get(key.removesuffix("path") + "url")
        if url and url.startswith(("./", "../")):
            base = run_git(parent, "config", "remote.origin.url").rstrip("/")
            while url.startswith("../"):
                base, url = base.rpartition("/")[0], url[3:]
            return f"{base}/{url.removeprefix('./')}"
        return url

    def submodule_tags(self, path: str) -> list[str]:
        """The tags at a checked-out submodule's commit."""
        if not (self.tree / path / ".git").exists():
            return []
        return run_git(self.tree / path, "tag", "--points-at", "HEAD").split()

    def untracked(self, folder: str) -> list[str]:
        listing = run_git(self.tree, "ls-files", "-z", "--others", "--", folder)
        return [path for path in listing.split("\0") if path]

    def edits(self, pattern: str) -> str:
        """A patch of what has been changed in the tree's matching files."""
        ask_git(self.tree, "update-index", "-q", "--refresh")
        return run_git(self.tree, "diff-files", "-p", "--", pattern)
