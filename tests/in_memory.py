"""The whole search over real repositories, with a `Tester` that builds and runs in memory."""

import random
import re
from dataclasses import replace
from functools import cache

import pytest
from history import SCRIPT, History
from simulation import BUG, CRASH, TIMEOUT, UNBUILDABLE

from tvmrepro.bisect.bounds import End, parse_revision
from tvmrepro.bisect.commit_search import Plan
from tvmrepro.bisect.conclusion import conclude
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.strategy import Strategy
from tvmrepro.bisect.tester import Cost, Observation, OutOfBuilds
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import fingerprint
from tvmrepro.install.releases import Release
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.verdict.model import Verdict

WORDS = {".": "fine", "B": "bug", "f": "flaky", "x": "broken", "c": "crash", "h": "hang"}
QUESTIONS = "find main_branch is_ancestor depth fork_point parents path between describe files"


class InMemory:
    """Behaves as the words in a commit's files say, or in `wheels` for a release.

    `interfere` is given each run's revision, and what it gives takes the place of that run.
    """

    farm = None

    def __init__(self, history, wheels=None, words=None, repository=None):
        self.repository = repository or Repository(str(history.path))
        self.history, self.wheels, self.words = history, wheels or {}, words or {}
        self.built, self.seen, self.cache = [], {}, {}
        self.max_builds = None
        self.chance = random.Random(0)
        self.interfere = lambda revision: None
        self.log = []
        """Each run's revision and observation."""

    def can_build(self):
        return True

    def require_builds(self):
        pass

    def costs(self, revisions, builds):
        pairs = zip(revisions, builds, strict=True)
        return [Cost("ready" if r.is_release else self.cache.get(b, "needed")) for r, b in pairs]

    def is_ready(self, revision):
        return revision.is_release or self.build_of(revision) in self.cache

    def forget(self, observations):
        ids = {seen.run_id for seen in observations}
        for stored in self.seen.values():
            stored[:] = [seen for seen in stored if seen.run_id not in ids]

    def remembered(self):
        return list(self.seen)

    def recall(self, revision):
        return [seen for seen in self.seen[revision] if seen.verdict.conclusive]

    def test(self, revision, reference):
        words = self.wheels[revision.name] if revision.is_release else self.build(revision)
        if "broken" in words:
            return UNBUILDABLE
        seen = replace(self.interfere(revision) or self.observe(words), run_id=str(len(self.log)))
        self.log.append((revision.name, seen))
        self.seen.setdefault(revision, []).append(seen)
        return seen

    def build_of(self, commit):
        return fingerprint(self.repository.files(commit.name))

    def build(self, commit):
        build = self.build_of(commit)
        if commit.name not in self.words:
            paths = ("src/state.cc", "python/tvm/__init__.py")
            text = self.history.git("show", *(f"{commit.name}:{path}" for path in paths))
            self.words[commit.name] = re.findall(r"\w+", " ".join(text.splitlines()[:2]))
        words = self.words[commit.name]
        if build not in self.cache:
            if len(self.built) == self.max_builds:
                raise OutOfBuilds
            self.built.append(commit)
            self.cache[build] = "broken" if "broken" in words else "ready"
        return words

    def observe(self, words):
        if "crash" in words:
            return CRASH
        if "hang" in words:
            return TIMEOUT
        if "bug" in words or ("flaky" in words and self.chance.random() < 0.5):
            return BUG
        return Observation(next((v for v in Verdict if v.value in words), Verdict.PASSED))


def search(tester, old=None, new=None, source=SCRIPT, reference=None, **flags):
    evidence = Evidence(parse_recipe(source, "case"), tester, reference)
    releases = [Release(version) for version in tester.wheels]
    strategy = Strategy(
        evidence,
        lambda: tester.repository or pytest.fail("It was cloned."),
        lambda: releases,
        **flags,
    )
    found = strategy.search(*(e and End(parse_revision(e), e in tester.wheels) for e in (old, new)))
    if isinstance(found, Plan):
        return found
    return conclude(evidence, strategy.open_repository, "cpu", found)


@pytest.fixture(scope="module", autouse=True)
def each_question_once():
    """No history changes once it is searched, and starting git is most of what these tests cost."""
    with pytest.MonkeyPatch.context() as patch:
        for name in QUESTIONS.split():
            patch.setattr(Repository, name, cache(getattr(Repository, name)))
        changes = cache(Repository.changes)
        patch.setattr(Repository, "changes", lambda self, path: changes(self, tuple(path)))
        yield


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "tvm")


@pytest.fixture(scope="module")
def ten_commits(tmp_path_factory):
    history = History(tmp_path_factory.mktemp("line") / "tvm")
    commits = history.line("." * 10)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TVMREPRO_HOME", str(history.path.with_name("home")))
        return history, commits, Repository(str(history.path))


@pytest.fixture
def line(ten_commits):
    """A tester and its commits, one for each letter. Every such test shares one repository."""
    history, commits, repository = ten_commits

    def make(states):
        words = {commit: [WORDS[state]] for commit, state in zip(commits, states, strict=False)}
        return InMemory(history, words=words, repository=repository), commits[: len(states)]

    return make
