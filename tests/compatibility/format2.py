"""format2.txt: the files that commit 797dfdb stored, in the layout of format1.txt.

The naming rules here are that commit's and must never change. `regenerate2.py` fails unless they
give the names that it really chose. Models are in hexadecimal, and JSON is on one line.
"""

import hashlib
import json
from pathlib import Path

from format1 import records, split

ARCHIVE = Path(__file__).with_name("format2.txt")
SETTINGS = 'memory = "16G"\n'
TRIAGE = ("triage", "inbox", "-o", "out", "--tvm", "0.25.0", "--tvm", "0.26.0")
LEDGER = ("crash", "net")


def placeholders(files, root, api_url):
    values = {"@ROOT@": str(root), "@GITHUB@": api_url}
    for name in LEDGER:
        run = next(run for run in records(files) if run["recipe"] == name)
        failure = run["failure"]
        bug = [failure["kind"], failure["signal"], failure["exception"], failure["frames"][:1]]
        values[f"@FILED:{name}@"] = _digest(api_url, "apache/tvm", run["script_hash"], bug, None)
    for name in files:
        if name.startswith("cwd/inbox/"):
            values[f"@OWNER:{Path(name).stem}@"] = _digest(ascii(str(root / name)))
    place = ascii([str(root / "cwd/unfinished.py"), str(root / "cwd")])
    search = json.loads(next(text for name, text in files.items() if "/search-" in name))
    extras, ends = "Extras(arguments=(), variables={}, packages=())", (search["old"], search["new"])
    values["@SEARCH@"] = _digest(search["source"], place, "cpu", extras, [*ends, False])
    return values


def pack(paths, root, api_url, elsewhere):
    """`elsewhere` gives what stands for each folder outside `root`."""
    files = {
        str(path.relative_to(root)): data.hex() if path.suffix == ".onnx" else data.decode()
        for path in paths
        for data in [path.read_bytes()]
    }
    # A triage folder knows its own files by their digests, which no placeholder could follow.
    for name, content in files.items():
        places = [] if not name.startswith("cwd/out/") else [root, api_url, *elsewhere]
        assert not any(str(place) in content for place in places), name
        if name.endswith(".json"):
            files[name] = json.dumps(json.loads(content), separators=(",", ":"))
    text = "".join(f"-- {name} --\n{files[name]}\n" for name in sorted(files))
    for placeholder, value in placeholders(files, root, api_url).items():
        assert value in text, f"the release wrote nothing for {placeholder}"
        text = text.replace(value, placeholder)
    for folder, stand_in in elsewhere.items():
        text = text.replace(str(folder), stand_in)
    ARCHIVE.write_text(text, encoding="utf-8")


def unpack(root, api_url):
    """Writes the files below `root`, and gives their texts by relative path."""
    text = ARCHIVE.read_text(encoding="utf-8")
    for placeholder, value in placeholders(split(text), root, api_url).items():
        text = text.replace(placeholder, value)
    files = split(text)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        data = bytes.fromhex(content) if name.endswith(".onnx") else content.encode()
        (root / name).write_bytes(data)
    return {name: content for name, content in files.items() if not name.endswith(".onnx")}


def _digest(*parts):
    return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()[:20]
