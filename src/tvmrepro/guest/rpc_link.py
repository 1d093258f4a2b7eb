"""The RPC session of this run, and the loopback server if it has one."""

from __future__ import annotations

import math
import os
import re
import shutil
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from tvmrepro.guest.patching import Call, Layer, patch
from tvmrepro.guest.placement import Unavailable

CONNECT_SECONDS = 30
_GRACE_SECONDS = 2


class ServerDied(BaseException):
    """A crash that the script could not have caught, had it been in its own process."""


class Link:
    def __init__(self, request: dict[str, Any], started: float) -> None:
        self._request = request
        self._started = started
        self._server: Any = None
        self._crash_reporter: Any = None
        self.session: Any = None

    def open(self) -> None:
        self._require_compiler()
        link = self._request["link"]
        self._connect(link)
        # A server takes one session at a time, so a second from the script would wait for ours.
        if link == "rpc":
            patch(Layer.RPC, "tvm.rpc.connect", self._share)
        elif link == "tracker":
            patch(Layer.RPC, "tvm.rpc.client.TrackerSession.request", self._share)

    def describe(self) -> dict[str, str]:
        facts = {"rpc": self._request["link"]}
        if self._crash_reporter is not None:
            from tvmrepro.guest import crash_reporter

            facts.update(crash_reporter.server_facts(self.session))
        return facts

    def raise_if_fatal(self, error: Exception) -> None:
        if re.search(self._request["connection_lost"], str(error)):
            raise ServerDied(str(error)) from None

    def check_server(self) -> None:
        """After a script that has ended well, perhaps by catching its server's death."""
        errors: list[Exception] = []

        def ask() -> None:
            try:
                self.session.cpu().sync()
            except Exception as error:
                errors.append(error)

        # A session that an earlier error left out of step may never answer.
        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        thread.join(_GRACE_SECONDS)
        for error in errors:
            self.raise_if_fatal(error)

    def close(self) -> None:
        if self._server is not None:
            with suppress(Exception):
                self._server.terminate()

    def _require_compiler(self) -> None:
        own = self._request.get("cc") or os.environ.get("CXX") or os.environ.get("CC")
        names = [own] if own else ["g++", "gcc", "clang++", "clang", "c++", "cc"]
        if not any(shutil.which(name) or shutil.which(name.split()[0]) for name in names):
            raise Unavailable(
                f"RPC uploads a linked library, and there is no {own or 'C++ compiler'} to link it",
                "install one, or set remote-cc for a remote device.",
            )

    def _connect(self, link: str) -> None:
        from tvm import rpc

        host, port = self._request.get("host"), self._request.get("port")
        # A busy server or an empty tracker queue would otherwise wait for ever.
        signal.alarm(0 if link == "loopback" else CONNECT_SECONDS)
        if link == "loopback":
            # rpc.Server listens on every interface unless it is given a host, and refuses port 0.
            first = 20000 + os.getpid() % 1000 * 10
            try:
                self._server = rpc.Server(host="127.0.0.1", port=first, port_end=first + 200)
            except ImportError as error:
                raise Unavailable(
                    f"TVM's RPC server needs a package ({error})", "install `apache-tvm[rpc]`."
                ) from error
            self.session = rpc.connect("127.0.0.1", self._server.port)
        elif link == "rpc":
            self.session = self._connect_to(host, port)
        else:
            self.session = self._request_from(rpc.connect_tracker(host, port))
        signal.alarm(0)
        if link != "loopback":
            self._guard(self.session)

    def _share(self, connect: Any, call: Call) -> Any:
        """The open session, for a script that asks for the same server by itself."""
        given, ours = call.arguments, self._request
        host, port = given["self"]._addr if "self" in given else (given["url"], given["port"])
        with suppress(OSError):
            if (str(port), given.get("key", "")) == (str(ours["port"]), ours["key"]) and (
                host == ours["host"]
                or socket.gethostbyname(host) == socket.gethostbyname(ours["host"])
            ):
                return self.session
        return connect(*call.args, **call.kwargs)

    def guard_scripts_sessions(self) -> None:
        """For a script that reaches the server by itself."""

        def guarded(connect: Any, call: Call) -> Any:
            session = connect(*call.args, **call.kwargs)
            self._guard(session)
            return session

        patch(Layer.RPC, "tvm.rpc.connect", guarded)

    def _guard(self, session: Any) -> None:
        from tvmrepro.guest import crash_reporter

        self._crash_reporter = crash_reporter.install(
            session, self._request.get("cc"), self._request.get("cc_options", [])
        )

    def _session_seconds(self) -> int:
        """A server ends a session after this long, and without it waits for ever on a hung one.

        It is a little more than the run has left, so that the run's own limit gives the verdict.
        """
        limit = self._request.get("seconds")
        spent = time.monotonic() - self._started
        return math.ceil(max(limit - spent, 0)) + _GRACE_SECONDS if limit else 0

    def _connect_to(self, host: Any, port: Any) -> Any:
        from tvm import rpc

        key = self._request.get("key", "")
        try:
            return rpc.connect(host, port, key, session_timeout=self._session_seconds())
        except Exception as error:
            if "cannot find server that matches key" not in str(error):
                raise
            wrong = "has another key, or none" if key else "was started with a key"
            raise Unavailable(
                f"The RPC server {wrong}",
                "name it as rpc://HOST:PORT/KEY, with the server's --key.",
            ) from error

    def _request_from(self, tracker: Any) -> Any:
        key = self._request["key"]
        keys = sorted(tracker.summary()["queue_info"])
        if key not in keys:
            raise Unavailable(
                f"The tracker has no server with the key {key!r} (it has: "
                f"{', '.join(keys) or 'none'})",
                "start one, or correct the key.",
            )
        return tracker.request(key, session_timeout=self._session_seconds())
