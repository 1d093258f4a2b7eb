"""Whether an ONNX file leaves a size open. The tool's own process has no onnx to ask."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path

# The numbers of fields in onnx.proto.
_INPUT_TYPES = (7, 11, 2, 1)
"""graph, input, type, tensor_type."""
_SHAPE, _DIM, _DIM_VALUE = 2, 1, 1
_WIDTHS = {1: 8, 5: 4}


def has_dynamic_sizes(file: Path) -> bool:
    """Among its inputs. True also where the file cannot be read as a model."""
    try:
        with file.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for kind in _fields(data, range(len(data)), *_INPUT_TYPES):
                for size in _fields(data, kind, _SHAPE, _DIM):
                    values = [_number(data, at.start)[0] for at in _fields(data, size, _DIM_VALUE)]
                    if not (values and 0 < values[-1] < 2**63):
                        return True
    except (OSError, ValueError, LookupError):
        return True
    return False


def _fields(data: mmap.mmap, message: range, number: int, *inner: int) -> Iterator[range]:
    """Where the values lie that this path of fields leads to."""
    end = message.start
    while end < message.stop:
        tag, start = _number(data, end)
        if tag % 8 == 2:
            length, start = _number(data, start)
            end = start + length
        else:
            end = start + _WIDTHS[tag % 8] if tag % 8 else _number(data, start)[1]
        if tag < 8 or end > message.stop:
            raise ValueError("not protobuf")
        if tag // 8 == number:
            yield from _fields(data, range(start, end), *inner) if inner else [range(start, end)]


def _number(data: mmap.mmap, start: int) -> tuple[int, int]:
    """A varint, and where it ends."""
    value = 0
    for place in range(10):
        value |= data[start + place] % 128 << 7 * place
        if data[start + place] < 128:
            return value, start + place + 1
    raise ValueError("not protobuf")
