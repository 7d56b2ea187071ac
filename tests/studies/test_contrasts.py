"""A study's differences, on planted effects."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

import idadv
from idadv.search.summary import Tally
from idadv.stats import rate_interval, ratio_interval, regress, wilson
from idadv.studies.contrast_tables import equal_accuracy_section, gain_table
from idadv.studies.contrasts import ALL_MODELS, at_equal_accuracy, contrast, gain_records
from idadv.studies.paired import Contender


def test_regression_agrees_with_the_straight_line_formulas():
    x, noise = np.random.default_rng(0).normal(size=(2, 9))
    line = stats.linregress(x, 2 * x + noise)
    (slope, ends), _ = regress(np.column_stack([x, np.ones(9)]), 2 * x + noise)
    assert ends == pytest.approx(stats.t.interval(0.95, 7, line.slope, line.stderr))
    assert slope == pytest.approx(line.slope)
    assert regress(np.column_stack([x, 2 * x]), noise) is regress(np.eye(5, 3), noise[:5]) is None


def test_a_ratio_is_less_sure_when_its_pairs_come_in_groups():
    ratios = np.repeat([1.0, 4, 1, 4, 1, 4], 20)
    (ratio, alone), (_, grouped) = (ratio_interval(3 * ratios, 3, each) for each in (None, np.arange(120) // 20))
    assert ratio == pytest.approx(2)
    assert grouped[0] < alone[0] < 2 < alone[1] < grouped[1]


def test_distance_is_compared_where_both_break_and_cost_counts_the_misses():
    never = np.inf
    one = Tally(distance=[1, 2, 50, 50, never] * 9, proposals=[10, 10, 40, 40, 100] * 9)
    other = Tally(distance=[2, 4, never, never, 9] * 9, proposals=[10, 10, 100, 100, 80] * 9)
    found = contrast(one, other, None)
    assert [found[key] for key in ("change", "both", "distance_ratio")] == pytest.approx([0.2, 18, 0.5])
    assert found["cost_interval"][0] < found["cost_ratio"] == (200 / 4) / (300 / 3) < found["cost_interval"][1]
    assert contrast(one, one, None)["cost_interval"] == [1, 1]
    lucky = Tally(distance=[1] + [never] * 44, proposals=[100] * 45)
    assert contrast(one, lucky, None)["cost_ratio"] is contrast(lucky, one, None)["cost_interval"] is None


def test_repeating_a_trial_adds_no_certainty():
    assert rate_interval(np.zeros(60, bool), np.arange(60) % 10, trials=10) == wilson(0, 10)


def test_each_strategy_is_set_against_its_control_and_the_first(tmp_path):
    def contender(edge, strategy):
        target = idadv.FunctionTarget(
            idadv.Box([0, 0], [1, 1]), lambda points: np.c_[edge - points[:, 0], 0 * points[:, 0]]
        )
        run = idadv.search_target(target, name=f"edge {edge}", starts=8, strategy=strategy, workspace=tmp_path)
        return Contender(f"edge {edge}", [run])

    contenders = [contender(edge, strategy) for strategy in ("cma", "nearest") for edge in (0.6, 0.9)]
    records = gain_records(contenders)
    pooled = {(each["strategy"], each["against"]): each for each in records if each["model"] == ALL_MODELS}
    assert list(pooled) == [("cma", "random"), ("nearest", "cma"), ("nearest", "random")]
    assert pooled["cma", "random"]["other_rate"] == np.mean(
        [c.runs[0].summary["random"]["confirmed_rate"] for c in contenders[:2]]
    )
    assert pooled["nearest", "cma"]["other_rate"] == pooled["cma", "random"]["rate"]
    assert pooled["nearest", "cma"]["distance_interval"][1] < 1
    assert len(gain_table(records).rows) == 9


def test_an_architecture_that_is_only_less_accurate_is_no_worse_at_equal_accuracy():
    rng, trainings = np.random.default_rng(1), []
    models = [("first", 0.6, 0), ("first", 0.9, 0), ("weak", 0.65, 0), ("brittle", 0.95, 0.2)]
    for (name, accuracy, extra), seed in product(models, range(3)):
        rate = 1.2 - accuracy + extra + 0.05 * seed + rng.normal(scale=0.005)
        trainings.append(
            {"space": "camera", "strategy": "cma", "architecture": name, "seed": seed, "accuracy": accuracy}
        )
        trainings[-1] |= {"confirmed_rate": rate, "near_rate": rate / 2}
    weak, brittle = found = at_equal_accuracy(trainings)
    assert weak["confirmed_rate"]["interval"][0] < 0 < weak["confirmed_rate"]["interval"][1] < 0.02
    assert (brittle["confirmed_rate"]["change"], brittle["near_rate"]["change"]) == pytest.approx((0.2, 0.1), abs=0.01)
    assert weak["confirmed_rate"]["slope"] == pytest.approx(-1, abs=0.05)
    assert [row[3] for row in equal_accuracy_section(found, trainings).parts[0].rows] == ["65%", "95%*"]
    too_few = [each | {"strategy": "nearest"} for each in trainings[3::3]]
    assert at_equal_accuracy(too_few) == [] and at_equal_accuracy(too_few + trainings) == found
