"""Write down the type of each tensor that a line of the script emits with `BlockBuilder`."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from typing import Any

from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Call, Layer, patch


def install(request: dict[str, Any]) -> None:
    """A line of JSON for each goes to `request["types"]`. The script ends at `request["until"]`."""

    def emit(original: Any, call: Call) -> Any:
        value = original(*call.args, **call.kwargs)
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_filename != request["script"]:
            frame = frame.f_back
        # A tuple has no shape, and a symbolic size is no number.
        with suppress(Exception):
            kind = getattr(value, "struct_info", None) or value.ty
            row = [frame.f_lineno, [int(size) for size in kind.shape.values], str(kind.dtype)]
            with open(request["types"], "a") as file:
                print(json.dumps(row), file=file)
        if frame and frame.f_lineno >= request["until"]:
            os._exit(0)
        return value

    def watch() -> None:
        for name in ("emit", "emit_output"):
            patch(Layer.CAPTURE, "tvm.relax.BlockBuilder." + name, emit)

    after_import("tvm.relax", watch)
