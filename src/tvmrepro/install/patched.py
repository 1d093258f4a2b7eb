"""A TVM with patches: a copy of its Python laid over it, or else a build of its own."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.git.staging import stage
from tvmrepro.install.build_inputs import PACKAGE
from tvmrepro.install.commits import Commits, unconfined_build
from tvmrepro.install.confinement import confined
from tvmrepro.install.model import Identity, Install
from tvmrepro.install.patching import DoesNotFit, fit, fitting, for_merging
from tvmrepro.install.probe import ProbeFailed, probe
from tvmrepro.install.revision import Patch, with_labels
from tvmrepro.settings import Context, Settings
from tvmrepro.store import cache, files

_KIND = "patched"
_MOST_COPIES = 60
_BYTES_AFTER_PRUNING = 400 * 2**20


class BrokenByPatch(ProbeFailed):
    """`import tvm` works only without the patch."""


def package_of(install: Install) -> Path:
    if install.identity.facts.file is None:
        raise DoesNotFit("There is no TVM to patch.", "name one with --tvm")
    return Path(install.identity.facts.file).parent


def with_python_patches(
    base: Install, patches: Sequence[Patch], commits: Commits, context: Context
) -> Install:
    """Its libraries are linked to, and nothing of it is written."""
    base = confined(base, context.settings)
    tvm, package = base.identity, package_of(base)

    def laid_over(folder: Path, identity: Identity) -> Install:
        paths = [str(folder / "python"), base.environment().get("PYTHONPATH")]
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        return replace(base, identity=identity, variables=base.variables | variables)

    def make(folder: Path) -> Identity:
        context.notify(f"Patching TVM {tvm.label}")
        repository = for_merging(
            patches, lambda: commits.repository, named=bool(context.settings.repo)
        )
        with fitting(package, tvm.label, repository) as fitted:
            for patch in patches:
                fitted.add(patch)
            _copy(package, folder, fitted.paths)
            fitted.export(folder)
        key = files.digest(tvm.key, [(each.how, each.diff) for each in fitted.patches])
        identity = replace(tvm, key=key, patches=fitted.patches)
        return replace(
            identity, facts=replace(tvm.facts, file=_imported(laid_over(folder, identity), folder))
        )

    place = cache.folder(_KIND, files.digest(tvm.key, str(package), patches))
    if not place.exists() and len(list(place.parent.glob("[!.]*"))) > _MOST_COPIES:
        cache.prune_cache(max_size=_BYTES_AFTER_PRUNING, kinds=(_KIND,))
    held = cache.obtain(place, with_labels(tvm.label, patches), Identity, make)
    identity = replace(held.value, spec=tvm.spec, distribution=tvm.distribution)
    return replace(laid_over(held.folder, identity), holds=(*base.holds, held.lock), unpatched=base)


def _imported(install: Install, folder: Path) -> str:
    label = install.identity.label
    try:
        facts = probe(install)
    except ProbeFailed as error:
        raise BrokenByPatch(
            f"TVM {label} does not import: {error.cause}",
            "correct the patch, or name a TVM that is nearer to it",
            error.cause,
        ) from None
    whole = facts.runtime_only == install.identity.facts.runtime_only
    if not (whole and facts.file == str(folder.resolve() / PACKAGE / "__init__.py")):
        raise DoesNotFit(
            f"{install.identity.spec} cannot take a patch: it does not load a copy of its package.",
            "for an editable install, give its checkout to --tvm",
        )
    return facts.file or ""


def _copy(package: Path, top: Path, patched: set[str]) -> None:
    """All but the `patched` files. Only Python is copied, and what lies beside it is linked."""
    ours = [Path(path.removeprefix(PACKAGE)) for path in patched]
    python = [path.relative_to(package) for path in package.rglob("*.py")]
    folders = {parent for path in (*python, *ours) for parent in path.parents}
    # Bytecode of the copies is still valid, because their times are kept.
    folders |= {folder / "__pycache__" for folder in folders}
    stale = {(path.parent / "__pycache__", path.stem) for path in ours}
    for folder in sorted(folders):
        (top / PACKAGE / folder).mkdir(parents=True)
        for source in (package / folder).glob("*"):
            path = folder / source.name
            if path in folders or path in ours or (folder, path.name.partition(".")[0]) in stale:
                continue
            if path.suffix == ".py":
                shutil.copy2(source, top / PACKAGE / path)
            else:
                (top / PACKAGE / path).symlink_to(source)
    # In a source tree, TVM finds its libraries and headers from where its package is.
    for beside in package.parents[1].glob("[!.]*") if package.parent.name == "python" else ():
        if beside.name != "python":
            (top / beside.name).symlink_to(beside)


def require_builds_for(patches: Sequence[Patch], kind: str, settings: Settings) -> None:
    """Raises the reason why these changes to compiled code cannot be built, if there is one."""
    patch = next(each for each in patches if each.compiled)
    more = f" and {len(patch.compiled) - 1} more" if patch.compiled[1:] else ""
    cause = f"{patch.name} changes compiled code ({patch.compiled[0]}{more})"
    if settings.doubts_changes:
        raise unconfined_build(cause)
    settings.require_trust("build-cmd")
    if kind not in ("release", "commit"):
        raise UsageError(
            f"{cause}, and only a release or a commit can be built with it.",
            "name one with --tvm, and give --build-cmd",
        )
    if not settings.build_cmd:
        raise UsageError(
            f"{cause}, so it needs a build, and there is no build command.",
            "pass --build-cmd CMD: it runs in a checkout and leaves TVM's libraries in build/",
        )


def patched_commit(
    commits: Commits, commit: str, patches: Sequence[Patch]
) -> tuple[str, tuple[Patch, ...]]:
    """A commit in the private clone that has the patches, and each as it fits."""
    repository, fitted = commits.repository, list[Patch]()
    repository.complete(commit)
    with stage(repository.git) as area:
        tree = repository.git.run("rev-parse", f"{commit}^{{tree}}")
        for patch in patches:
            tree, as_fitted = fit(area, tree, patch, with_labels(commit[:10], fitted))
            fitted.append(as_fitted)
    return repository.commit_tree(tree, commit), tuple(fitted)


def cached_with_patches(commits: Commits, tvm: Identity, context: Context) -> Install | None:
    """A recorded commit with its patches, if that takes no build."""
    if not any(patch.compiled for patch in tvm.patches):
        base = commits.cached_install(tvm.spec)
        return base and with_python_patches(base, tvm.patches, commits, context)
    made, _ = patched_commit(commits, tvm.spec, tvm.patches)
    return built_with_patches(commits, tvm.spec, tvm.patches) if commits.is_built(made) else None


def built_with_patches(commits: Commits, commit: str, patches: Sequence[Patch]) -> Install:
    made, fitted = patched_commit(commits, commit, patches)
    install = commits.install(made)
    return install.with_facts(install.identity.facts, spec=commit, commit=commit, patches=fitted)
