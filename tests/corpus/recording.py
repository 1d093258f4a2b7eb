"""What real runs of an entry did, kept without this machine's paths, and played back."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import zlib

import msgspec
from corpus.entries import RECORDED, Entry, Form, split_header

from tvmrepro import api
from tvmrepro.execute.case import Case, RunOptions, find_case
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.execution import execute
from tvmrepro.execute.runner import run_case
from tvmrepro.execute.tests import Execution
from tvmrepro.install.guests import GUEST
from tvmrepro.install.model import Identity, Install
from tvmrepro.process.limits import Limits
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import findings
from tvmrepro.settings import Context
from tvmrepro.store import home

_MEMORY = 4 * 2**30
_MACHINE = {"os": "Linux", "libc": "glibc", "cpu": "A CPU", "machine": "x86_64"}
_FINDINGS = {
    "diagnosis": findings.Diagnosis,
    "reduction": findings.Reduction,
    "bisection": findings.Bisection,
}


def live_case(entry: Entry, subject: Subject, release: str) -> Case:
    options = RunOptions(timeout=entry.timeout, memory=f"{_MEMORY >> 20}M")
    return find_case(subject, release, entry.device, Context(api.Settings()), options)


def record(entry: Entry) -> None:
    """Run it on real wheels, in the current folder."""
    if entry.is_model:
        _write_model(entry)
    runs: dict[str, dict] = {}
    for form in entry.forms:
        subject = entry.subject(form)
        for release in entry.right:
            case = live_case(entry, subject, release)
            run = _recording_of(case, execute(case))
            if _gist(run) != _gist(runs.get(f"file {release}", {})):
                runs[f"{form} {release}"] = run
    found = {kind: _sparse(_find(entry, kind)) for kind in entry.findings}
    _write(entry.name, runs | found)


def replay(entry: Entry, subject: Subject, form: Form, release: str) -> api.Run:
    """Judge and store the recorded outcome, as `run` would a new one."""
    recorded = _read(entry.name)
    run = recorded.get(f"{form} {release}") or recorded.get(f"file {release}")
    header, body = split_header(subject.recipe.source)
    assert run and run["script"] == _checksum(body), f"record {entry.name} again: it has changed"
    body = run.get("ported", body)
    # The outcome's line numbers count the header as it was then.
    outcome = run["outcome"] | {"source": run.get("header", "") + body}
    outcome.setdefault("whole_log", outcome.get("log", ""))
    outcome["device"] = _MACHINE | outcome.get("device", {})
    tvm = _read(f"tvm-{release}")
    tvm["facts"]["packages"] |= run.get("packages", {})
    python = str(home.cache() / "installs" / release / "bin" / "python")
    case = Case(
        subject,
        header + body,
        Install(python, msgspec.convert(tvm, Identity)),
        Limits(entry.timeout, _MEMORY),
        parse_device(entry.device),
        rewrites=tuple(run.get("rewrites", ())),
    )
    return run_case(case, RunOptions(repeat=1), done=msgspec.convert(outcome, Execution)).run


def replay_findings(entry: Entry, subject: Subject, run: api.Run) -> None:
    recorded = _read(entry.name)
    found = [msgspec.convert(recorded[kind], _FINDINGS[kind]) for kind in entry.findings]
    for finding in filter(None, [*found, entry.bisection]):
        findings.save(run.script_hash, finding, findings.topic_of(subject, run.device, run.failure))


def without_paths(text: str) -> str:
    places = _places()
    real = {str((home.cache() / "installs").resolve().parent): "$CACHE", sys.base_prefix: "$PYTHON"}
    names = real | {path: name for name, path in places.items()}
    for path in sorted(names, key=len, reverse=True):
        text = re.sub(rf"{re.escape(path)}(?![\w-])", names[path], text)
    return text


def _places() -> dict[str, str]:
    return {
        "$FOLDER": os.getcwd(),
        "$CACHE": str(home.cache()),
        "$GUEST": str(GUEST),
        "$TMP": os.environ["TMPDIR"],
    }


def _write_model(entry: Entry) -> None:
    text = "import onnx, sys; onnx.save(onnx.parser.parse_model(sys.stdin.read()), sys.argv[1])"
    writer = Subject(parse_recipe(text, "writer"), api.Extras(packages=("onnx", "onnxruntime")))
    install = live_case(entry, writer, next(iter(entry.right))).install
    command = [install.python, "-c", text, RECORDED / f"{entry.name}.onnx"]
    subprocess.run(command, input=entry.path.read_bytes(), env=install.environment(), check=True)


def _recording_of(case: Case, execution: Execution) -> dict:
    header, ported = split_header(execution.source)
    body = split_header(case.recipe.source)[1]
    seconds = round(execution.seconds)
    outcome = _sparse(dataclasses.replace(execution, source="", seconds=seconds, progress=None))
    if execution.whole_log == execution.log:
        outcome.pop("whole_log", None)
    tvm = case.install.identity
    if not case.subject.requirements:
        _write(f"tvm-{tvm.version}", _sparse(dataclasses.replace(tvm, key=tvm.version)))
    run = {
        "script": _checksum(body),
        "header": header,
        "ported": ported if ported != body else "",
        "rewrites": case.rewrites,
        "packages": tvm.facts.packages if case.subject.requirements else {},
        "outcome": outcome,
    }
    return {key: value for key, value in run.items() if value}


def _gist(run: dict) -> str:
    """All but what a longer header, the clock and the addresses of one process change."""
    text = json.dumps({key: value for key, value in run.items() if key != "header"})
    return re.sub(r'(line"?:?|"seconds":|"gave_up_at":) \d+|\d\d:\d\d:\d\d|0x[0-9a-f]+', "", text)


def _find(entry: Entry, kind: str):
    recipe = entry.subject(entry.forms[0]).recipe
    failing = [release for release, verdict in entry.right.items() if verdict == "reproduced"]
    if kind == "diagnosis":
        found = api.diagnose(recipe.path, tvm=failing[-1]).diagnosis
    elif kind == "reduction":
        found = api.reduce(recipe.path, "reduced.py", tvm=failing[-1], time_limit=60).reduction
    else:
        old, *_, new = entry.right
        found = api.bisect(recipe.path, old=old, new=new, releases_only=True)
    return dataclasses.replace(found, topic=None)


def _sparse(value):
    """As JSON's types, less each field that has its default."""
    if isinstance(value, tuple | list):
        return [_sparse(each) for each in value]
    if not dataclasses.is_dataclass(value):
        return msgspec.to_builtins(value)
    table = {}
    for field in dataclasses.fields(value):
        made = field.default_factory
        default = field.default if made is dataclasses.MISSING else made()
        if getattr(value, field.name) != default:
            table[field.name] = _sparse(getattr(value, field.name))
    return table


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _write(name: str, table: dict) -> None:
    text = without_paths(json.dumps(table, indent=1))
    # A frame to a line, or stacks would be most of the corpus.
    text = re.sub(r'(?s)\{\n +"origin".*?\n +\}', lambda m: re.sub(r"\n *", " ", m[0]), text)
    (RECORDED / f"{name}.json").write_text(text + "\n")


def _read(name: str) -> dict:
    text = (RECORDED / f"{name}.json").read_text()
    for mark, path in (_places() | {"$PYTHON": "/usr"}).items():
        text = text.replace(mark, json.dumps(path)[1:-1])
    return json.loads(text)
