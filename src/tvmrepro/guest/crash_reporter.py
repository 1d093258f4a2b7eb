"""Make somebody else's RPC server say what it is and how it died, and outlive a bad run.

When such a server's child crashes, its client sees only a closed connection. So a small library
is uploaded for this session, whose signal handler sends the signal and the stack back as an
ordinary RPC exception. TVM's Python server accepts no more sessions once a child has failed, so
the library ends that child with status 0, after a crash and as soon as the client is gone.
"""

from __future__ import annotations

import os
import re
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_ROOM = 8000


def install(session: Any, cc: str | None, options: list[str]) -> Any:
    """The loaded module, which must be kept alive, or None when it cannot be had."""
    try:
        packet = _exception_packet()
        with tempfile.TemporaryDirectory() as folder:
            with open(os.path.join(folder, "packet.h"), "w") as header:
                header.write(f"#define TEXT_AT {packet.index(b'#' * _ROOM)}\n")
                header.write(f"#define TEXT_SIZE {_ROOM}\n")
                header.write(f"static unsigned char packet[] = {{{str(list(packet))[1:-1]}}};\n")
            source = os.path.join(os.path.dirname(__file__), "crash_reporter.c")
            library = os.path.join(folder, "crash_reporter.so")
            command = [cc or "cc", "-shared", "-fPIC", *options, "-I", folder, "-x", "c", source]
            command += ["-o", library, "-ldl", "-pthread"]
            subprocess.run(command, check=True, capture_output=True)
            session.upload(library)
        return session.load_module("crash_reporter.so")
    except Exception as error:
        print(f"tvmrepro: a crash of this RPC server will show no signal ({error})", flush=True)
        return None


def server_facts(session: Any) -> dict[str, str]:
    """From the note that the library left beside itself. What it could not learn is left out."""
    note = ""
    with suppress(Exception):
        note = bytes(session.download("crash_reporter.so.txt")).decode(errors="replace")
    patterns = {
        "server_os": r"\Aos (.+)",
        "traps": r"(?m)^traps (no)$",
        "server_tvm": r"""(?m)^\s*__version__ = (?:version = )?['"]([\w.+-]+)['"]""",
        "server_commit": r"""(?m)^__commit_id__ = commit_id = ['"]g(\w+)['"]""",
    }
    matches = {key: re.search(pattern, note) for key, pattern in patterns.items()}
    return {key: found[1][:200] for key, found in matches.items() if found}


def _exception_packet() -> bytes:
    """An exception as this TVM's own RPC code writes it, so that no wire format is assumed."""
    import tvm

    writer, reader = socket.socketpair()
    # TVM sends a byte at a time, which fills the socket's buffer unless it is read meanwhile.
    with writer, reader, reader.makefile("rb") as stream, ThreadPoolExecutor(1) as pool:
        packet = pool.submit(stream.read)
        try:
            tvm.get_global_func("rpc.ReturnException")(writer.fileno(), "#" * _ROOM)
        finally:
            writer.shutdown(socket.SHUT_WR)
        return packet.result()
