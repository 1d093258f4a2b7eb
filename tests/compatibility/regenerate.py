"""Has release 0.1.0 (commit ace280c) write format1.txt, declared.txt and tour.txt again.

    PYTHONPATH=tests python tests/compatibility/regenerate.py RELEASE_VENV/bin/tvmrepro

Never give it a later tvmrepro: the tests would then compare the program with itself.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import format1
from github_mock import DROPPED, TOKEN, MockGitHub, refusal
from history import SCRIPT
from tour import HEADER, NO_TVM, tour

HERE = Path(__file__).resolve().parent
RELEASE = Path(sys.argv[1]).absolute()
PYTHON = RELEASE.with_name("python")
WHEEL = ("--tvm", "0.25.0")
SETTINGS = """\
format = 1
tvm = "./built"
device = "rpc://board.invalid:9090"
timeout = 45.5
memory = "3G"
jobs = 3
recipes = ["recipes"]
index = "https://index.invalid/simple"
repo = "../../tvm"
build-cmd = "./compile"
build-key = "with assertions"
build-cache = "7G"
python = "3.11"
submodules = ["3rdparty/tvm-ffi"]
remote-target = { kind = "llvm", mtriple = "aarch64-linux-gnu" }
remote-cc = "aarch64-linux-gnu-g++"
remote-cc-options = ["-static"]
issue-repo = "tlc-pack/relax"
api-url = "https://forge.invalid/api/v3"
"""
RECIPE = """\
# /// script
# dependencies = ["numpy>=1"]
# [tool.tvmrepro]
# format = 1
# title = "Every key, in a café"
# link = "https://forge.invalid/tlc-pack/relax/issues/1"
# credit = "the reporter"
# expected = "It loads."
# issue-repo = "tlc-pack/relax"
# needs = ["relax", "relay", "llvm", "rpc"]
# needs-tvm = false
# devices = ["cpu", "gpu", "rpc", "cuda", "rocm", "opencl", "vulkan", "metal"]
# device = "rpc"
# timeout = 7.5
# memory = "1G"
# repeat = 4
# reported = "0.24.dev0"
# affected = ["0.25.0"]
# fixed = ["0.26.0"]
# never-seen-failing = true
# [[tool.tvmrepro.signature]]
# kind = "signal"
# signal = "SIGSEGV"
# exception = "InternalError"
# message = "widget"
# pattern = "w.dget"
# frames = ["Widget::Make"]
# statement = "work"
# [[tool.tvmrepro.healthy]]
# message = "refused"
# ///
"""
SHOW_SETTINGS = """\
import msgspec, pathlib, tvmrepro.api
print(msgspec.json.encode(tvmrepro.api.load_settings(pathlib.Path("project"))).decode())
"""


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, MockGitHub() as github:
        root = Path(folder).resolve()
        for name in ("home", "cwd"):
            (root / name).mkdir()
        os.chdir(root / "cwd")
        os.environ.update(
            TVMREPRO_HOME=str(root / "home"),
            GITHUB_API_URL=github.url,
            GITHUB_TOKEN=TOKEN,
            GIT_ALLOW_PROTOCOL="file",
            BUILD_LOG=os.devnull,
        )
        yield root, github


def cli(*arguments, code=0, cwd=None):
    done = subprocess.run([RELEASE, *arguments, "--json"], stdout=subprocess.PIPE, cwd=cwd)
    assert done.returncode == code, (arguments, done.stdout)
    return done.stdout.decode()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def use_a_wheel():
    crash = write("crash.py", json.loads(cli("show", "if-branch-segfault"))["source"])
    cli("run", crash, *WHEEL)
    cli("diagnose", crash, *WHEEL)
    cli("reduce", crash, "-o", "small.py", "--time-limit", "10", *WHEEL)
    cli("run", write("ported.py", "import tvm\n\nprint(tvm.nd.array([1.0]))\n"), *WHEEL)
    cli("run", write("relay.py", HEADER.format('# needs = ["relay"]\n')), *WHEEL, code=3)


def file_reports(github):
    github.add_issue("apache/tvm", "Known", number=format1.ISSUE)
    cli("run", write("passes.py", NO_TVM + 'print("naïve")\n'), "--repeat", "2")
    for name in format1.LEDGER:
        cli("run", write(f"{name}.py", NO_TVM + f'assert False, "the {name} sum is wrong"\n'))
        if lost := name == "unanswered":
            github.fail("POST", DROPPED)
            github.fail("GET", refusal(404, "Not Found"))
        where = ["--issue", str(format1.ISSUE)] if name == "commented" else ["--title", name]
        cli("report", "--submit", "--yes", *where, code=3 if lost else 0)


def search(root):
    format1.without_index(root)
    history, commits = format1.repository(root)
    good, bad = commits[format1.FIRST_BAD - 1 : format1.FIRST_BAD + 1]
    pair = ["--old", good, "--new", bad, *history.flags]
    for name, reset in (("reset_all", []), ("reset_one", ["reset_one.py", "--dry-run", *pair])):
        script = write(f"{name}.py", f"{SCRIPT}# {name}\n")
        cli("run", script, "--tvm", good, "--tvm", bad, *history.flags)
        cli("bisect", "--reset", *reset)
    cli("bisect", write("found.py", f"{SCRIPT}# found\n"), *pair)
    cli("cache", "prune", "--all")
    ends = ["--old", commits[0], "--new", commits[-1], *history.flags]
    cli("bisect", write("unfinished.py", SCRIPT), *ends, "--max-builds", "3")
    (root / "home/settings.toml").unlink()


def store(root, github):
    use_a_wheel()
    file_reports(github)
    search(root)
    write("project/recipes/every-key.py", RECIPE)
    cli("trust", write("project/.tvmrepro.toml", SETTINGS))
    write("../answers/history.json", cli("history"))
    write("../answers/recipe.json", cli("show", "every-key", cwd="project"))
    write(
        "../answers/settings.json", subprocess.check_output([PYTHON, "-c", SHOW_SETTINGS]).decode()
    )
    paths = [path for top in ("answers", "cwd", "home") for path in (root / top).rglob("*")]
    kept = [p for p in paths if p.is_file() and not p.is_relative_to(root / "home/cache")]
    files = {str(path.relative_to(root)): path.read_bytes().decode() for path in kept}
    format1.pack(files, root, github.url)


if __name__ == "__main__":
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
        os.environ.pop(variable, None)
    declared = subprocess.check_output([PYTHON, HERE / "declared.py", "--short"])
    (HERE / "declared.txt").write_bytes(declared)
    with scratch() as (root, github):
        write(HERE / "tour.txt", "\n".join([*sorted(set(tour([RELEASE], root, github))), ""]))
    with scratch() as (root, github):
        store(root, github)
