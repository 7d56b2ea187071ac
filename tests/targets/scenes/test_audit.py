"""Render noise and invisible objects, planted."""

import numpy as np
import pytest

from idadv.pipeline.inputs import Moved
from idadv.targets.scenes import audit
from idadv.targets.scenes import target as scenes
from idadv.targets.scenes.run import restore_scenes


class Memoriser:
    """Right on exactly the images that it is given first or, if `steady`, on all."""

    classes = "abc"

    def __init__(self, label, steady):
        self.label, self.steady, self.seen = label, steady, []

    def logits(self, pixels, **options):
        self.seen.append(pixels)
        right = self.steady or bool((pixels == self.seen[0]).all())
        return np.eye(3)[[self.label if right else self.label - 1] * len(pixels)]


@pytest.mark.parametrize("steady", [True, False])
def test_the_control_changes_the_noise_and_nothing_else(tiny_run, steady):
    target, line = restore_scenes(tiny_run, Moved()), next(tiny_run.results())
    target.classifier = model = Memoriser(line["label"], steady)
    problem, start = target.restore(line, line["start"])
    target.answer([(problem, start[None])])
    assert audit.fooled_by_noise(target, [line], 5) == [not steady]
    images = np.array([np.asarray(each.tolist(), float) for each in model.seen])
    assert len(np.unique(images, axis=0)) == len(images) == (6 if steady else 2)
    assert np.corrcoef(images.reshape(len(images), -1)).min() > 0.97


def test_each_failure_has_one_fate(tiny_run, monkeypatch):
    target, line = restore_scenes(tiny_run, Moved()), next(tiny_run.results())
    refused = line | {"failure": line["start"], "confirmed": False, "start_confirmed": True}
    lines = [line | {"failure": None}, refused | {"confirmed": True}, refused, refused | {"start_confirmed": False}]
    assert [audit.fate_of(each, target) for each in lines] == [None, "confirmed", "failure_flips", "start_flips"]
    monkeypatch.setattr(scenes, "LIT_PIXELS_TO_CONFIRM", 32 * 32)
    assert audit.fate_of(refused, target) == "too_small"
