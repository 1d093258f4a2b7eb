"""Finding the script in a report, in each form that people post it."""

import ast
import json
import textwrap
from email.message import EmailMessage
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.errors import UsageError
from tvmrepro.importing.importer import import_report
from tvmrepro.importing.thread import thread_of
from tvmrepro.recipe.model import header_lines
from tvmrepro.verdict.model import Failure

IMPORTS = """\
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
"""
MODULE = """\
@I.ir_module
class Module:
    @R.function
    def main(v: R.Tensor((4,), "float32")):
        # Any operator will do.
        return R.add(v, v)
"""
DRIVER = """\
with tvm.transform.PassContext(opt_level=3):
    executable = relax.build(Module, "llvm")
"""
SCRIPT = f"{IMPORTS}\n{MODULE}\n# The crash is here.\n{DRIVER}"
LOG = """\
Traceback (most recent call last):
  File "/home/me/case.py", line 14, in <module>
    executable = relax.build(Module, "llvm")
tvm.error.InternalError: Check failed: (rank > 0) is false: The tensor cannot be empty
"""
LINK = "https://github.com/apache/tvm/issues/1"


def fenced(text, info="python", mark="```"):
    return f"{mark}{info}\n{text}{mark}\n"


def prompted(text, first, more):
    lines = text.splitlines()
    return "".join(
        (more if line.startswith((" ", "class ")) else first) + line + "\n" for line in lines
    )


def report(steps):
    return (
        "# [Bug] Adding a vector to itself fails\n\n"
        "### Expected behavior\n\nIt builds, with no segfault.\n\n"
        f"### Actual behavior\n\n{fenced(LOG, '')}\n"
        "### Environment\n\nOS: Linux\nTVM version: 0.26.0\n\n"
        f"### Steps to reproduce\n\n{steps}\n"
        "Thanks, it's blocking our release.\n\n### Triage\n\n* needs-triage\n"
    )


def imported(text, name="report.md", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return import_report(name, Path("out.py"), force=True, **options)


def body(result):
    source = result.recipe.source
    return "\n".join(source.split("\n")[header_lines(source).stop :])


def refusal(text, **options):
    with pytest.raises(UsageError) as caught:
        imported(text, **options)
    assert not Path("out.py").exists()
    return f"{caught.value.message} {caught.value.hint}"


TABBED = SCRIPT.replace("    ", "\t")
FORMS = {
    "python fence": fenced(SCRIPT),
    "bare fence": fenced(SCRIPT, ""),
    "mislabelled fence": fenced(SCRIPT, "Shell"),
    "tildes": fenced(SCRIPT, "py", "~~~"),
    "fence never closed": f"```python\n{SCRIPT}",
    "log's fence never closed": f"```\n{LOG}\nMy script:\n{fenced(SCRIPT, '')}",
    "code on the fence's lines": f"```{SCRIPT.rstrip()}```\n",
    "single backticks": f"`{SCRIPT.rstrip()}`\n",
    "unfenced": SCRIPT,
    "unfenced after a log": f"{LOG}\n{SCRIPT}\ncc @maintainers\n",
    "indented": textwrap.indent(SCRIPT, "    "),
    "indented by a tab": textwrap.indent(SCRIPT, "\t"),
    "tabs": fenced(TABBED),
    "unfenced tabs": TABBED,
    "tabs of eight among spaces": SCRIPT.replace(" " * 8, "\t"),
    "tabs of four among spaces": fenced(SCRIPT.replace(" " * 8, "\t\t")),
    "no-break spaces": fenced(SCRIPT.replace("    ", "\u00a0" * 4)),
    "details": f"<details>\n<summary>Script</summary>\n\n{fenced(SCRIPT)}\n</details>\n",
    "details with no blank line": f"<details><summary>S</summary>\n{fenced(SCRIPT)}</details>\n",
    "pre": f"<pre><code>{SCRIPT.replace(chr(34), '&quot;')}</code></pre>\n",
    "in a list": "1. Install it\n2. Run this:\n" + textwrap.indent(fenced(SCRIPT), "   "),
    "quoted": textwrap.indent(fenced(SCRIPT), "> ", lambda _: True),
    "quoted and unfenced": textwrap.indent(SCRIPT, "> ", lambda _: True),
    "prompts": fenced("$ python\nPython 3.11\n" + prompted(SCRIPT, ">>> ", "... ") + LOG),
    "unfenced prompts": prompted(SCRIPT, ">>> ", "... ") + LOG,
    "IPython": fenced(prompted(SCRIPT, "In [1]: ", "   ...: ") + "Out[1]: <Executable>\n"),
    "here-document": fenced(f"pip install apache-tvm\npython - <<'EOF'\n{SCRIPT}EOF\n", "bash"),
    "with its output": fenced(f"$ cat case.py\n{SCRIPT}$ python case.py\n{LOG}", "console"),
    "after shell lines": fenced("export A=1\npython case.py\n", "bash") + fenced(SCRIPT),
    "between IR dumps": fenced(MODULE) + fenced(SCRIPT) + "It becomes:\n" + fenced(MODULE),
    "after a version check": fenced("import tvm\nprint(tvm.__version__)\n") + fenced(SCRIPT),
    "after the template's comment": "<!--\n" + fenced("import tvm\ntvm.f()\n") + "-->\n" + SCRIPT,
    "before an indented log": SCRIPT + '  File "case.py", line 14, in <module>\n',
    "after a notebook's magic": fenced(f"!pip install apache-tvm\nok then\n{SCRIPT}"),
    "posted twice": fenced(SCRIPT) + "Again:\n" + fenced(SCRIPT),
}


@pytest.mark.parametrize("steps", FORMS.values(), ids=FORMS)
def test_script_is_found_however_it_was_posted(steps):
    result = imported(report(steps))
    assert body(result) == SCRIPT
    header = result.recipe.header
    assert (header.title, header.reported) == ("[Bug] Adding a vector to itself fails", "0.26.0")
    said = [each.message or each.wording for each in header.signature]
    assert said == ["rank > 0", "The tensor cannot be empty"]
    assert result.document()["rule"] == "failure-in-title"


SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "colour codes": lambda text: "".join(f"\x1b[31m{x}\x1b[0m\n" for x in text.splitlines()),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: f"\n\n{text}\n\n\n",
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "letter case": lambda text: text.replace("```python", "```PYTHON").replace("Steps", "STEPS"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [report(fenced(SCRIPT)), report(SCRIPT)], ids=["fenced", "bare"])
def test_recipe_is_the_same_however_the_report_was_saved(text, save):
    assert imported(save(text)).recipe == imported(text).recipe


def test_long_unfenced_script_is_not_cut_inside_a_string_or_a_bracket():
    table = "values = [\n" + "    1,\n" * 100 + "]\n"
    note = 'note = """\n' + "It's prose, in a string.\n" * 700 + '"""\n'
    script = SCRIPT + table + note + "print(values)\n"
    assert body(imported(report(script))) == script


def test_comment_with_two_hashes_does_not_end_an_unfenced_script():
    script = f"{IMPORTS}\n## The module\n{MODULE}\n{DRIVER}"
    assert body(imported(report(script))) == script
    assert body(imported(f"It fails.\n\n## Test case\nx = 1\n{IMPORTS}{DRIVER}")).startswith(
        "x = 1"
    )


def test_web_page_is_refused():
    assert "is a web page" in refusal("<!DOCTYPE html>\n<html></html>")


def test_address_of_a_comment_puts_that_comment_first():
    issue = {"title": "A crash", "html_url": LINK, "body": "First"}
    comment = {"html_url": f"{LINK}#issuecomment-7", "body": "Second"}
    found = SimpleNamespace(
        issue=SimpleNamespace(**issue, user=None), comments=[SimpleNamespace(**comment, user=None)]
    )
    assert [post.text for post in thread_of(found, comment["html_url"]).posts] == [
        "Second",
        "First",
    ]
    with pytest.raises(UsageError, match="not the address of a GitHub issue"):
        import_report("https://github.com/apache/tvm", Path("out.py"))


def test_parts_of_one_script_are_joined_and_given_their_imports():
    result = imported(report(f"{fenced(MODULE)}Then build it:\n{fenced(DRIVER)}"))
    assert body(result) == f"{IMPORTS}{MODULE}\n\n{DRIVER}"
    assert "added `from tvm.script import relax as R`" in result.changes


def test_workaround_in_a_later_section_is_not_joined():
    later = "### Workaround\n\n" + fenced("relax.build(Module, 'c')\n")
    result = imported(report(fenced(SCRIPT) + later))
    assert body(result) == SCRIPT and "was left out" in result.warnings[0]


def test_next_step_under_its_own_heading_is_joined():
    later = "### Run it\n\n" + fenced("executable.jit()\n")
    assert body(imported(report(fenced(SCRIPT) + later))).endswith("\nexecutable.jit()\n")


def test_short_condition_does_not_match_another_failure():
    [signature] = imported(
        f"Check failed: (op) is false:\n{fenced(SCRIPT)}"
    ).recipe.header.signature
    messages = ("Check failed: (op) is false", "Check failed: (op->a) is false", "Bad loop")
    assert [signature.matches(Failure("exception", m)) for m in messages] == [True, False, False]


def test_main_is_called_and_a_test_is_left_for_pytest():
    script = "import tvm\n\ndef main():\n    tvm.compile(None)\n"
    assert body(imported(report(fenced(script)))).endswith("\n\nmain()\n")
    test = script.replace("main", "test_it")
    result = imported(report(fenced(test)))
    assert (body(result), result.warnings) == (test, ())


def test_report_that_happens_to_parse_is_not_taken_for_a_script():
    assert body(imported(f"Segfault\nOS: Linux\n\n{SCRIPT}\nThanks\n")) == SCRIPT


def test_script_is_found_after_a_long_log_of_things_that_look_like_code():
    assert body(imported("shape = f(1)\nwas not what it gave\n" * 1000 + SCRIPT)) == SCRIPT


def test_several_scripts_are_listed_and_one_can_be_picked():
    other = SCRIPT.replace("R.add", "R.multiply")
    text = report(f"{fenced(SCRIPT)}Or:\n{fenced(other)}")
    said = refusal(text)
    assert "several scripts: 1 is at lines 24-38; 2 is at lines 42-56" in said
    assert "has no script 3" in refusal(text, script=3)
    assert body(imported(text, script=2)) == other


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ("Just build any model.", "has no Python script"),
        (fenced(MODULE), "is never built or run"),
        (fenced("relax.build(model, target)\n"), "uses model, target, which it never defines"),
        ("See [it](https://github.com/user-attachments/files/1/case.zip).", "files/1/case.zip"),
        ("It is all in https://github.com/wren/cases now.", "github.com/wren/cases"),
        (" ".join(fenced(SCRIPT).split()), "lost its line breaks"),
        (fenced(SCRIPT.replace("    ", "")), "expected an indented block"),
        (fenced(SCRIPT.replace('"llvm"', "\u201cllvm\u201d")), "invalid character"),
        (SCRIPT.replace("R.add(v, v)", "R.add(v, v"), "breaks off after"),
        (SCRIPT + "print 'done'\n", "breaks off after"),
    ],
)
def test_report_with_no_usable_script_says_why(steps, cause):
    assert cause in refusal(report(steps))


def test_missing_attachment_is_named_until_it_is_there():
    script = f'import onnx\n{SCRIPT}path = "net.onnx"\nonnx.save(onnx.load(path), "out.onnx")\n'
    script += 'onnx.load("out.onnx")\n'
    text = report(fenced(script) + "https://github.com/user-attachments/files/1/net.zip")
    result = imported(text)
    assert result.missing_files == ("net.onnx",)
    assert "files/1/net.zip" in result.warnings[-1]
    Path("net.onnx").touch()
    assert imported(text).missing_files == ()


def test_only_well_known_imports_become_dependencies():
    result = imported(report(fenced(f"import os, onnx, my_models\n{SCRIPT}")))
    assert result.recipe.dependencies == ("onnx",)
    assert "imports my_models;" in result.warnings[0]


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        (SCRIPT + "print(executable)\n", "asserts nothing"),
        (IMPORTS + MODULE, "only defines things"),
        (f"{IMPORTS}def crash(mod):\n    tvm.compile(mod)\n", "never calls crash"),
    ],
)
def test_script_that_could_pass_despite_the_bug_gets_a_warning(script, warning):
    result = imported("The result is wrong.\n\n" + fenced(script))
    assert any(warning in each for each in result.warnings)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Segmentation fault (core dumped)", [{"signal": "SIGSEGV"}]),
        ("It dies of a floating point exception.", [{"signal": "SIGFPE"}]),
        ("Check failed: rank == 3 (2 vs. 3) : ", [{"message": "rank == 3"}]),
        ("TVMError: Fails in f(x)", [{"exception": "TVMError", "wording": "Fails in f(x)"}]),
        (
            "It raises `ValueError: no axis` here",
            [{"exception": "ValueError", "wording": "no axis"}],
        ),
        ("It ends in a KeyError.", [{"kind": "exception", "exception": "KeyError"}]),
        ("AssertionError:\nMismatched elements: 1 / 4", [{"kind": "wrong-result"}]),
        ("There is no segfault.", []),
        ("The compiler hangs.", [{"kind": "timeout"}, {"kind": "memory"}]),
        ("It does not work.", []),
    ],
)
def test_signature_comes_from_what_the_report_saw(said, expected):
    signatures = imported(f"### Actual behavior\n{said}\n{fenced(SCRIPT)}").recipe.header.signature
    assert [type(each)(**given) for each, given in zip(signatures, expected, strict=True)] == list(
        signatures
    )


@pytest.mark.parametrize(
    ("said", "version"),
    [
        ("TVM: 0.17.dev0", "0.17.dev0"),
        ("* TVM version: `v0.25.0.post1`", "0.25.0.post1"),
        ("TVM 0.26.dev1, commit 68ba2b31c2", "68ba2b31c2"),
        ("```\nTVM version: 0.5\n```", "0.5"),
        ("TVM: 0.5\nNumPy: 1.0", ""),
        ("tvm-ffi 0.1.9\n### Environment\n| TVM | 0.26 |", "0.26"),
        ("LLVM commit 1234abcd, onnx 0.9.1, address 0x7f12abcd34", ""),
    ],
)
def test_reported_version_is_tvms_own(said, version):
    assert imported(f"It fails.\n{said}\n{fenced(SCRIPT)}").recipe.header.reported == version


@pytest.mark.parametrize("encoding", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
def test_mail_is_decoded_and_credited(encoding, charset):
    mail = EmailMessage()
    mail["From"] = '"reporter (via GitHub)" <git@example.org>'
    mail["Subject"] = "Re: [I] [Bug] Caf\u00e9 fails (Issue #1)"
    text = f"Caf\u00e9:\n\n{SCRIPT}\n--\nReply directly or view it on GitHub:\n{LINK}\n"
    mail.set_content(text, charset=charset, cte=encoding)
    mail.add_alternative("<p>Nothing here</p>", subtype="html")
    result = imported(mail.as_bytes(), "report.eml")
    header = result.recipe.header
    assert (header.title, header.credit, header.link) == ("[Bug] Caf\u00e9 fails", "reporter", LINK)
    assert body(result) == SCRIPT


def test_mail_in_an_unknown_charset_is_refused_by_name():
    head = "Subject: A crash\nContent-Type: text/plain; charset=x-nowhere\n"
    assert "x-nowhere" in refusal(f"{head}Content-Transfer-Encoding: quoted-printable\n\n{SCRIPT}")


def test_notebook_is_imported_as_its_code():
    cells = [{"cell_type": "code", "source": SCRIPT.splitlines(keepends=True)}]
    assert DRIVER in body(imported(json.dumps({"cells": cells, "nbformat": 4}), "case.ipynb"))


@pytest.mark.parametrize("beside", [True, False], ids=["dump", "in the script"])
def test_large_ir_is_skimmed_and_kept(beside):
    large = MODULE.replace("        # Any", "        v = R.add(v, v)\n" * 6000 + "        # Any")
    script = SCRIPT if beside else f"{large}\n{DRIVER}"
    result = imported(report(fenced(large) + fenced(script) if beside else fenced(script)))
    assert body(result) == (script if beside else IMPORTS + script)


@pytest.mark.parametrize(
    ("environment", "dependencies"),
    [
        ("- PyTorch: 2.13.0+cpu", ("onnx", "onnxruntime", "torch==2.13.0")),
        ("torch==2.9.0a0+git12, onnx 1.19", ("onnx==1.19.*", "onnxruntime", "torch==2.9.*")),
        ("ONNX Runtime: 1.23", ("onnx<1.19", "onnxruntime==1.23.*", "torch")),
        ("onnxruntime 1.16.3, torch 1.13.1", ("onnx", "onnxruntime", "torch")),
    ],
)
def test_packages_are_pinned_as_the_report_names_them(environment, dependencies):
    script = fenced(f"import onnx, onnxruntime, torch\n{SCRIPT}")
    text = f"ORT: 1.25\n\n### Environment\n\n{environment}\n\n### Steps\n\n{script}"
    assert imported(text).recipe.dependencies == dependencies


def test_expectation_is_kept_and_the_format_is_that_of_the_sandbox_key():
    header = imported(report(fenced(SCRIPT))).recipe.header
    assert (header.expected, header.format) == ("It builds, with no segfault.", 3)
    assert "# format = 2\n" in imported(report(fenced(SCRIPT))).recipe.unmarked
    assert "# format = 1\n" in imported(f"Segmentation fault\n{fenced(SCRIPT)}").recipe.unmarked


def test_script_attached_to_a_mail_is_taken():
    mail = EmailMessage()
    mail["Subject"] = "A crash"
    mail.set_content("Segmentation fault. The script is attached.")
    mail.add_attachment(SCRIPT.encode(), "text", "x-python", filename="case.py")
    result = imported(mail.as_bytes(), "report.eml")
    assert (body(result), result.place) == (SCRIPT, "lines 1-15 of case.py")
    assert result.recipe.header.signature[0].signal == "SIGSEGV"


def test_mailing_list_notice_gives_the_author_and_the_link():
    text = f"reporter opened a new issue, #1:\nURL: {LINK}\n\n"
    text += textwrap.indent(report(SCRIPT), "   ") + "\n-- \nThis is an automated message.\n"
    result = imported(text)
    assert (result.recipe.header.credit, result.recipe.header.link) == ("reporter", LINK)
    assert body(result) == SCRIPT


def test_credit_goes_to_whoever_posted_the_script():
    as_text = f"A crash\n\n[reporter]\n\nAny model crashes.\n\n[maintainer]\n\n{SCRIPT}"
    comment = {"author": {"login": "maintainer"}, "body": fenced(SCRIPT)}
    as_json = {"title": "A crash", "body": "", "author": {"login": "reporter"}}
    for text in (as_text, json.dumps(as_json | {"comments": [comment]})):
        header = imported(text).recipe.header
        assert (header.title, header.credit) == ("A crash", "maintainer")


def test_plain_script_is_kept_whole_and_importing_again_changes_nothing():
    script = f'"""A crash."""\n# From {LINK}\n{SCRIPT}Module\n'
    first = imported(script, "case.py")
    assert (first.recipe.header.title, first.recipe.header.link) == ("A crash.", LINK)
    assert body(first) == script
    assert imported(first.recipe.source, "case.py").recipe == first.recipe


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.text() | st.sampled_from(['"""\n# ///\nimport os', "coding: latin-1", "\\", "'''"]))
def test_any_title_stays_text_in_the_header(title):
    result = imported(json.dumps({"title": title, "body": SCRIPT, "user": {"login": title}}))
    header = result.recipe.header
    assert (header.title, header.credit) == (" ".join(title.split()), title)
    assert body(result) == SCRIPT
    compile(Path("out.py").read_bytes(), "out.py", "exec")


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.sampled_from([*report(fenced(SCRIPT)).split("\n"), "<pre>", ">>> ", "\t", "("])))
def test_shuffled_report_gives_valid_python_or_a_message(lines):
    try:
        result = imported("\n".join(lines))
    except UsageError as error:
        assert error.message and error.hint
    else:
        assert header_lines(result.recipe.source).start == 0
        ast.parse(result.recipe.source)


def test_heading_is_not_a_declaration_of_its_encoding():
    header = imported(f"# Wrong encoding: garbled names\n\n{fenced(SCRIPT)}").recipe.header
    assert header.title == "Wrong encoding: garbled names"


def test_signal_in_an_aside_is_no_signature():
    said = "KeyError: 'pads'\n\nBy the way, a larger one ends in a bus error."
    header = imported(f"### Actual behavior\n{said}\n{fenced(SCRIPT)}").recipe.header
    assert [each.exception for each in header.signature] == ["KeyError"]


def test_function_that_ends_the_script_is_called():
    script = "import tvm\n\nmod = tvm.IRModule()\n\ndef trigger():\n    tvm.compile(mod)\n"
    assert body(imported(report(fenced(script)))).endswith("\n\ntrigger()\n")
