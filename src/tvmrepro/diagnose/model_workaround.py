"""A script that gets a model past its blockers, given only once plain Python has passed it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tvmrepro.blocks import one_line
from tvmrepro.diagnose.parts import Parts, Server
from tvmrepro.diagnose.ways import MOST_BUILDS, Choices, Failed, Obstacle, Searched, Way, search
from tvmrepro.execute.case import Case, guarded
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.plain import execute_plainly
from tvmrepro.execute.stage import place_of
from tvmrepro.execute.strangers import context_after
from tvmrepro.guest.models.request import Check, Edited, Edits, File, Model, Rewrite, Subgraph
from tvmrepro.install.model import FFI, PACKAGE
from tvmrepro.progress import Progress, silent
from tvmrepro.recipe.subject import beside_model
from tvmrepro.records.blockers import Attempt, Blocker
from tvmrepro.records.findings import Workaround
from tvmrepro.records.standing import version_order
from tvmrepro.repeats import Policy
from tvmrepro.source.telemetry import without_telemetry
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.failure import describe
from tvmrepro.verdict.of_model import last_reply

_POLICY = Policy()
_FUSING = "zero"
_RANDOM = "Its random outputs were checked only for their shapes and types."


@dataclass(frozen=True)
class Found:
    workaround: Workaround | None = None
    attempts: tuple[Attempt, ...] | None = None
    warnings: tuple[str, ...] = ()


def find_model_workaround(
    parts: Parts, whole: Trial, blockers: Sequence[Blocker], bodies: Sequence[bool], runs: int
) -> Found:
    """`bodies` says which of the blockers' operators ONNX defines. It must pass `runs` times."""
    case, reply = parts.baseline.case, whole.reply
    if case.device != CPU:
        return Found(warnings=("A model's workaround is sought only on the CPU.",))
    if reply.refusal:
        return Found(warnings=("No workaround was tried, as no reference could check it.",))
    if runs > _POLICY.most_runs:
        return Found(warnings=("It fails too seldom for a workaround to be tested.",))
    foldable = set(reply.foldable)
    obstacles = [
        Obstacle(
            each.type,
            at_import=each.stage == "parse",
            has_body=has_body,
            foldable=any(
                not foldable.isdisjoint((place, *reply.nodes[place].feeders))
                for place in each.part.places
            ),
            passes_on=each.releases.passing if each.releases else (),
            at_inputs=each.at_inputs,
        )
        for each, has_body in zip(blockers, bodies, strict=True)
    ]
    own = version_order(case.install.identity.version or "")
    helpful = {release for each in obstacles for release in each.passes_on}
    releases = sorted(helpful - {case.install.identity.release}, key=version_order, reverse=True)
    newer = [each for each in releases if version_order(each) > own]
    choices = Choices(reply.sizes == "symbolic", bool(foldable), newer, releases[len(newer) :])
    tester = _Tester(parts, blockers, newer, runs)
    searched = search(obstacles, choices, tester)
    warning = f"The search for a workaround stopped after {MOST_BUILDS} tries of the whole model."
    return Found(
        searched.found and searched.found[1],
        tuple(tester.attempts(searched)),
        (warning,) * searched.gave_up,
    )


@dataclass
class _Tester:
    parts: Parts
    blockers: Sequence[Blocker]
    newer: Sequence[str]
    runs: int
    _fixed_parts: dict[tuple[int, str], Model] = field(default_factory=dict)

    def cures(self, index: int, way: Way) -> bool:
        server, blocker = self.parts.on(way.release), self.blockers[index]
        if server is None:
            return False
        self.parts.context.notify(Progress("Looking for a workaround", self._words(way)))
        model: Model = server.parts[index]
        if way.fixed:  # Other tensors are constant then, so it is cut out anew.
            anew = Subgraph(File(str(server.baseline.case.subject.model)), blocker.part.places)
            model = self._fixed_parts.get((index, way.release), anew)
        if way.inlined or way.named:
            model = Edited(model, Edits(inlined=way.inlined, named=way.named))
        task = Check(model, only_import=blocker.stage == "parse")
        trial = self._trials(server, way).perform(task, patient=True)
        if way.fixed and trial.reply.nodes and not way.inlined:
            self._fixed_parts[index, way.release] = trial.model
        ended = trial.reply.conclusion
        return bool(trial.reply.nodes and ended and ended.kind in ("right", "unchecked"))

    def prove(self, way: Way) -> Workaround | Failed:
        server = self.parts.on(way.release)
        if server is None:
            return Failed("that release could not be installed")
        self.parts.context.notify(f"Trying the whole model with {self._words(way)}")
        result, differed = self._prove(server, way, judged=False)
        # Rounding can grow past the tolerance in a deep model, and only the judge can tell.
        return self._prove(server, way, judged=True)[0] if differed else result

    def _prove(self, server: Server, way: Way, *, judged: bool) -> tuple[Workaround | Failed, bool]:
        """With whether it was only its results that failed."""
        trials, own = self._trials(server, way), server.baseline.case
        path = str(own.subject.model)
        elsewhere = os.path.realpath(os.path.dirname(path)) != os.path.realpath(".")
        task = Rewrite(path, Edits(way.folded, way.inlined, way.named), elsewhere, judged)
        case = replace(trials.case(task), limits=own.limits)
        written = server.baseline.execute(case)
        reply = last_reply(written)
        if not (reply.conclusion and reply.conclusion.kind == "right" and reply.script):
            return Failed(case.judge(written).headline, at_import=not judged), False
        code = without_telemetry(reply.script)
        plain = self._plain(own, code)
        for _ in range(self.runs):
            outcome = execute_plainly(plain)
            if outcome.returncode or outcome.limit:
                failure = describe(outcome)
                stage = failure and place_of(outcome, failure)
                said = failure.message if failure else f"it exits with {outcome.returncode}"
                differed = bool(failure and failure.exception == "AssertionError" and not stage)
                return Failed(
                    said, at_import=stage not in ("compile", "run") and not differed
                ), differed
        text = [*self._text(way, own), *[_RANDOM] * reply.has_random_outputs]
        return Workaround(" ".join(text), code), False

    def _plain(self, own: Case, code: str) -> Case:
        context = self.parts.context.with_notify(silent)
        context = context_after(own.recipe.name, context) if own.confined else context
        # A sandbox shows the given files at their own paths, by which the script may name them.
        subject = replace(beside_model(own.subject, code), given=own.subject.given)
        return guarded(Case(subject, code, own.install, own.limits, unedited=code), context)

    def _trials(self, server: Server, way: Way) -> SubgraphTrials:
        case = server.baseline.case
        extras = replace(
            case.subject.extras,
            fixed_shapes=case.subject.extras.fixed_shapes or way.fixed,
            pipeline=self._other_pipeline if way.other_pipeline else case.subject.extras.pipeline,
        )
        case = replace(case, subject=replace(case.subject, extras=extras))
        return SubgraphTrials(replace(server.baseline, case=case), silent)

    @property
    def _other_pipeline(self) -> str:
        return "default" if self.parts.baseline.case.subject.extras.pipeline == _FUSING else _FUSING

    def _changes(self, way: Way) -> tuple[str, ...]:
        return (
            *[f"TVM {way.release}"] * bool(way.release),
            *(f"ONNX's definition of `{each}`" for each in way.inlined),
            *["names for its dynamic sizes"] * way.named,
            *["fixed sizes"] * way.fixed,
            *["constants folded by onnxruntime"] * way.folded,
            *[f"the pipeline `{self._other_pipeline}`"] * way.other_pipeline,
        )

    def _words(self, way: Way) -> str:
        *first, last = self._changes(way)
        return " and ".join(filter(None, (", ".join(first), last)))

    def _text(self, way: Way, case: Case) -> Iterator[str]:
        tvm = case.install.identity
        yield f"Build it with {self._words(way)}."
        if way.release:
            ffi = tvm.facts.packages.get(FFI)
            pins = filter(None, (f"{PACKAGE}=={way.release}", ffi and f"{FFI}=={ffi}"))
            yield f"First `pip install {' '.join(pins)}`."
        if way.fixed:
            yield "This gives up variable sizes: it takes only inputs of the shapes in the script."
        if way.release and way.release not in self.newer:
            yield "This gives up what TVM has gained and fixed since that release."
        if way.named:
            yield "Sizes that the script gives one name must be equal."
        if not (way.fixed or way.named or (way.release and way.release not in self.newer)):
            yield "The model gives up nothing: it takes the same inputs."
        passed = "passed" if self.runs == 1 else f"passed {self.runs} of {self.runs} runs"
        yield f"This script {passed} under plain Python on TVM {tvm.label}, against the reference."

    def attempts(self, searched: Searched[Workaround]) -> Iterator[Attempt]:
        """The unchanged model is one only if there was nothing else to try."""
        stopped = {way: index for way, index in searched.stopped.items() if way != Way()}
        others = stopped or searched.failed or searched.found
        for way, index in (stopped if others else searched.stopped).items():
            blocker = self.blockers[index]
            named = f"{blocker.type} ({blocker.nodes[0]})"
            yield Attempt(self._changes(way), f"{named} is in the way")
        for way, failed in searched.failed.items():
            yield Attempt(self._changes(way), f"the whole model fails: {one_line(failed.reason)}")
        if searched.found:
            yield Attempt(self._changes(searched.found[0]), "it passes")
