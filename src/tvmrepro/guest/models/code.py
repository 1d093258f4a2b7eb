"""The lines that check a model. The judge executes them, and a printed script holds the same."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

# A frame is known for ours by its folder, and for Python by its ending.
_FILE = os.path.join(os.path.dirname(__file__), "<check>.py")
_IMPLIED = {"np.": "import numpy as np", "ml_dtypes.": "import ml_dtypes"}


class Code(NamedTuple):
    lines: Sequence[str]
    imports: Sequence[str] = ()

    def all_imports(self) -> list[str]:
        """With those that the text of an array needs, in the usual order."""
        implied = (line for use, line in _IMPLIED.items() if any(use in x for x in self.lines))
        return sorted({*self.imports, *implied}, key=lambda line: (line.startswith("from"), line))

    def run(self, **names: Any) -> dict[str, Any]:
        """Returns these names, and those that it binds."""
        exec(compile("\n".join([*self.all_imports(), *self.lines]), _FILE, "exec"), names)
        return names


def joined(*parts: Code) -> Code:
    lines = [line for part in parts for line in part.lines]
    return Code(lines, [line for part in parts for line in part.imports])


BLANK = Code([""])
