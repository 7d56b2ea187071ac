"""A stored file's name and version. Each feature declares its own `Format`, and docs/formats.md lists them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from idadv.errors import IdadvError
from idadv.runs.files import read_json, sealed, unseal, write_json


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    @property
    def header(self) -> dict[str, Any]:
        return {"format": self.name, "format_version": self.version}

    def write(self, path: Path, record: dict[str, Any], *, seal: bool = False, shared: bool = False) -> None:
        """With `seal`, an edit shows to whoever calls `unseal`."""
        whole = self.header | record
        write_json(path, sealed(whole) if seal else whole, shared=shared)

    def read(self, path: Path, if_foreign: str) -> dict[str, Any]:
        """A record of this version or an earlier one. `if_foreign` says what to do with any other file, or none."""
        record = read_json(path) if path.is_file() else {}
        if not self.recognises(path, record):
            raise IdadvError(if_foreign)
        return record

    def read_sealed(self, path: Path, if_foreign: str) -> dict[str, Any]:
        """The same, but refused if it has changed. One that a release wrote with no seal is taken as it is."""
        record = self.read(path, if_foreign)
        if not unseal(record, required=False):
            raise IdadvError(f"{path} was changed after it was written; restore it, or make it again with --force.")
        return record

    def recognises(self, path: Path, record: Mapping[str, Any]) -> bool:
        """One of a newer version is refused."""
        if record.get("format") != self.name or not isinstance(version := record.get("format_version"), Integral):
            return False
        if int(version) > self.version:
            raise IdadvError(f"{path} has format {version}, newer than this idadv's {self.version}; upgrade idadv.")
        return True
