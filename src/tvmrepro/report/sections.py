"""The passages that issues and comments are made of. All foreign text passes the redactor here."""

from __future__ import annotations

import re
import shlex

from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import TODO, blocks, bullets, fence, folded
from tvmrepro.markdown.redact import Redactor
from tvmrepro.report import environment
from tvmrepro.report.dossier import Dossier, RunCount, device_label
from tvmrepro.report.trial import Trial
from tvmrepro.units import format_size
from tvmrepro.verdict.model import Failure

_ROWS = 20
_LISTED = 8
_DIFF_ROOM = 20_000
_COMMIT = re.compile(r"[0-9a-f]{9,40}")


class Sections:
    def __init__(self, dossier: Dossier, trial: Trial, redactor: Redactor) -> None:
        self.dossier = dossier
        self.trial = trial
        self.redact = redactor.text
        self._run = dossier.run

    def code(self, text: str) -> str:
        return markdown.code(self.redact(text))

    def prose(self, text: str) -> str:
        return markdown.prose(self.redact(text))

    def revision(self, name: str) -> str:
        """A commit id is left bare, so that GitHub links it."""
        return name if _COMMIT.fullmatch(name) else self.code(name)

    def place(self) -> str:
        """The TVM and device of the run, to follow a verb."""
        run = self._run
        if run.tvm.kind == "none":
            return "in the environment below"
        device = "" if run.device == "cpu" else f" ({device_label(run.device)})"
        return f"on TVM {self.code(run.tvm.label)}{device}"

    def failure(self, failure: Failure) -> str:
        subject = "The RPC server" if failure.in_server else "The script"
        memory = f" (the limit was {format_size(self._run.memory)})" if self._run.memory else ""
        what = {
            "signal": f"dies by {failure.signal}",
            "exception": "fails with an error",
            "wrong-result": "fails its check of the result",
            "timeout": f"does not finish within {self._run.timeout:g} s",
            "memory": f"runs out of memory{memory}",
        }[failure.kind]
        at = f", at {self.code(failure.statement)}" if failure.statement else ""
        detail = [line for line in failure.detail.split("\n") if line not in failure.message]
        frames = [f"  in {frame}" for frame in failure.frames]
        headline = failure.message.replace(frames[0][1:], "") if frames else failure.message
        lines = [headline, *detail[:_LISTED], *frames]
        return blocks(
            f"{subject} {what} {self.place()}{at}:",
            markdown.excerpt(self.redact("\n".join(lines)), 4000),
        )

    def versions(self) -> str:
        tallies = self.dossier.tallies
        if not tallies:
            return ""
        if len(tallies) == 1:
            only = tallies[0]
            if only.total == 1:
                return "It was run once."
            count, verb = (only.same, "failed so") if self._run.failure else (only.passed, "passed")
            return f"{count} of {only.total} runs {verb}."
        rows = [(self.code(t.tvm), t.device, _outcome(t)) for t in tallies[:_ROWS]]
        more = f"{len(tallies) - _ROWS} more rows are left out." if len(tallies) > _ROWS else ""
        return blocks(markdown.table(("TVM", "Device", "Result"), rows), more)

    def bisection(self) -> str:
        found = self.dossier.bisection
        if found is None or found.outcome == "inconclusive":
            return ""
        old, new = self.revision(found.old or "unknown"), self.revision(found.new or "unknown")
        on = f"**Bisection** on {device_label(found.device)}:"
        if found.outcome == "no-change":
            return f"{on} {old} and {new} give the same result."
        fix = found.direction == "fix"
        before, after = ("fails", "passes") if fix else ("passes", "fails")
        pair = f"The script {before} at {old} and {after} at {new}."
        if found.outcome == "found" and found.culprit:
            commit = f"{self.revision(found.culprit.id)} ({self.code(found.culprit.subject)})"
            sure = found.confidence is None or found.confidence > 0.995
            doubt = "" if sure else f", with {found.confidence:.0%} confidence"
            return f"{on} {'fixed' if fix else 'introduced'} by {commit}{doubt}. {pair}"
        if likely := found.likely:
            commit = f"{self.revision(likely.commit.id)} ({self.code(likely.commit.subject)})"
            verb = "fixed" if fix else "introduced"
            return f"{on} likely {verb} by {commit}. {self.prose(likely.shown)} {pair}"
        if not found.candidates:
            return f"{on} only releases were compared. {pair}"
        named = ", ".join(map(self.revision, found.candidates[:_LISTED]))
        count = len(found.candidates)
        left = f" Candidates: {named}." if count <= _LISTED else f" {count} candidates remain."
        return f"{on} no single commit was found. {pair}{left}"

    def diagnosis(self) -> str:
        found = self.dossier.diagnosis
        if found is None:
            return ""
        said = f"it fails at the {found.stage} stage."
        if found.culprit:
            said += f" The guilty pass is {self.code(found.culprit)}."
        elif found.suspects:
            suspects = ", ".join(map(self.code, found.suspects[:_LISTED]))
            said += f" No pass is proven guilty, but the failure goes away without: {suspects}."
        known = self._run.failure.frames if self._run.failure else ()
        frames = found.frames[:_ROWS] if not set(found.frames) <= set(known) else ()
        proof = "\n".join([found.evidence, *(f"  in {frame}" for frame in frames)]).strip()
        diff = markdown.excerpt(self.redact(found.diff), 6000, "diff") if found.diff else ""
        return blocks(
            f"**Diagnosis** on TVM {self.code(found.tvm)}: {said}",
            proof and markdown.excerpt(self.redact(proof), 3000),
            diff and folded("What the pass changed", diff),
        )

    def environment(self) -> str:
        rows = environment.describe(self._run, self.dossier.recipe)
        items = [f"{label}: {self._value(value)}" for label, value in rows.items()]
        if unknown := environment.unknown_of_server(self._run):
            items.append(f"{TODO} add the RPC server's {unknown}.")
        return bullets(items)

    def steps(self, *, with_script: bool) -> str:
        tvm, script = self._run.tvm, self.trial.script
        line = environment.install_line(self._run, self.dossier.recipe, script.text)
        setup = ""
        if tvm.kind == "wheel":
            setup = f"{TODO} say where this wheel can be had."
        elif tvm.kind != "none" and not environment.is_from_index(tvm):
            commit = f"commit {self.revision(tvm.commit)}" if tvm.commit else ""
            setup = f"Build TVM at {commit}." if commit else f"{TODO} say how to get this TVM."
        variables = ", ".join(f"`{name}`" for name in script.variables)
        return blocks(
            setup,
            line and markdown.excerpt(self.redact(line), 3000, "sh"),
            self._own_changes(),
            *map(self._patch, range(len(tvm.patches))),
            variables and f"Start an RPC server, and set {variables} for it.",
            fence(script.text, "python")
            if with_script
            else f"{TODO} attach the script, which is too long for GitHub to take as text.",
            self._invocation(),
            self._trial(),
        )

    def _own_changes(self) -> str:
        tvm = self._run.tvm
        if not tvm.modified:
            return ""
        edited = tvm.edits.files if tvm.edits else ()
        named = ", ".join(map(self.code, edited[:_LISTED])) + (
            ", and more" * bool(edited[_LISTED:])
        )
        return (
            f"{TODO} give the local changes{named and f' to {named}'}. "
            "The stock TVM may not give this result."
        )

    def _patch(self, index: int) -> str:
        tvm = self._run.tvm
        patch, file = tvm.patches[index], f"change{index + 1 if tvm.patches[1:] else ''}.diff"
        name = self.revision(patch.name)
        diff = self.redact(patch.diff)
        return blocks(
            f"With {name} {patch.how}, saved as `{file}`:",
            folded(file, fence(diff, "diff"))
            if len(diff) <= _DIFF_ROOM // len(tvm.patches)
            else f"{TODO} attach the diff, which is too long to show.",
            fence(environment.patch_line(tvm, patch, file), "sh"),
        )

    def _invocation(self) -> str:
        extras = self._run.extras
        if not (extras.arguments or extras.variables):
            return ""
        settings = (f"{name}={shlex.quote(value)}" for name, value in extras.variables.items())
        line = " ".join([*settings, shlex.join(["python", "script.py", *extras.arguments])])
        return blocks("Run it as:", markdown.excerpt(self.redact(line), 3000, "sh"))

    def cautions(self) -> str:
        return blocks(*(f"**Note:** {self.prose(text)}" for text in self._run.warnings[:_LISTED]))

    def unconfirmed_reduction(self) -> str:
        """A reduced script that could not take the full one's place."""
        text = self.trial.unconfirmed_reduction
        summary = "A reduced script, which was not confirmed on this install"
        return folded(summary, fence(text, "python")) if text else ""

    def _value(self, text: str) -> str:
        """As code where prose would need backslashes, which a reader of the source would see."""
        return self.code(text) if "\\" in (prose := self.prose(text)) else prose

    def _trial(self) -> str:
        trial, reduction = self.trial, self.dossier.reduction
        if trial.status == "not-run":
            return f"**This exact text was not run:** {self.prose(trial.reason.rstrip('.'))}."
        if trial.status == "differs":
            tries = f" in {trial.tries} tries" if trial.tries > 1 else ""
            return (
                f"**This exact text did not reproduce the recorded result{tries}.** "
                f"Instead: {self.code(trial.reason)}"
            )
        result = "failed in the same way" if self._run.failure else "passed"
        said = f"This exact text was run as a file in the environment above, and {result}"
        said += f" on try {trial.tries}." if trial.tries > 1 else "."
        if trial.reduced and reduction:
            said += f" It is reduced from a script of {reduction.original_lines} lines."
        if trial.own_server:
            said += " It starts its own RPC server in place of the recorded run's."
        return said


def _outcome(tally: RunCount) -> str:
    if not tally.total:
        return "cannot run there"
    if tally.same:
        return f"fails ({tally.same} of {tally.total})"
    if tally.other:
        return "fails in another way"
    return f"passes ({tally.passed} of {tally.total})"
