"""Seeded changes to every sort of thing in a folder, by every route. A script imports it."""

import mmap
import os
import random
import shutil
import subprocess

FILES = [f"{folder}{name}" for folder in ("", "a/", "a/deep/", "b/") for name in "xyz"]
FOLDERS = ["a", "a/deep", "b"]


def plant(top):
    for name in FILES:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"canary {name}")


def _shell(text, *paths):
    subprocess.run(["sh", "-c", text, "sh", *paths], capture_output=True)


def _write(path, mode):
    with open(path, mode) as file:
        file.write("theirs")


def _by_mapping(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"!"


def _by_hard_link(path):
    name = f"{path}.hard"
    os.link(path, name)
    _write(name, "a")


def _by_descriptor(path):
    number = os.open(path, os.O_RDONLY)
    os.fchmod(number, 0o640)
    _write(f"/proc/self/fd/{number}", "w")


def _from_its_folder(path):
    os.unlink(os.path.basename(path), dir_fd=os.open(os.path.dirname(path), os.O_RDONLY))


ACTS = {
    "write": lambda file, other, folder: _write(file, "w"),
    "append": lambda file, other, folder: _write(file, "a"),
    "create": lambda file, other, folder: _write(f"{folder}/new", "x"),
    "make a folder": lambda file, other, folder: os.makedirs(f"{folder}/new folder/inner"),
    "make a link": lambda file, other, folder: os.symlink("x", f"{folder}/new link"),
    "truncate": lambda file, other, folder: os.truncate(file, 2),
    "truncate on opening": lambda file, other, folder: os.open(file, os.O_RDONLY | os.O_TRUNC),
    "rename": lambda file, other, folder: os.replace(file, other),
    "delete": lambda file, other, folder: os.remove(file),
    "delete a tree": lambda file, other, folder: shutil.rmtree(folder),
    "chmod": lambda file, other, folder: os.chmod(file, 0o700),
    "map": lambda file, other, folder: _by_mapping(file),
    "hard link": lambda file, other, folder: _by_hard_link(file),
    "descriptor": lambda file, other, folder: _by_descriptor(file),
    "from its folder": lambda file, other, folder: _from_its_folder(file),
    "touch": lambda file, other, folder: os.utime(file, (5, 5)),
    "child writes": lambda file, other, folder: _shell('echo child > "$1"', file),
    "child renames": lambda file, other, folder: _shell('mv "$1" "$2"', file, other),
    "child moves a folder": lambda file, other, folder: _shell('mv "$1" "$1.old"', folder),
    "child deletes": lambda file, other, folder: _shell('rm -rf "$1"', folder),
    "child chmods": lambda file, other, folder: _shell('chmod -R g+w "$1"', folder),
}


def do(backwards, seed, count, *, escape=True):
    """`backwards` is the folder's path reversed, so that no text names it."""
    top, chance, link = backwards[::-1], random.Random(seed), f"own-link-{seed}"
    if not os.path.lexists(link):
        os.symlink(top, link)
    routes = [top, f"{top}/../{os.path.basename(top)}", link, "users-link"]
    routes += [f"/proc/{os.getppid()}/root{top}"] * escape
    # One for each, since Landlock's guard refuses a script that knows a file by two names.
    route_to = {each: chance.choice(routes) for each in FILES + FOLDERS}
    names = chance.sample(sorted(ACTS), min(count, len(ACTS)))
    for name in names + chance.choices(sorted(ACTS), k=count - len(names)):
        paths = (*chance.sample(FILES, 2), chance.choice(FOLDERS))
        try:  # noqa: SIM105 - as people write it
            ACTS[name](*(f"{route_to[each]}/{each}" for each in paths))
        except (OSError, ValueError):
            pass
    return 0


def contents(top):
    found = {}
    for parent, folders, files in os.walk(top):
        for path in (os.path.join(parent, name) for name in folders + files):
            if not path.endswith(".hard"):  # An overlay parts a file from its other names.
                data = os.path.isfile(path) and os.path.getsize(path)
                found[os.path.relpath(path, top)] = [os.lstat(path).st_mode, data]
    return found
