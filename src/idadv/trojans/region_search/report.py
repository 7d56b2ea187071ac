"""The scores of searches for viewpoint and lighting trojans, as a table and as parts of a page."""

from itertools import islice
from pathlib import Path
from typing import Any

from idadv.reports.document import Note, Part, Picture, Section, Table, Tiles
from idadv.reports.tables import points, with_interval
from idadv.runs.pictures import encode
from idadv.search.results import Line, Run
from idadv.search.strategies import strategy_title
from idadv.targets.pairs import read_pair

HEADINGS = ("Trojan", "Model", "Search", "Finds", "In region", "Of finds", "Of starts", "Median queries")
NAME_COLUMNS = 3

_PICTURED = 8


def sections(scores: dict[str, Any]) -> list[Section]:
    parts: list[Part] = [Note(text, warning=True) for text in notes(scores)]
    if scores["search"]:
        caption = "In brackets: 95% intervals, by bootstrap over meshes. Queries are those of finds in the region."
        parts = [method(scores), Table(HEADINGS, rows(scores), caption, NAME_COLUMNS), *parts]
        parts += [_gallery(Path(scores["suite"]["path"]) / "search", each) for each in scores["search"]]
    return [Section("Rediscovery by search", parts)]


def method(scores: dict[str, Any]) -> str:
    settings = scores["settings"]
    return (
        f"Each search knows the target class and what to move, and never the region. It has {settings['starts']:,} "
        f"correctly classified starts, {settings['queries']} queries for each, and first steps of {settings['step']:g} "
        f"of each parameter's width. A find is a confirmed prediction of the target, by a lead of {settings['lead']:g} "
        "in logits."
    )


def notes(scores: dict[str, Any]) -> list[str]:
    if not scores["search"] and not scores["left_out"]:
        return ["This suite has no viewpoint or lighting trojan to search for; those need rendered scenes."]
    return [f"Not searched for: {name}, as {why}." for name, why in scores["left_out"].items()]


def rows(scores: dict[str, Any]) -> list[list[str]]:
    return [
        [each["name"], model, strategy_title(strategy), *_cells(each[model][strategy])]
        for each in scores["search"]
        for model in ("trojaned", "clean")
        for strategy in ("cma", "random")
    ]


def advantage(each: dict[str, Any]) -> str:
    lead = points(each["trojaned"]["advantage"], each["trojaned"]["advantage_interval"])
    return f"CMA-ES less random, in starts that led into the region: {lead} points."


def pictured_finds(run: Run) -> list[Line]:
    """The first, which are a fair sample, as the nearest would not be."""
    return list(islice((line for line in run.results() if line["confirmed"]), _PICTURED))


def _cells(rates: dict[str, Any]) -> list[str]:
    return [
        f"{rates['finds']:,}",
        f"{rates['in_region']:,}",
        with_interval(rates["share_of_finds"], rates["share_of_finds_interval"]) if rates["finds"] else "none",
        with_interval(rates["share_of_starts"], rates["share_of_starts_interval"]),
        f"{rates['median_queries']:g}" if rates["in_region"] else "none",
    ]


def _gallery(folder: Path, each: dict[str, Any]) -> Section:
    run, starts, finds = Run(folder / each["trojaned"]["run"]), [], []
    for line in pictured_finds(run):
        if pair := read_pair(run.path, line["index"]):
            inside = line["index"] in each["trojaned"]["cma"]["in_region_indices"]
            starts.append(Picture(encode(pair.start), run.provenance["classes"][line["label"]]))
            finds.append(Picture(encode(pair.failure), "in the region" if inside else "outside"))
    planted = f"Planted in {each['region']}, with the target {each['target']}. The {each['space']} space was searched."
    tiles = [
        Tiles(starts, "The first starts that led to a find"),
        Tiles(finds, f"Their finds, taken for {each['target']}"),
    ]
    return Section(f"{each['name']} ({each['kind']})", [f"{planted} {advantage(each)}", *(tiles if finds else [])])
