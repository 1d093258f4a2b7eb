"""What is secret, and that none of it reaches anything that gets published."""

import ast
import json
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from planted import plant

from tvmrepro import api
from tvmrepro.check.junit import junit_xml
from tvmrepro.check.news import Checkup, compare
from tvmrepro.check.tables import summary
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.install.model import Identity
from tvmrepro.markdown.redact import Private, Redactor
from tvmrepro.markdown.secret_names import is_secret, secrets_among
from tvmrepro.markdown.secrets import Secrets
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction, Step, Topic, Workaround
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict

TVM = Identity("release", "0.26.0", version="0.26.0")
NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"


def store(planted):
    """A run and its findings, with secrets in all that a script can put words into."""
    log, literal = planted.log, next(iter(planted.variables.values()))
    source = f"key = {literal!r}\nconnect(key)\n"
    recipe = parse_recipe(source, "case")
    lines = [line for line in log.split("\n--\n") if "\n" not in line]
    failure = Failure("exception", lines[0], detail=log, line=2, statement=lines[1])
    run = runs.Run(
        *(new_id(), "", "case", recipe.hash, TVM, "cpu", Verdict.REPRODUCED, log, failure, 1, 1),
        extras=Extras(planted.arguments),
        subject_key="key",
        warnings=tuple(lines[:3]),
        tests=(runs.TestVerdict(f"t.py::test[{literal}]", Verdict.REPRODUCED, log),),
    )
    runs.save(run, script=source, executed=source, log=log)
    steps = (Step("0.25.0", "other-failure", log, 1), Step("0.26.0", "reproduced", log, 1, 1))
    other = f"key = {list(planted.variables.values())[1]!r}\n"
    for finding in (
        Bisection("case", "cpu", "range", log, "regression", "0.25.0", "0.26.0", steps=steps),
        Diagnosis("0.26.0", "run", log, diff=log, workaround=Workaround(log, other)),
        Reduction("0.26.0", other, 2, warnings=(log,)),
    ):
        findings.save(recipe.hash, finding, Topic("key", "cpu", failure))
    return recipe


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_no_planted_secret_is_published_from_another_shell(seed, github):
    planted = plant(seed)
    assert planted.found_in(planted.log)
    with pytest.MonkeyPatch.context() as shell:
        for name, value in planted.variables.items():
            shell.setenv(name, value)
        recipe = store(planted)
    run = api.find_run()
    assert run.extras.arguments == planted.arguments and runs.recipe_of(run).hash == run.script_hash

    news = compare(recipe, replace(run, verdict=Verdict.OTHER_FAILURE))
    checkup = Checkup((replace(news, log=api.log_of(run)),))
    published = {
        "draft": api.draft_report(verify=False).text,
        "comment": api.draft_report(verify=False, issue="apache/tvm#1").text,
        "junit": junit_xml(checkup).decode(),
        "summary": summary(checkup),
        "anything else": redactor_for_runs([run]).text(
            api.log_of(run) + shlex.join(planted.arguments)
        ),
    }
    for name, text in published.items():
        assert planted.found_in(text) == [], name
        assert "\u202e" not in text and "\x1b" not in text
    assert "connect(key)" in published["draft"] and "curl -u" in published["junit"]


@pytest.mark.slow
def test_real_run_is_checked_and_then_confirmed_without_its_secrets(github, script):
    planted = plant(99)
    path = script(
        NO_TVM.replace("false\n", "false\n# never-seen-failing = true\n")
        + f"import os, sys\n{planted.script}"
        + "assert sys.argv[2].endswith('7q')\n"
        + "raise RuntimeError(f'cannot log in with {sys.argv[2]} or {os.environ[\"MY_PW\"]}')\n"
    )
    extras = Extras(planted.arguments, {"MY_PW": "hunter2"})
    with pytest.MonkeyPatch.context() as shell:
        for name, value in planted.variables.items():
            shell.setenv(name, value)
        checkup = api.check(path, junit=Path("j.xml"), markdown=Path("s.md"), extras=extras)
    (news,) = checkup.news
    draft = api.draft_report(news.run.id)
    assert draft.script_status == "confirmed"
    assert "<password>" in ElementTree.parse("j.xml").findtext(".//system-out")
    texts = [Path(name).read_text() for name in ("j.xml", "s.md")]
    for text in (*texts, draft.text, json.dumps(checkup.document())):
        assert "cannot log in with" in text
        assert planted.found_in(text) == [] and "hunter2" not in text


@pytest.mark.parametrize(
    "setting",
    [
        *("DB_PASS=hunter2", "MYSQL_PWD=/no/such", "NPM_AUTH=dXNlcjpwYXNz", "SSH_PASSPHRASE=a b c"),
        *("SSHPASS=abc", "REDIS_PW=abc", "DB_PASS_2=abc", "TVM_RPC_PASS=s3cret!", "PWD=hunter2"),
        *("DB_PASS=CorrectHorse", "SLACK_WEBHOOK_URL=https://x/y", "npm_config__auth=dXNlcjpw"),
    ],
)
def test_secret_variable(setting):
    assert is_secret(*setting.split("=", 1))


@pytest.mark.parametrize(
    "setting",
    [
        *("PWD=/gone/away", "OLDPWD=/gone/away", "SSH_AUTH_SOCK=/tmp/ssh-x/agent.1", "INIT_PWD=/"),
        *("XAUTHORITY=/run/x", "GIT_AUTHOR_NAME=Some One", "SSH_ASKPASS=ksshaskpass"),
        *("TVM_DISABLED_PASS=MyOwnThing", "PASS=FuseOps", "MY_PASS=tir.Simplify,FoldConstant"),
        *("PASS_NAME=Anything", "PASSES=Anything", "CACHE_BYPASS=everything", "LLVM_PASS=licm"),
        *("TOKENIZERS_PARALLELISM=whatever", "MAX_TOKENS=4096", "AUTH_METHOD=kerberos"),
        *("PASSWORD_STORE_DIR=/gone/away", "USE_PASSWORD=true", "RPC_KEY=rasp4b"),
    ],
)
def test_ordinary_variable(setting):
    assert not is_secret(*setting.split("=", 1))


def test_secrets_among_arguments():
    line = (
        "--pass FuseOps --token=abcdefgh12 -u al:pw1 -u 0:0 -e DB_PASS=pw2 -H 'Cookie: a=bcdefgh'"
    )
    assert secrets_among([], shlex.split(line)) == ("abcdefgh12", "pw1", "pw2", "a=bcdefgh")


@pytest.mark.parametrize(
    "line",
    [
        "PWD=/srv/x OLDPWD=/srv SSH_AUTH_SOCK=/tmp/a TVM_PASS=FuseOps",
        "PASS: test_add, first pass: FoldConstant; opt --pass FuseOps --disabled-pass licm",
        'PassContext(disabled_pass=["FuseOps"]); fuse_pass = relax.transform.FuseOps()',
        "docker run -u 1000:1000; python -u t.py::test_a; pip install -U git+https://example.org/x",
        "error: --password is required; export DB_PASS=$DB_PASS; use --token --verbose",
        "https://docs.github.com/en/webhooks/about-webhooks-for-repositories .git/hooks/pre-commit",
        "loops[-num_loops:] + x[-u:n]",
        "shape (1234, 56) of hunter22, a test",
    ],
)
def test_ordinary_text_stays(line):
    assert Redactor(Private(secrets=("1234", "test", "hunter2"))).text(line) == line


def test_short_or_cut_secret_is_hidden():
    hide = Secrets(["hunter2", "Xk29fLq0Zr81mWp4Tn65vBc3Hd77"]).hide
    assert hide("'a\\nhunter2' hun\nter2") == "'a\\n<token>' <token>"
    assert hide("Xk29fLq0Zr81m... and ...Tn65vBc3Hd77") == "<token>... and ...<token>"


def test_script_stays_code_and_reads_as_it_runs():
    source = (
        'a = "password=" + b + "x"\nc = ("Xk29fLq0Zr"\n  "81mWp4Tn65")\nd = "\u202e"  # \u2066\n'
    )
    redacted = Redactor(Private(secrets=("Xk29fLq0Zr81mWp4Tn65",))).script(source)
    a, c, d = (line.value for line in ast.parse(redacted).body)
    assert isinstance(a, ast.BinOp) and (c.value, d.value) == ("<token><token>", "\u202e")
    assert redacted.isascii()


def test_stored_failure_matches_a_fresh_one_whatever_stands_for_its_secret():
    def failure(words):
        return Failure("exception", f"RuntimeError: {words}", exception="RuntimeError")

    stored = failure("no login with <token> at /srv/<token>/a.py")
    for strictness in (Strictness.ONE_SCRIPT, Strictness.ONE_BUILD):
        same = partial(same_failure, strictness=strictness)
        for secret in ("correct horse", "None", "9"):
            fresh = failure(f"no login with {secret} at /srv/x7/a.py")
            assert same(stored, fresh) and same(fresh, stored)
        assert not same(stored, failure("no memory with None at /srv/x7/a.py"))
