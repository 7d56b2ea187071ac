import contextlib
import io
import json
import sys
from dataclasses import dataclass

import pytest
from browser import INSTALLED, chromium
from hypothesis import settings
from saved_plots import saved_plots
from support import CLASSES, TINY

import idadv
from idadv.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDADV_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("IDADV_WORKSPACE", str(tmp_path_factory.mktemp("workspace")))
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty current folder, with the default workspace in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("IDADV_WORKSPACE")
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "tiny.toml"
    path.write_text(TINY)
    return path


@pytest.fixture(scope="session")
def tiny_set(tiny, private_folders):
    return idadv.render_set(900, config=tiny, classes=CLASSES)


@pytest.fixture(scope="session")
def tiny_model(tiny_set):
    return idadv.train_model("resnet18", data=tiny_set)


@pytest.fixture(scope="session")
def tiny_run(tiny_model):
    return idadv.search_scenes("both", tiny_model, starts=14)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("downloads")) as opened:
        yield opened


@pytest.fixture
def check_pages(request):
    """Fails if a plot lacks its PDF or its numbers, or if a browser, where there is one, finds fault with a page."""

    def check(*paths):
        for path in paths:
            saved_plots(path)
        for path in paths if INSTALLED else ():
            assert request.getfixturevalue("browser").faults(path) == {}, path

    return check


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        assert self.code not in (0, None), self.out
        (line,) = [line for line in self.err.splitlines() if line.startswith("idadv: ")]
        assert self.err.endswith(line + "\n")
        return line


@pytest.fixture
def cli(monkeypatch):
    """Run the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["idadv", *map(str, arguments)])
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main()
        out.seek(0)
        return Finished(ended.value.code or 0, out.read(), err.getvalue())

    return run
