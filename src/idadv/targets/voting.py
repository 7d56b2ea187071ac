"""Classify a scene by several nearby views of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_softmax, logsumexp

from idadv.errors import IdadvError
from idadv.renderer.studio import Studio
from idadv.runs.execution import blocks
from idadv.scenes.distribution import Distribution
from idadv.scenes.parameters import Scenes

if TYPE_CHECKING:
    from idadv.models.classifier import Classifier

MAX_VIEWS = 100
SPREAD = 0.05  # the deviation of a nearby view's camera, as a share of each parameter's width


@dataclass(frozen=True)
class Vote:
    """The scene's own view and `views - 1` others. Their offsets are fixed, so a search attacks the vote itself."""

    distribution: Distribution
    views: int = 1

    def __post_init__(self) -> None:
        check_vote(self.views)

    def classify(
        self, classifier: "Classifier", studio: Studio, meshes: np.ndarray, scenes: Scenes, *, fine: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Logits, which for several views are the log of their mean probability, and the own view's lit pixels."""
        logits, lit = [], []
        for rows in map(np.array, blocks(range(len(scenes)), max(studio.images_at_once // self.views, 1))):
            frames = studio.render(np.repeat(meshes[rows], self.views), self.nearby(scenes[rows]), fine=fine)
            each = classifier.logits(frames.pixels, exact=fine)
            if self.views > 1:
                by_scene = log_softmax(each, axis=1).reshape(len(rows), self.views, -1)
                each = logsumexp(by_scene, axis=1, b=np.float32(1 / self.views))
            logits.append(each)
            lit.append(frames.lit_pixels()[:: self.views])
        return np.concatenate(logits), np.concatenate(lit)

    def nearby(self, scenes: Scenes) -> Scenes:
        """Each scene, then its other views, which lie inside the support too."""
        if self.views == 1:
            return scenes
        widths = self.distribution.camera_widths
        offsets = np.random.default_rng(0).standard_normal((self.views, len(widths))) * SPREAD * widths
        offsets[0] = 0
        same = scenes[np.repeat(np.arange(len(scenes)), self.views)]
        moved = Scenes(same.camera + np.tile(offsets, (len(scenes), 1)), same.lights, same.light_count)
        return self.distribution.project(moved, keep_lights=True)


def check_vote(views: int) -> None:
    if not 1 <= views <= MAX_VIEWS:
        raise IdadvError(f"--vote is {views}; give a number of views from 1 to {MAX_VIEWS}.")
