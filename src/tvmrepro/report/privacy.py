"""Making text about runs fit to publish."""

from __future__ import annotations

from tvmrepro.execute.privacy import redactor_for_runs as redactor_for_runs
from tvmrepro.markdown.redact import Redactor, code_tokens
from tvmrepro.records.runs import Run


def redactor_for(run: Run, script: str, token: str | None = None) -> Redactor:
    """For one run's draft, in which the names that its script uses must stay."""
    return redactor_for_runs([run], (word for _, word in code_tokens(script)), token)


def fit_to_publish(text: str, *runs: Run) -> str:
    """`text` without what is private about these runs, this user or this machine.

    Call it before cutting or escaping the text, either of which could disguise a secret.
    """
    return redactor_for_runs(runs).text(text)
