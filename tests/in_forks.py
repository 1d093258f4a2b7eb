"""Many scripts for the price of one `import tvm`."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST, make_home

from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.execute.runner import run_case
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context, Settings


def run_in_forks(paths, release):
    """As `api.run`, for scripts that need the same packages."""
    context, options = Context(Settings()), RunOptions(repeat=1)
    subjects = [find_subject(path, context.settings) for path in paths]
    cases = [find_case(each, release, None, context, options) for each in subjects]
    with fork_server(replace(cases[0], source="import tvm.relax")) as forks:
        return [run_case(case, options, done=forks.execute(case)).run for case in cases]


def case_of(path, **options):
    context = Context(Settings())
    subject = find_subject(path, context.settings)
    return find_case(subject, NEWEST, None, context, RunOptions(port=False, **options))


@contextmanager
def forks_after(prelude, folder, shared_cache):
    """A server that outlasts one test's home, for scripts that begin with the prelude."""
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            make_home(folder, shared_cache, patch)
            Path("prelude.py").write_text(prelude)
            case = case_of("prelude.py")
            server = stack.enter_context(fork_server(case))
            assert server.execute(case).returncode == 0
        yield server
