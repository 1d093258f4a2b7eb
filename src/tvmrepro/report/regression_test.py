"""`tvmrepro report --as-test`: a test for TVM's suite, and whether it fails as the run did."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

from tvmrepro.blocks import one_line
from tvmrepro.errors import TvmreproError, UsageError, explained
from tvmrepro.execute.case import Case
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.execution import execute
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.execute.strangers import context_for_run
from tvmrepro.markdown.redact import Redactor
from tvmrepro.markdown.render import Markdown
from tvmrepro.port import port_for
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import Header
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject
from tvmrepro.recipe.tests import SEPARATOR, only_tests
from tvmrepro.records import runs
from tvmrepro.records.runs import Run
from tvmrepro.report.chosen_run import Named, run_to_report
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.gathering import gather
from tvmrepro.report.output import output_for
from tvmrepro.report.printed_script import (
    PrintedScript,
    as_tried,
    choose_script,
    equipped_install,
    pasted_case,
    tries_allowed,
    unconfirmed_script,
)
from tvmrepro.report.pytest_layout import Framing, layouts, with_tvms_ending
from tvmrepro.report.suite_file import suite_file
from tvmrepro.report.title import summary
from tvmrepro.report.without_rpc import with_local_run
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict

TestStatus = Literal["confirmed", "passes", "differs", "not-run"]

_NAME_WORDS = 8
_FAILED = 1
"""pytest's exit status for a test that ran and failed."""
# The process becomes plain pytest, so nothing of tvmrepro's is left in it.
_PLAIN_PYTEST = """\
import os, sys
with open({file!r}, "w", encoding="utf-8") as file:
    file.write({text!r})
os.execv(sys.executable, [sys.executable, "-m", "pytest", {file!r}])
"""


@dataclass(frozen=True)
class RegressionTest:
    run: Run
    text: str
    file: str
    """Where it could go in TVM's tree."""
    why_there: str
    status: TestStatus
    """`confirmed` when it fails under plain pytest, as the run did."""
    reason: str
    reduced: bool = False
    removed: tuple[tuple[str, int], ...] = ()
    warnings: tuple[str, ...] = ()
    output: Path | None = None
    """Where the text was written."""

    def document(self) -> dict[str, object]:
        return {
            "run": self.run.id,
            "test": self.text,
            "file": self.file,
            "test_status": self.status,
            "reason": self.reason,
            "reduced": self.reduced,
            "removed": dict(self.removed),
            "warnings": self.warnings,
        }


def draft_test(
    run_id: Named = None,
    *,
    blocker: str | None = None,
    tvm: str | None = None,
    extras: Extras = NO_EXTRAS,
    verify: bool = True,
    output: Path | None = None,
    force: bool = False,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> RegressionTest:
    """`tvmrepro report --as-test`. The text is also written to `output`, if given."""
    context = Context.of(settings, notify)
    run = run_to_report(run_id, blocker, tvm, extras, context)
    evidence = gather(run, context.settings)
    if run.tvm.kind == "none":
        raise UsageError(
            f"{run.recipe} runs without TVM, so it has no place among TVM's tests.",
            "leave --as-test out to draft an issue",
        )
    file = output and output_for(run, output, "program", force, notify)
    if verify:
        context = context_for_run(run, context)
        evidence = with_local_run(evidence, context)
    redactor = redactor_for_runs([run], evidence.script)
    drafts = _drafts(evidence, redactor, context, verify=verify)
    first = next(drafts)
    test = next((each for each in chain([first], drafts) if each.status == "confirmed"), first)
    warnings = [*evidence.warnings, *evidence.run.warnings, *evidence.kept_values]
    if not evidence.as_described:
        warnings.append(f"This run is {run.verdict.value}. {run.reason}")
    if evidence.files:
        warnings.append(f"The test needs what the script read: {', '.join(evidence.files)}.")
    if evidence.recipe.header.healthy:
        warnings.append("A fixed TVM may refuse this program: then add `pytest.raises`.")
    written = file.write(test.text.encode()) if file else None
    removed = tuple(redactor.removed.items())
    return replace(test, removed=removed, warnings=tuple(warnings), output=written)


def write_test(test: RegressionTest, file: Path, *, force: bool = False) -> None:
    output_for(test.run, file, "program", force).write(test.text.encode())


def _drafts(
    evidence: Evidence, redactor: Redactor, context: Context, *, verify: bool
) -> Iterator[RegressionTest]:
    """The best first. Each is run only when it is asked for."""
    run, whole = evidence.stored_run, replace(evidence, reduction=None)
    if (
        evidence.reduction
        or (evidence.feature and evidence.is_model)
        or parse_device(run.device).remote
    ):
        printed = choose_script(evidence, redactor, context, verify=verify)
    else:  # There is nothing to choose between, and the test is run anyway.
        printed = unconfirmed_script(evidence, redactor, context, may_probe=verify)
    evidence = as_tried(evidence, printed)
    place = suite_file(evidence, printed.script.text)
    for body in _texts(evidence, printed.script.text, redactor):
        text = f"# Suggested file: {redactor.text(place.path)}\n{redactor.script(body)}"
        status: TestStatus = "not-run"
        if not verify:
            reason = "It was not run: the check was turned off."
        elif printed.script.needs_tvmrepro:
            reason = "It was not run: it still needs tvmrepro, which it uses in an unusual way."
        elif printed.script.variables:
            names = ", ".join(printed.script.variables)
            reason = f"It was not run, as a crash would end your server. It reads {names}."
        else:
            context.notify("Running the test under pytest")
            status, reason = _check(text, evidence, printed, context)
        yield RegressionTest(
            run, text, place.path, place.why, status, redactor.text(reason), printed.reduced
        )
    if printed.reduced and evidence.whole is None:
        yield from _drafts(whole, redactor, context, verify=verify)


def _texts(evidence: Evidence, source: str, redactor: Redactor) -> list[str]:
    run = evidence.run
    assert run.failure is not None
    try:
        if not run.tests:
            framing = _framing(evidence, source, redactor)
            return list(layouts(source, run.failure, framing, evidence.log))
        failing = [test.id for test in run.tests if test.verdict is run.verdict]
        chosen = [name.partition(SEPARATOR)[2] for name in failing[:1]]
        return [with_tvms_ending(only_tests(source, chosen) if chosen else source)]
    except (SyntaxError, ValueError) as error:
        raise UsageError(
            f"{run.recipe} cannot become a test, because it is not valid Python: {error}.",
            "mend the script, and run it again",
        ) from None


def _framing(evidence: Evidence, source: str, redactor: Redactor) -> Framing:
    run, header, found = evidence.run, evidence.recipe.header, evidence.diagnosis
    title = summary(evidence, source, redactor)
    own = re.findall(r"[A-Za-z\d]+", redactor.text(run.recipe).removeprefix("test_"))
    words = own if own[1:] else re.findall(r"[A-Za-z\d]+", title)[:_NAME_WORDS] or ["regression"]
    links = [header.link * evidence.as_described, *(bug.link for bug in evidence.known[:1])]
    link = next(filter(Markdown(redactor).can_link, links), "")
    about = f"This is a regression test{link and ' for '}{link}: {title.rstrip('.')}."
    if found and found.rule and found.rule.at_fault:
        about += f" The guilty dlight rule is {found.rule}." * (found.rule.name not in title)
    elif found and found.culprit and found.culprit not in title:
        about += f" The guilty pass is {found.culprit}."
    expected = one_line(redactor.text(header.expected), 300)
    kind = parse_device(run.device).kind
    return Framing(
        "_".join(["test", *words]).lower(),
        [expected, about],
        "" if kind == "cpu" else kind,
        [redactor.text(word) for word in run.extras.arguments],
        {name: _value(name, value, redactor) for name, value in run.extras.variables.items()},
    )


def _value(name: str, value: str, redactor: Redactor) -> str:
    """Its name may be all that shows it to be a secret."""
    return redactor.text(f"{name}={value}").partition("=")[2]


def _check(
    text: str, evidence: Evidence, printed: PrintedScript, context: Context
) -> tuple[TestStatus, str]:
    run = evidence.run
    start = runs.subject_as_printed(run) if evidence.files else Subject(evidence.recipe)
    # pytest collects no notebook or model.
    path = start.recipe.path and start.recipe.path.with_suffix(".py")
    # What the script only printed must not count, nor its flags go to pytest.
    variables = run.extras.variables if run.tests else {}
    subject = replace(
        start,
        recipe=replace(start.recipe, name="test", header=Header(), path=path),
        extras=Extras(variables=variables, packages=run.extras.packages, arch=run.extras.arch),
        under_pytest=True,
    )

    def case_on(recorded: Evidence) -> Case:
        install = equipped_install(recorded, subject, context)
        source = text if recorded is evidence else port_for(text, install).text
        return pasted_case(subject, source, printed.place, recorded, install, context.settings)

    try:
        status, reason = _run(case_on(evidence), evidence)
    except (TvmreproError, OSError) as error:
        return "not-run", f"It was not run: {explained(error).message.rstrip('.')}."
    if status == "confirmed" and (healthy := evidence.healthy):
        with suppress(TvmreproError, OSError):
            outcome = execute(case_on(replace(evidence, run=healthy)))
            verb = "also fails" if outcome.returncode or outcome.limit else "passes"
            reason = f"{reason.rstrip('. :')}. It {verb} on the healthy {healthy.tvm.label}."
    return status, reason


def _run(case: Case, evidence: Evidence) -> tuple[TestStatus, str]:
    """Once watched, to compare its failure with the run's, and once under plain pytest."""
    allowed, on = tries_allowed(evidence), f"on TVM {evidence.run.tvm.label}"
    outcomes = (execute(case) for _ in range(allowed))
    outcome = next((each for each in outcomes if each.returncode or each.limit), None)
    if outcome is None:
        return "passes", f"It passes {on}, since the script only shows the bug. Add an assertion."
    judgement = case.judge(outcome)
    failure = judgement.failure
    said = one_line(failure.message if failure else judgement.reason, 200)
    if failure is None or not _as_recorded(failure, evidence):
        return "differs", f"It does not fail as the run did, but with: {said}"
    if not outcome.tests:
        return "differs", f"It fails while pytest collects it, before the test starts: {said}"
    if outcome.limit:
        return "confirmed", f"Under pytest {on} it is {outcome.limit_text}, as the run was."
    driver = _PLAIN_PYTEST.format(file="test_drafted_by_tvmrepro.py", text=case.source)
    plain = replace(case, source=driver, subject=replace(case.subject, under_pytest=False))
    for _ in range(allowed):
        if status := (ended := execute(plain)).returncode:
            break
    failed = status == _FAILED and re.search(r"\b\d+ failed\b", ended.log)
    if not failed and (status >= 0 or failure.kind != "signal"):
        ending = f"exit status {status}" if status >= 0 else f"signal {-status}"
        return "differs", f"It fails as the run did when watched, but plain pytest gives {ending}."
    advice = ". The crash ends pytest, and -s shows its stack." * (status < 0)
    return "confirmed", f"It fails under plain pytest {on}, as the run did: {said}{advice}"


def _as_recorded(failure: Failure, evidence: Evidence) -> bool:
    recorded = evidence.run.failure
    assert recorded is not None
    if evidence.run.verdict is Verdict.REPRODUCED and any(
        each.matches(failure) for each in evidence.recipe.header.signature
    ):
        return True
    return same_failure(recorded, failure, Strictness.AS_TEST)
