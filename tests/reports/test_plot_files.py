import numpy as np
import pytest
from saved_plots import numbers_in, saved_plots

from idadv.errors import IdadvError
from idadv.reports.document import Cards, Folded, Picture, Plot, Plots, Section, write_document
from idadv.reports.export import write_plot
from idadv.reports.plot_files import plot_name
from idadv.reports.spreadsheets import as_csv
from idadv.reports.style import figure, png
from idadv.runs.jobs import claim


@pytest.fixture(scope="module")
def blank():
    with figure(0.1, 0.1, fitted=False) as drawn:
        return png(drawn)


@pytest.fixture
def write(tmp_path, blank):
    """A page with a plot of one number for each keyword. It gives what `plots/` then holds."""

    def write(**values):
        plots = [Plot(blank, name, pdf=b"%%PDF %d" % x, numbers=[{"x": x}]) for name, x in values.items()]
        write_document(tmp_path / "report.html", "", [Section("", plots)])
        return {path.name: path.read_text().split()[-1] for path in tmp_path.glob("plots/[!.]*")}

    return write


def test_a_page_that_is_written_again_leaves_no_stale_plot(write, tmp_path):
    assert write(a=1, b=2) == {"a.pdf": "1", "a.csv": "1", "b.pdf": "2", "b.csv": "2"}
    assert write(a=3, c=4) == {"a.pdf": "3", "a.csv": "3", "c.pdf": "4", "c.csv": "4"}
    write()
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_what_the_user_made_or_changed_is_neither_replaced_nor_deleted(write, tmp_path):
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/a.csv").write_text("mine")
    assert write(a=1, b=2) == {"a.csv": "mine", "a.2.pdf": "1", "a.2.csv": "1", "b.pdf": "2", "b.csv": "2"}
    (tmp_path / "plots/b.pdf").write_text("retouched")
    mine = {"a.csv": "mine", "b.pdf": "retouched"}
    assert write(a=3, b=4) == mine | {"a.2.pdf": "3", "a.2.csv": "3", "b.2.pdf": "4", "b.2.csv": "4"}
    assert write() == mine


def test_not_even_force_deletes_a_users_file_among_the_plots(write, tmp_path):
    def claimed():
        with claim(tmp_path, {}, lambda _: {}, force=True, contents=("report.html", "plots")) as job:
            return job

    write(a=1)
    assert not claimed().finished
    (tmp_path / "plots/mine.pdf").write_text("mine")
    with pytest.raises(IdadvError, match=r"holds plots/mine\.pdf,"):
        claimed()


def test_a_copy_without_its_hidden_list_gets_no_second_set_of_plots(write, tmp_path):
    first = write(a=1)
    (listing,) = tmp_path.glob("plots/.*")
    listing.unlink()
    assert write(a=1) == first


@pytest.mark.parametrize("kind", ["file", "link"])
def test_a_page_is_still_written_where_its_folder_cannot_be(write, tmp_path, capsys, kind):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "plots").write_text("mine") if kind == "file" else (tmp_path / "plots").symlink_to("elsewhere")
    assert write(a=1) == {}
    assert (tmp_path / "report.html").exists() and "not saved" in capsys.readouterr().err


def test_plots_are_found_in_every_part_and_each_gets_a_name_of_its_own(tmp_path, blank):
    plot = Plot(blank, "Rate: with a band", pdf=b"%PDF", numbers=[{"x": 1}])
    sections = [Section(title, [plot]) for title in ("模型一", "模型二", "Ёж", "ёж", "../", "😀")]
    sections.append(Section("Deep", [Plots([plot]), Section("", [Cards([[Folded("", [plot])]])])]))
    write_document(page := tmp_path / "two.html", "", sections)
    names = {"模型一-rate", "模型二-rate", "ёж-rate", "ёж-rate.2", "rate", "rate.2", "deep-rate", "deep-rate.2"}
    assert saved_plots(page).keys() == names
    write_document(page, "", [Section("", [plot, Picture(blank, "Drawn, but with no numbers")])])
    with pytest.raises(AssertionError, match="no numbers"):
        saved_plots(page)


def test_any_title_gives_a_plain_file_name():
    rng = np.random.default_rng(0)
    drawn = ["".join(map(chr, rng.integers(top, size=rng.integers(200)))) for top in (128, 0x3000, 0x110000) * 50]
    for name in (plot_name(title, "") for title in ["", "NUL", "com1", "\udcff", "模" * 300, "a℀b", *drawn]):
        assert 0 < len(name.encode()) <= 120 and name[0] != "-" and name not in ("nul", "com1")
        assert name.isprintable() and not set(name) & set('./\\:*?"<>| ')


def test_a_long_path_leaves_room_for_the_caption():
    assert plot_name("/a/b/c/d/e/f/g/h/i/j/vit, camera space", "Rate: x") == "h-i-j-vit-camera-space-rate"


def test_columns_are_broadcast_and_their_text_stays_text():
    columns = {"name": np.array([["=a"], ["b"]]), "x": np.array([-1, 0]), "+y": np.float32([[0.1, 2], [3, 4]])}
    assert as_csv(columns).decode().split() == ["name,x,'+y", "'=a,-1,0.1", "'=a,0,2.0", "b,-1,3.0", "b,0,4.0"]


def test_a_lone_plot_replaces_its_own_earlier_files_and_no_others(tmp_path, capsys):
    (tmp_path / "taken.csv").write_text("mine")
    with figure(0.1, 0.1, fitted=False) as drawn:
        for x, name in enumerate(["free.png", "free.svg", "taken.png"]):
            write_plot(drawn, [{"x": x}], tmp_path / name)
    assert numbers_in(tmp_path / "free.csv") == [{"x": 1}]
    assert (tmp_path / "free.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "taken.csv").read_text() == "mine" and (tmp_path / "taken.png").exists()
    assert "taken.csv is in the way" in capsys.readouterr().err
