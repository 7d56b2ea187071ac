"""From each image's verdicts to accuracies and UA2."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from idadv.pipeline.chance import accuracy_warnings
from idadv.runs.store import Arrays
from idadv.stats import rate_interval
from idadv.unforeseen.attacks import ATTACKS, CORE, EXTRA
from idadv.unforeseen.compat.flags import flag_of
from idadv.unforeseen.methods import CLEAN
from idadv.unforeseen.plans import is_rescaled, nearest_benchmark
from idadv.unforeseen.published import published_accuracy
from idadv.unforeseen.work import Trial, Work

_OF_EACH_IMAGE = ("label", "predicted", "loss", "predicted_unoptimised", "loss_unoptimised")


class Scores:
    def __init__(self, work: Work, clean: Trial, trials: Sequence[Trial]) -> None:
        self._work, self._clean, self._trials = work, clean, trials
        columns = (*_OF_EACH_IMAGE, "stalled", "seconds", "machine")
        self._found = {trial: work.column(trial, *columns) for trial in dict.fromkeys([clean, *trials])}

    def summary(self) -> dict[str, Any]:
        testbed, size = self._work.testbed, self._work.testbed.examples.size
        clean, attacks = self._attack(self._clean), [self._attack(trial) for trial in self._trials]
        answers = self._found[self._clean]["predicted"], self._found[self._clean]["label"]
        return {
            "model": testbed.model.title,
            "data": testbed.data.title,
            "in_distribution": testbed.data.caveat is None,
            "caveat": testbed.data.caveat,
            "assumed": testbed.model.notes["assumed"],
            "warnings": [
                *testbed.model.notes["warnings"],
                *accuracy_warnings(*answers, len(testbed.model.classifier.classes)),
            ],
            "images": self._clean.count,
            "size": list(size),
            "settings_from": nearest_benchmark(size),
            "rescaled": is_rescaled(size),
            "seed": self._work.seed,
            "clean_accuracy": clean["accuracy"],
            "clean_interval": clean["interval"],
            "clean_published": published_accuracy(testbed.benchmark, "medium", CLEAN.name),
            **self._ua2([attack for attack in attacks if attack["kind"] == "core"]),
            "attacks": attacks,
            "machines": sorted({str(each) for found in self._found.values() for each in found["machine"]}),
        }

    def lines(self) -> Iterator[dict[str, Any]]:
        for trial, found in self._found.items():
            columns = {name: found[name].tolist() for name in _OF_EACH_IMAGE if name in found}
            for row, index in enumerate(self._work.order[: trial.count].tolist()):
                yield {"attack": trial.method.name, "index": index} | {name: columns[name][row] for name in columns}

    def _attack(self, trial: Trial) -> dict[str, Any]:
        name, plan, found, testbed = trial.method.name, trial.plan, self._found[trial], self._work.testbed
        clean = {key: values[: trial.count] for key, values in self._found[self._clean].items()}
        comparable = trial.method.attack.published and not plan.changed and not is_rescaled(testbed.examples.size)
        return {
            "name": name,
            "kind": "core" if name in CORE else "extra" if name in EXTRA else "other",
            "description": trial.method.description,
            "images": trial.count,
            "clean_accuracy": float(_right(clean).mean()),
            **self._rates("accuracy", "interval", [found]),
            "avg_loss": float(found["loss"].mean()),
            "loss_reduction": float((found["loss"] < clean["loss"]).mean()),
            "images_without_gradient": int(found["stalled"].sum()),
            "time": round(float(found["seconds"].sum()), 3),
            "level": plan.level,
            "epsilon": plan.epsilon,
            "step_size": plan.step_size,
            "num_steps": plan.num_steps,
            "distance_metric": plan.distance_metric,
            "parameters": {flag_of(name, k) if name in ATTACKS else k: _as_json(v) for k, v in plan.parameters.items()},
            "changed": list(plan.changed),
            "comparable": comparable,
            "published": published_accuracy(testbed.benchmark, plan.level, name) if comparable else None,
        }

    def _ua2(self, core: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Only of all eight at one level."""
        levels = {attack["level"] for attack in core}
        level = levels.pop() if len(core) == len(CORE) and len(levels) == 1 else None
        found = [self._found[trial] for trial in self._trials if trial.method.name in CORE and level]
        comparable = level is not None and all(attack["comparable"] for attack in core)
        published = published_accuracy(self._work.testbed.benchmark, level, "ua2") if comparable else None
        labels = {"ua2_level": level, "ua2_comparable": comparable, "ua2_published": published}
        return self._rates("ua2", "ua2_interval", found) | labels

    def _rates(self, rate: str, interval: str, found: Sequence[Arrays]) -> dict[str, Any]:
        """The mean over attacks. They share their images, so an image is one trial however many attacks there are."""
        rates: dict[str, Any] = {}
        for suffix in ("", "_unoptimised"):
            rates |= {rate + suffix: None, interval + suffix: None}
            if found and all(f"predicted{suffix}" in each for each in found):
                shares = np.mean([_right(each, suffix) for each in found], axis=0)
                groups = self._work.testbed.data.groups
                ends = rate_interval(shares, None if groups is None else groups[self._work.order[: len(shares)]])
                rates |= {rate + suffix: float(shares.mean()), interval + suffix: list(ends)}
        return rates


def _as_json(value: object) -> Any:
    """A plug-in's parameter may be anything, such as `--norm inf`. What JSON cannot hold becomes text."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def _right(found: Arrays, suffix: str = "") -> np.ndarray:
    return np.asarray(found[f"predicted{suffix}"] == found["label"])
