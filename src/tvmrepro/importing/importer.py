"""`tvmrepro import`, for Python programs."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tvmrepro.errors import UsageError
from tvmrepro.importing import evidence, names
from tvmrepro.importing.choice import (
    USUAL_IMPORTS,
    Candidate,
    NoScript,
    ScriptIsLinked,
    choose,
    links_to,
    menu,
)
from tvmrepro.importing.cuda import for_no_card
from tvmrepro.importing.packages import packages_for
from tvmrepro.importing.snippets import LARGE, Snippet, is_text, parse, with_spaces
from tvmrepro.importing.symptoms import Symptoms, symptoms_of
from tvmrepro.importing.thread import (
    ISSUE_LINK,
    Post,
    Thread,
    attached_script,
    fetch_thread,
    read_thread,
)
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.folders import REPORTS, SCRIPTS, cases_among, only_case
from tvmrepro.recipe.marking import as_block, marked
from tvmrepro.recipe.model import Header, Recipe, header_lines, parse_recipe
from tvmrepro.recipe.notebook import Notebook
from tvmrepro.recipe.packages import PACKAGES
from tvmrepro.settings import Context, Settings
from tvmrepro.store.archives import is_archive
from tvmrepro.store.outputs import Output
from tvmrepro.text import encode_script, read_text

_PRESENT = {"tvm", "tvm_ffi", "topi", "tvmrepro", "numpy", "ml_dtypes", "pytest"}


@dataclass(frozen=True)
class Imported:
    recipe: Recipe
    place: str
    """Where in the report the script was."""
    changes: tuple[str, ...]
    """What was added to the author's text."""
    warnings: tuple[str, ...]
    """What could keep a run from giving a true verdict."""
    missing_files: tuple[str, ...]
    rule: str = ""
    """The one that chose its signatures."""

    def document(self) -> dict[str, object]:
        keys = ("place", "changes", "warnings", "missing_files", "rule")
        return self.recipe.document() | {key: getattr(self, key) for key in keys}


def import_report(
    source: str | Path,
    output: Path,
    *,
    script: int | None = None,
    force: bool = False,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Imported:
    """Write the script of an issue, a saved report or a file as a recipe, without running it."""
    name, path = str(source), Path(source).expanduser()
    is_address = re.match(r"(?i)https?://|[\w-]+/[\w.-]+#\d+$", name) and not path.exists()
    inputs = {} if is_address else {path: "the report itself"}
    target = Output(output, "program", force=force, inputs=inputs, notify=notify)
    if is_archive(path):
        path = only_case(path, SCRIPTS, REPORTS)
    report = fetch_thread(name, Context.of(settings, notify)) if is_address else path
    imported = recipe_from(report, name, target.path, script)
    written = target.write(encode_script(imported.recipe.source)).absolute()
    return replace(imported, recipe=replace(imported.recipe, name=written.stem, path=written))


def recipe_from(
    report: Path | Thread,
    name: str,
    output: Path,
    script: int | None,
    attached: Mapping[str, str] | None = None,
) -> Imported:
    """The recipe as it would be at `output`, and beside the files `attached`. It writes nothing."""
    attached = attached or {}
    if isinstance(report, Thread):
        thread = report
        chosen, scripts = _choose(thread, name, script, attached)
    elif plain := _plain_script(report, text := read_text(report)):
        chosen, thread = plain
        scripts = [chosen]
    else:
        thread = read_thread(report, text)
        chosen, scripts = _choose(thread, name, script, attached)

    own = parse_recipe(chosen.code, name)
    body, changes = _completed(chosen)
    posts = dict.fromkeys([chosen.post, thread.posts[0]])
    told = [evidence.passages(post.blocks, chosen.code) for post in posts]
    symptoms = symptoms_of(thread, chosen)
    given = {Path(each).name for each in attached}
    read = (each for each in names.files_read(chosen.tree) if Path(each).name not in given)
    missing = tuple(each for each in read if not (output.parent / each).exists())
    header = _header(own.header, thread, chosen, told, symptoms, links_to(missing, thread))
    needed = packages_for(names.imported(chosen.tree), chosen.code, list(chain(*told)))
    text = _header_text(header, own.dependencies or needed.requirements, own.requires_python) + body
    recipe = parse_recipe(marked(text), output.stem, output.absolute())

    warnings = [*_warnings(chosen, recipe), *(() if own.dependencies else needed.warnings)]
    if missing:
        warnings.append(
            f"The script needs an attachment: it reads {', '.join(missing)}. "
            + (
                f"The report links to {', '.join(header.attachments)}; "
                if header.attachments
                else "The report has no link to it; "
            )
            + "put the file beside the recipe."
        )
    if script is None and len(scripts) > 1:
        warnings.append(f"There are other scripts, for --script N: {menu(scripts)}.")
    rule = "own-header" if own.header.signature else symptoms.rule
    return Imported(recipe, chosen.place, changes, tuple(warnings), missing, rule)


def _choose(
    thread: Thread, name: str, script: int | None, attached: Mapping[str, str]
) -> tuple[Candidate, list[Candidate]]:
    """An attached script stands in for one in the text."""
    try:
        return choose(thread, name, script)
    except (NoScript, ScriptIsLinked):
        files = cases_among(list(map(Path, attached.values())), [".py"])
        if not files:
            raise
    author = thread.posts[0].author
    posts = (attached_script(each.name, read_text(each), author) for each in files)
    return choose(replace(thread, posts=(*thread.posts, *posts)), name, script)


def _plain_script(path: Path, text: str) -> tuple[Candidate, Thread] | None:
    if not text.strip():
        raise UsageError(f"{path} is empty.", "give a report, a mail or a script")
    if path.suffix.lower() == ".ipynb":
        path, text = path.with_suffix(".py"), Notebook(text, str(path)).script
    code = "\n".join(with_spaces(text.split("\n"))).strip("\n") + "\n"
    tree = parse(code, skim=len(code) > LARGE)
    if isinstance(tree, SyntaxError) or not names.imported(tree):
        return None
    if path.suffix.lower() != ".py" and any(map(is_text, tree.body)):
        return None
    link = ISSUE_LINK.search(code)
    title = (ast.get_docstring(tree) or "").partition("\n")[0]
    post = Post("", first_line=len(text) - len(text.lstrip("\n")) + 1)
    thread = Thread((post,), title, link[0] if link else "")
    return Candidate(post, (Snippet(code, tree, 0, ""),)), thread


def _completed(chosen: Candidate) -> tuple[str, tuple[str, ...]]:
    """The script without its own header, and with the lines that its author took for granted."""
    tree, lines = chosen.tree, chosen.code.split("\n")
    absent = names.undefined(tree)
    imports = [line for name, line in USUAL_IMPORTS.items() if name in absent]
    calls = [f"{name}()" for name in names.uncalled_entries(tree)]
    span = header_lines(chosen.code)
    # Nothing may come before a docstring or a `from __future__` line.
    top = span.stop
    for node in chosen.parts[0].tree.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not is_docstring and getattr(node, "module", "") != "__future__":
            break
        top = max(top, node.end_lineno or 0)
    lines[top:top] = imports
    del lines[span.start : span.stop]
    body = "\n".join(lines) + ("\n\n" + "\n".join(calls) + "\n" if calls else "")
    return body, tuple(f"added `{line}`" for line in (*imports, *calls))


def _header(
    own: Header,
    thread: Thread,
    chosen: Candidate,
    told: list[list[evidence.Passage]],
    symptoms: Symptoms,
    links: tuple[str, ...],
) -> Header:
    """What the report says, where the script's own header does not."""
    found: dict[str, Any] = {
        "title": " ".join(thread.title.split()),
        "link": thread.link,
        "credit": chosen.post.author,
        "attachments": links,
        "expected": evidence.expectation(told[-1]),
        "reported": evidence.reported_version(list(chain(*told))),
    }
    if not own.signature:
        found["signature"] = for_no_card(symptoms.signatures, chain(*told), chosen.code)
        found |= {"result": symptoms.result, "healthy": symptoms.healthy}
    header = msgspec.structs.replace(own, **{k: v for k, v in found.items() if not getattr(own, k)})
    header = msgspec.structs.replace(header, sandbox=None)  # That is not for its author to say.
    return msgspec.structs.replace(header, format=header.least_format)


def _header_text(header: Header, dependencies: tuple[str, ...], python: str) -> str:
    defaults = msgspec.to_builtins(Header())
    given = {k: v for k, v in msgspec.to_builtins(header).items() if v != defaults[k]}
    table: dict[str, Any] = {"dependencies": dependencies} if dependencies else {}
    table |= {"requires-python": python} if python else {}
    table["tool"] = {"tvmrepro": {"format": header.format, **given}}
    return as_block(table)


def _warnings(chosen: Candidate, recipe: Recipe) -> Iterator[str]:
    tree, signatures = chosen.tree, recipe.header.signature
    if chosen.lacks:
        yield f"The script uses {', '.join(chosen.lacks[:6])} and never defines it."
    packages = names.imported(tree) - _PRESENT - set(PACKAGES) - sys.stdlib_module_names
    if packages:
        yield (
            f"The script imports {', '.join(sorted(packages))}; add what provides it to "
            "`dependencies` in the header, or put it beside the recipe."
        )
    for_a_child = re.search(r"\b(?:import|from) tvm\b", chosen.code)
    if recipe.header.needs_tvm and not (chosen.uses_tvm or for_a_child):
        yield "The script does not use TVM."
    if not signatures:
        yield "No signature was found, so any crash or error out of TVM counts as reproduced."
    result = recipe.header.result
    if result is not None and not (
        names.asserts(tree) or result.output or result.right or result.right_ir
    ):
        yield (
            "The script asserts nothing, and the report quotes no values. Unless it shows a "
            "reference's result beside TVM's, it will be unchecked until you add a check."
        )
    if not (names.acts(tree) or names.has_entry(tree)):
        unused = ", ".join(names.unused_functions(tree)[:6])
        yield (
            f"The script {f'never calls {unused}' if unused else 'only defines things'}, so it "
            "passes unless the bug is in parsing it. Add the failing step, if there is one."
        )
    for later in chosen.left_out:
        yield f"The code at {later.place} goes on from the script, and was left out."
