"""Risks that are known in closed form."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import idadv
from idadv.search import journal
from idadv.targets.draws.subject import Subject
from idadv.targets.risk import own, plan, run
from idadv.targets.risk.summary import exact_interval, weighted_interval
from idadv.targets.risk.two_samples import differ

SQUARE = idadv.Box([0, 0], [1, 1])


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(run, "write_page", lambda stored: None)
    monkeypatch.setattr(own, "_CHAINS_TO_CHECK", 500)
    monkeypatch.setattr(own, "_CHAINS_IN_SPACES_OF_THEIR_OWN", 100)


class Counted:
    """Logits with a given margin."""

    def __init__(self, margin, stop_at=math.inf):
        self.margin, self.stop_at, self.asked = margin, stop_at, 0

    def __call__(self, points):
        if self.asked >= self.stop_at:
            raise KeyboardInterrupt
        self.asked += len(points)
        return np.column_stack([self.margin(points), np.zeros(len(points))])


def risk(margin, support=SQUARE, **options):
    function = margin if isinstance(margin, Counted) else Counted(margin)
    return idadv.estimate_risk(target=idadv.FunctionTarget(support, function), **options)


def corner(share):
    return lambda points: points.sum(axis=1) - math.sqrt(2 * share)


def covers(found, truth):
    return found["interval"][0] < truth < found["interval"][1]


def but_for_paths(found):
    return found | {"path": None, "report": None}


class Disc:
    widths = np.array([2.0, 2.0])

    def __init__(self, power=0.5):
        self.power = power  # at a half it is uniform

    def sample(self, rng):
        angle = rng.uniform(0, 2 * np.pi)
        return rng.random() ** self.power * np.array([np.cos(angle), np.sin(angle)])

    def contains(self, points):
        return np.linalg.norm(points, axis=1) <= 1


def test_two_rare_regions_in_ten_dimensions_are_both_counted_within_the_budget():
    radius = (5e-6 * 120 / math.pi**5) ** 0.1
    function = Counted(lambda x: np.minimum(*(np.linalg.norm(x - at, axis=1) for at in (0.3, 0.7))) - radius)
    found = risk(function, idadv.Box([0] * 10, [1] * 10))
    assert found["method"] == "splitting" and 19_000 < function.asked == found["queries"] <= 20_000
    assert 0.5e-5 < found["probability"] < 2e-5 and covers(found, 1e-5)
    points = np.array([json.loads(file.read_text())["failure"] for file in Path(found["path"], "failures").iterdir()])
    assert (function.margin(points) < 0).all() and set(points.mean(axis=1) > 0.5) == {False, True}


def test_splitting_is_right_on_average_and_its_intervals_cover():
    found = [risk(corner(1e-3), queries=1000, method="splitting", seed=seed) for seed in np.arange(12)]
    risks = [each["probability"] for each in found]
    assert len(set(risks)) == 12 and np.mean(risks) == pytest.approx(1e-3, rel=0.3)
    assert sum(covers(each, 1e-3) for each in found) >= 10
    assert max(each["queries"] for each in found) <= 1000


def test_common_failures_are_sampled_plainly():
    found = risk(function := Counted(corner(0.1)), queries=1000)
    assert found["method"] == "plain" and found["queries"] == function.asked == 1000 and covers(found, 0.1)
    assert found["interval"] == pytest.approx(stats.binomtest(found["failures"], found["draws"]).proportion_ci())


@pytest.mark.parametrize("margin", [lambda x: 1 + x[:, 0], lambda x: np.ones(len(x))], ids=["sloping", "flat"])
def test_with_no_failure_the_bound_is_that_of_the_fresh_draws(margin):
    found = risk(margin, queries=1100)
    assert found["probability"] == 0 and found["interval"] == pytest.approx([0, 1 - 0.025 ** (1 / found["draws"])])
    assert len(found["warnings"]) == 1


def test_a_uniform_support_that_is_no_box_is_split():
    found = risk(lambda x: np.linalg.norm(x - [0.5, 0], axis=1) - 0.01, Disc(), queries=3000)
    assert found["method"] == "splitting" and covers(found, 1e-4) and found["interval"][1] < 1e-3


def test_a_support_that_is_not_uniform_is_not_split():
    found = risk(lambda x: np.linalg.norm(x, axis=1) - 0.01, Disc(power=1), queries=1000, method="splitting")
    assert found["method"] == "plain" and "not uniform" in found["warnings"][0] and covers(found, 0.01)


def test_a_support_that_steps_cannot_cross_is_not_split():
    class Diagonal(Disc):
        def sample(self, rng):
            return np.full(2, rng.random())

        def contains(self, points):
            return points[:, 0] == points[:, 1]

    assert "do not get far" in risk(corner(1e-6), Diagonal(), queries=1100)["warnings"][0]


def test_each_class_keeps_its_own_space_and_what_cannot_be_seen_is_no_failure():
    class Mixed:
        """The second class has three parameters, and half of its failures are hidden."""

        classes = ("flat", "solid")
        boxes = (idadv.FunctionTarget(SQUARE, None, 0), idadv.FunctionTarget(idadv.Box([5] * 3, [7] * 3), None, 1))
        record = boxes[0].record

        def problems(self, draws):
            return [self.boxes[draw % 2].problems(range(draw, draw + 1))[0] for draw in draws]

        def answer(self, queries, *, confirming=False):
            rows = [(problem.label, point) for problem, points in queries for point in points]
            logits = [[0, (point[0] - 5.008) / 2] if label else [point[0] - 0.0005, 0] for label, point in rows]
            return idadv.Answers(np.array(logits), np.array([not label or point[2] < 6 for label, point in rows]))

    found = idadv.estimate_risk(target=Mixed(), queries=4000, method="splitting")
    flat, solid = found["classes"]
    assert covers(flat, 0.0005) and covers(solid, 0.002) and not covers(flat, 0.002) and not covers(solid, 0.004)
    assert found["invisible"] == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("share", [0.2, 1e-3], ids=["plain", "splitting"])
def test_merged_shards_are_the_whole(share, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(plan, "_POPULATION", 900)
    whole = risk(corner(share), queries=2000, out=tmp_path / "whole")
    shards = [risk(corner(share), queries=2000, shard=f"{number}/3")["path"] for number in (2, 0, 1)]
    merged = cli("merge", *shards, "--out", tmp_path / "merged", "--json").json
    assert but_for_paths(merged) == but_for_paths(whole)
    files = [{file.name: file.read_bytes() for file in Path(each["path"]).rglob("*.*")} for each in (whole, merged)]
    assert files[0] == files[1] and len(files[0]) > 4
    with pytest.raises(idadv.IdadvError, match="Shard 1/3 is missing"):
        idadv.merge_shards(shards[:2], tmp_path / "other")
    with pytest.raises(idadv.IdadvError, match="is not a risk too"):
        idadv.merge_shards([shards[0], tmp_path], tmp_path / "other")


@pytest.mark.parametrize("share", [0.2, 1e-3], ids=["plain", "splitting"])
def test_stopped_work_goes_on_to_the_same_result(share, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Subject, "at_once", lambda *_: 250)
    whole, stopped, again = risk(corner(share), queries=2400), Counted(corner(share), 1000), Counted(corner(share))
    with pytest.raises(KeyboardInterrupt):
        risk(stopped, queries=2400, out=tmp_path / "out")
    assert but_for_paths(risk(again, queries=2400, out=tmp_path / "out")) == but_for_paths(whole)
    assert stopped.asked + again.asked == whole["queries"] + 65  # those that tell the target again


def test_a_changed_file_is_refused(tmp_path):
    risk(corner(0.1), queries=50, out=(out := tmp_path / "out"))
    (out / "draws.npz").write_bytes(b"other")
    with pytest.raises(idadv.IdadvError, match=r"draws\.npz is missing, or was changed"):
        risk(corner(0.1), queries=50, out=out)
    (out / "risk.json").write_text((out / "risk.json").read_text().replace('"plain"', '"other"'))
    with pytest.raises(idadv.IdadvError, match=r"risk\.json was changed"):
        idadv.merge_shards([out], tmp_path / "merged")


def test_targets_with_no_name_are_not_taken_for_each_other():
    sound = risk(lambda x: np.ones(len(x)), queries=600)
    unseen = idadv.FunctionTarget(SQUARE, None).problems(range(300, 301))[0].space.start[0]
    flawed = risk(lambda x: np.where(np.abs(x[:, 0] - unseen) < 0.002, -1, 1), queries=600)
    assert flawed["path"] == sound["path"], "their first answers are the same"
    assert sound["probability"] == 0 < flawed["probability"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"queries": 3}, "--queries is 3"),
        ({"queries": 2e4}, "whole numbers"),
        ({"queries": 100, "method": "splitting"}, "at least 1,000"),
        ({"method": "guess"}, "use auto, plain or splitting"),
        ({"within": "2%"}, "smaller support"),
        ({"within": "2"}, "such as 2%"),
        ({"within": "2%", "space": "light"}, "does not bound the lights"),
        ({"space": "light"}, "add --within"),
        ({"size": 32}, "its own model"),
    ],
)
def test_bad_input_is_refused_before_any_query(options, said):
    with pytest.raises(idadv.IdadvError, match=said):
        risk(Counted(corner(0.1), stop_at=0), **options)


def test_with_equal_shares_the_weighted_interval_is_nearly_the_exact_one():
    shares = np.repeat([0.01, 0], [7, 99_993])
    assert weighted_interval(shares, 0.01) == pytest.approx(0.01 * np.array(exact_interval(7, 100_000)), rel=1e-3)


def test_slight_slopes_and_correlations_are_told_from_uniform_draws():
    one, other = np.random.default_rng(0).random((2, 8000, 10))
    assert not differ(one, other)
    assert differ(one**1.05, other)
    one[:, 1] = (one[:, 0] + 0.2 * one[:, 1]) % 1
    assert differ(one, other)
