"""`tvmrepro port`, for Python programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.install.confinement import confined
from tvmrepro.install.model import Identity
from tvmrepro.install.spec import find_install, find_patches
from tvmrepro.install.strangers import context_for_patches
from tvmrepro.port import Rewrite, port_for
from tvmrepro.port.missing import Missing, missing_apis
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import load_recipe, recipe_paths
from tvmrepro.settings import Context, Settings
from tvmrepro.source.script import Script
from tvmrepro.store.outputs import Output
from tvmrepro.text import encode_script, read_text


@dataclass(frozen=True)
class PortedFile:
    text: str
    rewrites: tuple[Rewrite, ...]
    missing: tuple[Missing, ...]
    """What the result still names and the install lacks. A run fails only if it gets there."""
    script: Path = Path()
    output: Path | None = None
    tvm: Identity = field(default_factory=lambda: Identity("none", "none"))

    @property
    def data(self) -> bytes:
        """What a file that holds `text` should contain."""
        return encode_script(self.text)

    def document(self) -> dict[str, object]:
        return {
            "script": str(self.script),
            "output": str(self.output) if self.output else None,
            "tvm": {"version": self.tvm.version, "commit": self.tvm.commit},
            "text": self.text,
            "rewrites": [asdict(each) for each in self.rewrites],
            "missing": [asdict(each) for each in self.missing],
        }


def port(
    script: str | Path,
    *,
    tvm: str | None = None,
    output: Path | None = None,
    force: bool = False,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> PortedFile:
    """`tvmrepro port`: the script as this TVM spells it, also written to `output` if given."""
    context = Context.of(settings, notify)
    path = Path(script)
    if not path.is_file():
        path = recipe_paths(context.settings).get(str(script), path)
    # Before the install, which may take minutes.
    source, inputs = _read_source(path), {path: "the script itself"}
    target = output and Output(output, "program", force=force, inputs=inputs, notify=notify)
    patches = find_patches(patch, revert, context)
    context = context_for_patches(patches, context)
    install = confined(find_install(tvm, context, patches=patches), context.settings)
    ported = port_for(source, install, path)
    missing = missing_apis(Script(ported.text), install)
    written = target.write(encode_script(ported.text)) if target else None
    return PortedFile(ported.text, ported.rewrites, missing, path, written, install.identity)


def _read_source(script: Path) -> str:
    """The script's text. Raises if it is not Python."""
    source = load_recipe(script).source if script.suffix == ".ipynb" else read_text(script)
    try:
        Script(source)
    except SyntaxError as error:
        raise UsageError(
            f"{script}, line {error.lineno}: this is not valid Python ({error.msg}).",
            "correct it; for an issue or a mail, use `tvmrepro import`",
        ) from error
    except (RecursionError, MemoryError) as error:
        raise UsageError(
            f"{script} nests too deeply to parse.", "split its longest expression"
        ) from error
    return source
