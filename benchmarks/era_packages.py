"""Whether each era's packages resolve, and cover what TVM imported then. Nothing is compiled.

    python benchmarks/era_packages.py TVM_CLONE [COMMIT ...]

By default it takes the last first-parent commit of each quarter since 2020. From the modules that
scripts use, it follows the tree's unconditional imports. Those that leave the tree, and the NumPy
names in the files that it reached, are then tried in the era's Python and packages, with the
`onnx` that a script would get. It exits with 1 if anything is missing.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tvmrepro.git.client import Git
from tvmrepro.install.eras import era_of, importer_bounds
from tvmrepro.install.pythons import python_for
from tvmrepro.install.uv import Uv, UvFailed
from tvmrepro.settings import load_settings

ENTRIES = (
    *("tvm", "topi", "tvm.topi", "tvm.topi.testing", "tvm.testing", "tvm.script", "tvm.hybrid"),
    *("tvm.relay", "tvm.relay.testing", "tvm.relay._parser", "tvm.relax", "tvm.relax.testing"),
    *("tvm.relax.frontend.onnx", "tvm.rpc.server", "tvm.rpc.tracker", "tvm.autotvm"),
    *("tvm.auto_scheduler", "tvm.meta_schedule", "tvm.s_tir.meta_schedule", "tvm.dlight"),
)
# A build, or the wheel that its submodule pins, supplies tvm_ffi.
OWN = ("tvm", "topi", "vta", "tvm_ffi")
IMPORT = re.compile(r"(?m)^(?:import [\w.]+|from [\w.]+ import (?:\([^)]*\)|.+))")
NUMPY = re.compile(r"(?<![\w.])(?:_?np|numpy)\.(\w+)")
TRY = """
import json, sys
missing = []
for statement in json.load(sys.stdin):
    try:
        exec(statement, {})
    except Exception:
        missing.append(statement)
print(json.dumps(missing))
"""


def quarterly(git):
    last = {}
    log = git.run("log", "--first-parent", "--since=2020-01-01", "--format=%H %cs", "HEAD")
    for commit, date in map(str.split, log.splitlines()):
        last.setdefault(f"{date[:4]} Q{(int(date[5:7]) + 2) // 3}", commit)
    return dict(sorted(last.items()))


def python_files(git, files):
    """The text of each Python file in the tree's packages, by its path from the package's top."""
    chosen = [f for f in files if re.fullmatch(r"(topi/)?python/(tvm|topi)/.*\.py", f.path)]
    blobs = "".join(f"{file.blob}\n" for file in chosen)
    texts = git.run("cat-file", "--batch=\x01", input=blobs).split("\x01\n")[1:]
    return {f.path.split("python/", 1)[1]: text for f, text in zip(chosen, texts, strict=True)}


def imports_of(path, text):
    """Each module that a file imports at its top level, with a name that it takes from it."""
    for statement in IMPORT.findall(re.sub(r'(?s)""".*?"""|#[^\n]*', "", text).replace("\\\n", "")):
        node = ast.parse(statement).body[0]
        if isinstance(node, ast.Import):
            yield node.names[0].name, None
        else:
            above = path.split("/")[: -node.level] if node.level else []
            module = ".".join(filter(None, [*above, node.module]))
            yield from ((module, alias.name) for alias in node.names)


def wanted_by(texts):
    """Statements that must work, each with the files that need it."""
    modules = {re.sub(r"(/__init__)?\.py$", "", path).replace("/", "."): path for path in texts}
    pending, seen, wanted = list(ENTRIES), set(), {}
    while pending:
        module = pending.pop()
        if module in seen or module not in modules:
            continue
        seen.add(module)
        path = modules[module]
        pending.append(module.rpartition(".")[0])
        for source, name in imports_of(path, texts[path]):
            if source.partition(".")[0] in OWN:
                pending += [source, f"{source}.{name}"]
            elif source != "__future__":
                statement = f"from {source} import {name}" if name else f"import {source}"
                wanted.setdefault(statement, []).append(path)
        for name in set(NUMPY.findall(texts[path])):
            wanted.setdefault(f"import numpy; numpy.{name}", []).append(path)
        if "onnx.mapping" in texts[path]:
            wanted.setdefault("import onnx.mapping", []).append(path)
    return wanted


def in_code(statement, text):
    """False for a NumPy name that only a comment or a string holds."""
    name = NUMPY.search(statement.partition(";")[2])
    return not name or any(
        isinstance(node, ast.Attribute) and node.attr == name[1] and NUMPY.match(ast.unparse(node))
        for node in ast.walk(ast.parse(text))
    )


def examine(git, commit, scratch, sites):
    files = git.files(commit)
    paths = {file.path for file in files}
    era = era_of(paths, lambda path: git.ask("cat-file", "blob", f"{commit}:{path}") or "")
    texts = python_files(git, files)
    for path in (path for path in texts if "onnx" in path):
        (scratch / commit / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / commit / path).write_text(texts[path], errors="surrogateescape")
    requirements = (*era.requirements, "onnx", *importer_bounds(scratch / commit / "tvm"))
    python = python_for(era.pythons, "", None, commit)
    if requirements not in sites:
        site = scratch / f"site-{len(sites)}"
        flags = ("--target", str(site), "--")
        Uv(load_settings()).pip("install", python, *flags, *requirements)
        sites[requirements] = site, {}
    site, works = sites[requirements]
    wanted = wanted_by(texts)
    if new := [statement for statement in wanted if statement not in works]:
        command = [python, "-S", "-W", "ignore", "-c", TRY]
        answer = subprocess.check_output(
            command, input=json.dumps(new), text=True, env={"PYTHONPATH": str(site)}, cwd=scratch
        )
        works |= dict.fromkeys(new, True) | dict.fromkeys(json.loads(answer), False)
    missing = [
        f"{statement} ({users[0]})"
        for statement, paths in wanted.items()
        if not works[statement] and (users := [p for p in paths if in_code(statement, texts[p])])
    ]
    notable = r"(numpy|onnx|synr|typed_ast)-(.*)"
    versions = (re.fullmatch(notable, path.stem) for path in sorted(site.glob("*.dist-info")))
    packages = ", ".join(" ".join(found.groups()) for found in versions if found)
    return f"{era.name:8} {era.pythons[0]:5} {len(wanted):4} needs  {packages}", missing


def main(clone, *commits):
    git = Git.at(Path(clone).resolve())
    chosen = {name: git.commit_of(name) for name in commits} or quarterly(git)
    sites, failures = {}, 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, commit in chosen.items():
            try:
                summary, missing = examine(git, commit, Path(scratch), sites)
            except UvFailed as error:
                summary, missing = "does not resolve", [error.cause]
            failures += bool(missing)
            print(name, commit[:10], summary, flush=True)
            for each in missing:
                print("    missing:", each)
    print(f"{len(chosen) - failures} of {len(chosen)} trees are covered")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
