"""format1.txt: the files that release 0.1.0 stored, under `-- PATH --` lines.

`@NAME@` stands for what differs between machines: the folder, the mock's address, and the file
names that are digests of those. The naming rules here are format 1's and must never change.
`regenerate.py` fails unless they give the names that the release really chose.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from unittest import mock

from history import BUILD, History

ARCHIVE = Path(__file__).with_name("format1.txt")
STATES, FIRST_BAD = "......BBBBBB", 6
LEDGER = ("filed", "unanswered", "commented")
ISSUE = 7


def repository(root):
    """The stand-in TVM and its commits, whose ids and build command are the same everywhere."""
    date = "2024-01-01T00:00:00Z"
    fixed = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date, "PATH": os.environ["PATH"]}
    with mock.patch.dict(os.environ, fixed | {"GIT_CONFIG_NOSYSTEM": "1"}, clear=True):
        history = History(root / "tvm")
        commits = history.line(STATES)
    history.command = BUILD.format(log='"$BUILD_LOG"')
    return history, commits


def without_index(root):
    """The stand-in needs no packages, so none are looked for outside an empty folder."""
    (root / "index").mkdir()
    # Under a lower limit than the stored runs had, their verdicts would not be reused.
    text = f'index = "{(root / "index").as_uri()}"\nmemory = "16G"\n'
    (root / "home/settings.toml").write_text(text)


def records(files):
    """Each run.json, oldest first."""
    return [json.loads(files[name]) for name in sorted(files) if name.endswith("/run.json")]


def placeholders(files, root, api_url):
    settings = "cwd/project/.tvmrepro.toml"
    trusted = f"{root / settings}\0{files[settings]}"
    values = {"@ROOT@": str(root), "@GITHUB@": api_url, "@TRUST@": _sha256(trusted)}
    for run in records(files):
        if run["recipe"] in LEDGER:
            failure = run["failure"]
            bug = [failure["kind"], failure["signal"], failure["exception"], failure["frames"][:1]]
            news = [ISSUE, "none", run["device"], None] if run["recipe"] == "commented" else None
            parts = [api_url, "apache/tvm", run["script_hash"], bug, news]
            name = _sha256(json.dumps(parts, separators=(",", ":")))[:20]
            values[f"@{run['recipe'].upper()}@"] = name
    return values


def pack(files, root, api_url):
    text = "".join(f"-- {name} --\n{files[name]}\n" for name in sorted(files))
    for placeholder, value in placeholders(files, root, api_url).items():
        assert value in text, f"the release wrote nothing for {placeholder}"
        text = text.replace(value, placeholder)
    ARCHIVE.write_text(text, encoding="utf-8")


def unpack(root, api_url):
    """Writes the files below `root`, and gives their texts by relative path."""
    text = ARCHIVE.read_text(encoding="utf-8")
    for placeholder, value in placeholders(split(text), root, api_url).items():
        text = text.replace(placeholder, value)
    files = split(text)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())
    return files


def split(text):
    _, *parts = re.split(r"(?m)^-- (\S+) --\n", text)
    return {name: body[:-1] for name, body in zip(parts[::2], parts[1::2], strict=True)}


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
