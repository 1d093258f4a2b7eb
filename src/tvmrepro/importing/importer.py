"""`tvmrepro import`, for Python programs."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from tvmrepro.errors import UsageError
from tvmrepro.importing import evidence, names
from tvmrepro.importing.choice import USUAL_IMPORTS, Candidate, attachments, choose, menu
from tvmrepro.importing.snippets import Snippet, is_text, parse, with_spaces
from tvmrepro.importing.thread import (
    ISSUE_LINK,
    Post,
    Thread,
    fetch_thread,
    read_thread,
)
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import FORMAT, Header, Recipe, header_lines, parse_recipe
from tvmrepro.settings import Settings, load_settings
from tvmrepro.store.files import write_atomically
from tvmrepro.text import encode_script, read_text

# Only these become dependencies: anybody can publish a package under some other import's name.
_PACKAGES = {
    "matplotlib": "matplotlib",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "PIL": "pillow",
    "scipy": "scipy",
    "torch": "torch",
    "torchvision": "torchvision",
}
# pytest imports the script again.
_AS_MAIN = 'if __name__ == "__main__": '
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

    def document(self) -> dict[str, object]:
        keys = ("place", "changes", "warnings", "missing_files")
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
    _check_output(output, None if is_address else path, force)
    if is_address:
        thread = fetch_thread(name, settings or load_settings(), notify)
        chosen, scripts = choose(thread, name, script)
    elif plain := _plain_script(path, text := read_text(path)):
        chosen, thread = plain
        scripts = [chosen]
    else:
        thread = read_thread(path, text)
        chosen, scripts = choose(thread, name, script)

    own = parse_recipe(chosen.code, name)
    body, changes = _completed(chosen)
    header = _header(own.header, thread, chosen)
    packages = [_PACKAGES[each] for each in sorted(names.imported(chosen.tree) & set(_PACKAGES))]
    text = _header_text(header, own.dependencies or tuple(packages)) + body
    recipe = parse_recipe(text, output.stem, output.absolute())
    write_atomically(output.resolve(), encode_script(text))

    missing = tuple(n for n in names.files_read(chosen.tree) if not (output.parent / n).exists())
    warnings = list(_warnings(chosen, recipe))
    if missing:
        links = ", ".join(attachments(thread)[:5])
        warnings.append(
            f"The script needs an attachment: it reads {', '.join(missing)}. "
            + (f"The report links to {links}; " if links else "The report has no link to it; ")
            + "put the file beside the recipe."
        )
    if script is None and len(scripts) > 1:
        warnings.append(f"There are other scripts, for --script N: {menu(scripts)}.")
    return Imported(recipe, chosen.place, changes, tuple(warnings), missing)


def _check_output(output: Path, source: Path | None, force: bool) -> None:
    if not output.exists():
        return
    if not output.is_file():
        raise UsageError(f"{output} is not a file.", "give -o the name of a new file")
    if source is not None and source.exists() and output.samefile(source):
        raise UsageError(f"{output} is the report itself.", "give -o another name")
    if not force:
        raise UsageError(f"{output} already exists.", "give -o another name, or pass --force")


def _plain_script(path: Path, text: str) -> tuple[Candidate, Thread] | None:
    if not text.strip():
        raise UsageError(f"{path} is empty.", "give a report, a mail or a script")
    code = "\n".join(with_spaces(text.split("\n"))).strip("\n") + "\n"
    tree = parse(code)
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
    calls = [f"{name}()" for name in names.uncalled_tests(tree)]
    if names.needs_pytest(tree):
        calls = ["import pytest", f"{_AS_MAIN}raise SystemExit(pytest.main([__file__]))"]
    exits = _exit_as_pytest_does(lines)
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
    return body, tuple(f"added `{line}`" for line in (*imports, *exits, *calls))


def _exit_as_pytest_does(lines: list[str]) -> list[str]:
    """Edits `lines`, and gives what it added."""
    tree = parse("\n".join(lines))
    ignored = [] if isinstance(tree, SyntaxError) else names.ignored_pytest_runs(tree)
    for node in sorted(ignored, key=lambda each: (-each.lineno, -each.col_offset)):
        start = f"{'' if node.col_offset else _AS_MAIN}raise SystemExit("
        end = (node.end_lineno or 0, node.end_col_offset, ")")
        for number, column, text in (end, (node.lineno, node.col_offset, start)):
            line = lines[number - 1].encode()
            lines[number - 1] = line[:column].decode() + text + line[column:].decode()
    return ["raise SystemExit(...)"] if ignored else []


def _header(own: Header, thread: Thread, chosen: Candidate) -> Header:
    """What the report says, where the script's own header does not."""
    posts = dict.fromkeys([chosen.post, thread.posts[0]])
    told = [evidence.described(post.text, chosen.code) for post in posts]
    asserts = names.asserts(chosen.tree)
    signatures = (evidence.signatures(thread.title, lines, asserts=asserts) for lines in told)
    found: dict[str, Any] = {
        "title": " ".join(thread.title.split()),
        "link": thread.link,
        "credit": chosen.post.author,
        "reported": evidence.reported_version([line for lines in told for line in lines]),
        "signature": next(filter(None, signatures), ()),
    }
    return msgspec.structs.replace(own, **{k: v for k, v in found.items() if not getattr(own, k)})


def _header_text(header: Header, dependencies: tuple[str, ...]) -> str:
    defaults = msgspec.to_builtins(Header())
    given = {k: v for k, v in msgspec.to_builtins(header).items() if v != defaults[k]}
    table: dict[str, Any] = {"dependencies": dependencies} if dependencies else {}
    table["tool"] = {"tvmrepro": {"format": FORMAT, **given}}
    lines = tomli_w.dumps(table).encode(errors="replace").decode().rstrip("\n").split("\n")
    return "".join(f"# {line}".rstrip() + "\n" for line in ("/// script", *lines, "///"))


def _warnings(chosen: Candidate, recipe: Recipe) -> Iterator[str]:
    tree, signatures = chosen.tree, recipe.header.signature
    if chosen.lacks:
        yield f"The script uses {', '.join(chosen.lacks[:6])} and never defines it."
    packages = names.imported(tree) - _PRESENT - set(_PACKAGES) - sys.stdlib_module_names
    if packages:
        yield (
            f"The script imports {', '.join(sorted(packages))}; add what provides it to "
            "`dependencies` in the header, or put it beside the recipe."
        )
    if not chosen.uses_tvm and recipe.header.needs_tvm:
        yield "The script does not use TVM."
    if not signatures:
        yield "No signature was found, so any crash or error out of TVM counts as reproduced."
    if not names.asserts(tree) and all(each.kind == "wrong-result" for each in signatures):
        yield "The script asserts nothing, so a wrong result passes until you add a check."
    if not (names.acts(tree) or names.uncalled_tests(tree) or names.needs_pytest(tree)):
        unused = ", ".join(names.unused_functions(tree)[:6])
        yield (
            f"The script {f'never calls {unused}' if unused else 'only defines things'}, so it "
            "passes unless the bug is in parsing it. Add the failing step, if there is one."
        )
    if re.search(r"@[\w.]*(?:requires_(?!llvm)\w+|skipif)", chosen.code):
        yield "The script has a test that pytest may skip here, and a skipped test passes."
    for later in chosen.left_out:
        yield f"The code at {later.place} goes on from the script, and was left out."
    if names.swallows_errors(tree):
        yield "The script catches errors and goes on, so it may pass while the bug is there."
