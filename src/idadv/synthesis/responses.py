"""The files that a survey's participants send back. It does not import PyTorch."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from idadv.errors import IdadvError
from idadv.runs.files import read_json
from idadv.runs.formats import Format
from idadv.runs.jobs import name_some
from idadv.runs.progress import say
from idadv.synthesis.question import OPTIONS

FORMAT = Format("idadv-survey-answers", 1)
MAX_BYTES = 1 << 16

_SENT = re.compile(r"\.json\b|answers-[0-9a-f]{12}-", re.IGNORECASE)
_NOT_SENT = re.compile(r"\..*|(survey|scores)-[0-9a-f]+\.(html|json)")  # hidden files, and our own


class Response(BaseModel):
    format: Annotated[str, Field(pattern=f"^{FORMAT.name}$")]
    format_version: int
    survey: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
    participant: Annotated[str, Field(min_length=1, max_length=100)]
    answers: list[Annotated[int, Field(ge=0, lt=OPTIONS, strict=True)]]


def read_responses(given: Iterable[str | Path]) -> dict[Path, Response]:
    """From files and folders. A file that was sent twice counts once."""
    seen: dict[tuple[str, str], tuple[Path, Response]] = {}
    for path in (path for each in given for path in _files(Path(each).expanduser())):
        response = _read(path)
        first, earlier = seen.setdefault((response.survey, response.participant), (path, response))
        if earlier != response:
            raise IdadvError(f"{first} and {path} are one participant's, with different answers; remove one.")
    return dict(seen.values())


def _files(path: Path) -> list[Path]:
    """Mail programs and browsers change a file's ending, so none is left out in silence."""
    if path.is_file():
        return [path]
    sent = sorted(each for each in path.rglob("*") if each.is_file() and not _NOT_SENT.fullmatch(each.name))
    if not (files := [each for each in sent if _SENT.search(each.name)]):
        raise IdadvError(
            f"There are no answers at {path}; give --responses the participants' files, or their folder, unpacked."
        )
    if others := [each.name for each in sent if not _SENT.search(each.name)]:
        say(f"Not reading {name_some(others)}; unpack any answers among those, and end their names with .json.")
    return files


def _read(path: Path) -> Response:
    def refusal(cause: str) -> IdadvError:
        remedy = "remove it, or replace it with the file that the survey's page saved, unpacked"
        return IdadvError(f"{path} is not a survey's answers, {cause}; {remedy}.")

    if path.stat().st_size > MAX_BYTES:
        raise refusal("as it is too large")
    try:
        record = read_json(path)
    except (IdadvError, RecursionError):
        raise refusal("as it is not one whole JSON object") from None
    FORMAT.recognises(path, record)  # it refuses a newer one, and the model below names any other fault
    try:
        return Response.model_validate(record)
    except ValidationError as error:
        raise refusal(f"by its {'.'.join(map(str, error.errors()[0]['loc']))!r}") from None
