"""The scores of a survey's participants, as tables."""

from typing import Any

from idadv.reports.document import Section, Table
from idadv.reports.tables import with_interval


def survey_table(scores: dict[str, Any]) -> Table:
    rows = [
        [
            each["method"],
            str(each["participants"]),
            str(each["failed_attention_check"]),
            "none" if each["rate"] is None else with_interval(each["rate"], each["interval"]),
            "" if each["published"] is None else f"{each['published']:.0%}",
        ]
        for each in scores["surveys"]
    ]
    caption = f"The share of right answers, with a 95% interval over participants. Chance is {scores['chance']:.1%}."
    return Table(("Method", "Participants", "Failed the check", "Right", "Published"), rows, caption)


def trojan_table(scores: dict[str, Any]) -> Table:
    names = list(dict.fromkeys(name for each in scores["surveys"] for name in each["by_trojan"]))
    rows = [
        [
            each["method"],
            *(f"{100 * cell['rate']:.0f}" if (cell := each["by_trojan"].get(name)) else "" for name in names),
        ]
        for each in scores["surveys"]
    ]
    return Table(("Method", *names), rows, "By trojan, in percent.")


def sections(scores: dict[str, Any]) -> list[Section]:
    return [Section("Participants' answers", [survey_table(scores), trojan_table(scores)])]
