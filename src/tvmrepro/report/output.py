"""The file that a draft or a test is written to."""

from __future__ import annotations

import os
from pathlib import Path

from tvmrepro.progress import Notify, silent
from tvmrepro.records.runs import Run
from tvmrepro.store.outputs import Output, OutputKind, same_file


def output_for(
    run: Run,
    file: Path,
    kind: OutputKind,
    force: bool,
    notify: Notify = silent,
    edited: Path | None = None,
) -> Output:
    read = map(Path, filter(os.path.isfile, run.files_read))
    inputs = {Path(run.path): "the script itself"} if run.path else {}
    inputs |= {path: "a file that the script reads" for path in read if path not in inputs}
    # Written back over its own file, an edited draft is still the only copy of the edits.
    remember = not (edited and same_file(edited, file.expanduser()))
    return Output(file, kind, force=force, inputs=inputs, remember=remember, notify=notify)
