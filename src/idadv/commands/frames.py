"""What only a search of video frames takes and prints."""

import click

import idadv
from idadv.commands import options
from idadv.commands.output import table

OPTIONS = options.together(
    options.number("--window", 5, "How many frames to each side of a video's start are tried."),
    click.option("--ignore-gaps", is_flag=True, help="Count a video's files as consecutive, whatever their numbers."),
)


def lines(run: "idadv.Run") -> list[str]:
    from idadv.reports.frames import describe_data, warnings, window_table

    if not (summary := run.summary)["starts"]:
        return []
    rates = window_table(summary)
    return ["", *table(rates.headings, rates.rows), describe_data(summary), *warnings(summary)]
