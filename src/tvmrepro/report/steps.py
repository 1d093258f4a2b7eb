"""What a draft tells a reader to install and run, and whether that very text was confirmed."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from tvmrepro.blocks import (
    TODO,
    Block,
    Bullets,
    Code,
    Folded,
    Inline,
    Listing,
    Paragraph,
    Prose,
    Revision,
    Script,
    Strong,
    Value,
    joined,
    listed,
)
from tvmrepro.recipe.model import header_lines
from tvmrepro.report import environment
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.findings import reduced_from
from tvmrepro.report.printed_script import PrintedScript
from tvmrepro.verdict.failure import is_refused_kernel
from tvmrepro.verdict.model import Failure

_DIFF_ROOM = 20_000


def environment_list(evidence: Evidence) -> Bullets:
    rows = environment.describe(evidence.run, evidence.recipe)
    items: list[Inline] = [(f"{label}: ", Value(value)) for label, value in rows.items()]
    if (unknown := environment.unknown_of_server(evidence.run)) and not evidence.reply:
        items.append(_todo(evidence, f"add the RPC server's {unknown}."))
    return Bullets(items)


def steps(evidence: Evidence, printed: PrintedScript, *, with_script: bool) -> Iterator[Block]:
    run, script, files = evidence.run, printed.script, evidence.files
    yield Paragraph(_source_of_tvm(evidence))
    if line := environment.install_line(run, evidence.recipe, script.text):
        yield Listing(line, 3000, "sh")
    yield from _changes_to_tvm(evidence)
    if script.variables:
        names = joined(map(Code, script.variables))
        yield Paragraph("Start an RPC server, and set ", names, " for it.")
    too_long = _todo(evidence, "attach the script, which is too long for GitHub to take as text.")
    if evidence.is_model and script.needs_tvmrepro:  # It stopped before a plain one was made.
        yield Paragraph("The model is ", listed(files), ". ", _todo(evidence, "attach it, zipped."))
        return
    yield Script(script.text) if with_script else Paragraph(too_long)
    if files and printed.status != "confirmed":
        attach = _todo(evidence, f"attach {'them' if files[1:] else 'it'}, zipped.")
        yield Paragraph("The script reads ", listed(files), ". ", attach)
    if run.extras.arguments or run.extras.variables:
        words = [f"{name}={shlex.quote(value)}" for name, value in run.extras.variables.items()]
        words.append(shlex.join(["python", "script.py", *run.extras.arguments]))
        yield Paragraph("Run it as:")
        yield Listing(" ".join(words), 3000, "sh")
    yield Paragraph(*_confirmation(evidence, printed))


def unconfirmed_reduction(evidence: Evidence, printed: PrintedScript) -> Iterator[Block]:
    """A reduced script that could not take the full one's place."""
    if printed.unconfirmed_reduction and not evidence.reply:
        summary = "A reduced script, which was not confirmed on this install"
        yield Folded(summary, [Script(printed.unconfirmed_reduction)])


def is_much_smaller(evidence: Evidence, printed: PrintedScript) -> bool:
    """Whether the reduction is worth a reader's notice."""
    if evidence.whole and (found := evidence.reduction):
        return len(found.operators) < found.original_nodes
    return printed.reduced and _share_kept(evidence, printed) <= 0.8


def _share_kept(evidence: Evidence, printed: PrintedScript) -> float:
    """Of the lines of code. To lose blank lines and comments is no reduction."""
    before, after = (
        sum(line.strip()[:1] not in ("", "#") for line in text.split("\n"))
        for text in (evidence.script, printed.script.text)
    )
    return after / max(before, 1)


def _todo(evidence: Evidence, *text: Inline) -> Inline:
    """Nobody is left to fill in a reply."""
    return "" if evidence.reply else (TODO, " ", *text)


def _source_of_tvm(evidence: Evidence) -> Inline:
    tvm = evidence.run.tvm
    if unknown := environment.what_to_say_of_source(tvm):
        return _todo(evidence, unknown)
    if tvm.is_from_source and tvm.commit:
        return "Build TVM at commit ", Revision(tvm.commit), "."
    return ""


def _changes_to_tvm(evidence: Evidence) -> Iterator[Block]:
    tvm = evidence.run.tvm
    if tvm.modified:
        named = (" to ", listed(tvm.edits.files)) if tvm.edits and tvm.edits.files else ""
        said = _todo(evidence, "give the local changes") or "It has local changes"
        yield Paragraph(said, named, ". The stock TVM may not give this result.")
    for number, patch in enumerate(tvm.patches, 1):
        file = f"change{number if tvm.patches[1:] else ''}.diff"
        yield Paragraph("With ", Revision(patch.name), f" {patch.how}, saved as `{file}`:")
        if len(patch.diff) <= _DIFF_ROOM // len(tvm.patches):
            yield Folded(file, [Listing(patch.diff, language="diff")])
        else:
            yield Paragraph(_todo(evidence, "attach the diff, which is too long to show."))
        yield Listing(environment.patch_line(tvm, patch, file), language="sh")


def _without_gpu(failure: Failure) -> str:
    if not (failure.foreseen or is_refused_kernel(failure)):
        return ", and failed in the same way"
    shown = "has that launch" if failure.foreseen else "its kernels were refused as shown"
    return f", and {shown}. Plain Python shows it only beside a GPU"


def _confirmation(evidence: Evidence, printed: PrintedScript) -> Iterator[Inline]:
    if printed.status == "not-run":
        yield Strong("This exact text was not run:"), " ", Prose(printed.reason.rstrip(".")), "."
        return
    if printed.status == "differs":
        tries = f" in {printed.tries} tries" if printed.tries > 1 else ""
        yield Strong(f"This script did not show the result above{tries}.")
        reason = printed.reason.rstrip(".")
        yield (
            (" Instead, ", Prose(reason), ".")
            if printed.ended_well
            else (" Instead: ", Code(reason))
        )
        return
    run = evidence.run
    beside = (" beside ", listed(evidence.files)) if printed.status == "needs-files" else ""
    if printed.plain:
        yield (
            "This exact text was run under plain Python",
            beside,
            " in the environment above, and ",
        )
        yield (
            "printed the failure (it exits with status 0)"
            if printed.ended_well
            else "failed in the same way"
        )
    elif run.kernels:
        yield "This script was built", beside, " in the environment above, which has no GPU"
        yield _without_gpu(run.failure) if run.failure else ""
    else:
        yield "This script ", "failed" if evidence.run.failure else "passed", beside
        yield " in the environment above"
    yield f" on try {printed.tries}." if printed.tries > 1 else "."
    if printed.raises:
        yield " A `raise` was added, because the script hid the error."
    if evidence.reduction and is_much_smaller(evidence, printed):
        yield f" It is {reduced_from(evidence.reduction, len(header_lines(evidence.script)))}."
    elif evidence.whole:
        yield " It builds the model by itself."
    elif printed.reduced and _share_kept(evidence, printed) < 1:
        yield " A few lines that the failure does not need are left out."
    elif evidence.reply and evidence.run.rewrites:
        yield " It is the report's script, with names brought up to date for this TVM."
    if printed.own_server:
        yield " It starts its own RPC server in place of the recorded run's."
