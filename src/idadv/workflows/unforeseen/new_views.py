"""Fresh scenes of a model's own distribution, as images. They are the ones that `idadv eval` draws."""

from collections.abc import Sequence

import numpy as np

from idadv.renderer.backends import choose_backend
from idadv.renderer.studio import Studio
from idadv.scenes.distribution import Distribution
from idadv.workflows.subject import Subject

DEFAULT_VIEWS = 200


class NewViews:
    """An image is a function of its scene, so it is rendered whenever it is read."""

    def __init__(self, subject: Subject, count: int, seed: int, backend: str | None) -> None:
        config, self.subject = subject.config, subject
        self.meshes = subject.pool.draw(seed, "seen", 0, count)
        self.classes: Sequence[str] = subject.pool.collection.classes
        self.labels: np.ndarray = subject.pool.collection.labels[self.meshes]
        self._scenes = Distribution(config.camera, config.lights).sample(seed, "seen", 0, count)
        self._studio = Studio(subject.pool, config.render, choose_backend(backend))

    def __len__(self) -> int:
        return len(self.meshes)

    def read(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self._studio.render(self.meshes[indices], self._scenes[indices]).pixels)
