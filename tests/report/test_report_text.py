"""Whatever a run printed, the draft keeps its shape, its secrets and its size."""

import re
import string
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tvmrepro.execute.devices import CPU
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.git.model import CommitInfo
from tvmrepro.install.model import Identity
from tvmrepro.markdown.escaping import prose
from tvmrepro.markdown.redact import Private, Redactor
from tvmrepro.markdown.render import Markdown
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records.findings import Bisection, Diagnosis, Operator, Workaround
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import RunCount
from tvmrepro.report import body
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.plain_calls import GuestValues
from tvmrepro.report.printed_script import PrintedScript
from tvmrepro.report.standalone import standalone
from tvmrepro.report.title import title as title_of
from tvmrepro.verdict.model import Failure, Verdict

PARSER = MarkdownIt().enable(["table", "strikethrough"])
PRIVATE = Private(
    secrets=("correct horse battery",),
    paths={"/srv/people/wren": "~", "/scratch/store": "<cache>"},
    users=("wren7",),
    hosts=("bigbox-03",),
)
TVM = Identity("release", "0.26.0", version="0.26.0")
RUN = Run("id", "", "case", "hash", TVM, "cpu", Verdict.REPRODUCED, "")


def seeded(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=checks,
    )


PIECES = [
    *("`", "```", "````python", "`" * 300, "~~~", "\n", "\n\n", "\r", "\t", "    ", "\\", "|"),
    *("</details>", "<!--", "-->", "<img src=x>", "### Triage", "===", "---", "- ", "1. ", "> "),
    *("@someone", "#123", "apache/tvm#1", "GH-5", "https://example.org/1", "[a](b)", "&#64;x"),
    *("**", "_", "~~", "\x1b[31m", "\0", "\u2028", "\x85", "😀", " ", "word"),
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=25).map(
    lambda parts: "x".join(["".join(parts[:12]), "".join(parts[12:])]) + "\nx"
)


def parts(text, *, log=None, script="pass\n"):
    """Evidence in which `text` is everything that a run, a commit or a machine can supply."""
    redactor = Redactor(PRIVATE)
    failure = Failure("exception", text, frames=(text,), detail=text, statement=text)
    run = replace(RUN, failure=failure, environment={"os": text})
    culprit = CommitInfo("1" * 40, text, text, "")
    evidence = Evidence(
        run,
        parse_recipe(script, "case"),
        script,
        text if log is None else log,
        (RunCount(text, "cpu", 1, total=1), RunCount("0.25.0", "cpu", passed=1, total=1)),
        Bisection("case", "cpu", "found", "", "regression", "2" * 40, culprit.id, culprit),
        Diagnosis(
            text,
            "run",
            text,
            text,
            diff=text,
            operator=Operator(text, text),
            workaround=Workaround(text, f"x = {text!r}"),
        ),
        files=(text,),
        known=(KnownBug(text, text, text, (text,)),),
    )
    plain = standalone(script, GuestValues(CPU))
    printed = PrintedScript(replace(plain, text=redactor.script(plain.text)), "differs", text)
    return evidence, printed, Markdown(redactor)


def title(evidence, printed, _):
    return title_of(evidence, printed.script.text, Redactor(PRIVATE))


def shape(text):
    """The blocks, and every inline thing other than text and code."""
    tokens = PARSER.parse(text)
    inline = [child.type for token in tokens for child in token.children or ()]
    html = [token.content for token in tokens if token.type == "html_block"]
    marked = [kind for kind in inline if kind not in ("text", "code_inline")]
    return [(token.type, token.tag, token.info) for token in tokens], marked, html


def outside_code(text):
    children = (child for token in PARSER.parse(text) for child in token.children or ())
    return " ".join(child.content for child in children if child.type == "text")


@seeded(25)
@given(hostile)
@pytest.mark.slow
def test_no_text_changes_the_structure_mentions_anyone_or_links_an_issue(text):
    for render in (
        lambda t: body.issue(*parts(t), t).text,
        lambda t: body.comment(*parts(t)).text,
    ):
        written = render(text)
        assert shape(written) == shape(render("plain"))
        assert not re.search(r"@\w|#\d|\bGH-\d|://", outside_code(written))
    line = title(*parts(text))
    assert not re.search(r"[\n\r@]|#\d|-->", line) and len(line) <= 256


def spelled(alphabet, size):
    return st.text(alphabet, min_size=size, max_size=size)


def planted(template, values):
    return values.map(lambda value: (template.format(value), value))


letters = string.ascii_letters + string.digits
random_word = spelled(letters, 14).map("Zq9{}".format)
octet = st.integers(0, 255)
secrets = st.one_of(
    planted("ghp_{}", spelled(letters, 34).map("Zq{}".format)),
    planted("github_pat_{}", spelled(letters + "_", 60)),
    planted("AKIA{}", spelled(string.ascii_uppercase, 16)),
    planted("Authorization: Bearer {}", random_word),
    planted("MY_API_KEY={}", random_word),
    planted("password: {}", random_word),
    planted("https://me:{}@example.org/simple", random_word),
    planted("https://me:a/b{}@example.org/simple", random_word),
    planted("https://example.org/f?x=1&access_token={}", random_word),
    planted("-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----", random_word),
    planted("{}@example.org", random_word),
    planted("/home/{}/tvm/x.py", random_word),
    planted("/mnt/home/{}/x.py", random_word),
    planted("C:/Users/{}/x.py", random_word),
    planted("rpc://{}.corp:9090", random_word),
    planted("{}:9090", st.builds("10.{}.{}.{}".format, octet, octet, octet)),
    planted("host={}", st.builds("192.168.{}.{}".format, octet, octet)),
    planted("[{}]:9090", st.builds("fd12:3456::{:x}".format, octet)),
    planted("2>/home/{}/log", random_word),
    planted("-I{}/include", st.sampled_from(list(PRIVATE.paths))),
    planted("{}", st.sampled_from([*PRIVATE.secrets, *PRIVATE.users, *PRIVATE.hosts])),
)


@seeded(50)
@given(secrets, hostile, st.sampled_from(" \n\t'\"(=,"), st.integers(0, 1100))
@pytest.mark.slow
def test_no_planted_secret_survives(secret, noise, gap, padding):
    text, value = secret
    line = f"{'.' * padding} {gap}{text}{gap}{noise}"
    made = parts(line, log=f"{noise} {line}", script=f"vm = {text!r}  # {text}\n")
    written = title(*made) + body.issue(*made, line).text + body.comment(*made).text
    assert value not in written and value not in outside_code(written)
    assert re.fullmatch(r"vm = '.*'?  # .*\n", made[1].script.text)


@seeded(8)
@given(hostile, st.sampled_from([1, 300, 70_000, 120_000]), st.integers(0, 70_000))
@pytest.mark.slow
def test_size_limit_holds_and_the_script_is_whole_or_absent(text, log_size, script_size):
    script = "value = '😀```'\n" * (script_size // 17) + "done()\n"
    log = f"first\n{text * (log_size // len(text) + 1)}\nlast"
    made = parts(text, log=log, script=script)
    issue = body.issue(*made)
    for written in (issue, body.comment(*made)):
        assert len(written.text.replace("\n", "\r\n").encode("utf-16-le")) // 2 <= 65_536
        scripts = [token.content for token in PARSER.parse(written.text) if token.info == "python"]
        assert scripts == ([script] if written.has_script else [])
    if script_size < 40_000:
        assert issue.has_script and "first\n" in issue.text and "\nlast\n" in issue.text


def test_prose_reads_as_it_was_written():
    text = "1. Keep `a*b`, a_b_c <b> & [x](y) for @you"
    (_, inline, _) = PARSER.parse(prose(text))
    assert "".join(child.content for child in inline.children) == text.replace("`", "")


def test_an_escape_does_not_hide_the_name_after_it():
    source = r"x = 'a\nwren7\tbigbox-03\n10.1.2.3:9090 \nAKIA" + "A" * 16 + "'"
    assert Redactor(PRIVATE).script(source) == r"x = 'a\n<user>\t<host>\n<address>:9090 \n<token>'"


def test_colour_codes_do_not_hide_a_token():
    assert Redactor(Private()).text("gh\x1b[0mp_" + "a" * 36) == "<token>"


@pytest.mark.parametrize(
    "line",
    [
        "bind to 127.0.0.1:9090, then 0.0.0.0 and 8.8.8.8",
        "nvidia-curand-cu12==10.3.2.106 and driver 535.104.05",
        'with T.block("root"): vm.invoke(tvm::runtime::vm::Executable)',
        'scope="shared.local"; threading.local(); y = a@b.transpose()',
        "unexpected token: identifier; git@github.com:apache/tvm.git",
        "https://example.org:8080/a@b and /project/src/runtime/vm/vm.cc:12",
    ],
)
def test_ordinary_text_is_left_alone(line):
    redactor = Redactor(Private(users=("root",), hosts=("vm",)))
    assert (redactor.text(line), redactor.removed) == (line, {})


def test_ordinary_name_is_removed_where_it_is_used_as_a_name():
    redactor = Redactor(Private(users=("root",), hosts=("vm",)))
    assert redactor.text("root@vm user=root host: vm /root/x") == (
        "<user>@<host> user=<user> host: <host> ~/x"
    )
    assert redactor.removed == {"home path": 1, "host name": 1, "user name": 1}


def test_code_is_never_redacted():
    source = 'password = read()\nwren7 = "wren7"\n'
    assert Redactor(PRIVATE).script(source) == 'password = read()\nwren7 = "<user>"\n'


def test_this_machines_names_and_secret_variables_are_private(monkeypatch, home):
    for name, value in {"USER": "wren7", "HOME": "/srv/w", "CI_SECRET": "plain words"}.items():
        monkeypatch.setenv(name, value)
    redactor = redactor_for_runs(
        [replace(RUN, device="rpc://board9.example.org:9090")], "", "gh-gave-it"
    )
    text = f"wren7 /srv/w/a {home}/cache/b plain words gh-gave-it board9.example.org"
    assert redactor.text(text) == "<user> ~/a <cache>/b <token> <token> <host>"
