"""The corpus's entries, and the subjects that the product makes of them."""

import re
import shutil
from pathlib import Path
from typing import Literal

import msgspec

from tvmrepro import api
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.findings import Bisection

CORPUS = Path(__file__).parent
RECORDED = CORPUS / "recorded"

Form = Literal["file", "report"]
"""Run as it is, or imported first. A script's report has only a title and the fenced code."""


class Entry(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    why: str
    name: str = ""
    input: str = ""
    right: dict[str, api.Verdict] = {}
    known_wrong: dict[Form, dict[str, api.Verdict]] = {}
    device: str = "cpu"
    timeout: float = 60
    issue: bool = False
    findings: tuple[Literal["diagnosis", "reduction", "bisection"], ...] = ()
    bisection: Bisection | None = None

    @property
    def path(self) -> Path:
        if self.input:
            return CORPUS / self.input
        (path,) = (CORPUS / "inputs").glob(f"{self.name}.*")
        return path

    @property
    def is_model(self) -> bool:
        return self.path.suffix == ".onnxtxt"

    @property
    def forms(self) -> tuple[Form, ...]:
        """The first is the one that findings and drafts are of."""
        if self.is_model:
            return ("file",)
        return ("file", "report") if self.path.suffix in (".py", ".ipynb") else ("report",)

    def imported(self) -> api.Imported:
        """Into the current folder."""
        if self.path.suffix == ".py":
            report = Path(f"{self.name}.md")
            report.write_text(f"# A report\n\n```python\n{self.path.read_text()}```\n")
        else:
            report = Path(shutil.copy(self.path, "."))
        return api.import_report(report.name, Path(f"{self.name}_imported.py"), force=True)

    def subject(self, form: Form) -> Subject:
        """In the current folder."""
        if form == "report":
            path = self.imported().recipe.path
        else:
            path = shutil.copy(RECORDED / f"{self.name}.onnx" if self.is_model else self.path, ".")
        return find_subject(Path(path).absolute(), api.Settings())


def split_header(source: str) -> tuple[str, str]:
    found = re.match(r"(?s)# /// script\n.*?# ///\n", source)
    end = found.end() if found else 0
    return source[:end], source[end:]


_TABLES = msgspec.toml.decode((CORPUS / "entries.toml").read_bytes(), type=dict[str, Entry])
ENTRIES = {name: msgspec.structs.replace(entry, name=name) for name, entry in _TABLES.items()}
