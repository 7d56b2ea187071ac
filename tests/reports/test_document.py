import socket

import numpy as np
import pytest
from browser import NARROW, WIDE

from idadv.reports.document import (
    Cards,
    Facts,
    Folded,
    Note,
    Picture,
    Plots,
    Section,
    Table,
    Tiles,
    write_document,
)
from idadv.reports.style import figure, png
from idadv.runs.pictures import encode

DOT = encode(np.zeros((2, 2), np.uint8))
MODELS = ["resnet18", "antialiased", "shift-invariant", "vit", "deit", "deit-distilled", "resnet18-10k", "resnet18-30k"]
SCROLLING = "[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth).length"


def every_part(name):
    picture, table = Picture(DOT, name), Table([name], [[name]], name)
    parts = [name, Note(name), table, picture, Plots([picture]), Tiles([Picture(DOT, "")], name), Facts({"term": name})]
    return [Section(name, [Section(name, parts), Cards([[Folded(name, parts), *parts]])])] * 4


@pytest.fixture
def page(tmp_path):
    def write(sections, title="A page"):
        write_document(tmp_path / "page.html", title, sections)
        return tmp_path / "page.html"

    return write


def test_every_part_keeps_a_name_as_text_and_wraps_it(page, check_pages):
    name = '"><script>' + "W" * 200
    path = page(every_part(name), name)
    assert "<script>" not in path.read_text()
    assert path.read_text().count("&#34;&gt;&lt;script&gt;") == 2 + 4 * (4 + 3 * 12)
    check_pages(path)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("base64,iVBOR", "base64,AAAAA", {"broken image"}),
        ('alt="Picture 1. name"', 'alt=""', {"no alt text"}),
        ("</body>", "<script>1</script></body>", {"console"}),  # which the page's policy forbids
        ("</body>", '<p style="width: 500px">wide</p></body>', {f"overflow at {NARROW}"}),
        ("</style>", "@media (min-width: 1000px) { h1 { width: 2000px } }</style>", {f"overflow at {WIDE}"}),
    ],
)
def test_a_planted_fault_is_found(browser, page, old, new, expected):
    path = page(every_part("name"))
    path.write_text(path.read_text().replace(old, new, 1))
    assert browser.faults(path).keys() == expected


def test_a_request_is_found_whether_or_not_it_succeeds(browser, tmp_path):
    (tmp_path / "beside.png").write_bytes(DOT)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/style.css"
        (tmp_path / "page.html").write_text(
            f'<link rel="stylesheet" href="{address}"><img alt="A dot" src="beside.png">'
        )
        assert set(browser.faults(tmp_path / "page.html")["request"]) == {address, (tmp_path / "beside.png").as_uri()}


def test_tables_of_eight_models_fit_a_wide_page_and_scroll_in_their_boxes_on_a_narrow_one(browser, page):
    rate, change = "100% (100-100)", "+48 (+18 to +71)"
    headings = ["Space", "Model", "Search", "Common starts", "Clean accuracy", "Attack rate", "Confirmed rate"]
    headings += ["Change", "Within 1%", "Within 5%", "Median distance", "Median queries", "Published rate"]
    cells = ["1,000", "100%", rate, rate, change, "100%", "100%", "11.63%", "127.5", "71%"]
    rates = Table(headings, [["camera", model, "diagonal CMA-ES", *cells] for model in MODELS], names=3)
    rows = [["camera", model, "300", *["50% (25-100) / 33%"] * 8] for model in MODELS]
    transfer = Table(["Space", "Failures of", "Count", *MODELS], rows, names=2)
    paths = Table(["Model", *["/a/long/path/" * 8] * 2], [["/a/long/path/" * 8, rate, rate]])
    assert browser.faults(page([Section("Study", [rates, transfer, paths])])) == {}
    assert browser.value_of(SCROLLING) == 0
    browser.resize(NARROW)
    assert browser.value_of(SCROLLING) == 3


def test_a_plot_is_sized_by_its_inches():
    with figure(4, 1, fitted=False) as drawn:
        assert Picture(png(drawn), "").width == 440


def test_a_wide_picture_scrolls_on_a_narrow_page_rather_than_shrink_past_reading(browser, page):
    assert browser.faults(page([Section("", [Picture(encode(np.zeros((9, 1000), np.uint8)), "wide")])])) == {}
    assert browser.value_of("document.images[0].width") == 1000
    browser.resize(NARROW)
    assert (browser.value_of("document.images[0].width"), browser.value_of(SCROLLING)) == (620, 1)
