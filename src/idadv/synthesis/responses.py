"""The files that a survey's participants send back. It does not import PyTorch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from idadv.errors import IdadvError
from idadv.runs.files import read_json, refuse_newer
from idadv.synthesis.question import OPTIONS

FORMAT = "idadv-survey-answers"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 16


class Response(BaseModel):
    format: Literal["idadv-survey-answers"]
    format_version: int
    survey: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
    participant: Annotated[str, Field(min_length=1, max_length=100)]
    answers: list[Annotated[int, Field(ge=0, lt=OPTIONS, strict=True)]]


def read_responses(given: Iterable[str | Path]) -> dict[Path, Response]:
    """From files, and from the JSON files under folders. A file that was sent twice counts once."""
    seen: dict[tuple[str, str], tuple[Path, Response]] = {}
    for path in (path for each in given for path in _files(Path(each).expanduser())):
        response = _read(path)
        first, earlier = seen.setdefault((response.survey, response.participant), (path, response))
        if earlier != response:
            raise IdadvError(f"{first} and {path} are one participant's, with different answers; remove one.")
    return dict(seen.values())


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = (each for each in path.rglob("*") if each.suffix.lower() == ".json" and not each.name.startswith("."))
    if not (files := sorted(found)):
        raise IdadvError(f"There are no answers at {path}; give --responses the participants' files, or their folder.")
    return files


def _read(path: Path) -> Response:
    remedy = "remove it, or ask for the file that the survey's page saved"
    if path.stat().st_size > MAX_BYTES:
        raise IdadvError(f"{path} is too large to be a survey's answers; {remedy}.")
    try:
        response = Response.model_validate(read_json(path))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise IdadvError(f"{path} is not a survey's answers, by its {where!r}; {remedy}.") from None
    refuse_newer(path, response.format_version, FORMAT_VERSION)
    return response
