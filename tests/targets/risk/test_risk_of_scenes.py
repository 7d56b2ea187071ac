import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import idadv
from idadv.pipeline.model_loader import ModelOptions
from idadv.pipeline.model_on_scenes import SceneOptions
from idadv.runs.options import RunOptions
from idadv.scenes.limits import Limit
from idadv.scenes.moves import orbit_degrees
from idadv.scenes.parameters import POSITION, Scenes
from idadv.search.judge import judge_answers
from idadv.search.protocols import Answers
from idadv.targets.draws.job import Desk
from idadv.targets.draws.scenes import SceneSubject, open_scenes
from idadv.targets.draws.subject import Subject
from idadv.targets.draws.table import Draws
from idadv.targets.risk.plan import Plan
from idadv.targets.risk.scenes import NeighbourEvent, SceneEvent
from idadv.targets.risk.summary import summarise


@pytest.fixture(scope="module")
def subject(tiny_model):
    where = RunOptions.given(None, None, False)
    with open_scenes(ModelOptions(tiny_model, None, None, None), SceneOptions(), where, ()) as opened:
        return opened


@dataclass(frozen=True)
class Planted(SceneSubject):
    """It renders nothing, and is wrong from a cap of directions overhead."""

    share: float = 0

    def judged_scenes(self, numbers, meshes, scenes, studio=None):
        heights = scenes.camera[:, 1] / np.linalg.norm(scenes.camera[:, POSITION], axis=1)
        logits, labels = np.column_stack([1 - 2 * self.share - heights, 0 * heights]), np.zeros(len(scenes), int)
        answers = Answers(logits, np.ones(len(scenes), bool))
        found = judge_answers(labels, answers, self.scenes.distribution.contains(scenes))
        return Draws.of(numbers, labels, [None] * len(scenes), found)

    def facts(self, draws):
        return {}

    def at_once(self, ray):
        return 1000


def split(event, folder, queries):
    desk = Desk(event.subject, folder, RunOptions.given(folder, None, False))
    draws = Plan(event, queries, "splitting", 0).gather(desk)
    identity = {"within": getattr(event, "limit", None), "space": None}
    made = {"labels": event.subject.labels | {"warnings": []}, "identity": identity, "probes": 0}
    return summarise(event.subject.provenance | desk.notes | made, draws)


def test_chains_keep_the_scenes_distribution(subject, tmp_path):
    found = split(SceneEvent(Planted(**vars(subject), share=1e-4)), tmp_path, 8000)
    assert 2e-5 < found["interval"][0] < 1e-4 < found["interval"][1] < 5e-4 and found["queries"] <= 8000


def test_the_risk_near_a_correct_scene_is_that_of_crossing_the_edge(subject, tmp_path):
    """From a hemisphere, a step that is uniform in a small disc of radius r crosses with probability 2r / 3 pi."""
    found = split(NeighbourEvent(Planted(**vars(subject), share=0.5), Limit.parse("1deg"), "camera"), tmp_path, 12_000)
    low, high = found["interval"]
    assert low < 2 * np.radians(1) / (3 * np.pi) < high < 4 * low and found["queries"] <= 12_000
    assert found["accuracy"] == pytest.approx(0.5, abs=0.05) and found["noise_alone"]["probability"] == 0


def test_a_batch_is_judged_as_its_problems_are_and_a_worker_can_take_it(subject):
    expected, found = Subject.classify(subject, range(5, 25)), SceneEvent(subject).classify(range(5, 25))
    assert found.groups == expected.groups
    for name, column in expected.columns.items():
        np.testing.assert_array_equal(found[name], column, name)
    assert pickle.loads(pickle.dumps(Plan(SceneEvent(subject), 10, "auto", 0))).event.subject.inputs == subject.inputs


def test_the_command_shows_failures_near_correct_scenes(cli, tiny_model, check_pages):
    found = cli("risk", "--model", tiny_model.folder, "--within", "60deg", "--queries", 200, "--json").json
    assert found == idadv.estimate_risk(tiny_model, within="60deg", queries=200)
    assert (
        found["queries"] == round(found["draws"] / found["accuracy"]) + found["draws"] + found["noise_alone"]["draws"]
    )
    for part in ("classes", "meshes"):
        assert sum(each["failures"] for each in found[part]) == found["failures"] > 0
    for example in found["examples"]:
        record = json.loads(Path(found["path"], "failures", f"{example['name']}.json").read_text())
        start, failure = (Scenes.from_records([record[side]]) for side in ("start", "failure"))
        assert 0 < orbit_degrees(start.camera, failure.camera) <= 60 and example["predicted"] != example["class"]
    assert Path(found["report"]).read_text().count("<img") == 2 + 2 * len(found["examples"])
    assert len(list(Path(found["path"], "plots").glob("*.csv"))) == 2
    check_pages(found["report"])
    assert "within 60deg" in cli("risk", "--model", tiny_model.folder, "--within", "60deg", "--queries", 200).out
