"""What an ONNX file says of how it is compiled. The tool's own process has no onnx to ask."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tvmrepro.guest.models.request import HELD_PIPELINE

# The numbers of fields in onnx.proto.
_INPUT_TYPES = (7, 11, 2, 1)
"""graph, input, type, tensor_type."""
_SHAPE, _DIM, _DIM_VALUE = 2, 1, 1
_METADATA, _KEY, _VALUE = 14, 1, 2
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


def held_pipeline(file: Path) -> str:
    """The one that `reduce` wrote into it, if any."""
    with (
        suppress(OSError, ValueError, LookupError),
        file.open("rb") as f,
        mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        for entry in _fields(data, range(len(data)), _METADATA):
            key, value = (next(_fields(data, entry, each), range(0)) for each in (_KEY, _VALUE))
            if data[key.start : key.stop] == HELD_PIPELINE.encode():
                return data[value.start : value.stop].decode()
    return ""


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
