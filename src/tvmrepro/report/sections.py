"""The passages that issues and comments are made of. All foreign text passes the redactor here."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from tvmrepro.execute.devices import parse_device
from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import TODO, blocks, bullets, fence, folded
from tvmrepro.markdown.redact import Redactor
from tvmrepro.recipe.model import header_lines
from tvmrepro.records.findings import NodeFacts
from tvmrepro.report import environment
from tvmrepro.report.evidence import Evidence, device_label, local_kind
from tvmrepro.report.printed_script import PrintedScript, as_tried
from tvmrepro.report.standing import RunCount
from tvmrepro.units import format_size
from tvmrepro.verdict.model import Failure, Verdict

_ROWS = 20
_LISTED = 8
_KNOWN = 2
_WHEN = {"parse": "before anything is compiled", "compile": "while compiling", "run": "at run time"}
_DIFF_ROOM = 20_000
_IR_DUMP = re.compile(r"The IR with diagnostic is|# from tvm\.script import")
_COMMIT = re.compile(r"[0-9a-f]{9,40}")
_LINK = re.compile(r"https?://[\w.-]+(?:/[\w./#=?%-]{0,300})?", re.ASCII)


class Sections:
    def __init__(self, evidence: Evidence, printed: PrintedScript, redactor: Redactor) -> None:
        self.evidence = as_tried(evidence, printed)
        self.printed = printed
        self.redact = redactor.text
        self._script = redactor.script
        self._run = self.evidence.run

    def code(self, text: str) -> str:
        return markdown.code(self.redact(text))

    def prose(self, text: str) -> str:
        return markdown.prose(self.redact(text))

    def listed(self, names: Sequence[str]) -> str:
        more = f", and {len(names) - _LISTED} more" if names[_LISTED:] else ""
        return ", ".join(map(self.code, names[:_LISTED])) + more

    def todo(self, text: str) -> str:
        """Nobody is left to fill in a reply."""
        return "" if self.evidence.reply else f"{TODO} {text}"

    def link(self, url: str) -> str:
        return f"<{url}>" if _LINK.fullmatch(url) and self.redact(url) == url else ""

    def revision(self, name: str) -> str:
        """A commit id is left bare, so that GitHub links it."""
        return name if _COMMIT.fullmatch(name) else self.code(name)

    def place(self) -> str:
        """The TVM and device of the run, to follow a verb."""
        run = self._run
        if run.tvm.kind == "none":
            return "in the environment below" if self.evidence.has_result else "without TVM"
        device = "" if run.device == "cpu" else f" ({device_label(run.device)})"
        return f"on TVM {self.code(run.tvm.label)}{device}"

    def failure(self, failure: Failure) -> str:
        own = "The model" if self.evidence.is_model else "The script"
        subject = "The RPC server" if failure.in_server else own
        memory = f" (the limit was {format_size(self._run.memory)})" if self._run.memory else ""
        what = {
            "signal": f"dies by {failure.signal}",
            "exception": "fails with an error",
            "wrong-result": "fails its check of the result"
            if failure.exception and failure.statement
            else "gives a wrong result",
            "timeout": f"does not finish within {self._run.timeout:g} s",
            "memory": f"runs out of memory{memory}",
        }[failure.kind]
        # A decorator is where TVMScript is parsed, and says nothing of the line at fault.
        telling = failure.statement and not re.match(r"@[IRT]\.|@tvm\.", failure.statement)
        at = f", at {self.code(failure.statement)}" if telling else ""
        said = takewhile(lambda line: not _IR_DUMP.match(line), failure.detail.split("\n"))
        detail = [x for x in said if x.removeprefix("Error message: ") not in failure.message]
        frames = [f"  in {frame}" for frame in failure.frames]
        headline = failure.message.replace(frames[0][1:], "") if frames else failure.message
        lines = [headline, *detail[:_LISTED], *frames]
        return blocks(
            f"{subject} {what} {self.place()}{at}:",
            markdown.excerpt(self.redact("\n".join(lines)), 4000),
        )

    def obstacle(self) -> str:
        """What kept the script from running. A fault of our own machine is not the reader's."""
        if self._run.verdict is not Verdict.NOT_APPLICABLE or self.evidence.missing:
            return ""
        failure = self._run.failure
        # After a semicolon comes advice on tvmrepro's flags.
        said = failure.message if failure else re.split(r"; (?!.*`)|\n", self._run.reason)[0]
        return blocks(
            f"Here, {self.place()}, it stops with:", markdown.excerpt(self.redact(said), 2000)
        )

    def known(self) -> str:
        evidence = self.evidence
        own = evidence.recipe.header.link
        link = self.link(own) if evidence.as_described and not evidence.comment else ""
        said = [link and f"Reported earlier: {link}"]
        for bug in [each for each in evidence.known if not own or each.link != own][:_KNOWN]:
            title = f" ({self.prose(bug.title)})" if bug.title else ""
            issue = self.link(bug.link)
            what = f"{issue}, which is" if issue else "a known bug,"
            said.append(
                f"This looks like {what} tvmrepro's recipe {self.code(bug.name)}{title}. "
                f"Matched by {', and '.join(map(self.prose, bug.evidence))}."
            )
        return blocks(*said)

    def findings(self) -> str:
        return blocks(
            self._other(),
            self._rpc(),
            self._versions(),
            self._bisection(),
            self._diagnosis(),
            self._workaround(),
        )

    def _other(self) -> str:
        run, other = self._run, self.evidence.other
        if self.evidence.missing:
            return ""
        if self.evidence.comment and run.verdict is Verdict.OTHER_FAILURE and run.failure:
            why = self.redact(run.reason).partition(self.redact(run.failure.message))[0]
            why = markdown.prose(why[:1].lower() + why[1:].rstrip(": ."))
            return f"That does not count as the reported bug{why and ': '}{why}."
        if other is None or other.failure is None or other.id == self._run.id:
            return ""
        return (
            f"On TVM {self.code(other.tvm.label)} it is instead: {self.code(other.failure.message)}"
        )

    def _rpc(self) -> str:
        evidence = self.evidence
        if not evidence.over_rpc:
            return ""
        if evidence.without_rpc == "fails":
            return "It fails in the same way without RPC, so RPC is not the cause."
        if evidence.without_rpc == "passes":
            remote = parse_device(self._run.device).remote
            cause = "RPC, or the server's machine or TVM" if remote else "RPC"
            return f"It passes without RPC on the same install, which points to {cause}."
        return {
            "cannot-run": "The script needs RPC, so it could not be tried without.",
            "other": "Without RPC it fails too, in another way.",
        }.get(
            evidence.without_rpc or "", "It was not tried without RPC, so RPC may not be the cause."
        )

    def _versions(self) -> str:
        """Only what the opening has not said."""
        tallies, standing = self.evidence.tallies, self.evidence.standing
        if len(tallies) == 1:
            only = tallies[0]
            count, verb = (only.same, "failed so") if self._run.failure else (only.passed, "passed")
            return f"{count} of {only.total} runs {verb}." if count and only.total > 1 else ""
        told = {(version, device_label(self._run.device)) for version, _ in standing.releases}
        if self.evidence.without_rpc:
            told.add((self._run.tvm.label, local_kind(self._run)))
        if all((t.tvm, t.device) in told and t.same in (0, t.total) for t in tallies):
            return ""
        rows = [(self.code(t.tvm), t.device, _outcome(t)) for t in tallies[:_ROWS]]
        more = f"{len(tallies) - _ROWS} more rows are left out." if len(tallies) > _ROWS else ""
        return blocks(markdown.table(("TVM", "Device", "Result"), rows), more)

    def _bisection(self) -> str:
        found = self.evidence.bisection
        if found is None or found.outcome == "inconclusive":
            return ""
        told = dict(self.evidence.standing.releases)
        if found.old in told and found.new in told and not found.likely:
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
            pair = "" if found.old in told and found.new in told else pair
            commit = f"{self.revision(likely.commit.id)} ({self.code(likely.commit.subject)})"
            verb = "fixed" if fix else "introduced"
            return f"{on} likely {verb} by {commit}. {self.prose(likely.shown)} {pair}".strip()
        if not found.candidates:
            return f"{on} only releases were compared. {pair}"
        named = ", ".join(map(self.revision, found.candidates[:_LISTED]))
        count = len(found.candidates)
        left = f" Candidates: {named}." if count <= _LISTED else f" {count} candidates remain."
        return f"{on} no single commit was found. {pair}{left}"

    def _diagnosis(self) -> str:
        found = self.evidence.diagnosis
        if found is None:
            return ""
        said = f"it fails {_WHEN[found.stage]}."
        if operator := found.operator:
            node = f", at the node {self.code(operator.name)}" if operator.name else ""
            said += f" The guilty operator is {self.code(operator.type)}{node}."
        if found.culprit:
            said += f" The guilty pass is {self.code(found.culprit)}."
            if found.complaint:
                said += f" The IR that it makes is ill-formed: {self.code(found.complaint)}"
        elif found.suspects:
            suspects = ", ".join(map(self.code, found.suspects[:_LISTED]))
            said += f" No pass is proven guilty, but the failure goes away without: {suspects}."
        failure, shown = self._run.failure, self.redact(found.evidence)
        known = failure.frames if failure else ()
        frames = found.frames[:_ROWS] if not set(found.frames) <= set(known) else ()
        stack = self.redact("\n".join(f"in {frame}" for frame in frames))
        # It starts with the failure, which the draft has shown already.
        echo = self.redact(failure.message).rstrip(".: ") if failure else ""
        news = shown.partition(echo)[2].lstrip(".: ") if echo and echo in shown else shown
        diff = found.diff and blocks(
            markdown.excerpt(shown, 3000),
            markdown.excerpt(self.redact(found.diff), 6000, "diff"),
        )
        return blocks(
            f"**Diagnosis** on TVM {self.code(found.tvm)}: {said}",
            "" if found.complaint and diff else markdown.prose(news),
            stack and markdown.excerpt(stack, 3000),
            self._node(found.node) if found.node else "",
            diff and folded("Evidence, and what the pass changed", diff),
        )

    def _node(self, node: NodeFacts) -> str:
        facts = {
            "Attributes": [f"{name}={value}" for name, value in node.attributes.items()],
            "Inputs": [f"{name}: {kind}" for name, kind in node.inputs],
            "Only together with": list(map(str, node.together_with)),
        }
        relax = self.redact("\n".join(node.relax))
        return blocks(
            bullets(f"{label}: {self.listed(values)}" for label, values in facts.items() if values),
            relax and blocks("The frontend makes of it:", markdown.excerpt(relax, 2000, "py")),
        )

    def _workaround(self) -> str:
        found = self.evidence.diagnosis
        if found is None or found.workaround is None:
            return ""
        # Not `python`, by which readers and programs find the draft's script.
        code = markdown.excerpt(self._script(found.workaround.code), 6000, "py")
        return blocks(f"**Workaround:** {self.prose(found.workaround.text)}", code)

    def environment(self) -> str:
        rows = environment.describe(self._run, self.evidence.recipe)
        items = [f"{label}: {self._value(value)}" for label, value in rows.items()]
        if unknown := environment.unknown_of_server(self._run):
            items.append(self.todo(f"add the RPC server's {unknown}."))
        return bullets(filter(None, items))

    def steps(self, *, with_script: bool) -> str:
        tvm, script = self._run.tvm, self.printed.script
        line = environment.install_line(self._run, self.evidence.recipe, script.text)
        setup = ""
        if unknown := environment.what_to_say_of_source(tvm):
            setup = self.todo(unknown)
        elif tvm.is_from_source and tvm.commit:
            setup = f"Build TVM at commit {self.revision(tvm.commit)}."
        variables = ", ".join(f"`{name}`" for name in script.variables)
        return blocks(
            setup,
            line and markdown.excerpt(self.redact(line), 3000, "sh"),
            self._own_changes(),
            *map(self._patch, range(len(tvm.patches))),
            variables and f"Start an RPC server, and set {variables} for it.",
            fence(script.text, "python")
            if with_script
            else self.todo("attach the script, which is too long for GitHub to take as text."),
            self._files(),
            self._invocation(),
            self._confirmation(),
        )

    def _own_changes(self) -> str:
        tvm = self._run.tvm
        if not tvm.modified:
            return ""
        named = f" to {self.listed(tvm.edits.files)}" if tvm.edits and tvm.edits.files else ""
        said = self.todo(f"give the local changes{named}.") or f"It has local changes{named}."
        return f"{said} The stock TVM may not give this result."

    def _files(self) -> str:
        files = self.evidence.files
        if not files or self.printed.status == "confirmed":
            return ""
        attach = self.todo(f"attach {'them' if files[1:] else 'it'}.")
        return f"The script reads {self.listed(files)}. {attach}".strip()

    def _patch(self, index: int) -> str:
        tvm = self._run.tvm
        patch, file = tvm.patches[index], f"change{index + 1 if tvm.patches[1:] else ''}.diff"
        name = self.revision(patch.name)
        diff = self.redact(patch.diff)
        return blocks(
            f"With {name} {patch.how}, saved as `{file}`:",
            folded(file, fence(diff, "diff"))
            if len(diff) <= _DIFF_ROOM // len(tvm.patches)
            else self.todo("attach the diff, which is too long to show."),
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
        text = self.printed.unconfirmed_reduction
        summary = "A reduced script, which was not confirmed on this install"
        return folded(summary, fence(text, "python")) if text and not self.evidence.reply else ""

    def _value(self, text: str) -> str:
        """As code where prose would need backslashes, which a reader of the source would see."""
        return self.code(text) if "\\" in (prose := self.prose(text)) else prose

    def _confirmation(self) -> str:
        printed, reduction = self.printed, self.evidence.reduction
        if printed.status == "not-run":
            return f"**This exact text was not run:** {self.prose(printed.reason.rstrip('.'))}."
        if printed.status == "differs":
            tries = f" in {printed.tries} tries" if printed.tries > 1 else ""
            return (
                f"**This exact text did not reproduce the recorded result{tries}.** "
                f"Instead: {self.code(printed.reason)}"
            )
        result = "failed in the same way" if self._run.failure else "passed"
        beside = f" beside {self.listed(self.evidence.files)}" * (printed.status == "needs-files")
        said = f"This exact text was run as a file{beside} in the environment above, and {result}"
        said += f" on try {printed.tries}." if printed.tries > 1 else "."
        if printed.reduced and reduction:
            # A reader never sees the recipe's header.
            header = len(header_lines(self.evidence.script))
            shown = replace(reduction, original_lines=max(reduction.original_lines - header, 1))
            said += f" It is reduced from {shown.origin}."
        elif self.evidence.reply and self._run.rewrites:
            said += " It is the report's script, with names brought up to date for this TVM."
        if printed.own_server:
            said += " It starts its own RPC server in place of the recorded run's."
        return said


def _outcome(tally: RunCount) -> str:
    if not tally.total:
        return "cannot run there"
    if tally.same:
        return f"fails ({tally.same} of {tally.total})"
    if not tally.passed or tally.other:
        return "fails in another way" if tally.other else "runs, with its result unchecked"
    return f"passes ({tally.passed} of {tally.total})"
