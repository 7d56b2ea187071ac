import base64
import csv
import io
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from support import DATA, needs_real_data, write_box, write_boxes

import idadv
from idadv.config import Config
from idadv.scenes.parameters import Scenes
from idadv.targets.pairs import nearest_failures
from idadv.targets.scenes.density_plots import density_plots


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def pictures(self, alt):
        sources = [found["src"] for tag, found in self.tags if tag == "img" and alt in found["alt"]]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))) for source in sources]


def test_the_report_is_self_contained_and_its_pictures_fool_the_model(tiny_run, tiny_model):
    page, shown, classifier = Page(tiny_run.report), nearest_failures(tiny_run), tiny_model.load("cpu")
    assert all(found[key].startswith("data:") for _, found in page.tags for key in ("src", "href") if key in found)
    assert len(page.pictures("against change")) == len(page.pictures("against queries")) == 1
    assert f"{tiny_run.summary['median_motion']:.1f}%" in page.text
    for alt, key in (("The start", "label"), ("The failure", "predicted")):
        assert classifier.logits(np.stack(page.pictures(alt))).argmax(axis=1).tolist() == [line[key] for line in shown]


def test_the_shares_of_each_parameters_bins_add_up(tiny_run):
    starts = Scenes.from_records([line["start"] for line in tiny_run.results()])
    config = Config.model_validate(tiny_run.provenance["config"])
    rows = [row for plot in density_plots(config, "camera", starts, starts[:7]) for row in plot.numbers]
    bins = [row for row in rows if row["panel"] == "field of view (degrees)"]
    assert [row["density"] for row in bins] == pytest.approx([1 / 8] * 8, abs=0.01)
    assert [7 * row["failures"] for row in bins] == pytest.approx(np.histogram(starts.camera[:7, 9], 8, (38, 50))[0])


def test_a_page_takes_the_stored_breakdowns(tiny_run, tmp_path, monkeypatch):
    copy = shutil.copytree(tiny_run.path, tmp_path / "run")
    monkeypatch.delattr("idadv.search.summary.Tallies.breakdowns")
    text = Page(idadv.write_report(copy)).text
    assert all(name in text for name in tiny_run.summary["by_coverage"])
    assert "Every start and failure lies inside the model's training distribution" in text


def test_names_stay_text_in_pages_spreadsheets_and_terminals(cli, tiny, workspace):
    classes = ("<script>$x^{$\x1b[31m", "=cmd|'calc'")
    root = write_boxes(workspace.parent / "boxes", classes)
    images = idadv.render_set(60, config=tiny, meshes=root)
    model = idadv.train_model("resnet18", data=images, epochs=1)
    (workspace.parent / "far.toml").write_text("search.step = 1")
    outputs = [cli("search", "--starts", 8, "--config", "far.toml"), cli("eval", "--n", 8), cli("meshes", root)]
    outputs.append(cli("churchwindow", "--step", 0.5))
    assert model.classes == classes
    assert [(done.code, "\x1b" in done.out + done.err) for done in outputs] == [(0, False)] * 4
    page = Page(next(workspace.glob("searches/*/report.html")))
    assert "<script>" in page.text
    assert "script" not in [tag for tag, _ in page.tags]
    with next(workspace.glob("meshes/*.csv")).open(encoding="utf-8") as file:
        assert sum(row["path"].startswith("'=cmd") for row in csv.DictReader(file)) == 5


def test_meshes_reports_in_the_files_own_units_and_draws_each(cli, workspace):
    write_box(workspace.parent / "some" / "a" / "box.OBJ", (1, 2, 3))
    (workspace.parent / "some" / "cloud.obj").write_text("v 0 0 0\n")
    found = cli("meshes", "some", "--json").json
    assert found["meshes"] == [{"path": "a/box.OBJ", "triangles": 12, "area": 22, "extents": [1, 2, 3]}]
    assert [each["path"] for each in found["refused"]] == ["cloud.obj"]
    assert (np.asarray(Image.open(found["contact_sheet"]))[:128, :128].max(axis=2) > 60).mean() > 0.15


@needs_real_data
def test_meshes_gives_the_whole_wild_table(cli, workspace):
    found = cli("meshes", DATA / "wild", "--json").json
    read = {mesh["path"]: mesh for mesh in found["meshes"]}
    with (DATA / "wild" / "EXPECTED.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {each["path"] for each in found["refused"]} == {row["file"] for row in rows if row["expected"] != "load"}
    for row in (row for row in rows if row["expected"] == "load"):
        mesh = read.pop(row["file"])
        assert mesh["triangles"] == int(row["triangles"])
        assert mesh["area"] == pytest.approx(float(row["area"]), rel=0.02 if "allow 2%" in row["special"] else 1e-4)
        assert mesh["extents"] == pytest.approx([float(row[f"extent_{axis}"]) for axis in "xyz"], rel=1e-4, abs=1e-6)
    assert not read
