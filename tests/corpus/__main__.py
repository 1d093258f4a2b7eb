"""`python -m corpus bare|record|snapshot [NAME...]`, from tests/. See README.md."""

import argparse
import os
import subprocess
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import platformdirs
from corpus.entries import ENTRIES, Entry
from corpus.recording import live_case, record


def bare(entry: Entry) -> None:
    """Show how the script ends under the wheel's own Python. Only porting is ours."""
    if entry.is_model:
        return
    subject = entry.subject(entry.forms[0])
    for release, verdict in entry.right.items():
        case = live_case(entry, subject, release)
        Path("bare.py").write_text(case.source)
        runner = ["-m", "pytest", "-q"] if subject.under_pytest else []
        try:
            done = subprocess.run(
                [case.install.python, *runner, "bare.py"],
                env=case.install.environment(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=entry.timeout,
            )
            ending = "\n  ".join([f"exit {done.returncode}", *done.stdout.splitlines()[-6:]])
        except subprocess.TimeoutExpired:
            ending = "still running"
        print(f"{entry.name} on {release}, labelled {verdict.value}: {ending}", flush=True)


def snapshot(entry: Entry) -> None:
    from corpus.snapshot import path_of, play

    path_of(entry).write_text(play(entry).text)


COMMANDS = {"bare": bare, "record": record, "snapshot": snapshot}


def apart(command: str, name: str) -> str:
    """In a folder and a home of its own, as a test has. Gives what went wrong."""
    entry = ENTRIES[name]
    if command != "snapshot" and not entry.right:
        return ""
    shared = os.environ.get("TVMREPRO_TEST_CACHE") or platformdirs.user_cache_path("tvmrepro-tests")
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary).resolve()
        for folder in ("cwd", "tmp", "home/cache"):
            (top / folder).mkdir(parents=True)
        for kind in ("installs", "packages", "answers", "uv") if command != "snapshot" else ():
            Path(shared, kind).mkdir(parents=True, exist_ok=True)
            (top / "home/cache" / kind).symlink_to(Path(shared, kind))
        os.environ.update(
            TVMREPRO_HOME=str(top / "home"), TMPDIR=str(top / "tmp"), ORT_DISABLE_TELEMETRY="1"
        )
        os.chdir(top / "cwd")
        before, tempfile.tempdir = tempfile.tempdir, str(top / "tmp")
        try:
            COMMANDS[command](entry)
        except Exception:
            return f"{name}: {traceback.format_exc()}"
        finally:
            os.chdir(top.parent)
            tempfile.tempdir = before
    return ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every entry")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(ENTRIES):
        parser.error(f"entries.toml has no {', '.join(sorted(unknown))}")
    with ProcessPoolExecutor(2) as pool:
        failures = "".join(pool.map(partial(apart, arguments.command), arguments.names or ENTRIES))
    raise SystemExit(failures or 0)
