"""All that the product says of an entry, from its recordings: no wheel, and no process."""

import re
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

from conftest import RELEASES
from corpus.entries import CORPUS, Entry, Form, split_header
from corpus.recording import replay, replay_findings, without_paths

from tvmrepro import __version__, api
from tvmrepro.install import releases
from tvmrepro.records.standing import representative_run
from tvmrepro.store import files


@dataclass
class Played:
    text: str = ""
    verdicts: dict[Form, dict[str, api.Verdict]] = field(default_factory=dict)

    def add(self, heading: str, *lines: str) -> None:
        text = without_paths("\n".join(lines)).replace(
            f"tvmrepro {__version__}", "tvmrepro VERSION"
        )
        text = re.sub(r"\d{8}-\d{6}-[0-9a-f]{9}", "RUN", text)
        self.text += f"======== {heading}\n{text.rstrip()}\n"


def path_of(entry: Entry) -> Path:
    return CORPUS / "snapshots" / f"{entry.name}.txt"


def play(entry: Entry) -> Played:
    """In the current folder, with an empty TVMREPRO_HOME."""
    played = Played()
    listing = releases._Listing(time.time(), tuple(map(releases.Release, RELEASES)))
    files.write_json(releases._listing_path(api.Settings()), listing)
    for form in entry.forms:
        if form == "report":
            try:
                played.add("import", *_import_lines(entry.imported()))
            except api.UsageError as error:
                played.add("import", f"error: {error.message}", f"hint: {error.hint}")
                continue
        subject = entry.subject(form)
        runs = {release: replay(entry, subject, form, release) for release in entry.right}
        played.verdicts[form] = {release: run.verdict for release, run in runs.items()}
        for release, run in runs.items():
            played.add(f"run the {form} on {release}", *_run_lines(run))
        if form == entry.forms[0]:
            run = representative_run(runs.values())
            replay_findings(entry, subject, run)
            for kind in ("reply", "issue") if entry.issue else ("reply",):
                draft = api.draft_report(run, reply=kind == "reply", verify=False)
                played.add(kind, *(f"warning: {each}" for each in draft.warnings), draft.text)
    return played


def _import_lines(imported: api.Imported) -> list[str]:
    return [
        split_header(imported.recipe.source)[0].rstrip(),
        f"place: {imported.place}",
        *(f"change: {each}" for each in imported.changes),
        *(f"warning: {each}" for each in imported.warnings),
    ]


def _run_lines(run: api.Run) -> list[str]:
    lines = [run.verdict.value, textwrap.indent(run.reason, "    ")]
    if failure := run.failure:
        about = (failure.kind, failure.signal, failure.exception, failure.statement)
        lines.append(f"failure: {', '.join(filter(None, about))}")
    return lines + [f"warning: {each}" for each in run.warnings]
