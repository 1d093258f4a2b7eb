"""`tvmrepro port`, for Python programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.install.confinement import confined
from tvmrepro.install.model import Identity
from tvmrepro.install.spec import find_install, find_patches
from tvmrepro.port import Rewrite, port_for
from tvmrepro.port.missing import Missing, missing_apis
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import load_recipe, recipe_paths
from tvmrepro.settings import Settings, load_settings
from tvmrepro.source.script import Script
from tvmrepro.store.files import write_atomically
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
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> PortedFile:
    """`tvmrepro port`: the script as this TVM spells it, also written to `output` if given."""
    settings = settings or load_settings()
    path = Path(script)
    if not path.is_file():
        path = recipe_paths(settings).get(str(script), path)
    source = _read_source(path, output)  # Before the install, which may take minutes.
    install = find_install(
        tvm, settings, notify, patches=find_patches(patch, revert, settings, notify)
    )
    install = confined(install, settings)
    ported = port_for(source, install, path)
    missing = missing_apis(Script(ported.text), install)
    result = PortedFile(ported.text, ported.rewrites, missing, path, output, install.identity)
    if output is not None:
        _write(output, result.data)
    return result


def _read_source(script: Path, output: Path | None = None) -> str:
    """The script's text. Raises if it is not Python, or if `output` cannot take the result."""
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
    if output is not None and output.is_dir():
        raise UsageError(f"{output} is a folder.", "give -o the name of a file")
    if output is not None and output.exists() and output.samefile(script):
        raise UsageError(f"{output} is the script itself.", "give -o another name")
    return source


def _write(output: Path, data: bytes) -> None:
    # Renaming onto /dev/stdout or a pipe would replace it.
    if output.exists() and not output.is_file():
        output.write_bytes(data)
    else:
        write_atomically(output.resolve(), data)
