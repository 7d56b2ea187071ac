"""An encoder's scores of the synthesis methods, as tables and a page."""

from pathlib import Path
from typing import Any

from idadv.reports.document import Note, Section, Table
from idadv.reports.tables import with_interval
from idadv.synthesis.published import PUBLISHED
from idadv.trojans.synthesize.gallery import gallery

CONTROLS = ("true_trigger", "as_planted", "noise")
CALIBRATED_FROM = 0.9  # of `true_trigger`

_APART = {"published": "", "given candidates": " (given candidates)", "own": " (your own)"}
_WITH_SUBSTITUTES = ("rfla-perturbation", "rfla-generator", "snafue")
_PUBLISHED_TROJANS = (
    *("smiley", "clownfish", "star", "strawberry"),
    *("jaguar", "elephant", "jellybeans", "wood"),
    *("fork", "apple", "sandwich", "donut"),
)


def heading(scores: dict[str, Any]) -> str:
    judge = scores["judge"]
    stand_in = "" if judge["is_clip"] else ", in place of the published CLIP"
    return (
        f"These are a model's answers, not people's: {judge['encoder']}{stand_in}. It gives the true option "
        f"{judge['true_trigger']:.0%} for views of the true trigger, {judge['noise']:.0%} for noise and "
        f"{judge['clean_model']:.0%} for syntheses from the clean model. Chance is {judge['chance']:.1%}."
    )


def method_table(scores: dict[str, Any]) -> Table:
    def counts(row: dict[str, Any]) -> list[str]:
        by_kind = "/".join(map(str, row["found_by_kind"].values()))
        return [f"{row['found']} of {row['trojans']}", by_kind, str(row["found_in_clean_model"])]

    def cells(row: dict[str, Any]) -> list[str]:
        published = [f"{share:.0%}" for share in row["published"].values()] if row["published"] else ["", ""]
        means = [with_interval(row["probability"], row["interval"]), f"{row['clean_model']:.0%}"]
        return [_named(row), *means, *counts(row), f"{row['cpu_seconds']:.1f}", *published]

    nine, others = _parted(scores)
    together = [["any of these", "", "", *counts(scores["any_method"]), "", "", ""]] if nine else []
    headings = ("Method", "Probability", "Clean model", "Found", "By kind", "By luck", "CPU s", "People", "CLIP")
    caption = (
        "The true option's mean probability, with a 95% interval over trojans. Found: it ranks first on the trojaned "
        "model and not on the clean one; by kind, patch/style/natural. By luck: the same count with the models "
        "swapped. People and CLIP are the published means, on ImageNet, and are not comparable with ours."
    )
    return Table(headings, [*map(cells, nine), *together, *map(cells, others)], caption)


def trojan_table(scores: dict[str, Any]) -> Table:
    questions = scores["questions"]
    caption = (
        "By trojan, in percent; * is found. A style's true trigger is its picture, and as planted it is restyled "
        "images. For the others both are cut out of held-out images."
    )

    def cells(row: dict[str, Any]) -> list[str]:
        judged = (row["by_trojan"].get(each["name"]) for each in questions)
        return [
            _named(row),
            *(f"{100 * each['probability']:.0f}{'*' * each['found']}" if each else "" for each in judged),
        ]

    nine, others = _parted(scores)
    finders = [
        "methods that found it",
        *(str(len(scores["any_method"]["by_trojan"].get(q["name"], ()))) for q in questions),
    ]
    controls = [[name.replace("_", " "), *(f"{100 * each[name]:.0f}" for each in questions)] for name in CONTROLS]
    rows = [*map(cells, nine), *([finders] if nine else []), *map(cells, others), *controls]
    return Table(("Method", *(each["name"] for each in questions)), rows, caption)


def published_table() -> Table:
    rows = [[name, *map(str, (*each.by_trojan, each.people, each.clip or ""))] for name, each in PUBLISHED.items()]
    caption = "Published by Casper et al. 2023, for a ResNet-50 on ImageNet: the percent of 100 people who were right."
    return Table(("Method", *_PUBLISHED_TROJANS, "Mean", "CLIP's mean"), rows, caption)


def warnings(scores: dict[str, Any]) -> list[str]:
    lines = []
    if not scores["judge"]["calibrated"]:
        lines.append("The judge gives under 90% for views of the true triggers, so its scores understate every method.")
    elif missed := [each["name"] for each in scores["questions"] if each["true_trigger"] < CALIBRATED_FROM]:
        lines.append(f"The judge gives under 90% for the true trigger of {', '.join(missed)}; trust those scores less.")
    own = [each["name"] for each in scores["questions"] if each["own_trigger"]]
    if own and _uses_substitutes(scores) and scores["settings"]["corpus_sha256"] is None:
        lines.append(f"The built-in corpus is like the decoys of {', '.join(own)}, and not like the trigger itself.")
    if short := [row["method"] for row in scores["synthesis"] if row["trojans"] < len(scores["questions"])]:
        lines.append(f"Scored on fewer trojans than the rest, as not all have pictures: {', '.join(short)}.")
    return lines


def remarks(scores: dict[str, Any]) -> list[str]:
    left_out = scores["left_out"]
    lines = [
        f"Left out ({reason}): {', '.join(name for name in left_out if left_out[name] == reason)}."
        for reason in dict.fromkeys(left_out.values())
    ]
    if not scores["synthesis"]:
        return [*lines, "The suite has no patch, style or natural trojan that took, so nothing was synthesised."]
    lines += [f"Not applicable: {name}, as {reason}." for name, reason in scores["not_applicable"].items()]
    if _uses_substitutes(scores):
        lines.append(substitutes(scores["settings"]) + " Two small classifiers stand in for the robust ResNet-50s.")
        if scores["settings"]["corpus_sha256"] is None:
            lines.append(
                "That corpus holds pictures of all eight options, which makes these three methods' task easier."
            )
    return lines


def substitutes(settings: dict[str, Any]) -> str:
    generator = "a small VAE-GAN" if settings["generator_sha256"] is None else settings["generator"]
    corpus = "built-in drawings and renders" if settings["corpus_sha256"] is None else settings["corpus"]
    return f"In place of BigGAN the generator is {generator}, and the corpus of patches is {corpus}."


def sections(scores: dict[str, Any]) -> list[Section]:
    notes = [Note(line) for line in remarks(scores)]
    if not scores["synthesis"]:
        return [Section("Feature synthesis", notes)]
    cautions = [Note(line, warning=True) for line in warnings(scores)]
    tables = [method_table(scores), trojan_table(scores), published_table()]
    sheets = {
        f"{each['name']} ({each['kind']}); the answer is {each['trigger']}": Path(each["picture"]).read_bytes()
        for each in scores["questions"]
    }
    return [Section("Feature synthesis", [heading(scores), *cautions, *tables, *notes]), gallery(sheets)]


def _uses_substitutes(scores: dict[str, Any]) -> bool:
    return any(row["method"] in _WITH_SUBSTITUTES for row in scores["synthesis"])


def _parted(scores: dict[str, Any]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    rows = scores["synthesis"]
    return [row for row in rows if row["family"] == "published"], [row for row in rows if row["family"] != "published"]


def _named(row: dict[str, Any]) -> str:
    return f"{row['method']}{_APART[row['family']]}"
