"""Files of ours in a folder that may hold a user's too. Ours are listed with their hashes, and are unchanged."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from idadv.runs.files import atomic, file_digest, is_litter, write_text

CHECKSUMS = ".idadv.sha256"  # as `sha256sum` writes them


def own_files(folder: Path) -> dict[str, str]:
    """The hash of each, by its name."""
    if not (listing := folder / CHECKSUMS).is_file():
        return {}
    lines = (line.partition("  ") for line in listing.read_text(encoding="utf-8", errors="replace").splitlines())
    listed = {name: digest for digest, _, name in lines}
    present = (path for path in folder.iterdir() if path.name in listed and not path.is_symlink())
    return {path.name: listed[path.name] for path in present if _digest(path) == listed[path.name]}


def users_files(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return [folder]
    ours = own_files(folder)
    return sorted(path for path in folder.iterdir() if path.name not in ours and not is_litter(path.name))


def replace_own_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Afterwards these are all of ours. The caller chooses names that no file of the user's has.

    The order is such that the list names every file of ours, wherever the process is stopped.
    """
    old, new = own_files(folder), {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    if old == new:
        return
    for name in (name for name in old if old[name] != new.get(name)):
        (folder / name).unlink(missing_ok=True)
    if new:
        write_text(folder / CHECKSUMS, "".join(f"{new[name]}  {name}\n" for name in new), shared=True)
    else:
        (folder / CHECKSUMS).unlink(missing_ok=True)
    for name in (name for name in new if old.get(name) != new[name]):
        with atomic(folder / name, shared=True) as temporary:
            temporary.write_bytes(files[name])
    if not any(folder.iterdir()):
        folder.rmdir()


def _digest(path: Path) -> str | None:
    try:
        return file_digest(path)
    except OSError:  # a folder, or a file that another writer of the same page has just removed
        return None
