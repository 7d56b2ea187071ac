"""What each kind of target adds to a search's page and summary."""

from collections.abc import Callable, Sequence
from typing import Any

from idadv.reports.document import Section
from idadv.search.results import Run
from idadv.targets.frames import report as frames
from idadv.targets.scenes import report as whereabouts
from idadv.targets.uniform import report as uniform
from idadv.targets.views import report as views

_SECTIONS: dict[str, Callable[[Run], Sequence[Section]]] = {
    "scenes": whereabouts.sections,
    "uniform": uniform.sections,
    "frames": frames.sections,
    "views": views.sections,
}
_SUMMARIES: dict[str, Callable[[Run], dict[str, Any]]] = {
    "scenes": whereabouts.summary,
    "uniform": uniform.summary,
    "frames": frames.summary,
    "views": views.summary,
}


def own_sections(run: Run) -> Sequence[Section]:
    make = _SECTIONS.get(run.provenance["target"])
    return make(run) if make and run.provenance["lines"] else []


def own_summary(run: Run) -> dict[str, Any]:
    make = _SUMMARIES.get(run.provenance["target"])
    return make(run) if make and run.provenance["lines"] else {}
