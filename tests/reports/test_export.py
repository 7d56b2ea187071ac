import csv

from idadv.reports.document import Table
from idadv.reports.export import write_latex
from idadv.reports.spreadsheets import write_csv


def test_a_spreadsheet_gets_numbers_as_numbers_and_names_as_text(tmp_path):
    records = [{"model": "=1+1", "change": -0.25, "random": {"interval": [0.1, 0.3]}}, {"model": 'a,"b"', "more": None}]
    write_csv(tmp_path / "t.csv", records)
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["model", "change", "random.interval.low", "random.interval.high", "more"],
        ["'=1+1", "-0.25", "0.1", "0.3", ""],
        ['a,"b"', "", "", "", ""],
    ]


def test_latex_gets_names_as_text(tmp_path):
    write_latex(tmp_path / "t.tex", Table(["Model", "Rate"], [[r"\input{a_b}&", "5%"]]))
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert (lines[0], lines[4]) == (r"\begin{tabular}{lr}", r"\textbackslash{}input\{a\_b\}\& & 5\% \\")
