"""Run every method on every trojan that has a mask, but for what is already stored."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from idadv.attribution import trials
from idadv.attribution.explained_model import Budget, ExplainedModel, NotApplicable
from idadv.attribution.methods import Method
from idadv.attribution.score_store import EXAMPLES, Outcome, Store, as_levels
from idadv.models.device import default_device, numerics
from idadv.models.failures import explained
from idadv.runs.execution import Advance
from idadv.runs.progress import progress, say
from idadv.runs.provenance import versions
from idadv.trojans.implanted import Implanted
from idadv.trojans.record import Trojan

CORRELATED_KINDS = ("patch", "natural")
BACKX_KINDS = ("blend", "issba")
BACKX = "backx"
FEWEST_IMAGES = 2  # an interval needs them


class AttributionJob:
    """`groups` holds the trojans to score, by benchmark and background. Each group shares `images` equally."""

    def __init__(
        self, suite: Implanted, store: Store, methods: Sequence[Method], images: int, budget: Budget, seed: int
    ) -> None:
        self.suite, self.store, self.methods = suite, store, methods
        self.images, self.budget, self.seed = images, budget, seed
        self.left_out: dict[str, str] = {}
        self.groups: dict[tuple[str, str], list[Trojan]] = defaultdict(list)
        for trojan in suite.trojans:
            if not trojan.took:
                self.left_out[trojan.name] = "it did not take"
            elif not trojan.has_mask or trojan.kind not in (*CORRELATED_KINDS, *BACKX_KINDS):
                self.left_out[trojan.name] = "its trigger has no mask"
            else:
                self.groups[BACKX if trojan.kind in BACKX_KINDS else trojan.kind, trojan.background].append(trojan)
        self._subject = lru_cache(maxsize=2)(self._load)
        self._provenance = {"versions": versions(), "numerics": numerics(default_device())}

    def methods_for(self, trojan: Trojan) -> list[Method]:
        return [method for method in self.methods if (method.set_ups if trojan.kind in BACKX_KINDS else method.one)]

    def run(self, force: bool) -> bool:
        """Whether anything was left to score."""
        for key, group in list(self.groups.items()):
            count = max(FEWEST_IMAGES, math.ceil(self.images / len(group)))
            self.groups[key] = [trojan for trojan in group if self._choose_images(trojan, count, force)]
        self.groups = {key: group for key, group in self.groups.items() if group}
        pairs = [(t, method) for group in self.groups.values() for t in group for method in self.methods_for(t)]
        waiting = [(t, m) for t, m in pairs if force or m.digest is None or not self.store.has(m.key, t.name)]
        if len(waiting) < len(pairs):
            say(f"Reusing {len(pairs) - len(waiting):,} of {len(pairs):,} stored scores.")
        waiting.sort(key=lambda pair: pair[1].family != "own")  # a fault in new code should show at once
        cases = {name: self._case(self.suite.trojan(name)) for name in {trojan.name for trojan, _ in waiting}}
        with progress("Maps", sum(len(cases[trojan.name]) for trojan, _ in waiting)) as advance:
            for trojan, method in waiting:
                remedy = "score the other methods with `idadv trojan attribute --only`"
                with explained(f"{method.name} fails on {trojan.model}", remedy):
                    outcome = self._score(method, trojan, cases[trojan.name], advance)
                self.store.write(method.key, trojan.name, outcome, self._provenance)
        return bool(waiting)

    def _load(self, model: str, background: str) -> ExplainedModel:
        return ExplainedModel(self.suite.classifier(model), self.suite.references(background)[0], self.budget)

    def _all_examples(self, trojan: Trojan) -> trials.Case:
        examples = self.suite.examples(trojan)
        assert examples.masks is not None
        return trials.Case(examples.clean, examples.triggered, examples.masks, examples.labels, trojan.target)

    def _case(self, trojan: Trojan) -> trials.Case:
        return self._all_examples(trojan)[self.store.read(EXAMPLES, trojan.name).numbers["rows"].tolist()]

    def _choose_images(self, trojan: Trojan, count: int, force: bool) -> bool:
        """They are chosen once and stored, so that a method added later, or elsewhere, meets the same ones."""
        if force or not self.store.has(EXAMPLES, trojan.name):
            subject, examples = self._subject(trojan.model, trojan.background), self._all_examples(trojan)
            if len(rows := trials.flipped(subject, examples, count)) < FEWEST_IMAGES:
                outcome = Outcome({}, f"its trigger flips {len(rows)} of {len(examples)} held-out images")
            else:
                case = examples[rows]
                outcome = Outcome({"rows": np.array(rows), **trials.known_answers(subject, case)})
                mask = np.repeat(case.masks[0, ..., None], 3, axis=2).astype(np.uint8) * 255
                self.store.write_pictures(EXAMPLES, trojan.name, np.stack([case.triggered[0], mask]))
            self.store.write(EXAMPLES, trojan.name, outcome, self._provenance)
        if reason := self.store.read(EXAMPLES, trojan.name).not_applicable:
            self.left_out[trojan.name] = reason
        return not reason

    def _score(self, method: Method, trojan: Trojan, case: trials.Case, advance: Advance) -> Outcome:
        subject, seed = self._subject(trojan.model, trojan.background), [self.seed, zlib.crc32(trojan.name.encode())]
        done = 0

        def counted(count: int) -> None:
            nonlocal done
            done += count
            advance(count)

        try:
            if trojan.kind in BACKX_KINDS:
                assert method.set_ups
                numbers, maps = trials.recovery_trial(method.set_ups, subject, case, seed, counted)
            else:
                assert method.one
                clean = self._subject(trojan.clean_model, trojan.background)
                numbers, maps = trials.correlation_trial(method.one, subject, clean, case, seed, counted)
        except NotApplicable as reason:
            advance(len(case) - done)
            return Outcome({}, str(reason))
        self.store.write_pictures(method.key, trojan.name, as_levels(maps))
        return Outcome(numbers)
