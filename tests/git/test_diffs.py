"""Diffs as people make and save them, applied to files that stay as they are."""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from history import History
from patches import diff_of

from tvmrepro.errors import UsageError
from tvmrepro.git.repository import Repository
from tvmrepro.install.patch_sources import change_at, read_change, read_patches
from tvmrepro.install.patching import ChangesNothing, DoesNotFit, fitting, parent_folders
from tvmrepro.settings import Context, Settings

pytestmark = pytest.mark.slow

PATH = "python/tvm/topi/sums.py"
INSTALLED = "lib/site-packages/tvm/topi/sums.py"
OLD = "# café\n\ndef total(a, b):\n\n    return a - b\n\n\nEND = 1\n"
NEW = OLD.replace("a - b", "a + b")
GIT = diff_of({PATH: (OLD, NEW)})
HUNKS = GIT[GIT.index("@@") :]
NEXT = "diff --git a/python/tvm/b.py b/python/tvm/b.py\n"


@pytest.fixture
def package(tmp_path):
    (tmp_path / "site/tvm/topi").mkdir(parents=True)
    (tmp_path / "site/tvm/topi/sums.py").write_text(OLD)
    return tmp_path / "site/tvm"


def read(data):
    Path("fix.diff").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_change("fix.diff", None, Context(Settings()))


def patched(package, *patches, repository=None):
    out = package.parents[1] / "out"
    out.mkdir(exist_ok=True)
    with fitting(package, "1.0", repository) as fitted:
        for patch in patches:
            fitted.add(patch)
        fitted.export(out)
    return {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.py")}


def coloured(text):
    colours = {"d": 1, "-": 31, "+": 32, "@": 36}
    return "".join(f"\x1b[{colours.get(x[0], 0)}m{x}\x1b[m\n" for x in text.splitlines())


FORMS = {
    "coloured": coloured(GIT),
    "padded by a terminal": "".join(f"{line:80}\n" for line in GIT.splitlines()),
    "spaces after its lines": GIT.replace(HUNKS, HUNKS.replace("\n", "  \n")),
    "indented": f"Try this:\n\n{textwrap.indent(GIT, '    ')}".strip(),
    "quoted": "".join(f"> {line}".rstrip() + "\n" for line in GIT.splitlines()),
    "fenced in a list": textwrap.indent(f"~~~\n{coloured(GIT)}~~~\n", "  "),
    "from a web page": GIT.replace("\n ", "\n\xa0"),
    "git": GIT,
    "no prefix": GIT.replace(" a/", " ").replace(" b/", " "),
    "mnemonic prefix": GIT.replace(" a/", " i/").replace(" b/", " w/"),
    "mail": f"From 1 Mon\nSubject: [PATCH] Add\n\n---\n sums.py | 2 +-\n\n{GIT}-- \n2.39\n",
    "fenced": f"Try this:\n\n```diff\n{GIT}```\n",
    "two trees": f"--- old/{PATH}\t2026-01-01\n+++ new/{PATH}\t2026-01-02\n{HUNKS}",
    "backup file": f"--- tvm/topi/sums.py.orig\n+++ tvm/topi/sums.py\n{HUNKS}",
    "environment": f"--- a/{INSTALLED}\n+++ b/{INSTALLED}\n{HUNKS}",
    "blank lines trimmed": re.sub(r"(?m)^ $", "", GIT),
    "no last newline": GIT.rstrip("\n"),
    "with bytecode": "Only in new/tvm: __pycache__\nBinary files old/tvm/__pycache__/a.pyc and "
    f"new/tvm/__pycache__/a.pyc differ\n--- old/{PATH}\n+++ new/{PATH}\n{HUNKS}",
    "windows": b"\xef\xbb\xbf" + GIT.replace("\n", "\r\n").encode(),
    "powershell": GIT.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_gives_the_same_file(form, package):
    assert patched(package, read(FORMS[form]).patch("applied")) == {PATH: NEW}
    assert (package / "topi/sums.py").read_text() == OLD


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GIT.replace(PATH, "python/tvm/../../../own.py"), "outside TVM's tree"),
        (f"--- /etc/own.py\n+++ /etc/own.py\n{HUNKS}", "outside TVM's tree"),
        (GIT.replace(PATH, "python/tvm/.git/config"), "outside TVM's tree"),
        (GIT.replace(PATH, "relax/op/sums.py"), "not a path from the top"),
        (GIT[:-30], "cut short"),
        (GIT.replace("-    return a - b\n+    return a + b", "    return a [---]{+++} b"), "words"),
        (f"{GIT}+MORE = 1\n", "longer than expected, at '.MORE"),
        (f"{GIT}@@\n-END = 1\n+END = 2\n", "longer than expected, at '@@'"),
        (f"{GIT}{NEXT}index 1234567..2345678 100644\n", "No lines are given for python/tvm/b"),
        (f"{GIT}{NEXT}new file mode 100644\nindex 0000000..2345678\n", "No lines are given"),
        (f"{NEXT}--- a/python/tvm/b.py\n+++ b/python/tvm/b.py\n@@ -4,0 +5 @@\n+a\n", "no context"),
        (f"--- /dev/null\n+++ /dev/null\n{HUNKS}", "names no file"),
        (f"Only in new/tvm/topi: more.py\n{GIT}", "without giving it"),
        (f"{GIT}diff --cc python/tvm/b.py\n", "without giving it"),
        (f"{GIT}Submodule 3rdparty/tvm-ffi 1234567..2345678:\n", "without giving it"),
        ("It is attached.\n", "holds no diff"),
        (diff_of({PATH: (None, "/etc\n")}).replace("100644", "120000"), "symbolic link"),
    ],
)
def test_diff_that_cannot_be_meant_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text).patch("applied")


def test_only_what_tvm_uses_is_applied_and_compiled_files_are_named():
    others = {"tests/python/test_a.py": (None, "a\n"), "docs/a.rst": ("a\n", "b\n")}
    patch = read(GIT + diff_of(others)).patch("applied")
    assert (patch.compiled, "tests/" in patch.diff) == ((), False)
    compiled = ("src/a.cc", "python/tvm/_ffi/_cython/core.pyx", "CMakeLists.txt")
    assert (
        read(GIT + diff_of(dict.fromkeys(compiled, ("a\n", "b\n")))).patch("applied").compiled
        == compiled
    )
    read(diff_of(others))
    with pytest.raises(UsageError, match="only tests, docs"):
        read_patches(["fix.diff"], [], Context(Settings()))


@pytest.mark.parametrize("wrap", ["{}", "```diff\n{}\n```\n- Thanks"])
def test_trimming_takes_nothing_that_the_file_cannot_give_back(wrap, package):
    old = "A = 1  \nB = 2\t\nC = 3\n\n\nD = 4\n"
    new = old.replace("B = 2\t", "B = 5")
    (package / "topi/sums.py").write_text(old)
    change = read(wrap.format(re.sub(r"(?m)[ \t]+$", "", diff_of({PATH: (old, new)})).strip()))
    assert patched(package, change.patch("applied")) == {PATH: new}
    (package / "topi/sums.py").write_text(new)
    with pytest.raises(ChangesNothing, match="already has"):
        patched(package, change.patch("applied"))


def test_diff_that_lost_its_last_line_is_not_completed_by_a_guess(package):
    with pytest.raises(DoesNotFit, match="cut short"):
        patched(package, read(GIT.removesuffix(" END = 1\n")).patch("applied"))


def test_colour_codes_and_spaces_that_a_clean_diff_adds_are_kept(package):
    new = OLD.replace("END = 1", 'END = """\x1b[31m \n"""')
    assert patched(package, read(diff_of({PATH: (OLD, new)})).patch("applied")) == {PATH: new}


def test_a_conflict_in_one_file_leaves_all_as_it_was(package):
    both = read(GIT + diff_of({"python/tvm/absent.py": ("a\n", "b\n")}))
    with fitting(package, "1.0", None) as fitted:
        with pytest.raises(DoesNotFit, match=r"conflicts in python/tvm/absent\.py"):
            fitted.add(both.patch("applied"))
        with pytest.raises(ChangesNothing, match="does not have"):
            fitted.add(read(GIT).patch("reverted"))
        fitted.add(read(GIT).patch("applied"))
        with pytest.raises(ChangesNothing, match="already has"):
            fitted.add(read(GIT).patch("applied"))


def test_commit_is_merged_where_its_context_moved_and_then_applies_with_plain_patch(
    package, tmp_path
):
    history = History(tmp_path / "tvm")
    later = OLD.replace("END = 1", "END = 2")
    history.write(PATH, later)
    history.write("python/tvm/topi/old_name.py", "A = 1\nB = 2\n")
    history.commit()
    history.write(PATH, later.replace("a - b", "a + b"))
    commit = history.commit(touch="docs/{}.rst")
    repository = Repository(str(history.path))
    patch = change_at(repository, commit).patch("applied")
    with fitting(package, "1.0", repository) as fitted:
        fitted.add(patch)
    folders = parent_folders(package, patch, repository)
    assert patched(package, folders, patch)["python/tvm/topi/old_name.py"] == "A = 1\nB = 2\n"
    subprocess.run(
        ["git", "apply", "-p2"],
        input=fitted.patches[0].diff.encode(),
        cwd=package.parent,
        check=True,
    )
    assert (package / "topi/sums.py").read_text() == NEW


def test_renamed_file_moves(package):
    moved = PATH.replace("sums", "adds")
    text = f"diff --git a/{PATH} b/{moved}\nrename from {PATH}\nrename to {moved}\n"
    assert patched(package, read(text).patch("applied")) == {moved: OLD}


PULL = {
    PATH: (OLD, NEW),
    "python/tvm/topi/more.py": (None, "MORE = 1\n"),
    **{f"docs/{n}.rst": (None, "Text\n") for n in range(320)},
}


@pytest.mark.parametrize(
    "size", [{}, {"too_large": True}, {"too_large": True, "without_hunks": set(PULL)}]
)
def test_pull_request_is_the_same_change_however_large(size, github, package):
    url = github.add_pull(7, PULL, **size)
    for name in (f"{url}/files", "apache/tvm#7"):
        change = read_change(name, None, Context(Settings()))
        assert change.name == "apache/tvm#7"
    assert patched(package, change.patch("applied")) == {
        p: new for p, (_, new) in list(PULL.items())[:2]
    }
    assert len(github.requests) < 25


def test_binary_file_of_a_large_pull_request_is_refused(github):
    data = "python/tvm/table.bin"
    github.add_pull(9, {PATH: (OLD, NEW), data: (None, "\0")}, too_large=True, without_hunks={data})
    with pytest.raises(UsageError, match=r"table\.bin, a binary file"):
        read_change("apache/tvm#9", None, Context(Settings())).patch("applied")


def test_pull_request_that_github_lists_in_part_is_refused(github):
    github.add_pull(8, {f"docs/{n}.rst": (None, "") for n in range(3001)}, too_large=True)
    with pytest.raises(Exception, match="lists only 3000") as caught:
        read_change("apache/tvm#8", None, Context(Settings()))
    assert "pull/8/head" in caught.value.hint


@pytest.mark.parametrize(
    "name", ["fix.diff", "", ".", "19966", "v1..v2", "https://example.invalid/apache/tvm/pull/1"]
)
def test_what_names_no_change_says_the_forms(name):
    with pytest.raises(UsageError) as caught:
        read_change(name, None, Context(Settings(repo="tvm")))
    assert "a diff file, a commit" in caught.value.hint
