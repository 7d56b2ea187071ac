"""Layer a user's TOML file and flags over a preset, and say plainly what is wrong with them."""

import json
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from idadv.config.scene_parameters import SCALARS
from idadv.config.schema import Config, as_choice
from idadv.errors import IdadvError

PRESETS = ("paper", "quick")
MAX_CONFIG_BYTES = 1 << 20


def load_config(
    preset: str | None = None,
    file: str | Path | None = None,
    *,
    base: Config | None = None,
    flags: Mapping[str, Mapping[str, object]] | None = None,
) -> Config:
    """The named preset, else the file's own `preset`, else `base`, else `paper`; then `file`, then `flags`.

    `flags` is keyed like the file, and those that are None were not given.
    """
    changes = read_toml(Path(file)) if file is not None else {}
    named = as_choice(changes.pop("preset", None), PRESETS)
    preset = preset or named
    start = (
        base.model_dump() if base and preset in (None, base.preset) else _preset("paper" if preset is None else preset)
    )
    values = _validated(_merged(start, changes), f"{file}: ").model_dump()
    given = {name: {k: v for k, v in table.items() if v is not None} for name, table in (flags or {}).items()}
    return _validated(_merged(values, given), "")


def folded(name: str) -> str:
    """The same in any letter case, and from macOS, which stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()


def nearest(word: str, valid: Iterable[str]) -> str:
    return get_close_matches(word.lower(), list(valid), n=1, cutoff=0)[0]


def reason_for(problem: ErrorDetails) -> str:
    """Pydantic's, worded to follow a colon."""
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _preset(name: object) -> dict[str, Any]:
    if name not in PRESETS:
        raise IdadvError(f"There is no preset {name!r}; use {' or '.join(PRESETS)}.")
    return tomllib.loads(files("idadv.config").joinpath(f"presets/{name}.toml").read_text(encoding="utf-8"))


def read_settings(path: Path, kind_and_remedy: str) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_CONFIG_BYTES + 1)
    if len(content) > MAX_CONFIG_BYTES:
        raise IdadvError(f"{path} is over the limit of 1 MiB for {kind_and_remedy}.")
    return decoded(content, path)


def decoded(content: bytes, path: Path) -> str:
    """UTF-8, unless a byte-order mark says otherwise. Nothing is guessed."""
    try:
        return re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise IdadvError(
            f"Line {line} of {path} is not in the encoding UTF-8, and may be in Windows-1252; save the file as UTF-8."
        ) from None


def read_toml(path: Path, kind: str = "configuration", example: str = "render.size = 128") -> dict[str, Any]:
    if not (path := path.expanduser()).exists() or path.is_dir():
        raise IdadvError(f"There is no {kind} file {path}; give the path of a TOML file.")
    try:
        return tomllib.loads(read_settings(path, f"a {kind}; keep only the keys that you change"))
    except (ValueError, RecursionError) as error:
        raise IdadvError(f"{path} is not valid TOML ({error}); write lines such as: {example}") from None


def _merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(values)
    for key, change in changes.items():
        both_tables = isinstance(change, Mapping) and isinstance(values.get(key), Mapping)
        merged[key] = {**values[key], **change} if both_tables else change
    return merged


def _validated(values: Mapping[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise IdadvError(source + _explain(error.errors()[0], values)) from None


def _explain(problem: ErrorDetails, values: Mapping[str, Any]) -> str:
    path = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"there is no key {key!r}; the nearest valid one is {_nearest_key(path, problem['input'])!r}."
    value = values[path[0]][path[1]] if len(path) > 1 else values[path[0]]
    stated = f"[{key}]" if isinstance(value, Mapping) else f"{key} = {list(value) if type(value) is tuple else value!r}"
    limits = problem.get("ctx", {})
    reason = reason_for(problem)
    if (limit := limits.get("ge", limits.get("le"))) is not None:
        limit = int(limit) if limit == int(limit) else limit
        valid = [limit if end == problem["input"] else end for end in value] if isinstance(value, list) else limit
        reason += f"; the nearest valid value is {valid}"
    elif problem["type"] in ("tuple_type", "missing", "too_long", "model_type"):
        example = _preset("paper")[path[0]] | {key: list(each.limits) for key, each in SCALARS.items()}
        reason = f"it should look like {example[path[1]]}" if len(path) > 1 else f"it should be a table, [{key}]"
    return f"{stated} is not possible: {reason}."


def _nearest_key(path: list[str], value: object) -> str:
    tables = {name: table for name, table in _preset("paper").items() if isinstance(table, dict)}
    if len(path) == 1 and isinstance(value, Mapping):
        return nearest(path[0], tables)
    elsewhere = [f"{name}.{path[-1]}" for name, table in tables.items() if path[-1] in table]
    if elsewhere:
        return elsewhere[0]
    if len(path) > 1:
        return f"{path[0]}.{nearest(path[1], tables[path[0]])}"
    return nearest(path[0], ["preset", *(f"{name}.{key}" for name, table in tables.items() for key in table)])
